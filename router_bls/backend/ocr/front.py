"""`ocr`: checks a request, starts its clock and hands the page to `ocr_page`."""

import asyncio

from router_bls.backend import wire
from router_bls.backend.deferred import Deferred
from router_bls.backend.ocr.options import Options
from router_bls.backend.ticker import Ticker
from router_bls.errors import Busy, Late
from router_bls.routes.gate import Gate
from router_bls.routes.job import Request
from router_bls.routes.live import POLL_SECONDS
from router_bls.routing import live_routes
from router_bls.tensors import Tensors

_MAX_WAIT_SECONDS = 60
# The router's deadline is earlier than the caller's, so that its answer has time to get out.
_RESERVE_SHARE, _MAX_RESERVE_SECONDS = 0.1, 0.1


class Front(Deferred):
    def prepare(self) -> None:
        repository = self.instance.repository
        self._page_model = self.instance.setting("calls")
        self._routes = live_routes(repository, self.instance.setting("router"))
        self._gate = Gate(self.places)
        self._ticker = Ticker(POLL_SECONDS, self._routes.poll)

    async def answer(self, request: Request, wanted: set[str]) -> Tensors:
        names = self._routes.table.plan(request.parameters).names
        Options.read(request.parameters)
        chosen = ",".join(sorted(names))
        # Places are shared out by choice, so callers of a stuck route cannot take them all.
        if not await self._gate.enter(chosen, min(_MAX_WAIT_SECONDS, request.time_left())):
            kind = Late if request.time_left() <= 0 else Busy
            raise kind(f"too many requests are already waiting for {chosen}")
        page = asyncio.create_task(self._read_page(request))
        page.add_done_callback(lambda _: self._finish(page, chosen))
        if not await request.wait_for(page):
            raise Late(
                f"the request's deadline passed in {self._page_model!r}, preprocessing included, "
                f"before {chosen} had answered"
            )
        return page.result()

    def finalize(self) -> None:
        self._ticker.stop()

    async def _read_page(self, request: Request) -> Tensors:
        reserve = min(_RESERVE_SHARE * request.time_left(), _MAX_RESERVE_SECONDS)
        parameters = request.parameters.passed_on(request.due - reserve)
        if request.key:
            parameters["routing_key"] = request.key
        return await wire.call(
            self._page_model, request.tensors, ["RESULT"], parameters, request_id=request.id
        )

    def _finish(self, page: asyncio.Task[Tensors], chosen: str) -> None:
        self._gate.leave(chosen)
        page.exception()  # marks it as seen, for when its caller has left
