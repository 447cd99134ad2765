from router_bls.backend.ocr.crop import Crop


class TritonPythonModel(Crop):
    pass
