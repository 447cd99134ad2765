from router_bls.models import FuseClasses


class TritonPythonModel(FuseClasses):
    pass
