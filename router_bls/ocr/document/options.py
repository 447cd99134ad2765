"""The request parameters that shape a result."""

from postprocess_ensemble.fuse import RULES
from router_bls.ocr.document.page_numbers import page_ranges
from router_bls.protocol.parameters import Parameters

FILE_PARAMETERS = "pages", "text_layer", "skip_failed_pages", "password"
"""`ocr` acts on these itself, and passes none of them on."""
UPRIGHT = "upright"
"""Noted on a second pass: the page is turned, and its lines have no say in which way is up."""
CLASSIFIED = "classified"
"""Noted if the routes ask a classifier, so that a recogniser need not check each line's script."""


class Options:
    def __init__(self, parameters: Parameters) -> None:
        self.rule = parameters.choice("fusion", RULES)
        self.min_confidence = parameters.number("min_confidence", 0, 1)
        self.candidates = parameters.flag("candidates")
        self.words = parameters.flag("words")
        self.pages = page_ranges(parameters.text("pages"))
        self.text_layer = parameters.flag("text_layer")
        self.skip_failed_pages = parameters.flag("skip_failed_pages")
        self.password = parameters.text("password") or ""
