"""A recogniser: line crops to text. Lines from different requests share an execution."""

from collections.abc import Sequence

import numpy as np

from preprocess_ensemble.crop import LINE_HEIGHT, MAX_LINE_WIDTH
from router_bls.backend.stage import BatchStage
from router_bls.ocr.models.loading import ingredients, release_scratch_memory
from router_bls.ocr.networks.recogniser import Recogniser
from router_bls.protocol.errors import BadInput
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Array, Tensors, bytes_tensor


class Recognise(BatchStage[list[Array]]):
    """From lines to their `TEXT` and `CONFIDENCE`, with the weights in `weights.yaml`."""

    def prepare(self) -> None:
        self._recogniser = Recogniser(*ingredients(self.instance, small_inputs=True))
        self._recogniser.warm_up()
        release_scratch_memory()

    def accept(self, inputs: Tensors, parameters: Parameters) -> list[Array]:
        self.skip_if_late(parameters)
        rows = zip(inputs["CROP"].ravel(), inputs["WIDTH"].ravel().tolist(), strict=True)
        return [_crop(data, width) for data, width in rows]

    def process_all(self, accepted: Sequence[list[Array]]) -> list[Tensors]:
        readings = iter(self._recogniser.read([crop for crops in accepted for crop in crops]))
        return [_outputs([next(readings) for _ in crops]) for crops in accepted]


def _crop(data: bytes, width: int) -> Array:
    if not 0 < width <= MAX_LINE_WIDTH or len(data) != LINE_HEIGHT * width * 3:
        raise BadInput(
            f"a CROP must be {LINE_HEIGHT} x WIDTH x 3 bytes, with WIDTH from 1 to "
            f"{MAX_LINE_WIDTH}; got {len(data)} bytes and WIDTH {width}"
        )
    return np.frombuffer(data, np.uint8).reshape(LINE_HEIGHT, width, 3)


def _outputs(readings: Sequence[tuple[str, float]]) -> Tensors:
    return {
        "TEXT": bytes_tensor(*(text.encode() for text, _ in readings)).reshape(-1, 1),
        "CONFIDENCE": np.array([[confidence] for _, confidence in readings], np.float32),
    }
