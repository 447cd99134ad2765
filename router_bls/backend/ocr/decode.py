from router_bls.ocr import Decode as Decode
