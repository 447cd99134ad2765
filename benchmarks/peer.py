"""Runs in the peers' environment: one engine, and a round for each line of JSON on stdin."""

import json
import os
import sys

from benchmarks.load import Line, Reader, run_round


def rapidocr() -> Reader:
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "error"})

    def read(data: bytes) -> list[Line]:
        found = engine(data)
        pairs = zip(found.txts, found.boxes, strict=True) if found.txts else ()
        return [{"text": text, "box": box.tolist()} for text, box in pairs]

    return read


def faster_paddle() -> Reader:
    from faster_paddle import OcrEngine

    engine = OcrEngine(model_size="small")
    return lambda data: [
        {"text": line["text"], "box": [line["topLeftCoord"], line["bottomRightCoord"]]}
        for line in engine.ocr(data)["bounds"].values()
    ]


PEERS = {"RapidOCR": rapidocr, "faster-paddle": faster_paddle}

if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    reader = PEERS[sys.argv[1]]()
    for order in map(json.loads, sys.stdin):
        print(json.dumps(run_round(reader, order["files"], order["clients"])), flush=True)
