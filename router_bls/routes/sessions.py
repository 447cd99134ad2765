"""Sessions: every chunk goes, in order, to the models that answered the first."""

import asyncio
import math
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, replace

from router_bls.protocol.errors import BadInput, Late, NoSession, RouterError
from router_bls.routes.background import Background
from router_bls.routes.dispatch import Dispatcher
from router_bls.routes.job import Chunk, Request
from router_bls.routes.plan import Plan, Routed
from router_bls.routes.table import Table


@dataclass
class _Session:
    plan: Plan | None = None
    failure: RouterError | None = None
    last_chunk: asyncio.Future[None] | None = None


class Sessions:
    """The router's own sequence batcher keeps a session on one instance, and so in one table.

    It seats `limit` sessions and retires idle ones without telling the model. So a full table's
    stalest entry is always one that has been retired.
    """

    def __init__(self, limit: int, dispatcher: Dispatcher) -> None:
        self._limit = limit
        self._dispatcher = dispatcher
        self._open: OrderedDict[int | str, _Session] = OrderedDict()
        self._farewells = Background()

    def __len__(self) -> int:
        return len(self._open)

    async def run(self, request: Request, chunk: Chunk, table: Table) -> Routed:
        session, turn = self._seat(chunk), asyncio.get_running_loop().create_future()
        earlier, session.last_chunk = session.last_chunk, turn
        try:
            if earlier and not await request.wait_for(earlier):
                raise Late("the request's deadline passed while an earlier chunk was running")
            if chunk.start:
                return await self._start(session, request, table)
            return await self._continue(session, request)
        except RouterError as error:
            if not _is_harmless(error, session):
                session.failure = session.failure or error
            raise
        finally:
            turn.set_result(None)

    def _seat(self, chunk: Chunk) -> _Session:
        session = self._open.pop(chunk.session, None)
        if chunk.start:
            session = _Session(last_chunk=session.last_chunk if session else None)
        elif session is None:
            raise NoSession()
        if not chunk.end:
            self._open[chunk.session] = session
            if len(self._open) > self._limit:
                self._open.popitem(last=False)
        return session

    async def _start(self, session: _Session, request: Request, table: Table) -> Routed:
        routed = await table.plan(request.parameters).run(request, self._dispatcher)
        answered = {(part.model, part.version): part.source for part in routed.answers}
        session.plan = replace(
            routed.plan,
            sources=tuple(filter(None, answered.values())),
            need=None,
            arms=routed.report.arms,
            partial=routed.answers.partial,
        )
        return routed

    async def _continue(self, session: _Session, request: Request) -> Routed:
        if session.failure or not session.plan:
            if session.plan and request.chunk and request.chunk.end:
                self._free_slots(session.plan, request)
            raise NoSession(f"the session failed earlier, so start a new one: {session.failure}")
        return await session.plan.run(request, self._dispatcher)

    def _free_slots(self, plan: Plan, request: Request) -> None:
        """Tell the models that a failed session is over, so that they need not wait it out."""

        async def farewell() -> None:
            with suppress(RouterError):
                await replace(plan, need=1).run(replace(request, due=math.inf), self._dispatcher)

        self._farewells.start(farewell())


def _is_harmless(error: RouterError, session: _Session) -> bool:
    """A chunk that the one model refused leaves its state as it was. Any other may leave a gap."""
    alone = session.plan is not None and len(session.plan.sources) == 1
    return alone and isinstance(error, BadInput) and not isinstance(error, NoSession)
