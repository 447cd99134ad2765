from router_bls.backend.ocr.recognise import Recognise


class TritonPythonModel(Recognise):
    pass
