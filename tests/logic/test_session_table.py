import asyncio

import numpy as np
import pytest

from router_bls.protocol.errors import Late, NoSession
from router_bls.protocol.parameters import Parameters
from router_bls.routes.job import Chunk, Request
from router_bls.routes.sessions import Sessions
from tests.support.memory import Models, settle, table_of

TABLE = table_of(r={"model": "a"})


def send(sessions, session, *, start=False, end=False, **parameters):
    chunk, given = Chunk(session, start, end), Parameters(parameters)
    return sessions.run(
        Request({"X": np.ones(1)}, given, due=given.due(), chunk=chunk), chunk, TABLE
    )


def test_the_table_is_bounded_and_drops_the_stalest():
    async def scenario():
        sessions = Sessions(3, Models().dispatcher)
        await send(sessions, "busy", start=True)
        for abandoned in range(100):
            await send(sessions, abandoned, start=True)
            await send(sessions, "busy")
        assert len(sessions) == 3
        with pytest.raises(NoSession):
            await send(sessions, 0)
        await send(sessions, "busy", end=True)
        assert len(sessions) == 2

    asyncio.run(scenario())


def test_a_chunk_that_misses_its_deadline_leaves_no_silent_gap():
    async def scenario():
        models = Models()
        sessions, release = Sessions(3, models.dispatcher), models.hold("a")
        first = asyncio.create_task(send(sessions, 1, start=True))
        await settle()
        with pytest.raises(Late):
            await send(sessions, 1, deadline_ms=1)
        release.set()
        await first
        with pytest.raises(NoSession, match="failed earlier"):
            await send(sessions, 1)
        assert len(models.calls) == 1

    asyncio.run(scenario())
