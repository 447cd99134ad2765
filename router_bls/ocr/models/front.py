"""`ocr`: checks and admits a request, starts its clock, and has its pages read."""

import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from router_bls.backend.catalogue import Catalogue
from router_bls.backend.deferred import Deferred
from router_bls.backend.instance import max_calls
from router_bls.backend.ticker import Ticker
from router_bls.backend.transport import TritonTransport
from router_bls.calls.dispatch import Dispatcher
from router_bls.calls.guards.admission import Admission
from router_bls.ocr.checks import check_pipeline
from router_bls.ocr.document.files import inspect
from router_bls.ocr.document.options import CLASSIFIED, FILE_PARAMETERS, Options
from router_bls.ocr.document.passes import Passes
from router_bls.ocr.document.source import Source
from router_bls.ocr.document.stages import Stages, onward
from router_bls.ocr.pipeline import read_file
from router_bls.protocol.limits import limits
from router_bls.protocol.parameters import split_names
from router_bls.protocol.request import Request
from router_bls.protocol.tensors import Tensors, size_of
from router_bls.routes_file.live import POLL_SECONDS
from router_bls.routes_file.review import live_routes
from router_bls.routing.kinds.switch import Switch
from router_bls.routing.plan import Plan


class Front(Deferred):
    """The model that callers use: from a file of any number of pages to one result.

    In its config, the parameter `calls` names the ensemble for one page and then its twin that has
    no cache, and `router` names their router.
    """

    def prepare(self) -> None:
        """Read the routes, so that a bad choice of models is refused before any work."""
        check_pipeline(self.instance.repository)
        calls, router = map(self.instance.setting, ("calls", "router"))
        self._page_models = split_names(calls)
        self._routes = live_routes(self.instance.repository, router)
        self._catalogue = Catalogue(self.instance.repository)
        self._admission = Admission(limits().requests, limits().admitted_bytes)
        transport = TritonTransport(
            self.instance, self._catalogue, onward, consumed=FILE_PARAMETERS
        )
        self._stages = Stages(Dispatcher(transport, max_calls()), self._page_models, router)
        self._inspectors = ThreadPoolExecutor(2)
        self._waiters = ThreadPoolExecutor(limits().requests)  # threads are made only as needed
        self._ticker = Ticker(POLL_SECONDS, self._refresh)

    async def answer(self, request: Request, wanted: frozenset[str]) -> Tensors:
        """Check and admit the request, and read its file."""
        plan = self._routes.table.plan(request.parameters)
        options, data = Options(request.parameters), request.tensors["IMAGE"][0]
        limits().check("file_bytes", len(data), "IMAGE: the file", "bytes")  # or it would be `busy`
        with self._admission.of(request.context, plan.models, size_of(request.tensors)):
            file = await asyncio.get_running_loop().run_in_executor(self._inspectors, inspect, data)
            if not request.context.key:  # with one, every page meets the same arm of a split
                request.context = replace(request.context, key=uuid.uuid4().hex)
            notes = (CLASSIFIED,) if _tells_scripts(plan) else ()
            request.parameters = replace(request.parameters, notes=notes)
            passes = Passes(request, plan, self._stages)
            async with Source(file, options.password, request.context, self._waiters) as source:
                return {"RESULT": await read_file(source, options, passes)}

    def finalize(self) -> None:
        """Called by Triton."""
        self._ticker.stop()
        super().finalize()

    def _refresh(self) -> None:
        self._routes.poll()
        stages = {stage for model in self._page_models for stage in self._catalogue.members(model)}
        models = stages | self._routes.table.models
        died, reloaded = self._catalogue.refresh(models)
        self._stages.instances = max(self._catalogue.info(model).instances for model in models)
        if stages & died:  # the router itself answers for a recogniser
            self.on_loop(partial(self._stages.died, min(stages & died)))
        if models & reloaded:
            self.on_loop(self._stages.reloaded)


def _tells_scripts(plan: Plan) -> bool:
    routes = (route for entry in plan.entries for route in entry.route.walk(shadows=False))
    return any(isinstance(route, Switch) and "SCRIPT" in route.keep for route in routes)
