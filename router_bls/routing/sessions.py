"""Sessions: every chunk goes, in order, to the models that answered the first."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from router_bls.calls.call import ModelCall
from router_bls.calls.guards.validation import Needs
from router_bls.calls.turns import Claim
from router_bls.protocol.answers import Answers, Origin
from router_bls.protocol.context import Context
from router_bls.protocol.errors import BadInput, Late, NoSession, RouterError
from router_bls.protocol.request import Chunk, Request
from router_bls.protocol.target import Target
from router_bls.protocol.tensors import Tensors, blank
from router_bls.routing.job import Services
from router_bls.routing.kinds.model import Model
from router_bls.routing.plan import Entry, Plan, Reply, Routed
from router_bls.routing.table import Table
from router_bls.telemetry.record import RequestRecord

_MAX_ENDINGS = 16  # in flight to one model


@dataclass
class _Session:
    plan: Plan | None = None
    arms: dict[str, str] = field(default_factory=dict)
    keys: dict[str, str | None] = field(default_factory=dict)
    ways: list[tuple[str, str, Origin | None]] = field(default_factory=list)
    """The model, version and origin of each of the first chunk's answers."""
    failure: RouterError | None = None
    latest_chunk: asyncio.Future[None] | None = None
    """Done when it has been answered."""
    blank: Request | None = None
    """Zeros in the first chunk's shape. Triton ends a session only with a chunk."""
    holders: list[Target] = field(default_factory=list)
    """The models that may hold a slot for it."""


