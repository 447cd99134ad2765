from router_bls.ocr import Crop as Crop
