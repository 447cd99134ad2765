from router_bls.backend.ocr.decode import Decode


class TritonPythonModel(Decode):
    pass
