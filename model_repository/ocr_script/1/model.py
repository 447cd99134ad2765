from router_bls.ocr import Script


class TritonPythonModel(Script):
    pass
