"""The router as a Triton model."""

import json
import os

import triton_python_backend_utils as pb_utils

from router_bls.backend.deferred import Deferred
from router_bls.backend.metrics import Metrics
from router_bls.backend.ticker import Ticker
from router_bls.backend.transport import BlsTransport
from router_bls.packing import pack
from router_bls.repository import Repository
from router_bls.routes.dispatch import Dispatcher
from router_bls.routes.job import Request
from router_bls.routes.live import POLL_SECONDS
from router_bls.routes.meter import Series
from router_bls.routing import live_routes
from router_bls.tensors import Tensors, bytes_tensor


class Router(Deferred):
    """Its outputs are `REPORT`, who was asked, and `ANSWERS`, what they said."""

    def prepare(self) -> None:
        name, repository = self.instance.model, Repository(self.instance.folder.parent)
        self._routes = live_routes(repository, name)
        self._transport = BlsTransport(name, repository)
        self._dispatcher = Dispatcher(self._transport, self.places)
        self._metrics = Metrics(name, f"{self.instance.name}/{os.getpid()}")
        self._publish()
        self._ticker = Ticker(POLL_SECONDS, self._keep_house)

    async def answer(self, request: Request) -> Tensors:
        self._transport.refuse_loop(request.parameters)
        answers, report = await self._routes.table.answer(request, self._dispatcher)
        return {"REPORT": bytes_tensor(json.dumps(report).encode()), "ANSWERS": pack(answers)}

    def finalize(self) -> None:
        self._ticker.stop()
        self._metrics.close()

    def _keep_house(self) -> None:
        if self._routes.poll():
            where = f"{self.instance.name}: {self._routes.path.name}"
            serving = f"serving revision {self._routes.table.revision}"
            if problem := self._routes.problem:
                pb_utils.Logger.log_error(f"{where} is refused, still {serving}: {problem}")
            else:
                pb_utils.Logger.log_info(f"{where}: {serving}")
        self._publish()

    def _publish(self) -> None:
        table = self._routes.table
        gauges: dict[Series, float] = {
            ("routes_info", (("revision", table.revision),)): 1,
            ("routes_broken", ()): self._routes.problem is not None,
        }
        for route, target in table.targets:
            labels = ("route", route), ("model", target.model), ("version", target.version_name)
            series = "breaker_state", labels
            gauges[series] = max(gauges.get(series, 0), self._dispatcher.breaker(target).state)
        self._metrics.show(gauges)
        self._metrics.add(self._dispatcher.meter.drain())
