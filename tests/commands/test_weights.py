"""Downloads, from a stand-in for the hub on loopback."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from router_bls.launcher.settings import Ports
from router_bls.weights.pins import PINS
from tests.support.paths import ROOT
from tests.support.servers import run

NAME = "korean_PP-OCRv5_mobile_rec_onnx"
FILES = {"inference.onnx": b"a graph", "inference.yml": b"its settings"}
# The real command, with a pin that the stand-in's bytes can meet.
REPINNED = f"""
from router_bls.weights.pins import PINS
from router_bls.cli.main import main
PINS[{NAME!r}] = PINS[{NAME!r}]._replace(graph_sha256={hashlib.sha256(b"a graph").hexdigest()!r})
main()
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        folder, _, file = self.path.rpartition("/")
        known = folder == f"/PaddlePaddle/{NAME}/resolve/{PINS[NAME].revision}"
        body = FILES[file] if known else b""
        self.send_response(200 if known else 403)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", PINS[NAME].revision)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        self.wfile.write(body[:3] if self.server.cuts and "onnx" in self.path[-5:] else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.cuts = [], False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.delenv("ROUTER_BLS_WEIGHTS", raising=False)
        yield server
        server.shutdown()


def pull():
    command = [sys.executable, "-c", REPINNED, "weights", "pull", NAME]
    return subprocess.check_output(command, text=True)


def test_pinned_weights_are_fetched_once_and_again_if_damaged(hub, tmp_path):
    folder = tmp_path / "router-bls" / "weights" / NAME
    assert pull().startswith("Fetched")
    assert all(path.startswith(f"/PaddlePaddle/{NAME}/resolve/") for path in hub.asked)
    hub.asked.clear()
    assert (pull().startswith("Already"), hub.asked) == (True, [])
    (folder / "inference.onnx").write_bytes(b"a gr")
    assert pull().startswith("Fetched")
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == FILES


def test_a_download_with_the_wrong_digest_is_discarded(hub, tmp_path):
    done = run("weights", "pull", NAME, "--weights", tmp_path / "w")
    assert "does not match its pinned SHA-256" in done.stderr
    assert (done.returncode, list((tmp_path / "w").iterdir())) == (1, [])


@pytest.mark.parametrize(
    ("cuts", "room", "cause"), [(True, -1, "Cannot fetch"), (False, 5, "Cannot write")]
)
def test_a_cut_download_or_a_full_disk_leaves_nothing_half_written(
    hub, tmp_path, cuts, room, cause
):
    hub.cuts = cuts
    capped = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    command = [sys.executable, "-B", "-c", capped + REPINNED, "weights", "pull", NAME]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert cause in done.stderr.splitlines()[-1]
    assert list((tmp_path / "router-bls" / "weights").iterdir()) == []


def test_an_unknown_name_gets_the_nearest(hub):
    assert f"the nearest is '{NAME}'" in run("weights", "pull", "korean_PP-OCRv5").stderr


@pytest.mark.parametrize("listening", [True, False], ids=["refusing", "unreachable"])
def test_without_the_hub_the_demo_prints_the_two_ways_on(hub, listening):
    environment = {} if listening else {"HF_ENDPOINT": f"http://127.0.0.1:{Ports.free().http}"}
    done = subprocess.run(
        [ROOT / "scripts" / "demo"],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=False,
    )
    assert done.returncode == 1
    assert "Cannot fetch PaddlePaddle/" in done.stderr
    assert "scripts/demo --weights DIR" in done.stderr
    assert "scripts/demo --test-weights" in done.stderr
