"""Routes with no server: the models are plain functions behind the router's own `Transport`."""

import asyncio
import json
import math
import time

import numpy as np

from router_bls.protocol.errors import RouterError
from router_bls.protocol.parameters import Parameters
from router_bls.routes.dispatch import Dispatcher
from router_bls.routes.file.load import load
from router_bls.routes.job import Request


def table_of(**routes):
    return load(
        json.dumps({"version": 1, "default": next(iter(routes)), "routes": routes}).encode()
    )


class Models:
    """Each answers `Y = X`, with a confidence of X / 10, unless it is told otherwise."""

    def __init__(self, max_rows=None, places=28):
        self.limit = max_rows
        self.calls = []
        self.failing = {}
        self.held = {}
        self.dispatcher = Dispatcher(self, places)

    def max_rows(self, model):
        return self.limit

    def lanes(self, model):
        return 3

    async def infer(self, target, job):
        self.calls.append((target.model, job.rows.tolist()))
        if target.model in self.held:
            await self.held[target.model].wait()
        await asyncio.sleep(0)
        if target.model in self.failing:
            raise self.failing[target.model]
        x = job.tensor("X")
        return {"Y": x, "CONFIDENCE": x / 10}

    def hold(self, model):
        self.held[model] = asyncio.Event()
        return self.held[model]

    def fail(self, *models):
        self.failing.update({model: RouterError("broken") for model in models})

    def called(self, model):
        return [rows for name, rows in self.calls if name == model]

    async def ask(self, table, *values, tensors=None, key=None, seconds=math.inf, **parameters):
        tensors = {"X": np.array(values or [1]), **(tensors or {})}
        request = Request(tensors, Parameters(parameters), "", key, time.monotonic() + seconds)
        routed = await table.plan(request.parameters).run(request, self.dispatcher)
        return routed.answers, routed.summary()

    def who(self, table, *values, **options):
        """The models whose answers stand for each row."""
        answers, _ = asyncio.run(self.ask(table, *values, **options))
        return ["+".join(part.model for part, _ in found) for found in answers.by_row().values()]

    def count(self, name, **labels):
        return sum(
            value
            for (series, has), value in self.dispatcher.meter.drain().items()
            if series == name and labels.items() <= dict(has).items()
        )


async def settle():
    for _ in range(200):
        await asyncio.sleep(0)
