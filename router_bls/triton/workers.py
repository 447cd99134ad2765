"""The processes in which a server's Python models run, and which of them have died.

This reads /proc itself, since a router needs it and may have no compiled package but numpy.
"""

import math
import os
import re
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from router_bls.triton import shared_memory

RESTARTED = "router_bls_restarted"
"""A parameter that `serve` puts in a model's config when its process has died: the Unix time."""
PARENT, STARTED, RESIDENT, ARGUMENTS = 1, 19, 21, 45
"""Places in what `status` returns."""

_STUB = b"triton_python_backend_stub"
_CLEAN_UP_SECONDS = 0.7  # ample for Triton to remove a region, and less than `serve` takes to act


class Worker(NamedTuple):
    """Triton calls it a stub."""

    pid: int
    model: str
    version: str
    instance: str
    region_file: Path
    """Its shared memory. Triton removes it when it ends the process, and keeps a dead one's."""
    started: float
    """On the clock of `uptime`, rounded up to a hundredth of a second."""


class Changes(NamedTuple):
    """Models, by what has happened to their processes."""

    died: set[str]
    reloaded: set[str]
    """A process has started, or Triton has ended one."""


class Workers:
    def __init__(self, server_pid: int) -> None:
        self._parent = str(server_pid).encode()
        self._strangers: set[str] = set()
        self._seen = set(self.alive())
        self.gone: dict[Worker, float] = {}
        """Those that `look` has missed and whose regions remain, with when each counts as dead."""

    def alive(self) -> list[Worker]:
        """Quick enough to ask for every request, since other processes are looked at only once."""
        pids = set(filter(str.isdigit, os.listdir("/proc")))  # noqa: PTH208
        self._strangers &= pids
        return sorted(filter(None, map(self._worker, pids - self._strangers)))

    def look(self) -> Changes:
        """Since the last look. It tells a death from an orderly end, reaped or not."""
        alive, now = set(self.alive()), time.monotonic()
        gone = self.gone | dict.fromkeys(self._seen - alive, now + _CLEAN_UP_SECONDS)
        ended = {worker for worker in gone if not worker.region_file.exists()}
        died = {worker for worker in gone.keys() - ended if now > gone[worker]}
        started, self._seen = alive - self._seen, alive
        self.gone = {w: math.inf if w in died else gone[w] for w in gone.keys() - ended}
        return Changes({w.model for w in died}, {w.model for w in started | ended})

    def steady(self) -> set[str]:
        """The models that have had no new process for a minute, as of the last look."""
        lately = uptime() - 60
        return {w.model for w in self._seen} - {w.model for w in self._seen if w.started > lately}

    def _worker(self, pid: str) -> Worker | None:
        if not (fields := status(pid)):
            return None
        if fields[PARENT] != self._parent:
            self._strangers.add(pid)
            return None
        return _parsed(int(pid), fields[STARTED], _read(pid, "cmdline"))


@lru_cache(maxsize=1024)
def _parsed(pid: int, ticks: bytes, command_line: bytes) -> Worker | None:
    program, *arguments = command_line.split(b"\0")  # empty once it is killed
    if not program.endswith(_STUB):
        return None
    code, region, _, _, _, _, _, instance, *_ = map(os.fsdecode, arguments)
    *_, model, version, _ = Path(code).parts
    if re.fullmatch(r"folder\w{6}", model):
        model = _downloaded_model(Path(code).parent.parent, instance)
    started = (int(ticks) + 1) / os.sysconf("SC_CLK_TCK")
    return Worker(pid, model, version, instance, shared_memory.FOLDER / region.lstrip("/"), started)


def _downloaded_model(folder: Path, instance: str) -> str:
    """From a bucket or through the API. An instance is MODEL_N, or in a group, MODEL_GROUP_N."""
    from router_bls.triton.repository import Repository  # few processes ever need protobuf

    config = Repository(folder.parent).config(folder.name)
    if config and config.proto.name:
        return str(config.proto.name)
    return instance.rsplit("_", 2 if config and config.proto.instance_group else 1)[0]


def resident(workers: Iterable[Worker]) -> Counter[str]:
    """Bytes, by model. Other backends run in the server, where a share cannot be told."""
    found: Counter[str] = Counter()
    oldest_first = sorted(workers, key=lambda worker: worker.started)
    # An older process of the same instance is on its way out, or Triton has leaked it.
    for worker in {(w.model, w.version, w.instance): w for w in oldest_first}.values():
        if fields := status(worker.pid):
            found[worker.model] += int(fields[RESIDENT]) * os.sysconf("SC_PAGESIZE")
    return found


def status(pid: int | str) -> list[bytes]:
    """The fields of a process's `stat` that follow its name. None are left once it has ended."""
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    return [] if fields[:1] == [b"Z"] else fields


def uptime() -> float:
    """Seconds since the machine started."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def started_at(worker: Worker) -> float:
    """The Unix time, to a hundredth of a second."""
    return time.time() - uptime() + worker.started


def _read(pid: int | str, name: str) -> bytes:
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
        return file.read()
    return b""
