from router_bls.ocr import Front as Front
