"""`ocr_order`: fused lines and their boxes to the result, in reading order."""

import json
from typing import Any

import numpy as np

from postprocess_ensemble.direction import Legibility, turned_back
from postprocess_ensemble.order import reading_order
from router_bls.backend.threaded import ThreadedStage
from router_bls.ocr.records import PageOrigin, Reading, legibility_tensor
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.report import Routing
from router_bls.protocol.tensors import Array, Tensors, bytes_tensor

_MANY_LINES = 500


class Order(ThreadedStage):
    """From the fused lines and their boxes to a page's result, in reading order."""

    def prepare(self) -> None:
        reading_order(np.array([[[0.0, 0], [9, 0], [9, 3], [0, 3]]]), ["a"])

    def is_long(self, inputs: Tensors) -> bool:
        return len(inputs["BOXES"]) > _MANY_LINES

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        """Sort the lines, and put their boxes back on the page as it was before any turn."""
        entries, origin = json.loads(inputs["LINES"][0]), PageOrigin.of(inputs["ORIGIN"])
        size = inputs["SIZE"].tolist()
        corners, (width, height) = turned_back(inputs["BOXES"], size, origin.quarter_turns)
        lines = _placed([each for each in entries if "text" in each], inputs["BOXES"], corners)
        unread = _placed([each for each in entries if "text" not in each], inputs["BOXES"], corners)
        text = "\n".join(line["text"] for line in lines)
        resolution = {"dpi": origin.dpi} if origin.dpi else {}
        turned = {"turned": 90 * origin.quarter_turns} if origin.quarter_turns else {}
        page = {"width": width, "height": height, **resolution, **turned, "lines": lines}
        page["unread"] = unread
        routing = Routing.model_validate_json(inputs["REPORT"][0]).on_page(origin.number)
        legibility = Legibility.of(inputs["BOXES"], inputs["SURENESS"], text)
        return {
            "RESULT": bytes_tensor(Reading(text=text, pages=[page], routing=routing).encoded()),
            "PAGES": np.array([origin.of_pages], np.int32),
            "VERDICT": legibility_tensor(legibility),
            "DOUBTFUL": inputs["SAMPLE"] if legibility.is_doubtful else inputs["SAMPLE"][:0],
        }


def _placed(entries: list[dict[str, Any]], boxes: Array, corners: Array) -> list[dict[str, Any]]:
    """In reading order by `boxes`, each with its `corners` in the place of its row."""
    rows = [entry.pop("row") for entry in entries]
    order = reading_order(boxes[rows], [entry.get("text", "") for entry in entries])
    return [{**entries[i], "box": np.rint(corners[rows[i]]).astype(int).tolist()} for i in order]
