"""`ocr_script`: line crops to the script of each, and to who should read it."""

from router_bls.backend.stage import Stage
from router_bls.ocr.models.loading import compiler_for, warm
from router_bls.ocr.models.recognise import crops_of
from router_bls.ocr.networks.scripts import ScriptClassifier, choose, likeliest
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Array, Tensors, bytes_tensor


class Script(Stage):
    """From lines to their likeliest `SCRIPT`, and to a `CHOICE` for a switch.

    The lines of one request are judged together, as those of one page.
    """

    def prepare(self) -> None:
        self._classifier = ScriptClassifier(compiler_for(self.instance, small_inputs=True))
        warm(self._classifier.warm_up)

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        self.skip_if_late(parameters)
        lines = self._classifier.score(crops_of(inputs))
        scripts = [likeliest(logits) for logits in lines]
        return {"SCRIPT": _column(scripts), "CHOICE": _column(choose(lines))}


def _column(names: list[str]) -> Array:
    return bytes_tensor(*(name.encode() for name in names)).reshape(-1, 1)
