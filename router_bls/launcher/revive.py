"""Load a model again when one of its processes has died, which Triton does not do."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing, nullcontext
from dataclasses import dataclass, field

from router_bls.launcher.control import Control, in_background
from router_bls.protocol.errors import SetupError
from router_bls.routes.demand.gates import Gates
from router_bls.triton.workers import RESTARTED, Worker, Workers, uptime

# Before the first try, so that a change of instances can end, and a client can start to watch.
_GRACE_SECONDS = 1.5
_RETRY_SECONDS = 10


@dataclass
class _Suspect:
    """A model that has lost a process, and may be short of one."""

    due: float = field(default_factory=lambda: uptime() + _GRACE_SECONDS)
    gone: list[Worker] = field(default_factory=list)
    load: Future[None] | None = None
    load_began: float = 0


class Reviver:
    """Each load has a thread of its own, so one slow model holds up no other."""

    def __init__(self, control: Control, server_pid: int, say: Callable[[str], None]) -> None:
        self._control, self._workers, self._say = control, Workers(server_pid), say
        self._known, self._gates = set(self._workers.alive()), Gates.of_server(server_pid)
        self._suspects: dict[str, _Suspect] = defaultdict(_Suspect)
        self._revived_at: dict[str, float] = {}

    @property
    def is_busy(self) -> bool:
        """Whether some model may be short of a process."""
        return bool(self._suspects)

    def has_replaced(self, worker: Worker) -> bool:
        """Triton keeps a dead process's fellow instances for as long as it keeps the dead one."""
        return worker.started < self._revived_at.get(worker.model, 0)

    def look(self) -> None:
        """Start the loads that are due, and report those that have ended. It waits for none."""
        alive = self._workers.alive()
        for worker in self._known.difference(alive):
            self._suspects[worker.model].gone.append(worker)
        self._known = set(alive)
        for model, suspect in list(self._suspects.items()):
            try:
                self._follow(model, suspect, alive)
            except SetupError as error:
                self._say(f"{error} Trying again in {_RETRY_SECONDS} seconds.")
                suspect.due = uptime() + _RETRY_SECONDS

    def _follow(self, model: str, suspect: _Suspect, alive: Sequence[Worker]) -> None:
        if suspect.load and suspect.load.done():
            load, suspect.load = suspect.load, None
            load.result()
            self._revived_at[model] = suspect.load_began
            self._say(f"{model} is back")
            # One of the new processes may be dead already, and was never seen alive.
            suspect.due = uptime() + _GRACE_SECONDS
        elif not suspect.load and suspect.due <= uptime():
            if not self._is_short(model, suspect.gone, alive):
                del self._suspects[model]
                return
            self._say(f"A process of {model} died; loading it again")
            suspect.load_began = uptime()
            suspect.load = in_background(lambda: self._reload(model))

    def _reload(self, model: str) -> None:
        """A model on demand must not be evicted meanwhile, or this would bring it back for good."""
        with closing(self._gates.keeping(model)) if self._gates.exists else nullcontext():
            self._control.reload(model, RESTARTED)

    def _is_short(self, model: str, gone: Sequence[Worker], alive: Sequence[Worker]) -> bool:
        """A process also ends when its model is unloaded, replaced or given fewer instances.

        Processes of earlier loads may live on, so only newer ones can stand in for a dead one.
        """
        versions = self._control.versions("READY").get(model, ())
        groups = self._control.config(model).instance_group if versions else ()
        wanted = sum(group.count * max(1, len(group.gpus)) for group in groups)
        current = [each for each in alive if each.model == model and not self.has_replaced(each)]
        for version in versions:
            dead = (each for each in gone if each.version == version and each.region_file.exists())
            since = max((each.started for each in dead), default=0)
            if sum(each.version == version and each.started >= since for each in current) < wanted:
                return True
        return False
