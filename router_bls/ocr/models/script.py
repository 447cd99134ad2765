"""`ocr_script`: line crops to the script of each, and to who should read it."""

from router_bls.ocr.models.lines import crops_of
from router_bls.ocr.models.loading import compiler_for, warm
from router_bls.ocr.networks.scripts import ScriptClassifier, Verdict, choose
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Tensors, bytes_column
from router_bls.stages.stage import Stage


class Script(Stage):
    """From lines to their `SCRIPT`, a `CHOICE` for a switch, and a `DOUBT` for their readings.

    The lines of one request are judged together, as those of one page.
    """

    def prepare(self) -> None:
        self._classifier = ScriptClassifier(compiler_for(self.instance, small_inputs=True))
        warm(self._classifier.warm_up)

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        self.skip_if_late(parameters)
        lines = choose(*self._classifier.score_page(crops_of(inputs)))
        return {
            name.upper(): bytes_column(getattr(line, name).encode() for line in lines)
            for name in Verdict._fields
        }
