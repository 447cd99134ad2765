"""`ocr_order`: fused lines and their boxes to the result, in reading order."""

import json

import numpy as np

from postprocess_ensemble.direction import Legibility, turned_back
from postprocess_ensemble.order import reading_order
from router_bls.backend.threaded import ThreadedStage
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Tensors, bytes_tensor

_MANY_LINES = 500


class Order(ThreadedStage):
    def prepare(self) -> None:
        reading_order(np.array([[[0.0, 0], [9, 0], [9, 3], [0, 3]]]), ["a"])

    def is_long(self, inputs: Tensors) -> bool:
        return len(inputs["BOXES"]) > _MANY_LINES

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        lines, routing = (json.loads(inputs[name][0]) for name in ("LINES", "REPORT"))
        number, pages, turns, dpi = inputs["ORIGIN"].tolist()
        boxes = inputs["BOXES"][[line.pop("row") for line in lines]]
        order = reading_order(boxes, [line["text"] for line in lines])
        boxes, (width, height) = turned_back(boxes, inputs["SIZE"].tolist(), int(turns))
        lines = [{**lines[i], "box": np.rint(boxes[i]).astype(int).tolist()} for i in order]
        text = "\n".join(line["text"] for line in lines)
        page = {"width": width, "height": height, **({"dpi": dpi} if dpi else {}), "lines": lines}
        calls = [{"page": int(number), **call} for call in routing["calls"]]
        result = {"text": text, "pages": [page], "routing": {**routing, "calls": calls}}
        legibility = Legibility.of(inputs["BOXES"], inputs["SURENESS"], text)
        return {
            "RESULT": bytes_tensor(json.dumps(result, ensure_ascii=False).encode()),
            "PAGES": np.array([pages], np.int32),
            "VERDICT": np.array(legibility, np.float32),
            "DOUBTFUL": inputs["SAMPLE"][: None if legibility.is_doubtful else 0],
        }
