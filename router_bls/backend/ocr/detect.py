from router_bls.ocr import Detect as Detect
