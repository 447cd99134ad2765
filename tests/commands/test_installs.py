"""Installs outside the checkout, each in a clean environment."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from router_bls.launcher.triton import find_triton
from tests.support import servers
from tests.support.pages import SAMPLE_LINES
from tests.support.paths import ROOT, SAMPLE, WEIGHTS

pytestmark = [pytest.mark.large, pytest.mark.timeout(900)]


def uv(*arguments):
    subprocess.run([Path(sys.executable).with_name("uv"), "--quiet", *arguments], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_plain_install_reads_a_page(tmp_path, source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
        [requirement] = tmp_path.glob("*.whl")
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    lock = ["--constraint", ROOT / "requirements" / "lock.txt"]
    uv("pip", "install", "--python", tmp_path / "venv", *lock, requirement)
    command = [tmp_path / "venv" / "bin" / "router-bls", "ocr", SAMPLE, "--weights", WEIGHTS]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).splitlines() == SAMPLE_LINES


def test_the_images_steps(tmp_path):
    """Its script, default command and health check, on a server laid out as the image's is."""
    prefix, home = tmp_path / "router-bls", tmp_path / "tritonserver"
    environment = {**os.environ, "PULL_WEIGHTS": "0", "PYTHON": sys.executable}
    subprocess.run([ROOT / "scripts" / "install-image", prefix], env=environment, check=True)
    triton = find_triton(home)
    (home / "bin").mkdir()
    (home / "bin" / "tritonserver").symlink_to(triton.command[0])
    (home / "caches").symlink_to(Path(triton.command[0]).parent.parent / "caches")
    with servers.served(
        prefix / "models",
        tmp_path,
        "ocr_router",
        command=prefix / "venv" / "bin" / "router-bls",
        ROUTER_BLS_TRITON=str(home),
        LD_LIBRARY_PATH=triton.environment["LD_LIBRARY_PATH"],
    ) as server:
        assert (
            server.ocr(SAMPLE.read_bytes(), models="ocr_en,ocr_zh")["text"].splitlines()
            == SAMPLE_LINES
        )
        check = json.loads(
            re.search(r"HEALTHCHECK.* CMD (.*)", (ROOT / "Dockerfile").read_text())[1]
        )
        check = [prefix / "venv" / "bin" / check[0], *check[1:], "--url", server.url]
        subprocess.run(check, check=True)
    assert subprocess.run(check, capture_output=True, check=False).returncode == 1
