"""Tesseract as a line recogniser."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import cv2
import numpy as np
from tesserocr import OEM, PSM, RIL, PyTessBaseAPI, iterate_level

from router_bls.ocr.networks.word_boxes import Span
from router_bls.ocr.networks.words import (
    Word,
    as_they_stand,
    confidence_of,
    is_sure,
    merged,
    spans_between_spaces,
    text_of,
)
from router_bls.protocol.errors import SetupError
from router_bls.protocol.tensors import Array
from router_bls.triton.machine import usable_cores
from router_bls.weights.tessdata import Tessdata

_MOST_THREADS = 4  # each has its own copy of the language data
_MARGIN = 4  # rows of paper above and below: without them it misses accents at a crop's edge


class Tesseract:
    """Reads one line on each core, in the first language, and if unsure in the others too."""

    def __init__(self, data: Tessdata) -> None:
        threads = min(usable_cores(), _MOST_THREADS)
        self._pool = ThreadPoolExecutor(threads)
        self._idle: SimpleQueue[list[PyTessBaseAPI]] = SimpleQueue()
        for _ in range(threads):
            self._idle.put([_engine(data, language) for language in data.languages])

    def read(self, crops: Sequence[Array]) -> list[tuple[str, float]]:
        """The text and confidence of each BGR line crop."""
        return [(text, confidence) for text, confidence, _ in self.read_words(crops)]

    def read_words(self, crops: Sequence[Array]) -> list[tuple[str, float, list[Span]]]:
        """The same, with where each word was seen."""
        lines = self._pool.map(self._read_line, crops)
        return [(text_of(each), confidence_of(each), spans_between_spaces(each)) for each in lines]

    def lacks(self, letters: str) -> bool:
        """A language has all of its script's letters or none, and its text shows which."""
        return False

    def _read_line(self, crop: Array) -> list[Word]:
        grey = cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY)
        line = np.pad(grey, ((_MARGIN, _MARGIN), (0, 0)), constant_values=int(np.median(grey)))
        first, *others = engines = self._idle.get()
        try:
            words = _words(first, line)
            for engine in others:
                if not is_sure(words):
                    words = merged(words, _words(engine, line))
        finally:
            self._idle.put(engines)
        return words


def _engine(data: Tessdata, language: str) -> PyTessBaseAPI:
    try:
        engine = PyTessBaseAPI(str(data.folder), language, PSM.RAW_LINE, oem=OEM.LSTM_ONLY)
    except RuntimeError as error:
        raise SetupError(
            f"Tesseract cannot load {language}.traineddata in {data.folder}: install it again."
        ) from error
    engine.SetVariable("debug_file", os.devnull)  # or each tiny crop is a line in the log
    return engine


def _words(engine: PyTessBaseAPI, line: Array) -> list[Word]:
    """Word by word, since Tesseract's own text for a line of Arabic lacks its last space."""
    height, width = line.shape
    engine.SetImageBytes(line.tobytes(), width, height, 1, width)
    if not engine.Recognize():
        raise RuntimeError("Tesseract failed on a line")
    words = []
    for word in iterate_level(engine.GetIterator(), RIL.WORD):
        if not word.Empty(RIL.WORD) and (text := word.GetUTF8Text(RIL.WORD).strip()):
            left, _, right, _ = word.BoundingBox(RIL.WORD)
            confidence = word.Confidence(RIL.WORD) / 100
            words.append(Word(left, right, text, word.BlanksBeforeWord() > 0, confidence))
    return as_they_stand(words)