class Sessions:
    """The router's own sequence batcher keeps a session on one instance, and so in one table.

    It holds `limit` sessions, and retires idle ones without telling the model. So a full table's
    stalest entry is always one that has been retired.
    """

    def __init__(self, limit: int, services: Services) -> None:
        self._limit = limit
        self._services = services
        self._open: OrderedDict[int | str, _Session] = OrderedDict()
        self._endings: dict[asyncio.Task[None], int | str] = {}

    async def run(
        self, request: Request, table: Table, record: RequestRecord, reply: Reply
    ) -> Tensors | None:
        """If the work on a chunk's outputs fails, the chunk has failed, and so its session."""
        chunk, needs = request.chunk, reply.needs
        assert chunk is not None
        session, answered = self._session_of(chunk), asyncio.get_running_loop().create_future()
        earlier, session.latest_chunk = session.latest_chunk, answered
        is_with_models = False
        try:
            if earlier:
                await _in_time(earlier, request)
            request.count_rows()
            if chunk.start:
                reply.begin(plan := table.plan(request.parameters))
                return reply.finish(await self._start(session, request, chunk, plan, record, needs))
            if session.failure or not session.plan:
                raise NoSession(
                    f"the session failed earlier, so start a new one: {session.failure}"
                )
            record.arms, record.keys = session.arms, session.keys
            reply.begin(session.plan)
            is_with_models = True
            routed = await session.plan.run(request, self._services, record, needs)
            is_with_models = False
            return reply.finish(_by_every_way(routed, session))
        except RouterError as error:
            if chunk.end or not (is_with_models and _leaves_no_gap(error, session)):
                self._fail(session, chunk, error)
            raise
        finally:
            answered.set_result(None)

    def refused(self, chunk: Chunk, error: RouterError) -> None:
        """A chunk could not even be read, so the models' state has a gap."""
        with suppress(NoSession):
            session = self._session_of(chunk)
            if session.latest_chunk:
                session.latest_chunk.add_done_callback(lambda _: self._fail(session, chunk, error))
            else:
                self._fail(session, chunk, error)

    def _session_of(self, chunk: Chunk) -> _Session:
        session = self._open.pop(chunk.session, None)
        if chunk.start:
            earlier = session or _Session()
            session = _Session(
                latest_chunk=earlier.latest_chunk, blank=earlier.blank, holders=earlier.holders
            )
        elif session is None:
            raise NoSession()
        if not chunk.end:
            self._open[chunk.session] = session
            if len(self._open) > self._limit:
                self._open.popitem(last=False)
        return session

    async def _start(
        self,
        session: _Session,
        request: Request,
        chunk: Chunk,
        plan: Plan,
        record: RequestRecord,
        needs: Needs,
    ) -> Routed:
        for ending in [task for task, of in self._endings.items() if of == chunk.session]:
            await _in_time(ending, request)  # or the old session's end could end this one
        blanks = {name: blank(t.shape, t.dtype) for name, t in request.tensors.items()}
        session.blank = Request(blanks, request.parameters, id=request.id)
        try:
            routed = await plan.run(request, self._services, record, needs)
        finally:
            session.holders = session.holders + [target for target, _ in record.started]
        entries = _answering(routed, record.started)
        self._end(session, chunk, sparing=[entry.route for entry in entries])
        session.plan = replace(
            routed.plan, entries=entries, need=None, partial=routed.answers.partial
        )
        session.arms, session.keys = record.arms, record.keys
        session.ways = list(dict.fromkeys((p.model, p.version, p.origin) for p in routed.answers))
        return routed

    def _fail(self, session: _Session, chunk: Chunk, error: RouterError) -> None:
        session.failure = session.failure or error
        self._end(session, chunk)

    def _end(self, session: _Session, chunk: Chunk, sparing: Iterable[object] = ()) -> None:
        """Free the session's slots in the models, so that they need not wait out its idle time."""
        spared = {(each.id, each.version) for each in sparing if isinstance(each, Target)}
        holders = {(target.id, target.version): target for target in session.holders}
        session.holders = [target for key, target in holders.items() if key in spared]
        for key, target in holders.items():
            if key not in spared and session.blank:
                ending = Chunk(chunk.session, start=False, end=True)
                last = replace(session.blank, context=Context(), chunk=ending)
                task = asyncio.create_task(self._send_last(target, chunk.session, last))
                self._endings[task] = chunk.session
                task.add_done_callback(self._endings.pop)

    async def _send_last(self, target: Target, session: int | str, last: Request) -> None:
        dispatcher = self._services.dispatcher
        await dispatcher.stalls.wait_for_start(target, session)
        claim = Claim(frozenset([(target.id, target.version, False)]), _MAX_ENDINGS)
        with suppress(RouterError):  # the model may never have seen the session
            await dispatcher.send(ModelCall(target, last, claim, obeys_breaker=False))


def _answering(routed: Routed, started: Iterable[tuple[Target, Origin]]) -> tuple[Entry, ...]:
    """Each model that answered, once."""
    leaves = {
        (target.model, target.version_name, origin): Entry(target, origin)
        for target, origin in started
        if isinstance(target, Model)
    }
    entries = {
        (part.model, part.version): leaves[part.model, part.version, part.origin]
        for part in routed.answers
        if part.origin
    }
    return tuple(entries.values())


def _by_every_way(routed: Routed, session: _Session) -> Routed:
    """A model that several of the chosen routes lead to gets a chunk once, and answers for all."""
    parts = tuple(
        replace(part, origin=origin)
        for model, version, origin in session.ways
        for part in routed.answers
        if (part.model, part.version) == (model, version)
    )
    return routed._replace(answers=Answers(parts, routed.answers.partial))


async def _in_time(earlier: asyncio.Future[None], request: Request) -> None:
    """It waits even for one that is done, since that one's callbacks may fail the session."""
    await asyncio.wait([earlier], timeout=request.context.time_left())
    if not earlier.done():
        raise Late("the request's deadline passed while an earlier chunk was running")


def _leaves_no_gap(error: RouterError, session: _Session) -> bool:
    """A chunk that the session's one model refused leaves that model's state as it was."""
    alone = session.plan is not None and len(session.plan.entries) == 1
    return alone and isinstance(error, BadInput) and not isinstance(error, NoSession)
