from router_bls.backend.stamp import Stamp


class TritonPythonModel(Stamp):
    pass
