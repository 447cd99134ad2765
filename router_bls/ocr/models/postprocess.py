"""`ocr_fuse`: every model's answers to a page's result."""

from router_bls.ocr.models.fuse import Fuse, fused
from router_bls.ocr.models.order import Order, ordered
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Tensors


class Postprocess(Order):
    """`Fuse` and `Order` in one process, so that the lines are not written out between them."""

    def prepare(self) -> None:
        Fuse().prepare()
        super().prepare()

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        return ordered(*fused(inputs["ANSWERS"], parameters), inputs)
