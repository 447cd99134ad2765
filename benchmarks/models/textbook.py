"""The usual BLS router: it awaits its calls inside `execute`, and does nothing else."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    async def execute(self, requests: Sequence[Any]) -> list[Any]:
        calls = [
            pb_utils.InferenceRequest(
                model_name=json.loads(request.parameters())["models"],
                inputs=request.inputs(),
                requested_output_names=["Y"],
            ).async_exec()
            for request in requests
        ]
        # To hand a reply's own tensors on can crash Triton 2.51 under load.
        arrays = [reply.output_tensors()[0].as_numpy() for reply in await asyncio.gather(*calls)]
        return [pb_utils.InferenceResponse([pb_utils.Tensor("Y", array)]) for array in arrays]
