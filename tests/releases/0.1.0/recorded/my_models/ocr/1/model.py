from router_bls.backend.ocr.front import Front


class TritonPythonModel(Front):
    pass
