"""Tesseract as a line recogniser."""

import os
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import NamedTuple

import cv2
import numpy as np
from tesserocr import OEM, PSM, RIL, PyTessBaseAPI, iterate_level

from router_bls.ocr.networks.bidi import has_right_to_left, logical_order, mirrored
from router_bls.protocol.errors import SetupError
from router_bls.protocol.tensors import Array
from router_bls.triton.machine import usable_cores
from router_bls.weights.tessdata import Tessdata

_MOST_THREADS = 4  # each has its own copy of the language data
_MARGIN = 4  # rows of paper above and below: without them it misses accents at a crop's edge


class _Word(NamedTuple):
    left: int
    text: str
    """Its letters from left to right, whichever way the script runs."""
    follows_space: bool
    confidence: float
    language: str


class Tesseract:
    """Reads one line on each core, each by itself."""

    def __init__(self, data: Tessdata) -> None:
        threads = min(usable_cores(), _MOST_THREADS)
        self._pool = ThreadPoolExecutor(threads)
        self._idle: SimpleQueue[PyTessBaseAPI] = SimpleQueue()
        for engine in self._pool.map(_engine, [data] * threads):
            self._idle.put(engine)

    def read(self, crops: Sequence[Array]) -> list[tuple[str, float]]:
        """The text and confidence of each BGR line crop."""
        return list(self._pool.map(self._read_line, crops))

    def _read_line(self, crop: Array) -> tuple[str, float]:
        engine = self._idle.get()
        try:
            words = _words(engine, crop)
        finally:
            self._idle.put(engine)
        if not words:
            return "", 0.0
        lengths = [len(word.text) for word in words]
        confidence = np.average([word.confidence for word in words], weights=lengths)
        return _as_typed(logical_order(_glyphs(words))), float(confidence)


def _engine(data: Tessdata) -> PyTessBaseAPI:
    damaged = f"Tesseract cannot load {data.languages} from {data.folder}: install the data again."
    try:
        engine = PyTessBaseAPI(str(data.folder), data.languages, PSM.RAW_LINE, oem=OEM.LSTM_ONLY)
    except RuntimeError as error:
        raise SetupError(damaged) from error
    # It goes on without a language that is damaged, if it has another.
    if not set(data.languages.split("+")) <= set(engine.GetLoadedLanguages()):
        raise SetupError(damaged)
    engine.SetVariable("debug_file", os.devnull)  # or each tiny crop is a line in the log
    return engine


def _words(engine: PyTessBaseAPI, crop: Array) -> list[_Word]:
    """From left to right. Tesseract's own text for a line of Arabic lacks its last space."""
    grey = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY)
    line = np.pad(grey, ((_MARGIN, _MARGIN), (0, 0)), constant_values=int(np.median(grey)))
    height, width = line.shape
    engine.SetImageBytes(line.tobytes(), width, height, 1, width)
    if not engine.Recognize():
        raise RuntimeError("Tesseract failed on a line")
    words = [
        _Word(
            word.BoundingBox(RIL.WORD)[0],
            word.GetUTF8Text(RIL.WORD).strip(),
            word.BlanksBeforeWord() > 0,
            word.Confidence(RIL.WORD) / 100,
            word.WordRecognitionLanguage(),
        )
        for word in iterate_level(engine.GetIterator(), RIL.WORD)
        if not word.Empty(RIL.WORD)
    ]
    words = [word for word in words if word.text]
    if any(has_right_to_left(word.text) for word in words):
        words.sort(key=lambda word: word.left)
    return words


def _glyphs(words: Sequence[_Word]) -> str:
    """The line as it looks. A right-to-left language gives a bracket's meaning, not its shape."""
    leftward = {word.language for word in words if has_right_to_left(word.text)}
    return "".join(
        (" " if word.follows_space else "")
        + (mirrored(word.text) if word.language in leftward else word.text)
        for word in words
    ).strip()


def _as_typed(text: str) -> str:
    """Tesseract gives Thai's sara am in two pieces, and the micro sign for Greek's mu."""
    return unicodedata.normalize("NFC", text).replace("\u0e4d\u0e32", "\u0e33").replace("µ", "μ")
