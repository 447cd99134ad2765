"""Installs outside the checkout, each in a clean environment."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.pages import SAMPLE_LINES
from tests.support.paths import ROOT, SAMPLE, WEIGHTS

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
    names = {Path(line.split(",")[0]).name for line in files}
    assert {"index.html", "report.html", "scripts.onnx", "letters.onnx"} <= names
    command = [tmp_path / "venv" / "bin" / "router-bls", "ocr", SAMPLE, "--weights", WEIGHTS]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).splitlines() == SAMPLE_LINES
