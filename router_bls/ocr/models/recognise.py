"""A recogniser: line crops to text. Lines from different requests share an execution."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from postprocess_ensemble.doubt import is_like_vietnamese
from postprocess_ensemble.script import can_be_read_from
from router_bls.ocr.document.options import CLASSIFIED
from router_bls.ocr.models.lines import crops_of
from router_bls.ocr.models.loading import compiler_for
from router_bls.ocr.models.readers import NotInstalled, Reader, load_reader
from router_bls.ocr.networks.alphabet import LEFT_OUT
from router_bls.ocr.networks.scripts import ScriptClassifier, likeliest, sure_scripts
from router_bls.ocr.networks.word_boxes import word_boxes
from router_bls.protocol.errors import SetupError
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Array, Tensors, bytes_column
from router_bls.stages.stage import BatchStage
from router_bls.weights.manifest import Manifest

# PP-OCRv6 has a few letters of these scripts, and so seems to read them.
_TELLING_LETTERS = {"vietnamese": "ạếộữ", "greek": "άέής"}


class _Line(NamedTuple):
    crop: Array
    seen: tuple[str, str] | None
    """If it is checked: the script that its reading must bear out, if any, and its doubt."""
    reader: str
    """Only a recogniser of several scripts has more than one."""
    wants_words: bool
    wants_guess: bool
    """Even one that has lost a character."""


class _Row(NamedTuple):
    """Each field is the output of its name."""

    text: str = ""
    confidence: float = 0.0
    words: str = ""
    needs: str = ""
    script: str = ""


class Recognise(BatchStage[list[_Line]]):
    """From lines to their `TEXT` and `CONFIDENCE`, with what `weights.yaml` names.

    A model whose config has the output `NEEDS` loads even if none of that is installed. It then
    reads nothing, and says in `NEEDS` what to install. One with the output `WORDS` fills it for
    a request that asks for `words`. With `check_script`, a line in a script that it cannot write
    gets no text, and the script's name in `SCRIPT`.
    """

    def prepare(self) -> None:
        self._declared = {each["name"].lower() for each in self.instance.config["output"]}
        self._manifest = Manifest.read(self.instance.version_folder)
        self._readers: dict[str, Reader] = {}
        try:
            if not self._manifest.scripts:
                self._reader("")
        except NotInstalled as error:
            if "needs" not in self._declared:
                raise SetupError(
                    f"{self.instance.model} has nothing to read with: {error}."
                ) from None
        if self._declared & {"needs", "words"} and not self.instance.setting("side_outputs"):
            self.instance.warn(
                "its config has no `side_outputs`, so a shadow would compare more than the text: "
                'follow the step "A copy that has no ocr_page_cached" in CHANGELOG.md'
            )

    def accept(self, inputs: Tensors, parameters: Parameters) -> list[_Line]:
        self.skip_if_late(parameters)
        wants_words = "words" in self._declared and parameters.flag("words")
        crops = crops_of(inputs)
        readers = [""] * len(crops)
        seen: Sequence[tuple[str, str] | None] = [None] * len(crops)
        page = None
        if parameters.flag("check_script", default=CLASSIFIED not in parameters.notes):
            seen = sure_scripts(page := self._classifier.score_page(crops)[0])
        if among := list(self._manifest.scripts):
            page = self._classifier.score(crops) if page is None else page
            readers = [likeliest(logits, among) for logits in page]
        wants = wants_words, not parameters.flag("check_script", default=True)
        return [_Line(*each, *wants) for each in zip(crops, seen, readers, strict=True)]

    def process_all(self, accepted: Sequence[list[_Line]]) -> list[Tensors]:
        ways = defaultdict(list)
        for line in chain(*accepted):
            ways[line.reader, line.wants_words].append(line)
        rows = {way: iter(self._read(lines, *way)) for way, lines in ways.items()}
        return [
            self._outputs([next(rows[line.reader, line.wants_words]) for line in lines])
            for lines in accepted
        ]

    @cached_property
    def _classifier(self) -> ScriptClassifier:
        """Loaded late, since on the default route most recognisers never need it."""
        return ScriptClassifier(compiler_for(self.instance, small_inputs=True))

    def _reader(self, name: str) -> Reader:
        """Looked for again at each call, so that what was asked for needs no restart."""
        if name not in self._readers:
            own = Manifest(tesseract=self._manifest.scripts[name]) if name else self._manifest
            self._readers[name] = load_reader(self.instance, own)
        return self._readers[name]

    def _read(self, lines: list[_Line], name: str, words: bool) -> list[_Row]:
        try:
            reader = self._reader(name)
        except NotInstalled as error:
            return [_Row(needs=str(error))] * len(lines)
        crops = [line.crop for line in lines]
        if words:
            found = zip(crops, reader.read_words(crops), strict=True)
            rows = [
                _Row(text, confidence, json.dumps(word_boxes(crop, text.rstrip(LEFT_OUT), spans)))
                for crop, (text, confidence, spans) in found
            ]
        else:
            rows = [_Row(*reading) for reading in reader.read(crops)]
        return [_checked(row, reader, line) for row, line in zip(rows, lines, strict=True)]

    def _outputs(self, rows: Sequence[_Row]) -> Tensors:
        texts = {
            name.upper(): bytes_column(getattr(row, name).encode() for row in rows)
            for name in self._declared & {"text", "words", "needs", "script"}
        }
        return {**texts, "CONFIDENCE": np.array([[row.confidence] for row in rows], np.float32)}


def _checked(row: _Row, reader: Reader, line: _Line) -> _Row:
    """The row, unless its line is in a script that the reader cannot write."""
    if line.wants_guess:
        return row._replace(text=row.text.rstrip(LEFT_OUT))
    is_cut = row.text.endswith(LEFT_OUT)
    if not line.seen:  # the router has asked the classifier, whose word on the script stands
        return _Row() if is_cut else row
    script, doubt = line.seen
    if is_cut:
        return _Row(script=script or "chinese")
    if script and not can_be_read_from(row.text, script):
        return _Row(script=script)
    if not script and doubt == "vietnamese" and is_like_vietnamese(row.text):
        script = doubt
    return _Row(script=script) if reader.lacks(_TELLING_LETTERS.get(script, "")) else row
