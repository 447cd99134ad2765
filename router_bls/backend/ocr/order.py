"""`ocr_order`: fused lines and their boxes to the result, in reading order."""

import json

import numpy as np

from postprocess_ensemble.order import reading_order
from router_bls.backend.stage import Stage
from router_bls.parameters import Parameters
from router_bls.tensors import Tensors, bytes_tensor


class Order(Stage):
    def prepare(self) -> None:
        reading_order(np.array([[[0.0, 0], [9, 0], [9, 3], [0, 3]]]), ["a"])

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        lines, routing = (json.loads(inputs[name][0]) for name in ("LINES", "REPORT"))
        boxes = inputs["BOXES"][[line.pop("row") for line in lines]]
        order = reading_order(boxes, [line["text"] for line in lines])
        lines = [{**lines[i], "box": np.rint(boxes[i]).astype(int).tolist()} for i in order]
        width, height = inputs["SIZE"].tolist()
        result = {
            "text": "\n".join(line["text"] for line in lines),
            "pages": [{"width": width, "height": height, "lines": lines}],
            "routing": {**routing, "calls": [{"page": 1, **call} for call in routing["calls"]]},
        }
        return {"RESULT": bytes_tensor(json.dumps(result, ensure_ascii=False).encode())}
