"""`ocr_detect`: pixels to the boxes of text lines."""

from router_bls.backend.ocr.networks import ingredients, release_scratch_memory
from router_bls.backend.stage import Stage
from router_bls.parameters import Parameters
from router_bls.targets.detector import Detector
from router_bls.tensors import Tensors


class Detect(Stage):
    def prepare(self) -> None:
        self._detector = Detector(*ingredients(self.instance, small_inputs=False))
        self._detector.warm_up()
        release_scratch_memory()

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        self.skip_if_late(parameters)
        return {"BOXES": self._detector.find(inputs["PIXELS"])}
