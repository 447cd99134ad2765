"""A model that does not batch, and whose tensors share no first dimension."""

from router_bls.models import Stage


class TritonPythonModel(Stage):
    def prepare(self):
        pass

    def process(self, inputs, parameters):
        return {"PRODUCT": inputs["VECTOR"] @ inputs["MATRIX"].T}
