from router_bls.ocr import Recognise as Recognise
