"""A model for using up shared memory."""

from tests.support.toys import add_code, declare

OUT_OF_MEMORY = "the server is out of shared memory (in Docker, see --shm-size)"

_CODE = """
import numpy as np
from router_bls.models import Stage

class TritonPythonModel(Stage):
    def prepare(self):
        pass

    def process(self, inputs, parameters):
        return {"Y": np.zeros((1, inputs["X"][0, 0]), np.uint8)}
"""


def add_filler(repository, name):
    """Answers with as many bytes as the first number of X says."""
    tensors = declare("input", X="INT32 -1") + declare("output", Y="UINT8 -1")
    add_code(repository, name, f"max_batch_size: 1\n{tensors}", _CODE)
