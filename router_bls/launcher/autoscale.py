"""`serve --autoscale`: watch the server, and carry out what the `Scaler` decides."""

import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from router_bls.launcher.control import Control
from router_bls.launcher.scaling import Reading, Scaler
from router_bls.launcher.usage import Usage, since
from router_bls.protocol.errors import SetupError
from router_bls.triton.machine import memory_room, usable_cores
from router_bls.triton.workers import Workers

_RESERVE = 0.1  # of all memory, left for the requests themselves
_REST_SECONDS = 300  # for a model that could not be changed
_CPU_LOOKS = 4


class Autoscaler:
    """Models with sessions are left alone, and so are routers, which compute nothing."""

    def __init__(
        self,
        control: Control,
        server_pid: int,
        bounds: tuple[int | None, int],
        say: Callable[[str], None],
    ) -> None:
        """With no lower bound, each model keeps the count that it started with."""
        self._control, self._say = control, say
        self._least, self._most = bounds
        self._server, self._workers = psutil.Process(server_pid), Workers(server_pid)
        self._scaler = Scaler()
        self._started_with: dict[str, int] = {}
        self._resting: dict[str, float] = {}
        self._usage, self._looked = control.usage(), time.monotonic()
        self._cpu_seconds = deque([(self._looked, self._used_cpu())], maxlen=_CPU_LOOKS + 1)

    def look(self) -> None:
        configs = self._control.computing()
        usage, now = self._control.usage(), time.monotonic()
        lately, seconds = since(self._usage, usage), now - self._looked
        self._usage, self._looked = usage, now
        memory = self._memory_by_model()
        readings = {
            model: self._reading(model, config, lately.get(model, Usage()), seconds, memory[model])
            for model, config in configs.items()
            if self._resting.get(model, 0) <= now
        }
        free, total = memory_room()
        if change := self._scaler.decide(readings, free - _RESERVE * total, self._cpu_share(now)):
            model, count = change
            try:
                self._control.load(
                    model, lambda config: config["instance_group"][0].update(count=count)
                )
                self._say(f"Autoscale: {model} went from {readings[model].instances} to {count}")
            except SetupError as error:
                self._resting[model] = now + _REST_SECONDS
                self._say(f"Autoscale: {error}")

    def _reading(
        self, model: str, config: Any, usage: Usage, seconds: float, resident: int
    ) -> Reading:
        count = config.instance_group[0].count
        least = self._least or self._started_with.setdefault(model, count)
        gpus = len(config.instance_group[0].gpus)
        return Reading(count, least, max(least, self._most), usage, seconds, resident / count, gpus)

    def _memory_by_model(self) -> Counter[str]:
        """Other backends run inside the server, where one model's share cannot be told."""
        resident: Counter[str] = Counter()
        for worker in self._workers.alive():
            with suppress(psutil.Error):
                resident[worker.model] += psutil.Process(worker.pid).memory_info().rss
        return resident

    def _cpu_share(self, now: float) -> float:
        self._cpu_seconds.append((now, self._used_cpu()))
        then, used_then = self._cpu_seconds[0]
        return (self._cpu_seconds[-1][1] - used_then) / (now - then) / usable_cores()

    def _used_cpu(self) -> float:
        seconds = 0.0
        with suppress(psutil.Error):
            seconds = sum(self._server.cpu_times()[:4])  # with that of workers that have ended
            for worker in self._workers.alive():
                seconds += sum(psutil.Process(worker.pid).cpu_times()[:2])
        return seconds
