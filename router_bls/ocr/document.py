"""How a file is read: a few pages at a time, and each the right way up.

One pass over a page is the ensemble `ocr_page`, which has three stages:

1. `ocr_preprocess` decodes the page, detects its lines and crops each (`preprocess_ensemble`);
2. `ocr_router` gives the crops to the chosen recognisers (`ocr.networks`), and by default asks
   `ocr_script` which of them each line needs;
3. `ocr_postprocess` picks one reading of each line and puts the lines in order
   (`postprocess_ensemble`).

If a page read badly, a few of its lines are tried upside down. If those read well, or the lines run
down the page, it is turned and has a second pass.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from postprocess_ensemble.direction import Legibility
from preprocess_ensemble.files import File
from router_bls.ocr.pipeline import Pipeline
from router_bls.ocr.records import PageChoice, Reading, legibility_of
from router_bls.protocol.errors import RouterError
from router_bls.protocol.packing import unpack
from router_bls.protocol.report import Call, Routing
from router_bls.protocol.request import Request
from router_bls.protocol.tensors import Array, bytes_tensor
from router_bls.routes.plan import Plan

_PAGES_AT_ONCE = 3  # enough to keep the stages busy
_LARGE_FILE = 16_000_000  # each page in flight holds copies of the file
_BYTES_A_PIXEL = 3


class _Pass(NamedTuple):
    reading: Reading
    legibility: Legibility
    doubtful_lines: Array
    of_pages: int


@dataclass(frozen=True)
class Document:
    """One request's file, read a few pages at a time."""

    file: File
    request: Request
    plan: Plan
    pipeline: Pipeline

    async def read(self) -> Reading:
        """A failure, or a cancel, stops the pages that have not been sent."""
        first = await self._page(1)  # which tells how many there are
        readings = {1: first.reading}
        numbers = iter(range(2, first.of_pages + 1))
        at_once = 1 if len(self.file.data) > _LARGE_FILE else _PAGES_AT_ONCE
        count = min(first.of_pages - 1, at_once)
        readers = [asyncio.create_task(self._pages(numbers, readings)) for _ in range(count)]
        try:
            await asyncio.gather(*readers)
        finally:
            for reader in readers:
                reader.cancel()
        return _joined([readings[number] for number in sorted(readings)])

    async def _pages(self, numbers: Iterator[int], readings: dict[int, Reading]) -> None:
        for number in numbers:
            try:
                readings[number] = (await self._page(number)).reading
            except RouterError as error:
                raise type(error)(f"page {number}: {error}") from None

    async def _page(self, number: int) -> _Pass:
        """An upright page that reads well costs one pass, as if no other way were tried."""
        best = first = await self._pass(PageChoice(number, 0))
        flipped_sureness, trial = await self._upside_down(first, number)
        reports = [first.reading.routing, trial]
        is_untried = bool(trial.calls) and all(call.status != "ok" for call in trial.calls)
        if turns := first.legibility.quarter_turns(flipped_sureness):
            turned = await self._pass(PageChoice(number, turns))
            reports.append(turned.reading.routing)
            if first.legibility.yields_to(turned.legibility) and turned.reading.text:
                best = turned
        routing, made = best.reading.routing, Routing.joined(reports)
        partial = routing.partial or is_untried
        best.reading.routing = routing.model_copy(
            update={"calls": made.calls, "pickers": made.pickers, "partial": partial}
        )
        return best

    async def _pass(self, choice: PageChoice) -> _Pass:
        inputs = {"IMAGE": bytes_tensor(self.file.data), "PAGE": choice.tensor()}
        pixels = self.file.pixels + len(self.file.data) / _BYTES_A_PIXEL
        request = replace(self.request, tensors=inputs)
        outputs = await self.pipeline.read_page(request, self.plan, pixels)
        return _Pass(
            Reading.model_validate_json(outputs["RESULT"].item()),
            legibility_of(outputs["VERDICT"]),
            outputs["DOUBTFUL"],
            outputs["PAGES"].item(),
        )

    async def _upside_down(self, first: _Pass, page: int) -> tuple[float, Routing]:
        """How surely the chosen models read its doubtful lines that way, and the report of that."""
        lines = first.doubtful_lines
        no_calls = Routing(revision=self.plan.revision, partial=False, calls=[])
        if not len(lines):
            return 0, no_calls
        inputs = {
            "CROP": bytes_tensor(*(line[::-1, ::-1].tobytes() for line in lines)).reshape(-1, 1),
            "WIDTH": np.full((len(lines), 1), lines.shape[2], np.int32),
        }
        request, started = replace(self.request, tensors=inputs), time.monotonic()
        try:
            outputs = await self.pipeline.read_lines(request, self.plan)
        except RouterError as error:
            if not first.legibility.is_passable:  # its text may be nonsense
                raise
            failed = Call(
                page=page,
                route=",".join(self.plan.names),
                model=self.pipeline.router,
                version="latest",
                rows=len(lines),
                status=error.status,
                error=str(error),
                start_ms=round(1000 * (started - request.context.began), 1),
                ms=round(1000 * (time.monotonic() - started), 1),
            )
            return 0, no_calls.model_copy(update={"calls": [failed]})
        best = [
            max(answer.output("CONFIDENCE").item(index) for answer, index in answers)
            for answers in unpack(outputs["ANSWERS"]).by_row().values()
        ]
        report = Routing.model_validate_json(outputs["REPORT"].item())
        return float(np.mean(best)), report.on_page(page)


def _joined(readings: Sequence[Reading]) -> Reading:
    return Reading(
        text="\n\n".join(reading.text for reading in readings if reading.text),
        pages=[page for reading in readings for page in reading.pages],
        routing=Routing.joined([reading.routing for reading in readings]),
    )
