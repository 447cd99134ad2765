"""Each step of a cascade's reading of a file, as `calibrate` takes them."""

from collections.abc import Sequence

import numpy as np

from router_bls.client import Client
from router_bls.ocr.compare import study
from router_bls.protocol.tensors import Array
from router_bls.tools.compare.asking import Pass


def read_by_steps(client: Client, data: bytes, steps: Sequence[str]) -> tuple[list[Pass], Array]:
    """A row is a line that any step read. With each line's length."""
    passes = [study.Pass.made(client, data, step, cache=True) for step in steps]
    readings = [each.lines for each in passes]
    spots = list(dict.fromkeys(spot for reading in readings for spot in reading))
    answers = (
        study.as_answers([reading.get(spot) for spot in spots], with_confidence=True)
        for reading in readings
    )
    made = [Pass(a, p.seconds, p.result.routing) for a, p in zip(answers, passes, strict=True)]
    return made, np.array([study.length(spot) for spot in spots])
