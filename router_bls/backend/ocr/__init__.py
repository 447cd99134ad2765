"""Import paths that `model.py` files of release 0.1 use. New ones import `router_bls.ocr`."""
