"""Files under the server's limits."""

from collections.abc import Iterator
from contextlib import contextmanager

from preprocess_ensemble.files import Bounds, File, UnreadableImage
from router_bls.errors import BadInput
from router_bls.limits import limits

LARGE_PIXELS = 12_000_000


@contextmanager
def bounds() -> Iterator[Bounds]:
    try:
        yield Bounds(limits().pixels, limits().pages)
    except UnreadableImage as error:
        raise BadInput(f"IMAGE: {error}") from None


def check_size(data: bytes) -> None:
    limits().check("file_bytes", len(data), "IMAGE: the file", "bytes")


def inspect(data: bytes) -> File:
    check_size(data)
    with bounds() as within:
        return File.of(data, within)
