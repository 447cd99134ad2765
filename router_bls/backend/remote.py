"""The way to models on other Triton servers, over gRPC."""

import asyncio
import math
import os
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tritonclient.grpc as grpc
import tritonclient.grpc.aio as aio
from grpc import RpcError
from tritonclient.utils import InferenceServerException

from router_bls.client.connection import Address
from router_bls.client.requests import infer_inputs, outputs_of
from router_bls.protocol.errors import (
    BadInput,
    NotLoaded,
    RouterError,
    SetupError,
    Unavailable,
    from_message,
    is_tagged,
)
from router_bls.protocol.parameters import Value
from router_bls.protocol.request import Request
from router_bls.protocol.streams import Tap
from router_bls.protocol.tensors import Tensors
from router_bls.routes.balancer import Balancer, home_of
from router_bls.routes.model_info import ModelInfo, info_of
from router_bls.routes.target import Target
from router_bls.triton.repository import Config

_LOOK_SECONDS, _ASK_SECONDS = 1, 2


class _Down(Unavailable):
    """This server cannot take the call, and another may."""


@dataclass
class _Servers:
    """What is known of one model's servers."""

    info: ModelInfo | None = None
    down: dict[str, str] = field(default_factory=dict)
    """Addresses, each with the reason."""
    looked: float = -math.inf
    looks: dict[str, asyncio.Task[None]] = field(default_factory=dict)


class RemoteTransport:
    """While a model is in use, each of its servers is asked for its config once a second.

    That keeps the config current, and shows when a server has gone or is back.
    """

    def __init__(self, parameters_for: Callable[[Request], Mapping[str, Value]]) -> None:
        self._parameters_for = parameters_for
        self._balancer = Balancer()
        self._clients: dict[Address, Any] = {}
        self._servers: dict[object, _Servers] = defaultdict(_Servers)

    def describe(self, target: Target) -> ModelInfo:
        servers = self._of(target)
        if time.monotonic() > servers.looked + _LOOK_SECONDS:
            servers.looked = time.monotonic()
            for url in set(target.url) - servers.looks.keys():
                servers.looks[url] = asyncio.create_task(self._look(target, url, servers))
        return servers.info or ModelInfo()

    async def discover(self, target: Target) -> None:
        """Wait for the first config, and for news of servers that were all down when last seen."""
        self.describe(target)
        servers = self._of(target)
        while servers.looks and (servers.info is None or servers.down.keys() >= set(target.url)):
            await asyncio.wait(servers.looks.values(), return_when=asyncio.FIRST_COMPLETED)

    async def infer(self, target: Target, request: Request) -> Tensors:
        servers, tried = self._of(target), set[str]()
        urls = [home_of(request.chunk.session, target.url)] if request.chunk else target.url
        while url := self._balancer.choose(urls, tried | servers.down.keys()):
            tried.add(url)
            try:
                with self._balancer.calling(url):
                    return await self._call(target, url, request)
            except _Down as error:
                servers.down[url] = str(error)
                if request.tap and request.tap.has_sent:
                    raise Unavailable(f"its server was lost in mid-stream: {error}") from None
        causes = dict.fromkeys(servers.down.get(url, "it was down") for url in urls)
        raise Unavailable(f"no server has it ready: {'; '.join(causes)}")

    def _of(self, target: Target) -> _Servers:
        return self._servers[target.id, target.version, target.token_variable, target.tls]

    async def _look(self, target: Target, url: str, servers: _Servers) -> None:
        try:
            client, headers = self._connect(target, url)
            version = "" if target.version is None else str(target.version)
            reply = await client.get_model_config(
                target.model, version, headers, client_timeout=_ASK_SECONDS
            )
            servers.info = replace(info_of(Config.of(reply.config)), servers=len(target.url))
            servers.down.pop(url, None)
        except InferenceServerException as error:
            is_slow = _status(error) == "DEADLINE_EXCEEDED"
            servers.down[url] = "a server does not answer" if is_slow else str(_explained(error))
        except _Down as error:
            servers.down[url] = str(error)
        finally:
            del servers.looks[url]

    async def _call(self, target: Target, url: str, request: Request) -> Tensors:
        client, headers = self._connect(target, url)
        if request.trace:
            headers = {**headers, "traceparent": request.trace}
        arguments = {
            "model_name": target.model,
            "model_version": "" if target.version is None else str(target.version),
            "inputs": infer_inputs(request.tensors),
            "outputs": list(map(grpc.InferRequestedOutput, request.outputs)),
            "request_id": request.id,
            "timeout": request.timeout_us or None,
            "parameters": self._parameters_for(request),
        }
        if chunk := request.chunk:
            arguments.update(
                sequence_id=chunk.session, sequence_start=chunk.start, sequence_end=chunk.end
            )
        try:
            if request.tap:
                await _stream(client, arguments, headers, request.tap)
                return {}
            return outputs_of(await client.infer(**arguments, headers=headers))
        except InferenceServerException as error:
            raise _explained(error) from None

    def _connect(self, target: Target, url: str) -> tuple[Any, dict[str, str]]:
        token = os.environ.get(target.token_variable) if target.token_variable else None
        if target.token_variable and not token:
            raise _Down(f"the variable {target.token_variable} is not set")
        tls = target.tls if isinstance(target.tls, bool) else Path(target.tls)
        address = Address(url, token, tls)
        try:
            if address not in self._clients:
                self._clients[address] = address.connect(aio)
            return self._clients[address], address.headers
        except SetupError:  # whose message may hold a path
            raise _Down("its token or its file of certificates cannot be used") from None


async def _stream(client: Any, arguments: Mapping[str, Any], headers: object, tap: Tap) -> None:
    async def one_request() -> AsyncIterator[dict[str, Any]]:
        yield dict(arguments)

    responses = client.stream_infer(one_request(), headers=headers)
    try:
        async for result, error in responses:
            if error:
                raise error
            if outputs := outputs_of(result):
                tap.send(outputs)
    except RpcError as error:
        raise InferenceServerException(error.details(), str(error.code())) from None
    finally:
        responses.cancel()


def _status(error: InferenceServerException) -> str:
    return str(error.status()).removeprefix("StatusCode.")


def _explained(error: InferenceServerException) -> RouterError:
    """gRPC's own messages hold addresses, which are not a caller's business."""
    status, message = _status(error), error.message()
    if "is restricted" in message:
        return _Down("a server needs a token, or another one")
    ours = from_message(message, BadInput if status == "INVALID_ARGUMENT" else RouterError)
    if isinstance(ours, NotLoaded):
        return _Down("a server does not have it loaded")
    if (
        status in ("UNAVAILABLE", "CANCELLED")
        and type(ours) is RouterError
        and not is_tagged(message)
    ):
        return _Down("a server cannot be reached, or differs on TLS")
    return ours
