"""A recogniser: line crops to text. Lines from different requests share an execution."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from postprocess_ensemble.doubt import is_like_vietnamese
from postprocess_ensemble.script import can_be_read_from
from router_bls.ocr.document.options import CHECK_SCRIPT
from router_bls.ocr.models.lines import crops_of
from router_bls.ocr.models.loading import compiler_for
from router_bls.ocr.models.readers import NotInstalled, Reader, load_reader
from router_bls.ocr.networks.scripts import ScriptClassifier, likeliest, sure_scripts
from router_bls.ocr.networks.word_boxes import word_boxes
from router_bls.protocol.errors import SetupError
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Array, Tensors, bytes_column
from router_bls.stages.stage import BatchStage
from router_bls.weights.manifest import Manifest

# PP-OCRv6 has a few letters of these scripts, and so seems to read them.
_TELLING_LETTERS = {"vietnamese": "ạếộữ", "greek": "άέής"}
_Seen = tuple[str, str]


class _Lines(NamedTuple):
    crops: list[Array]
    wants_words: bool
    checks_script: bool


class _Row(NamedTuple):
    """Each field is the output of its name."""

    text: str = ""
    confidence: float = 0.0
    words: str = ""
    needs: str = ""
    script: str = ""


class Recognise(BatchStage[_Lines]):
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

    def accept(self, inputs: Tensors, parameters: Parameters) -> _Lines:
        self.skip_if_late(parameters)
        wants_words = "words" in self._declared and parameters.flag("words")
        checks_script = parameters.flag(CHECK_SCRIPT, default=CHECK_SCRIPT in parameters.notes)
        return _Lines(crops_of(inputs), wants_words, checks_script)

    def process_all(self, accepted: Sequence[_Lines]) -> list[Tensors]:
        crops = [crop for each in accepted for crop in each.crops]
        wants = [each.wants_words for each in accepted for _ in each.crops]
        scripts = [script for each in accepted for script in self._scripts_seen(each)]
        ways = list(zip(self._reader_names(crops), wants, strict=True))
        rows: dict[int, _Row] = {}
        for way in set(ways):
            alike = [at for at, own in enumerate(ways) if own == way]
            read = self._read([crops[at] for at in alike], [scripts[at] for at in alike], *way)
            rows.update(zip(alike, read, strict=True))
        in_order = (rows[at] for at in range(len(crops)))
        return [self._outputs([next(in_order) for _ in each.crops]) for each in accepted]

    @cached_property
    def _classifier(self) -> ScriptClassifier:
        """Loaded late, since on the default route most recognisers never need it."""
        return ScriptClassifier(compiler_for(self.instance, small_inputs=True))

    def _scripts_seen(self, lines: _Lines) -> list[_Seen]:
        if not lines.checks_script:
            return [("", "")] * len(lines.crops)
        return sure_scripts(self._classifier.score_page(lines.crops)[0])

    def _reader_names(self, crops: Sequence[Array]) -> list[str]:
        """Only a recogniser of several scripts has more than one reader."""
        if not (among := list(self._manifest.scripts)):
            return [""] * len(crops)
        return [likeliest(logits, among) for logits in self._classifier.score(crops)]

    def _reader(self, name: str) -> Reader:
        """Looked for again at each call, so that what was asked for needs no restart."""
        if name not in self._readers:
            own = Manifest(tesseract=self._manifest.scripts[name]) if name else self._manifest
            self._readers[name] = load_reader(self.instance, own)
        return self._readers[name]

    def _read(self, crops: list[Array], scripts: list[_Seen], name: str, words: bool) -> list[_Row]:
        try:
            reader = self._reader(name)
        except NotInstalled as error:
            return [_Row(needs=str(error))] * len(crops)
        if words:
            rows = [
                _Row(text, confidence, json.dumps(word_boxes(crop, text, spans)))
                for crop, (text, confidence, spans) in zip(
                    crops, reader.read_words(crops), strict=True
                )
            ]
        else:
            rows = [_Row(*reading) for reading in reader.read(crops)]
        return [_checked(row, reader, *seen) for row, seen in zip(rows, scripts, strict=True)]

    def _outputs(self, rows: Sequence[_Row]) -> Tensors:
        texts = {
            name.upper(): bytes_column(getattr(row, name).encode() for row in rows)
            for name in self._declared & {"text", "words", "needs", "script"}
        }
        return {**texts, "CONFIDENCE": np.array([[row.confidence] for row in rows], np.float32)}


def _checked(row: _Row, reader: Reader, script: str, doubt: str) -> _Row:
    """The row, unless its line is in a script that the reader cannot write."""
    if script and not can_be_read_from(row.text, script):
        return _Row(script=script)
    if not script and doubt == "vietnamese" and is_like_vietnamese(row.text):
        script = doubt
    return _Row(script=script) if reader.lacks(_TELLING_LETTERS.get(script, "")) else row
