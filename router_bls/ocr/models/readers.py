"""What reads for a recogniser: its PaddleOCR weights if they are there, or else Tesseract.

Only the one that is used is imported, so a recogniser with nothing installed costs little.
"""

from collections.abc import Sequence
from importlib import invalidate_caches
from importlib.util import find_spec
from typing import Protocol

from router_bls.backend.instance import Instance
from router_bls.ocr.models.loading import load_network
from router_bls.ocr.networks.word_boxes import Span
from router_bls.protocol.errors import SetupError
from router_bls.protocol.tensors import Array
from router_bls.weights.folder import Weights, weights_folder
from router_bls.weights.manifest import Manifest
from router_bls.weights.pins import PINS
from router_bls.weights.tessdata import find_tessdata, how_to_install


class Reader(Protocol):
    """A recogniser's engine."""

    def read(self, crops: Sequence[Array]) -> list[tuple[str, float]]:
        """The text and confidence of each BGR line crop."""

    def read_words(self, crops: Sequence[Array]) -> list[tuple[str, float, list[Span]]]:
        """The same, with where each word was seen."""

    def lacks(self, letters: str) -> bool:
        """Whether it is known to have no class for one of these."""


class NotInstalled(SetupError):
    """Neither of the two is there. The message says what to do, and is fit for a caller."""


def load_reader(instance: Instance, manifest: Manifest) -> Reader:
    """The first of the two that the version's `weights.yaml` names and that is installed."""
    folder = weights_folder()
    if not manifest.tesseract or (manifest.weights and Weights(folder, manifest.weights).present):
        from router_bls.ocr.networks.recogniser import Recogniser

        recogniser: Reader = load_network(Recogniser, instance, small_inputs=True)
        return recogniser
    invalidate_caches()  # the binding may have been installed since the last look
    data, has_binding = find_tessdata(manifest.tesseract, folder), bool(find_spec("tesserocr"))
    if not (data and has_binding):
        raise NotInstalled(_cure(manifest, has_data=bool(data), has_binding=has_binding))

    from router_bls.ocr.networks.tesseract import Tesseract

    if instance.gpu is not None:
        instance.warn_of_fallback("Tesseract runs on the CPU", is_fault=False)
    return Tesseract(data)


def _cure(manifest: Manifest, *, has_data: bool, has_binding: bool) -> str:
    steps = [] if has_data else [how_to_install(manifest.tesseract[0])]
    if not has_binding:
        steps.append("run `pip install tesserocr`")
    hub = f", or run `router-bls weights pull {manifest.weights}`"
    return " and ".join(steps) + (hub if manifest.weights in PINS else "")
