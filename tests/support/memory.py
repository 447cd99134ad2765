"""Routes with no server: the models are plain functions behind the router's own `Transport`."""

import asyncio
import json
import math
import time

import numpy as np

from router_bls.calls.dispatch import Dispatcher
from router_bls.calls.guards.validation import Needs
from router_bls.calls.model_info import ModelInfo
from router_bls.protocol.context import Context
from router_bls.protocol.errors import RouterError
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.request import Request
from router_bls.routes_file.load import load
from router_bls.routing.job import Services
from router_bls.telemetry.record import RequestRecord


def table_of(**routes):
    return load(
        json.dumps({"version": 1, "default": next(iter(routes)), "routes": routes}).encode()
    )


class Models:
    """Each answers `Y = X` and `BY`, with a confidence of X / 10, unless it is told otherwise."""

    def __init__(self, max_rows=None, max_calls=28, **info):
        outputs = ("Y", "CONFIDENCE", "BY")
        self.info = ModelInfo(
            **{"max_rows": max_rows or 0, "outputs": outputs, "instances": 2, **info}
        )
        self.calls = []
        self.requests = []
        self.failing = {}
        self.held = {}
        self.spoiled = {}
        self.dispatcher = Dispatcher(self, max_calls)
        self.services = Services(self.dispatcher)

    def describe(self, target):
        return self.info

    async def discover(self, target):
        pass

    async def infer(self, target, request):
        self.calls.append((target.model, request.tensors["ROW"].tolist()))
        self.requests.append((target.model, request))
        if target.model in self.held:
            await self.held[target.model].wait()
        await asyncio.sleep(0)
        if target.model in self.failing:
            raise self.failing[target.model]
        x = request.tensors["X"]
        if (x == -1).any():
            raise RouterError("X is -1")
        by = np.full(len(x), f"{target.model}:{target.version_name}".encode(), object)
        return self.spoiled.get(target.model, dict)({"Y": x, "CONFIDENCE": x / 10, "BY": by})

    def hold(self, model):
        self.held[model] = asyncio.Event()
        return self.held[model]

    def fail(self, *models):
        self.failing.update({model: RouterError("broken") for model in models})

    def called(self, model):
        return [rows for name, rows in self.calls if name == model]

    async def route(self, table, *values, needs=None, **options):
        return await self.run(table, request_of(*values, **options), needs)

    async def run(self, table, request, needs=None):
        plan = table.plan(request.parameters)
        return await plan.run(
            request, self.services, RequestRecord(request.context.began), needs or Needs()
        )

    async def ask(self, table, *values, **options):
        routed = await self.route(table, *values, **options)
        return routed.answers, json.loads(routed.record.report(table.revision).encoded())

    def who(self, table, *values, **options):
        """The models whose answers stand for each row."""
        answers, _ = asyncio.run(self.ask(table, *values, **options))
        return ["+".join(part.model for part, _ in found) for found in answers.by_row().values()]

    async def shadows_end(self):
        while len(self.services.shadows):  # noqa: ASYNC110
            await asyncio.sleep(0.001)

    def count(self, name, **labels):
        return sum(
            value
            for (series, has), value in self.services.meter.drain().items()
            if series == name and labels.items() <= dict(has).items()
        )


def request_of(*values, tensors=None, key=None, seconds=math.inf, chunk=None, id="", **parameters):
    x = np.array(values or [1])
    context = Context(due=time.monotonic() + seconds, key=key)
    tensors = {"X": x, "ROW": np.arange(len(x)), **(tensors or {})}
    notes = parameters.pop("notes", ())
    return Request(tensors, Parameters(parameters, notes=notes), context, id, chunk)


async def settle():
    for _ in range(200):
        await asyncio.sleep(0)


def guarded(**settings):
    return table_of(r={"model": "a", **settings}, other={"model": "b"})
