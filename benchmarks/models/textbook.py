"""The usual BLS router: it awaits its call inside `execute`, and does nothing else."""

import json
from collections.abc import Sequence
from typing import Any

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    async def execute(self, requests: Sequence[Any]) -> list[Any]:
        responses = []
        for request in requests:
            response = await pb_utils.InferenceRequest(
                model_name=json.loads(request.parameters())["models"],
                inputs=request.inputs(),
                requested_output_names=["Y"],
            ).async_exec()
            responses.append(pb_utils.InferenceResponse(response.output_tensors()))
        return responses
