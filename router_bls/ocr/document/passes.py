"""One request's passes over its pages, and the router's reports on them."""

import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from pydantic_core import from_json

from postprocess_ensemble.direction import Legibility
from preprocess_ensemble.sheets import Sheet
from router_bls.ocr.document.options import UPRIGHT
from router_bls.ocr.document.records import Entry
from router_bls.ocr.document.stages import Stages
from router_bls.protocol.errors import RouterError
from router_bls.protocol.packing import unpack
from router_bls.protocol.report import Call
from router_bls.protocol.request import Request
from router_bls.protocol.tensors import Array, bytes_column, bytes_tensor
from router_bls.routing.plan import Plan

_BYTES_A_PIXEL = 3


class Pass(NamedTuple):
    page: Entry
    legibility: Legibility
    doubtful_lines: Array


@dataclass(frozen=True)
class Passes:
    request: Request
    plan: Plan
    stages: Stages
    reports: dict[int, list[Entry]] = field(default_factory=dict)

    async def read(self, sheet: Sheet, number: int, quarter_turns: int | None = None) -> Pass:
        """Through the three stages. With no turns given, the first stage finds them."""
        choice = np.array([1, quarter_turns or 0], np.int32)
        request = replace(self.request, tensors={"IMAGE": bytes_tensor(sheet.data), "PAGE": choice})
        if quarter_turns is not None:
            notes = (*request.parameters.notes, UPRIGHT)
            request.parameters = replace(request.parameters, notes=notes)
        model = self.stages.pages[0 if request.parameters.flag("cache", default=True) else -1]
        pixels = sheet.pixels + len(sheet.data) / _BYTES_A_PIXEL
        outputs = await self.stages.call(model, request, self.plan, pixels)
        result = from_json(outputs["RESULT"].item())
        self.reports.setdefault(number, []).append(result["routing"])
        confidence, turns, _ = outputs["VERDICT"].tolist()
        return Pass(result["pages"][0], Legibility(confidence, int(turns)), outputs["DOUBTFUL"])

    async def flipped_confidence(self, first: Pass, number: int) -> float:
        """How well the chosen models read a page's doubtful lines upside down. Zero with none."""
        if not len(lines := first.doubtful_lines):
            return 0
        inputs = {
            "CROP": bytes_column(line[::-1, ::-1].tobytes() for line in lines),
            "WIDTH": np.full((len(lines), 1), lines.shape[2], np.int32),
        }
        request, started = replace(self.request, tensors=inputs), time.monotonic()
        try:
            outputs = await self.stages.call(self.stages.router, request, self.plan, pixels=0)
        except RouterError as error:
            if not first.legibility.is_passable:  # its text may be nonsense
                raise
            failed = Call(
                route=",".join(self.plan.names),
                model=self.stages.router.model,
                version="latest",
                rows=len(lines),
                status=error.status,
                error=str(error),
                start_ms=round(1000 * (started - request.context.began), 1),
                ms=round(1000 * (time.monotonic() - started), 1),
            ).model_dump(exclude_defaults=True)
            self.reports[number].append({"partial": True, "calls": [failed]})
            return 0
        self.reports[number].append(from_json(outputs["REPORT"].item()))
        best = [
            max(answer.output("CONFIDENCE").item(index) for answer, index in answers)
            for answers in unpack(outputs["ANSWERS"]).by_row().values()
        ]
        return float(np.mean(best))
