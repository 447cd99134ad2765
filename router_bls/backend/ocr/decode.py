"""`ocr_decode`: a file's bytes to pixels."""

import cv2
import numpy as np

from preprocess_ensemble.decode import UnreadableImage, decode
from router_bls.backend.stage import Stage
from router_bls.errors import BadInput
from router_bls.parameters import Parameters
from router_bls.tensors import Tensors


class Decode(Stage):
    def prepare(self) -> None:
        cv2.setNumThreads(1)
        for suffix in (".png", ".jpg", ".tiff", ".webp"):
            decode(cv2.imencode(suffix, np.zeros((8, 8, 3), np.uint8))[1].tobytes())

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        self.skip_if_late(parameters)
        try:
            return {"PIXELS": decode(inputs["IMAGE"][0])}
        except UnreadableImage as error:
            raise BadInput(f"IMAGE: {error}") from None
