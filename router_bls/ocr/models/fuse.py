"""The first step of `Postprocess`: every model's answers to one reading a line."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from postprocess_ensemble.doubt import candidates, dispels
from postprocess_ensemble.fuse import Reading, fuse
from postprocess_ensemble.script import (
    BASE_SCRIPTS,
    STRICT_SCRIPTS,
    UNKNOWN,
    can_be_read_from,
    script_of,
)
from router_bls.ocr.document.options import Options
from router_bls.ocr.document.records import Entry
from router_bls.protocol.answers import Answer
from router_bls.protocol.errors import RouterError, Unavailable
from router_bls.protocol.packing import unpack
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Array

Row = list[tuple[Answer, int]]
"""The answers about one line, each with the line's index in it."""
Share = Annotated[float, Field(ge=0, le=1)]
WordEdges = tuple[str, Share, Share, Share, Share]

_WORDS = TypeAdapter(list[WordEdges])


def fused(packed: Array, parameters: Parameters) -> tuple[dict[int, Entry], Array]:
    """Each row's entry, and the highest confidence in each. One that was not read has no `text`."""
    options = Options(parameters)
    entries, sureness = {}, []
    for row, answers in unpack(packed).by_row().items():
        line, confidence = _line(answers, options)
        entries[row] = {key: value for key, value in line.items() if value is not None}
        sureness.append(confidence)
    return entries, np.array(sureness, np.float32)


def _line(answers: Row, options: Options) -> tuple[dict[str, object], float]:
    """A row's entry, and the highest confidence in it: NaN if nothing here can read its script."""
    seen = next(filter(None, (_note(*each, "SCRIPT") for each in answers)), None)
    readings = [_reading(*each) for each in answers if not _note(*each, "NEEDS")]
    # The base recognisers are sure of their nonsense, so it must not pass for the line's text.
    if (needs := _needs(answers)) and not (readings and seen in BASE_SCRIPTS):
        return {"script": seen, "needs": needs}, math.nan
    if seen in STRICT_SCRIPTS:
        readings = [each for each in readings if can_be_read_from(each.text, seen)]
    if not readings or (seen not in (None, "latin") and not any(each.text for each in readings)):
        return {"script": seen}, math.nan
    confidence = max(reading.confidence for reading in readings)
    doubt = _note(*answers[0], "DOUBT")
    if not (winner := fuse(candidates(readings, seen), options.rule, options.min_confidence)):
        return {"script": seen}, confidence
    if seen == "latin" and script_of(winner.text) == "vietnamese":
        doubt = "vietnamese"
    if doubt and not dispels(winner, doubt, is_alone=len(readings) == 1):
        return {"script": doubt, "needs": None if doubt == UNKNOWN else needs}, confidence
    entry = {**vars(winner), "script": script_of(winner.text)}
    entry["candidates"] = list(map(vars, readings)) if options.candidates else None
    entry["words"] = _words(answers, winner) if options.words else None
    return entry, confidence


def _words(answers: Row, winner: Reading) -> list[WordEdges] | None:
    """The winner's, if it gives any."""
    won = winner.model, winner.version
    answer, index = next(each for each in answers if (each[0].model, each[0].version) == won)
    try:
        return _WORDS.validate_json(given) if (given := _note(answer, index, "WORDS")) else None
    except ValidationError:
        form = "a JSON list of [text, left, top, right, bottom], with each edge from 0 to 1"
        raise RouterError(f"output 'WORDS' of model {answer.model!r} is not {form}") from None


def _needs(answers: Row) -> str | None:
    """What to install for a recogniser that the classifier chose. Any other had to answer."""
    for answer, index in answers:
        if needs := _note(answer, index, "NEEDS"):
            if not _note(answer, index, "SCRIPT"):
                raise Unavailable(f"model {answer.model!r} has nothing to read with: {needs}")
            return needs
    return None


def _note(answer: Answer, index: int, output: str) -> str | None:
    """An output that only some answers have."""
    if output not in answer.outputs:
        return None
    return str(answer.output(output).item(index).decode(errors="replace")) or None


def _reading(answer: Answer, index: int) -> Reading:
    text = answer.output("TEXT").item(index).decode(errors="replace")
    confidence = float(answer.output("CONFIDENCE").item(index))
    if not math.isfinite(confidence):
        raise RouterError(f"model {answer.model!r} gave a confidence that is not finite")
    return Reading(text, round(confidence, 4), answer.model, answer.version)
