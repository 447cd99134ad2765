from router_bls.ocr import Order as Order
