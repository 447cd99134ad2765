from router_bls.ocr import Fuse as Fuse
