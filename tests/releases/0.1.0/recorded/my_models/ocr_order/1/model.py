from router_bls.backend.ocr.order import Order


class TritonPythonModel(Order):
    pass
