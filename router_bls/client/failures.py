"""From `tritonclient`'s errors to ours."""

from collections.abc import Iterator
from contextlib import contextmanager

from tritonclient.utils import InferenceServerException

from router_bls.protocol.errors import (
    BadInput,
    Late,
    RouterError,
    Unavailable,
    from_message,
    is_tagged,
)
from router_bls.protocol.report import REPORT


class Unreachable(Unavailable):
    """No server at the address will take any request from us."""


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
        if message.startswith("This protocol is restricted"):
            raise Unreachable(f"the server at {url} needs a token, or another one") from None
        if status == "NOT_FOUND" or "Request for unknown model" in message:
            raise Unavailable(f"{url}: {message}") from None
        is_explained = is_tagged(message) or type(from_message(message)) is not RouterError
        if status == "UNAVAILABLE" and not (is_explained or message.startswith("in ensemble")):
            raise Unreachable(
                f"no Triton server is answering gRPC at {url}, or it differs on TLS"
            ) from error
        if f"unexpected inference output '{REPORT}'" in message:
            raise BadInput(f"the model has no {REPORT} output: pass `report=False`") from None
        kind = BadInput if status == "INVALID_ARGUMENT" else RouterError
        raise from_message(message, kind) from None
