from router_bls.ocr import Decode


class TritonPythonModel(Decode):
    pass
