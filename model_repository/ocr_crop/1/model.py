from router_bls.ocr import Crop


class TritonPythonModel(Crop):
    pass
