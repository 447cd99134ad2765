"""Refuse at once what there is no room for. Triton's queue limits do not bound a router."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from router_bls.protocol.errors import Busy
from router_bls.routes.guards.concurrency import Gate


class Admission:
    """Counts by choice of routes, so that callers of a stuck one leave room for the others."""

    def __init__(self, requests: int, size: int) -> None:
        self._requests, self._bytes, self._size = Gate(requests), Gate(size), size

    @contextmanager
    def of(self, choice: Hashable, size: int) -> Iterator[None]:
        size = min(size, self._size)  # an idle server takes any request
        if not self._requests.try_enter(choice):
            raise Busy("the server is full: too many requests are in progress")
        try:
            if not self._bytes.try_enter(choice, places=size):
                raise Busy("the server is full: too many bytes are in progress")
            try:
                yield
            finally:
                self._bytes.leave(choice, size)
        finally:
            self._requests.leave(choice)
