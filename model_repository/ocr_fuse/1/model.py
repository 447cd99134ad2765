from router_bls.ocr import Fuse


class TritonPythonModel(Fuse):
    pass
