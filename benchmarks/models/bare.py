"""The least that a router can do without waiting inside `execute`: no routes, guards or report."""

import asyncio
import json
from collections.abc import Sequence
from typing import Any

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    async def execute(self, requests: Sequence[Any]) -> None:
        self.tasks = [
            asyncio.create_task(self.answer(each, each.get_response_sender())) for each in requests
        ]

    async def answer(self, request: Any, sender: Any) -> None:
        model = json.loads(request.parameters())["models"]
        call = pb_utils.InferenceRequest(
            model_name=model, inputs=request.inputs(), requested_output_names=["Y"]
        )
        response = pb_utils.InferenceResponse((await call.async_exec()).output_tensors())
        sender.send(response, flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
