from router_bls.ocr import Order


class TritonPythonModel(Order):
    pass
