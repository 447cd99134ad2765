"""A recogniser: line crops to text. Lines from different requests share an execution."""

from collections.abc import Sequence

import numpy as np

from preprocess_ensemble.crop import LINE_HEIGHT, MAX_LINE_WIDTH
from router_bls.backend.stage import BatchStage
from router_bls.ocr.models.readers import NotInstalled, Reader, load_reader
from router_bls.protocol.errors import BadInput, SetupError
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Array, Tensors, bytes_tensor


class Recognise(BatchStage[list[Array]]):
    """From lines to their `TEXT` and `CONFIDENCE`, with what `weights.yaml` names.

    A model whose config has the output `NEEDS` loads even if none of that is installed. It then
    reads nothing, and says in `NEEDS` what to install.
    """

    def prepare(self) -> None:
        self._may_lack = any(each["name"] == "NEEDS" for each in self.instance.config["output"])
        self._reader: Reader | None = None
        self._needs = ""
        self._load()

    def accept(self, inputs: Tensors, parameters: Parameters) -> list[Array]:
        self.skip_if_late(parameters)
        return crops_of(inputs)

    def process_all(self, accepted: Sequence[list[Array]]) -> list[Tensors]:
        if not self._reader:  # so that what was asked for needs no restart
            self._load()
        lines = [crop for crops in accepted for crop in crops]
        readings = iter(self._reader.read(lines) if self._reader else [("", 0.0)] * len(lines))
        return [self._outputs([next(readings) for _ in crops]) for crops in accepted]

    def _load(self) -> None:
        try:
            self._reader, self._needs = load_reader(self.instance), ""
        except NotInstalled as error:
            if not self._may_lack:
                raise SetupError(
                    f"{self.instance.model} has nothing to read with: {error}."
                ) from None
            self._needs = str(error)

    def _outputs(self, readings: Sequence[tuple[str, float]]) -> Tensors:
        outputs = {
            "TEXT": bytes_tensor(*(text.encode() for text, _ in readings)).reshape(-1, 1),
            "CONFIDENCE": np.array([[confidence] for _, confidence in readings], np.float32),
        }
        if self._may_lack:
            outputs["NEEDS"] = np.full((len(readings), 1), self._needs.encode(), object)
        return outputs


def crops_of(inputs: Tensors) -> list[Array]:
    """The BGR pixels of each line in `CROP` and `WIDTH`."""
    rows = zip(inputs["CROP"].ravel(), inputs["WIDTH"].ravel().tolist(), strict=True)
    return [_crop(data, width) for data, width in rows]


def _crop(data: bytes, width: int) -> Array:
    if not 0 < width <= MAX_LINE_WIDTH or len(data) != LINE_HEIGHT * width * 3:
        raise BadInput(
            f"a CROP must be {LINE_HEIGHT} x WIDTH x 3 bytes, with WIDTH from 1 to "
            f"{MAX_LINE_WIDTH}; got {len(data)} bytes and WIDTH {width}"
        )
    return np.frombuffer(data, np.uint8).reshape(LINE_HEIGHT, width, 3)
