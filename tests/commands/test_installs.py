"""Installs outside the checkout, each in a clean environment."""

import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
import yaml

from router_bls.launcher.settings import Ports
from router_bls.launcher.triton import find_triton
from tests.support import servers, toys
from tests.support.pages import SAMPLE_LINES
from tests.support.paths import ROOT, SAMPLE, WEIGHTS

DEPLOY = ROOT / "deploy" / "base"

pytestmark = [pytest.mark.large, pytest.mark.timeout(900)]


def uv(*arguments):
    subprocess.run([Path(sys.executable).with_name("uv"), "--quiet", *arguments], check=True)


def installed(requirement, venv):
    """The digest of each of our files."""
    uv("venv", "--python", sys.executable, venv)
    lock = ROOT / "requirements" / "lock.txt"
    uv("pip", "install", "--python", venv, "--constraint", lock, requirement)
    [record] = venv.glob("lib/*/site-packages/router_bls-*/RECORD")
    return {
        line for line in record.read_text().splitlines() if not re.search("dist-info|bin/", line)
    }


def test_a_wheel_and_a_git_url_install_the_same_files_which_read_a_page(tmp_path):
    subprocess.run(["git", "clone", "--quiet", ROOT, clone := tmp_path / "clone"], check=True)
    uv("build", "--wheel", "--out-dir", tmp_path, clone)
    [wheel] = tmp_path.glob("*.whl")
    files = installed(wheel, tmp_path / "venv")
    assert files == installed(f"git+{ROOT.as_uri()}", tmp_path / "other")
    assert {"index.html", "report.html"} <= {Path(line.split(",")[0]).name for line in files}
    command = [tmp_path / "venv" / "bin" / "router-bls", "ocr", SAMPLE, "--weights", WEIGHTS]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).splitlines() == SAMPLE_LINES


def test_the_images_steps_and_a_pods_command_and_probes(tmp_path):
    """On a server laid out as the image's is, with the routes as the kubelet mounts them."""
    prefix, home = tmp_path / "router-bls", tmp_path / "tritonserver"
    environment = {**os.environ, "PULL_WEIGHTS": "0", "PYTHON": sys.executable}
    subprocess.run([ROOT / "scripts" / "install-image", prefix], env=environment, check=True)
    triton = find_triton(home)
    (home / "bin").mkdir()
    (home / "bin" / "tritonserver").symlink_to(triton.command[0])
    (home / "caches").symlink_to(Path(triton.command[0]).parent.parent / "caches")
    ports = Ports.free()  # after the long install, or another test may have taken one
    environment |= {
        "LD_LIBRARY_PATH": triton.environment["LD_LIBRARY_PATH"],
        "ROUTER_BLS_TRITON": str(home),
        "ROUTER_BLS_URL": f"127.0.0.1:{ports.grpc}",
        "ROUTER_BLS_WEIGHTS": str(WEIGHTS),
    }
    routes = DEPLOY / "ocr_router.routes.yaml"
    toys.config_map(tmp_path, routes.name, routes.read_bytes())
    here = {"/opt/router-bls/models": prefix / "models", "/routes": tmp_path}
    here |= {"0.0.0.0": "127.0.0.1", "10": 0}  # loopback, and no notice

    def ours(command):
        flags = (word.partition("=") for word in command[1:])
        words = (f"{flag}{sign}{here.get(value, value)}" for flag, sign, value in flags)
        return [prefix / "venv" / "bin" / command[0], *words]

    def status_of(command):
        return subprocess.run(ours(command), env=environment, check=False).returncode

    pod = yaml.safe_load((DEPLOY / "deployment.yaml").read_text())["spec"]["template"]["spec"]
    [fetcher], [container] = pod["initContainers"], pod["containers"]
    check = json.loads(re.search(r"HEALTHCHECK.* CMD (.*)", (ROOT / "Dockerfile").read_text())[1])
    assert status_of([*fetcher["command"], "--help"]) == 0  # parsed, with no hub to ask
    command = [*ours(container["command"]), *servers.port_flags(ports)]
    with servers.started(command, environment, ports, tmp_path, tmp_path / routes.name) as server:
        server.wait_for_revision(routes.read_bytes())
        assert server.ocr(SAMPLE.read_bytes(), models="ocr_en,ocr_zh")["text"] == "\n".join(
            SAMPLE_LINES
        )
        assert status_of(check) == 0
        for probe in ("startupProbe", "livenessProbe"):
            assert container[probe]["exec"]["command"] == check
        ready = container["readinessProbe"]["httpGet"]["path"]
        with urllib.request.urlopen(f"http://127.0.0.1:{ports.http}{ready}") as reply:
            assert reply.status == 200
    assert status_of(check) == 1
