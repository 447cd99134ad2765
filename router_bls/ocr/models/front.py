"""`ocr`: checks and admits a request, starts its clock, and has its pages read."""

import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from router_bls.backend.deferred import Deferred
from router_bls.backend.ticker import Ticker
from router_bls.ocr.document import Document
from router_bls.ocr.files import check_size, inspect
from router_bls.ocr.options import Options
from router_bls.ocr.pipeline import Calls
from router_bls.ocr.room import require_shared_memory
from router_bls.protocol.limits import limits
from router_bls.protocol.tensors import Tensors, bytes_tensor
from router_bls.routes.file.live import POLL_SECONDS
from router_bls.routes.file.router import live_routes
from router_bls.routes.guards.admission import Admission
from router_bls.routes.job import Request
from router_bls.triton.repository import reached_from


class Front(Deferred):
    def prepare(self) -> None:
        require_shared_memory()
        repository = self.instance.repository
        self._page_model, self._router = map(self.instance.setting, ("calls", "router"))
        self._routes = live_routes(repository, self._router)
        self._admission = Admission(limits().requests, limits().admitted_bytes)
        self._calls = Calls(self.places, reached_from(self._page_model, repository.configs()))
        self._inspectors = ThreadPoolExecutor(2)
        self._ticker = Ticker(POLL_SECONDS, self._keep_house)

    async def answer(self, request: Request, wanted: set[str]) -> Tensors:
        chosen = ",".join(sorted(self._routes.table.plan(request.parameters).names))
        Options.read(request.parameters)
        check_size(data := request.tensors["IMAGE"][0])
        with self._admission.of(chosen, len(data)):
            file = await asyncio.get_running_loop().run_in_executor(self._inspectors, inspect, data)
            # With a key, every page meets the same arm of a split.
            request = replace(request, key=request.key or uuid.uuid4().hex)
            document = Document(file, request, chosen, self._calls, self._page_model, self._router)
            return {"RESULT": bytes_tensor(await document.read())}

    def finalize(self) -> None:
        self._ticker.stop()

    def _keep_house(self) -> None:
        self._routes.poll()
        self._calls.watch()
