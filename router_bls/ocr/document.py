"""One request's file, read a few pages at a time and each the right way up."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from postprocess_ensemble.direction import Legibility
from preprocess_ensemble.files import File
from router_bls.ocr.pipeline import Calls
from router_bls.protocol.errors import RouterError
from router_bls.protocol.limits import limits
from router_bls.protocol.packing import unpack
from router_bls.protocol.tensors import Array, Tensors, bytes_tensor
from router_bls.routes.job import Request

_PAGES_AT_ONCE = 3  # enough to keep the stages busy
_LARGE_FILE = 16_000_000  # each page in flight holds copies of the file
_OUTPUTS = ("RESULT", "PAGES", "VERDICT", "DOUBTFUL")

Result = dict[str, Any]


@dataclass(frozen=True)
class Document:
    file: File
    request: Request
    chosen: str
    calls: Calls
    page_model: str
    router: str

    async def read(self) -> bytes:
        first, count = await self._page(1)
        results = {1: first}
        numbers = iter(range(2, count + 1))
        lanes = min(count - 1, 1 if len(self.file.data) > _LARGE_FILE else _PAGES_AT_ONCE)
        readers = [asyncio.create_task(self._pages(numbers, results)) for _ in range(lanes)]
        try:
            await asyncio.gather(*readers)
        finally:
            for reader in readers:
                reader.cancel()
        joined = _joined([results[number] for number in sorted(results)])
        return json.dumps(joined, ensure_ascii=False).encode()

    async def _pages(self, numbers: Iterator[int], results: dict[int, Result]) -> None:
        for number in numbers:
            try:
                results[number], _ = await self._page(number)
            except RouterError as error:
                raise type(error)(f"page {number}: {error}") from None

    async def _page(self, number: int) -> tuple[Result, int]:
        """An upright page that reads well costs one pass, as if no other way were tried."""
        result, legibility, outputs = await self._pass(number, 0)
        flipped, calls = await self._flipped(outputs["DOUBTFUL"])
        calls = [*result["routing"]["calls"], *({"page": number, **call} for call in calls)]
        if turns := legibility.quarter_turns(flipped):
            turned, second, _ = await self._pass(number, turns)
            calls += turned["routing"]["calls"]
            result = turned if legibility.yields_to(second) and turned["text"] else result
        result["routing"]["calls"] = calls
        return result, outputs["PAGES"].item()

    async def _pass(self, number: int, turns: int) -> tuple[Result, Legibility, Tensors]:
        inputs = {
            "IMAGE": bytes_tensor(self.file.data),
            "PAGE": np.array([number, turns], np.int32),
        }
        # There is room for two of the largest pages. A pixel is three bytes.
        share = (self.file.pixels + len(self.file.data) / 3) / (2 * limits().pixels)
        request = replace(self.request, tensors=inputs)
        outputs = await self.calls.call(self.page_model, request, _OUTPUTS, self.chosen, share)
        sureness, runs_down, is_ideographic = outputs["VERDICT"].tolist()
        legibility = Legibility(sureness, bool(runs_down), bool(is_ideographic))
        return json.loads(outputs["RESULT"].item()), legibility, outputs

    async def _flipped(self, lines: Array) -> tuple[float, list[Result]]:
        """How surely the chosen models read these lines upside down, and their calls."""
        if not len(lines):
            return 0, []
        inputs = {
            "CROP": bytes_tensor(*(line[::-1, ::-1].tobytes() for line in lines)).reshape(-1, 1),
            "WIDTH": np.full((len(lines), 1), lines.shape[2], np.int32),
        }
        request = replace(self.request, tensors=inputs)
        try:
            outputs = await self.calls.call(
                self.router, request, ("ANSWERS", "REPORT"), self.chosen, 0
            )
        except (
            RouterError
        ):  # the page has been read, and a guess at a better way must not undo that
            return 0, []
        best = [
            max(answer.output("CONFIDENCE").item(place) for answer, place in answers)
            for answers in unpack(outputs["ANSWERS"]).by_row().values()
        ]
        return float(np.mean(best)), json.loads(outputs["REPORT"].item())["calls"]


def _joined(results: list[Result]) -> Result:
    routings = [result["routing"] for result in results]
    arms = {name: arm for routing in routings for name, arm in routing.get("arms", {}).items()}
    return {
        "text": "\n\n".join(result["text"] for result in results if result["text"]),
        "pages": [page for result in results for page in result["pages"]],
        "routing": {
            "revision": routings[0]["revision"],
            "partial": any(routing["partial"] for routing in routings),
            **({"arms": arms} if arms else {}),
            "calls": [call for routing in routings for call in routing["calls"]],
        },
    }
