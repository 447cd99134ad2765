"""A small typed client for the `ocr` model, over gRPC. A stock `tritonclient` works as well."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypedDict

import tritonclient.grpc as grpc
import tritonclient.grpc.aio as aio
from pydantic import BaseModel
from tritonclient.utils import InferenceServerException
from typing_extensions import Self, Unpack

from router_bls.errors import BadInput, Late, RouterError, Unavailable, from_message
from router_bls.tensors import bytes_tensor

__all__ = [
    "AsyncClient",
    "BadInput",
    "Call",
    "Client",
    "Line",
    "Options",
    "Page",
    "Reading",
    "Result",
    "RouterError",
    "Routing",
    "Unavailable",
]


class Reading(BaseModel, frozen=True):
    text: str
    confidence: float
    model: str
    version: str


class Line(Reading, frozen=True):
    box: list[tuple[int, int]]
    candidates: list[Reading] = []


class Page(BaseModel, frozen=True):
    width: int
    height: int
    lines: list[Line]


class Call(BaseModel, frozen=True):
    page: int
    route: str
    arm: str | None = None
    model: str
    version: str
    rows: int
    status: str
    error: str | None = None
    ms: float


class Routing(BaseModel, frozen=True):
    revision: str
    partial: bool
    arms: dict[str, str] = {}
    calls: list[Call]


class Result(BaseModel, frozen=True):
    text: str
    pages: list[Page]
    routing: Routing


class Options(TypedDict, total=False):
    """The request parameters. `parameters` holds any others, such as one that a switch reads."""

    models: str | Sequence[str] | None
    routing_key: str | None
    deadline_ms: int | None
    need: int | None
    min_confidence: float | None
    fusion: Literal["best", "vote", "first"] | str | None
    candidates: bool | None
    parameters: Mapping[str, str | int | float | bool]
    request_id: str


class _Base:
    def __init__(self, url: str, timeout: float) -> None:
        self._url = url
        self._timeout = timeout

    def _request(self, image: bytes | Path, options: Options) -> dict[str, Any]:
        data = image if isinstance(image, bytes) else Path(image).read_bytes()
        given: dict[str, Any] = {
            name: value for name, value in options.items() if value is not None
        }
        request_id, others = given.pop("request_id", ""), given.pop("parameters", {})
        if not isinstance(given.get("models", ""), str):
            given["models"] = ",".join(given["models"])
        return {
            "model_name": "ocr",
            "inputs": [
                grpc.InferInput("IMAGE", [1], "BYTES").set_data_from_numpy(bytes_tensor(data))
            ],
            "parameters": {**others, **given},
            "request_id": request_id,
            "client_timeout": self._timeout,
        }


class Client(_Base):
    """Safe to share between threads. `timeout` is the most seconds to wait for any answer."""

    def __init__(self, url: str = "127.0.0.1:8001", *, timeout: float = 300) -> None:
        super().__init__(url, timeout)
        with explained(url):
            self._triton = grpc.InferenceServerClient(url)

    def ocr(self, image: bytes | Path, **options: Unpack[Options]) -> Result:
        with explained(self._url):
            return _result(self._triton.infer(**self._request(image, options)))

    def close(self) -> None:
        self._triton.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Base):
    """`Client` for asyncio. Make it inside the event loop that will use it."""

    def __init__(self, url: str = "127.0.0.1:8001", *, timeout: float = 300) -> None:
        super().__init__(url, timeout)
        with explained(url):
            self._triton = aio.InferenceServerClient(url)

    async def ocr(self, image: bytes | Path, **options: Unpack[Options]) -> Result:
        with explained(self._url):
            return _result(await self._triton.infer(**self._request(image, options)))

    async def close(self) -> None:
        await self._triton.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Unreachable(Unavailable):
    """No server answers at the address."""


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Turn `tritonclient`'s errors into ours."""
    if "://" in url:
        raise Unreachable(f"give the server's gRPC address as HOST:PORT, not {url}")
    try:
        yield
    except InferenceServerException as error:
        status, message = str(error.status()).removeprefix("StatusCode."), error.message()
        if status == "DEADLINE_EXCEEDED":
            raise Late(f"no answer from {url} within the client's time-out") from None
        if status == "UNAVAILABLE" and not message.startswith("["):
            raise Unreachable(f"no Triton server is answering gRPC at {url}") from error
        if status == "NOT_FOUND":
            raise Unavailable(f"{url}: {message}") from None
        kind = BadInput if status == "INVALID_ARGUMENT" else RouterError
        raise from_message(message, kind) from None


def _result(response: Any) -> Result:
    return Result.model_validate_json(response.as_numpy("RESULT")[0])
