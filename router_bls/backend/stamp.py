"""An import path that `ocr_stamp` of release 0.1 uses."""

from router_bls.ocr import Stamp as Stamp
