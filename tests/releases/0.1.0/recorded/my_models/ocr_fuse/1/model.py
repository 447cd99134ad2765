from router_bls.backend.ocr.fuse import Fuse


class TritonPythonModel(Fuse):
    pass
