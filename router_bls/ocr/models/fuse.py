"""`ocr_fuse`: every model's answers to one reading a line."""

import json
import math
from dataclasses import asdict

import numpy as np

from postprocess_ensemble.fuse import Reading, fuse
from router_bls.backend.stage import Stage
from router_bls.ocr.options import Options
from router_bls.protocol.answers import Answer, Answers
from router_bls.protocol.errors import RouterError
from router_bls.protocol.packing import pack, unpack
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Tensors, bytes_tensor


class Fuse(Stage):
    """From the router's `ANSWERS` to one reading of each line, by the request's `fusion` rule."""

    def prepare(self) -> None:
        outputs = {"TEXT": bytes_tensor(b"a"), "CONFIDENCE": np.ones(1)}
        sample = Answers((Answer("", "", np.arange(1), outputs),))
        self.process({"ANSWERS": pack(sample)}, Parameters({}))

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        options = Options.read(parameters)
        lines, sureness = [], []
        for row, answers in unpack(inputs["ANSWERS"]).by_row().items():
            readings = [_reading(answer, index) for answer, index in answers]
            sureness.append(max(reading.confidence for reading in readings))
            if winner := fuse(readings, options.rule, options.min_confidence):
                more = {"candidates": list(map(asdict, readings))} if options.candidates else {}
                lines.append({"row": row, **asdict(winner), **more})
        return {
            "LINES": bytes_tensor(json.dumps(lines).encode()),
            "SURENESS": np.array(sureness, np.float32),
        }


def _reading(answer: Answer, index: int) -> Reading:
    text = answer.output("TEXT").item(index).decode(errors="reindex")
    confidence = float(answer.output("CONFIDENCE").item(index))
    if not math.isfinite(confidence):
        raise RouterError(f"model {answer.model!r} gave a confidence that is not finite")
    return Reading(text, round(confidence, 4), answer.model, answer.version)
