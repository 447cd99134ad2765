from router_bls.ocr import Detect


class TritonPythonModel(Detect):
    pass
