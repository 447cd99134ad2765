"""A program that keeps sessions through the Python client."""

import asyncio
import json
import os

import numpy as np

from router_bls.client import AsyncClient, AsyncSession, Client, RouteOptions, Session


def chunk(*numbers):
    return {"X": np.array([numbers], np.int32)}


async def in_a_loop():
    async with AsyncClient(os.environ["URL"]) as client:
        async with client.session("chat", session_id="text") as session:
            assert isinstance(session, AsyncSession)
            return [(await session.send(chunk(n)))["TOTAL"].item() for n in (5, 6)]


print(json.dumps(asyncio.run(in_a_loop())))
options = RouteOptions(
    models="total", need=1, routing_key="k", deadline_ms=60_000, request_id="r", parameters={"p": 1}
)
with Client(os.environ["URL"], timeout=100, token=None, tls=False) as client:
    with client.session("chat") as session:  # the block's end must free the one slot
        assert isinstance(session, Session)
        print(session.send(chunk(1, 2))["TOTAL"].item())
    with client.session("chat", session_id=7, **options) as session:
        print(session.send(chunk(3))["TOTAL"].item())
        print(session.send(chunk(4), last=True)["TOTAL"].item())
