"""Load a model again when one of its processes has died, which Triton does not do."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from router_bls.launcher.control import Control
from router_bls.protocol.errors import SetupError
from router_bls.triton.workers import RESTARTED, Worker, Workers

# Before the first try, so that a change of instances can end, and a client can start to watch.
_GRACE_SECONDS = 1.5
_RETRY_SECONDS = 10


class Reviver:
    def __init__(self, control: Control, server_pid: int, say: Callable[[str], None]) -> None:
        self._control, self._workers, self._say = control, Workers(server_pid), say
        self._known = set(self._workers.alive())
        self._due: dict[str, float] = {}

    def look(self) -> None:
        alive = self._workers.alive()
        for worker in self._known.difference(alive):
            self._due.setdefault(worker.model, time.monotonic() + _GRACE_SECONDS)
        self._known = set(alive)
        for model in [model for model, due in self._due.items() if due <= time.monotonic()]:
            try:
                if self._is_short(model, alive):
                    self._say(f"A process of {model} died; loading it again")
                    self._control.load(model, _mark)
                    self._say(f"{model} is back")
                    # One of the new processes may be dead already, and was never seen alive.
                    self._due[model] = time.monotonic() + _GRACE_SECONDS
                else:
                    del self._due[model]
            except SetupError as error:
                self._say(f"{error} Trying again in {_RETRY_SECONDS} seconds.")
                self._due[model] = time.monotonic() + _RETRY_SECONDS

    def _is_short(self, model: str, alive: Sequence[Worker]) -> bool:
        """A process also ends when its model is unloaded, replaced or given fewer instances."""
        versions = self._control.versions("READY").get(model, ())
        groups = self._control.config(model).instance_group if versions else ()
        wanted = sum(group.count * max(1, len(group.gpus)) for group in groups)
        running = Counter(worker.version for worker in alive if worker.model == model)
        return any(running[version] < wanted for version in versions)


def _mark(config: dict[str, Any]) -> None:
    """With no change to its config, Triton would keep the model as it is."""
    config.setdefault("parameters", {})[RESTARTED] = {"string_value": f"{time.time():.3f}"}
