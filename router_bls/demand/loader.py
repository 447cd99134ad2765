"""A request's side of loading on demand: wait for the model, and hold it while it is in use."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from router_bls.demand.cache import STEP_SECONDS, WANTED_SECONDS
from router_bls.demand.locks import Lock, Locks
from router_bls.demand.manager import Loaded, Manager
from router_bls.protocol.errors import Busy, Late, RouterError, SetupError, Unavailable
from router_bls.protocol.request import Chunk, Request
from router_bls.protocol.target import Target
from router_bls.telemetry.record import LoadWait

_IDLE_STEP_SECONDS = 1
_SESSION_MARGIN_SECONDS, _LOOK_SECONDS = 1, 5


@dataclass
class _Session:
    lock: Lock
    chunks: int = 0
    expiry: asyncio.TimerHandle | None = None


class Loader:
    """It lives on the event loop, and all that can take time is done by the manager's thread."""

    def __init__(
        self,
        locks: Locks,
        manager: Manager,
        learn: Callable[[str], None],
        warn: Callable[[str], None],
    ) -> None:
        """`learn` reads the config of a model that has just been loaded."""
        self._locks, self.manager, self._learn, self._warn = locks, manager, learn, warn
        self._load_ids: dict[str, bytes] = {}
        self._waiters: dict[asyncio.Future[Loaded | RouterError], Target] = {}
        self._held: dict[str, Lock] = {}
        self._holds: Counter[str] = Counter()
        self._calls: dict[asyncio.Future[Any], str] = {}
        self._sessions: dict[tuple[str, int | None, int | str], _Session] = {}
        self._pins: dict[str, Lock] = {}
        self._wake, self._thread = manager.has_news, threading.Thread(daemon=True)
        self._is_stopped = False

    async def hold(self, target: Target, request: Request, *, may_wait: bool) -> LoadWait | None:
        """Until `release`. Says how long it waited, if the model was not loaded."""
        model, chunk = target.model, request.chunk
        began, wait = time.monotonic(), None
        self._start(asyncio.get_running_loop())
        while True:
            load_id = self._take(model).load_id()
            if chunk and (model, target.version, chunk.session) in self._sessions:
                return None
            if load_id and load_id == self._load_ids.get(model):
                return wait
            self.release(model, was_used=False)
            seconds = began + target.max_wait_ms / 1000 - time.monotonic() if may_wait else 0
            # A loaded model is only being looked at, which `max_wait_ms: 0` must not rule out.
            loaded = await self._wait(target, request, max(seconds, _LOOK_SECONDS * bool(load_id)))
            self._load_ids[model] = loaded.load_id
            if loaded.is_ours and not load_id:  # or it was only this process's first sight of it
                wait = LoadWait(time.monotonic() - began, loaded.evictions)

    def release(self, model: str, *, was_used: bool = True) -> None:
        if was_used:
            self._held[model].note_use()
        self._holds[model] -= 1
        if not self._holds[model]:
            del self._holds[model]
            self._held.pop(model).close()

    def doubt(self, model: str) -> None:
        """Triton says that it is not loaded, so somebody may have unloaded it."""
        self._load_ids.pop(model, None)

    def follow(
        self, target: Target, chunk: Chunk | None, call: asyncio.Future[Any], idle_seconds: float
    ) -> None:
        """A call may outlast its request, and a session outlasts its calls."""
        self._take(target.model)
        self._calls[call] = target.model
        call.add_done_callback(self._ended)
        if chunk and idle_seconds:
            self._follow_session(target, chunk, call, idle_seconds + _SESSION_MARGIN_SECONDS)

    def died(self, model: str) -> None:
        """Triton never answers some of the calls that a dead process held."""
        for call in [call for call, of in self._calls.items() if of == model]:
            self._ended(call)

    def loaded(self) -> set[str]:
        """Those that this process has called, and that are still loaded. Not for the loop."""
        for model in list(self._load_ids):
            if not self._locks.load_id(model):
                self._load_ids.pop(model, None)
        return set(self._load_ids)

    def keep(self, models: Collection[str]) -> None:
        """Routes without `load` count on these, whoever has loaded them. Not for the loop."""
        for model in self._pins.keys() - models:
            self._pins.pop(model).close()
        for model in models if self._locks.exists else ():
            if model not in self._pins and self._locks.load_id(model):
                self._pins[model] = self._locks.pin(model)

    def stop(self) -> None:
        self._is_stopped = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()

    def _take(self, model: str) -> Lock:
        if model not in self._held:
            self._held[model] = self._locks.calling(model)
        self._holds[model] += 1
        return self._held[model]

    def _ended(self, call: asyncio.Future[Any]) -> None:
        if model := self._calls.pop(call, None):
            self.release(model)

    def _follow_session(
        self, target: Target, chunk: Chunk, call: asyncio.Future[Any], idle_seconds: float
    ) -> None:
        key = target.model, target.version, chunk.session
        if key not in self._sessions:
            self._sessions[key] = _Session(self._locks.pin(target.model))
        session = self._sessions[key]
        session.chunks += 1
        if session.expiry:
            session.expiry.cancel()

        def end() -> None:
            self._sessions.pop(key).lock.close()

        def answered(_: object) -> None:
            session.chunks -= 1
            if not session.chunks:
                session.expiry = call.get_loop().call_later(0 if chunk.end else idle_seconds, end)

        call.add_done_callback(answered)

    async def _wait(self, target: Target, request: Request, seconds: float) -> Loaded:
        loop, time_left = asyncio.get_running_loop(), request.context.time_left()
        is_first = all(each.model != target.model for each in self._waiters.values())
        self._waiters[waiter := loop.create_future()] = target
        if is_first:
            self._wake.set()
        try:
            await asyncio.wait([waiter], timeout=max(0, min(seconds, time_left)))
        finally:  # a caller that will not wait still has the model loaded for the next one
            loop.call_later(WANTED_SECONDS, self._waiters.pop, waiter, None)
        if not waiter.done():
            if time_left <= seconds:
                raise Late("still waiting for it to be loaded at the request's deadline")
            if not seconds:
                raise Busy("it is not loaded yet")
            raise Busy(f"still waiting for room or for its load after {target.max_wait_ms:g} ms")
        outcome: Loaded | RouterError = waiter.result()
        if isinstance(outcome, RouterError):
            raise type(outcome)(str(outcome))
        return outcome

    def _settle(self, outcomes: Mapping[str, Loaded | RouterError]) -> None:
        for waiter in [each for each, target in self._waiters.items() if target.model in outcomes]:
            waiter.set_result(outcomes[self._waiters.pop(waiter).model])

    def _start(self, loop: asyncio.AbstractEventLoop) -> None:
        if self._thread.is_alive():
            return
        try:
            self._locks.create()
        except (OSError, SetupError) as error:
            self._warn(f"cannot load models on demand: {error}")
            raise Unavailable("the server cannot write to its shared memory") from None
        self._thread = threading.Thread(target=self._run, args=[loop], daemon=True)
        self._thread.start()

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        while not self._is_stopped:
            self._wake.clear()
            wanted = {target.model: target.label for target in self._waiters.copy().values()}
            try:
                outcomes = self.manager.step(wanted)
                for model in (model for model, of in outcomes.items() if isinstance(of, Loaded)):
                    self._learn(model)
            except Exception as error:  # such as a full /dev/shm, which may pass
                self._warn(f"cannot load models on demand: {error!r}")
                outcomes = dict.fromkeys(wanted, Unavailable("the server could not load it"))
            if outcomes:
                loop.call_soon_threadsafe(self._settle, outcomes)
            self._wake.wait(STEP_SECONDS if wanted else _IDLE_STEP_SECONDS)
