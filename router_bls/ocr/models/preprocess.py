"""`ocr_detect`: a file's bytes to its lines' boxes and crops."""

import io
from functools import partial

import numpy as np
from PIL import Image

from postprocess_ensemble.direction import second_ways
from preprocess_ensemble.crop import crop_lines, sample_of
from preprocess_ensemble.decode import Page, decode, open_page
from preprocess_ensemble.detect import is_large
from router_bls.ocr.document.child import in_child
from router_bls.ocr.document.files import bounds, inspect
from router_bls.ocr.document.options import FILE_PARAMETERS, UPRIGHT
from router_bls.ocr.models.loading import load_network
from router_bls.ocr.networks.detector import Detector
from router_bls.protocol.errors import BadInput
from router_bls.protocol.limits import limits
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Tensors, bytes_column
from router_bls.stages.threaded import ThreadedStage

_LARGE_PIXELS = 12_000_000


class Preprocess(ThreadedStage):
    """Decodes a page, detects its lines and crops them, so that its pixels stay in one process."""

    def prepare(self) -> None:
        self._detector = load_network(Detector, self.instance, small_inputs=False)
        for kind in ("PNG", "JPEG", "TIFF", "WEBP", "PDF"):
            Image.new("RGB", (90, 60)).save(file := io.BytesIO(), kind)
            pixels = decode(file.getvalue())
        crop_lines(pixels, np.array([[[0, 0], [90, 0], [90, 60], [0, 60]]], np.float32))

    def is_long(self, inputs: Tensors) -> bool:
        file = inspect(inputs["IMAGE"][0])
        return file.is_pdf or file.pixels > _LARGE_PIXELS or is_large(*file.open().size)

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        self.skip_if_late(parameters)
        if sent := [name for name in FILE_PARAMETERS if name in parameters.values]:
            raise BadInput(f"parameter {sent[0]!r} is only for the model 'ocr': call that")
        number, turns = inputs["PAGE"].tolist() if "PAGE" in inputs else (None, 0)
        page = _opened(inputs["IMAGE"][0], number)
        pixels, origin = page.pixels(turns), [number or 1, page.of_pages, turns % 4, page.dpi]
        del page  # a second copy of the pixels
        self.skip_if_late(parameters)
        boxes = self._detector.find(pixels, is_upright=UPRIGHT in parameters.notes)
        limits().check("lines", len(boxes), "IMAGE: the page", "lines")
        crops, twice = crop_lines(pixels, boxes), set(second_ways(boxes))
        return {
            "CROP": bytes_column(crop.tobytes() for crop in crops),
            "WIDTH": np.array([crop.shape[1] for crop in crops], np.int32).reshape(-1, 1),
            "BOXES": boxes,
            "SIZE": np.array(pixels.shape[1::-1], np.int32),
            "SAMPLE": sample_of([crop for row, crop in enumerate(crops) if row not in twice]),
            "ORIGIN": np.array(origin, np.float64),
        }


def _opened(data: bytes, number: int | None) -> Page:
    with bounds() as within:
        opening = partial(open_page, data, number, within, needs_fonts=True)
        if not inspect(data).is_pdf:
            return opening()
        with in_child(opening) as run:  # only a caller of `ocr_page` sends a PDF
            return run()
