"""The sync and async clients."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from typing_extensions import Self, Unpack

from router_bls.client.connection import Address, AsyncConnection, Connection
from router_bls.client.result import Result
from router_bls.client.session import AsyncSession, Chunks, Session, infer_inputs
from router_bls.protocol.tensors import bytes_tensor


class RouteOptions(TypedDict, total=False):
    """The request parameters. `parameters` holds any others, such as one that a switch reads."""

    models: str | Sequence[str] | None
    routing_key: str | None
    deadline_ms: int | None
    need: int | None
    parameters: Mapping[str, str | int | float | bool]
    request_id: str


class Options(RouteOptions, total=False):
    min_confidence: float | None
    fusion: Literal["best", "vote", "first"] | None
    candidates: bool | None
    cache: bool | None


class _Base:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout

    def _request(self, image: bytes | Path, options: Options) -> dict[str, Any]:
        data = image if isinstance(image, bytes) else Path(image).read_bytes()
        inputs = infer_inputs({"IMAGE": bytes_tensor(data)})
        return {"model_name": "ocr", "inputs": inputs, **self._arguments(options)}

    def _arguments(self, options: Mapping[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in options.items() if value is not None}
        request_id, others = given.pop("request_id", ""), given.pop("parameters", {})
        if not isinstance(given.get("models", ""), str):
            given["models"] = ",".join(given["models"])
        parameters = {**others, **given}
        return {"parameters": parameters, "request_id": request_id, "client_timeout": self._timeout}


class Client(_Base):
    """Safe to share between threads. `timeout` is the most seconds to wait for any answer.

    `tls` is true, or the file of certificates to trust.
    """

    def __init__(
        self,
        url: str = "127.0.0.1:8001",
        *,
        timeout: float = 300,
        token: str | None = None,
        tls: bool | Path = False,
    ) -> None:
        super().__init__(timeout)
        self._connection = Connection(Address(url, token, tls))

    def ocr(self, image: bytes | Path, **options: Unpack[Options]) -> Result:
        return _result(self._connection.infer(**self._request(image, options)))

    def session(
        self, model: str, *, session_id: int | str | None = None, **options: Unpack[RouteOptions]
    ) -> Session:
        """A session with a router of stateful models. Use it in a `with` block."""
        return Session(self._connection, Chunks(model, session_id, self._arguments(options)))

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Base):
    """`Client` for asyncio. Make it inside the event loop that will use it."""

    def __init__(
        self,
        url: str = "127.0.0.1:8001",
        *,
        timeout: float = 300,
        token: str | None = None,
        tls: bool | Path = False,
    ) -> None:
        super().__init__(timeout)
        self._connection = AsyncConnection(Address(url, token, tls))

    async def ocr(self, image: bytes | Path, **options: Unpack[Options]) -> Result:
        return _result(await self._connection.infer(**self._request(image, options)))

    def session(
        self, model: str, *, session_id: int | str | None = None, **options: Unpack[RouteOptions]
    ) -> AsyncSession:
        """A session with a router of stateful models. Use it in an `async with` block."""
        chunks = Chunks(model, session_id, self._arguments(options))
        return AsyncSession(self._connection, chunks)

    async def close(self) -> None:
        await self._connection.triton.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _result(response: Any) -> Result:
    return Result.model_validate_json(response.as_numpy("RESULT")[0])
