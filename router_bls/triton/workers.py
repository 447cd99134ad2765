"""The processes in which a server's Python models run. Triton calls them stubs."""

import os
import time
from pathlib import Path
from typing import NamedTuple

RESTARTED = "router_bls_restarted"
"""A parameter that `serve` puts in a model's config when its process has died: the Unix time."""

_STUB = b"triton_python_backend_stub"
_CLEAN_UP_SECONDS = 0.7  # ample for Triton to remove a region, and less than `serve` takes to act


class Worker(NamedTuple):
    pid: int
    model: str
    version: str
    instance: str
    region: str
    """The name of the shared memory through which Triton talks to it."""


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
        return Worker(
            int(pid), model, version, os.fsdecode(arguments[7]), os.fsdecode(arguments[1])
        )


def started_at(worker: Worker) -> float:
    """The Unix time, to a hundredth of a second. Zero, if the process has gone."""
    try:
        ticks = int(_read(str(worker.pid), "stat").rpartition(b")")[2].split()[19])
    except (OSError, IndexError):
        return 0
    booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return booted + (ticks + 1) / os.sysconf("SC_CLK_TCK")


class Changes(NamedTuple):
    """Models, by what has happened to their processes."""

    died: set[str]
    reloaded: set[str]
    """A process has started, or Triton has ended one."""


class WorkerWatch:
    """Triton removes the shared memory of a process that it ends, and keeps that of a dead one."""

    def __init__(self, server_pid: int) -> None:
        self._workers = Workers(server_pid)
        self._alive = set(self._workers.alive())
        self._gone: dict[Worker, float] = {}

    def look(self) -> Changes:
        alive, now = set(self._workers.alive()), time.monotonic()
        changes = Changes(set(), {worker.model for worker in alive - self._alive})
        self._gone.update(dict.fromkeys(self._alive - alive, now))
        self._alive = alive
        for worker, since in list(self._gone.items()):
            if not Path("/dev/shm", worker.region.lstrip("/")).exists():
                changes.reloaded.add(worker.model)
            elif now > since + _CLEAN_UP_SECONDS:
                changes.died.add(worker.model)
            else:
                continue
            del self._gone[worker]
        return changes


def _read(pid: str, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
        return file.read()
