"""The systems under test, each in processes of its own."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from benchmarks.load import Line, Round, run_round
from router_bls.client import Client
from router_bls.protocol.errors import SetupError

_ROOT = Path(__file__).parent.parent
_PEERS = _ROOT / ".peers-venv"


@dataclass(frozen=True)
class Contender:
    name: str
    pid: int
    run: Callable[[Sequence[str], int], Round]

    def processes(self) -> list[psutil.Process]:
        root = psutil.Process(self.pid)
        return [root, *root.children(recursive=True)]


def ours(client: Client, server_pid: int, models: str | None) -> Contender:
    def read(data: bytes) -> list[Line]:
        lines = client.ocr(data, models=models, cache=False).pages[0].lines
        return [{"text": line.text, "box": line.box} for line in lines]

    return Contender(f"router-bls {models or 'default'}", server_pid, partial(run_round, read))


@contextmanager
def peer(name: str) -> Iterator[Contender]:
    command = [peers_python(), "-m", "benchmarks.peer", name]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=_ROOT, stdin=pipe, stdout=pipe, text=True) as worker:

        def run(files: Sequence[str], clients: int) -> Round:
            assert worker.stdin
            assert worker.stdout
            print(json.dumps({"files": files, "clients": clients}), file=worker.stdin, flush=True)
            if not (reply := worker.stdout.readline()):
                raise SetupError(f"{name} stopped; its error is above.")
            result: Round = json.loads(reply)
            return result

        yield Contender(name, worker.pid, run)


def peers_python() -> str:
    lock, stamp = _ROOT / "requirements" / "peers.txt", _PEERS / "installed.txt"
    python = str(_PEERS / "bin" / "python")
    if not stamp.exists() or stamp.read_bytes() != lock.read_bytes():
        print(f"Installing the peers into {_PEERS.name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", _PEERS], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", lock], check=True)
        stamp.write_bytes(lock.read_bytes())
    return python
