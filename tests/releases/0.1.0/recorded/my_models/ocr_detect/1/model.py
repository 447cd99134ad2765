from router_bls.backend.ocr.detect import Detect


class TritonPythonModel(Detect):
    pass
