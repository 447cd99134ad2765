"""The router as a Triton model."""

import os
from dataclasses import replace

import triton_python_backend_utils as pb_utils

from router_bls.backend.deferred import Deferred
from router_bls.backend.metrics import Metrics
from router_bls.backend.ticker import Ticker
from router_bls.backend.transport import BlsTransport
from router_bls.protocol.limits import limits
from router_bls.protocol.tensors import Tensors, as_one_row, size_of
from router_bls.routes.dispatch import Dispatcher
from router_bls.routes.file.live import POLL_SECONDS
from router_bls.routes.file.router import live_routes
from router_bls.routes.guards.admission import Admission
from router_bls.routes.job import Request
from router_bls.routes.meter import Series
from router_bls.routes.outputs import Outputs
from router_bls.routes.sessions import Sessions


class Router(Deferred):
    """Its config says which outputs it has, and by a sequence batcher that it keeps sessions."""

    def prepare(self) -> None:
        name, config = self.instance.model, self.instance.config
        repository = self.instance.repository
        self._whole = self.instance.setting("rows") == "none"
        self._routes = live_routes(repository, name)
        self._transport = BlsTransport(name, repository, whole=self._whole)
        self._dispatcher = Dispatcher(self._transport, self.places)
        self._admission = Admission(limits().router_requests, limits().admitted_bytes)
        batcher = config.get("sequence_batching", {})
        seats = batcher.get("oldest", {}).get("max_candidate_sequences", config["max_batch_size"])
        self._sessions = Sessions(max(1, seats), self._dispatcher)
        self._outputs = Outputs(config, self.instance.setting("fill"), whole=self._whole)
        self._metrics = Metrics(name, f"{self.instance.name}/{os.getpid()}")
        self._publish()
        self._ticker = Ticker(POLL_SECONDS, self._keep_house)

    async def answer(self, request: Request, wanted: set[str]) -> Tensors:
        self._transport.refuse_loop(request.parameters)
        if self._whole:
            request = replace(request, tensors=as_one_row(request.tensors))
        table = self._routes.table
        if request.chunk:  # the router's own sequence batcher bounds these
            routed = await self._sessions.run(request, request.chunk, table)
        else:
            plan = table.plan(request.parameters)
            with self._admission.of(frozenset(plan.names), size_of(request.tensors)):
                routed = await plan.run(request, self._dispatcher)
        return self._outputs.of(routed, request.count_rows(), wanted)

    def finalize(self) -> None:
        self._ticker.stop()
        self._metrics.close()

    def _keep_house(self) -> None:
        self._transport.refresh()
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
