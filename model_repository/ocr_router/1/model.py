from router_bls.backend.router import Router


class TritonPythonModel(Router):
    pass
