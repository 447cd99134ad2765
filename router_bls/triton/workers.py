"""The processes in which a server's Python models run. Triton calls them stubs."""

import os
from pathlib import Path
from typing import NamedTuple

RESTARTED = "router_bls_restarted"
"""A parameter that `serve` puts in a model's config when its process has died: the Unix time."""

_STUB = b"triton_python_backend_stub"


class Worker(NamedTuple):
    pid: int
    model: str
    version: str
    instance: str


class Workers:
    def __init__(self, server_pid: int) -> None:
        self._parent = str(server_pid).encode()
        self._strangers: set[str] = set()

    def alive(self) -> list[Worker]:
        """Quick enough to ask for every request, since other processes are looked at only once."""
        pids = set(filter(str.isdigit, os.listdir("/proc")))  # noqa: PTH208
        self._strangers &= pids
        return sorted(filter(None, map(self._worker, pids - self._strangers)))

    def _worker(self, pid: str) -> Worker | None:
        try:
            parent = _read(pid, "stat").rpartition(b")")[2].split()[1]
            if parent != self._parent:
                self._strangers.add(pid)
                return None
            program, *arguments = _read(pid, "cmdline").split(b"\0")  # empty once it is killed
        except (OSError, IndexError):
            return None
        if not program.endswith(_STUB):
            return None
        *_, model, version, _ = Path(os.fsdecode(arguments[0])).parts
        return Worker(int(pid), model, version, os.fsdecode(arguments[7]))


def is_uncollected(worker: Worker) -> bool:
    """Triton collects at once a process that it has ended, and leaves a killed one a zombie."""
    try:
        return _read(str(worker.pid), "stat").rpartition(b")")[2].split()[0] == b"Z"
    except (OSError, IndexError):
        return False


def _read(pid: str, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
        return file.read()
