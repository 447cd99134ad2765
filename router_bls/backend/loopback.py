"""Streams from this server's own models, through its gRPC port.

On Triton 2.51, a process that reads several BLS streams at once can deadlock.
"""

import asyncio
from collections.abc import Mapping

import tritonclient.grpc.aio as aio
from tritonclient.utils import InferenceServerException

from router_bls.backend import grpc_call
from router_bls.client.connection import Address
from router_bls.protocol.errors import Unavailable, from_message
from router_bls.protocol.parameters import Value
from router_bls.protocol.request import Request
from router_bls.routes.target import Target
from router_bls.triton.own_server import OwnGrpc


class Loopback:
    def __init__(self, port: OwnGrpc) -> None:
        self._client, self._headers = Address(port.url).connect(aio, direct=True), port.headers

    async def stream(
        self, target: Target, request: Request, parameters: Mapping[str, Value]
    ) -> None:
        # A cancelled chunk would end its whole session.
        if request.tap and not request.chunk and (task := asyncio.current_task()):
            if request.tap.is_closed:
                return
            request.tap.on_close = task.cancel
        try:
            await grpc_call.call(self._client, self._headers, target, request, parameters)
        except InferenceServerException as error:
            if error.status() in ("StatusCode.UNAVAILABLE", "StatusCode.CANCELLED"):
                raise Unavailable("the server's gRPC port is closed") from None
            raise from_message(error.message(), callee=target.model) from None
