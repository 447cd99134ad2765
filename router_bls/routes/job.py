"""What a route is given: some rows of one request."""

import time
from collections.abc import Awaitable
from dataclasses import dataclass, field, replace

import numpy as np

from router_bls.protocol.answers import Answer, Answers, Origin
from router_bls.protocol.errors import RouterError
from router_bls.protocol.report import Call
from router_bls.protocol.request import Request
from router_bls.protocol.tensors import Array
from router_bls.routes.background import Background
from router_bls.routes.dispatch import Dispatcher
from router_bls.routes.guards.concurrency import Claim
from router_bls.routes.guards.validation import Needs, check_answer, check_possible
from router_bls.routes.meter import Meter
from router_bls.routes.target import Target


@dataclass(frozen=True)
class Services:
    """What all of a router's requests share."""

    dispatcher: Dispatcher
    meter: Meter = field(default_factory=Meter)
    shadows: Background = field(default_factory=Background)


@dataclass(slots=True)
class Record:
    """What has happened to one request so far."""

    arms: dict[str, str] = field(default_factory=dict)
    calls: list[Call] | None = None
    """None, unless someone will read them."""
    started: list[tuple[Target, Origin]] = field(default_factory=list)
    """The models that a session's first chunk was meant for."""


@dataclass(slots=True)
class Job:
    request: Request
    rows: Array
    """Ascending indices into the request's rows."""
    services: Services
    record: Record
    origin: Origin
    needs: Needs
    has_alternative: bool = False
    """Whether the request can still be answered if this job fails."""

    @property
    def is_empty(self) -> bool:
        return not len(self.rows)

    def tensor(self, name: str) -> Array:
        tensor = self.request.tensors[name]
        return tensor if len(tensor) == len(self.rows) else np.take(tensor, self.rows, axis=0)

    def keep(self, rows: Array) -> "Job":
        return replace(self, rows=rows)

    async def call(self, target: Target) -> Answers:
        """Send these rows to a model in one call, and account for it however it ends."""
        started, status, cause = time.monotonic(), "cancelled", None
        try:
            answer = await self._send(target)
            status = "ok"
            return Answers((answer,))
        except RouterError as error:
            status, cause = error.status, str(error)
            raise type(error)(f"{target}: {error}") from None
        finally:
            self._account(target, status, cause, started)

    async def down_arm(self, split: str, arm: str, work: Awaitable[Answers]) -> Answers:
        """Count `work` for an arm, however many calls it makes."""
        started = time.monotonic()
        try:
            answers = await work
        except RouterError as error:
            self.services.meter.took_arm(split, arm, error.status, time.monotonic() - started)
            raise
        self.services.meter.took_arm(split, arm, "ok", time.monotonic() - started)
        return answers

    @property
    def is_traffic(self) -> bool:
        """An arm's figures are of real work for real callers."""
        return not (self.origin.is_shadow or self.is_empty)

    async def _send(self, target: Target) -> Answer:
        dispatcher, request, rows = self.services.dispatcher, self.request, len(self.rows)
        info = dispatcher.transport.describe(target)
        check_possible(target, info, self.needs)
        if request.starts_session:
            self.record.started.append((target, self.origin))
        max_in_flight = target.max_in_flight or info.max_in_flight(rows)
        if self.origin.is_shadow:  # which never waits, and leaves half of the model to callers
            max_in_flight = max(1, max_in_flight // 2)
        # Sessions that wait for a slot must not keep out the chunks that would free one.
        models = frozenset([(target.model, target.version, request.starts_session)])
        outputs = await dispatcher.send(
            target,
            request.of_rows(self.rows),
            Claim(models, max_in_flight),
            check=lambda outputs: check_answer(outputs, rows, target, info, self.needs),
            may_wait=not self.origin.is_shadow,
            obeys_breaker=self.has_alternative or target.breaker is not None,
        )
        return Answer(target.model, target.version_name, self.rows, outputs, self.origin)

    def _account(self, target: Target, status: str, cause: str | None, started: float) -> None:
        origin, rows, seconds = self.origin, len(self.rows), time.monotonic() - started
        self.services.meter.called(origin, target.model, target.version_name, status, rows, seconds)
        if self.record.calls is not None:
            self.record.calls.append(
                Call(
                    route=origin.route,
                    arm=origin.arm or None,
                    model=target.model,
                    version=target.version_name,
                    rows=rows,
                    status=status,
                    error=cause,
                    start_ms=round(1000 * (started - self.request.context.began), 1),
                    ms=round(1000 * seconds, 1),
                )
            )
