"""Have the kernel kill a group of processes when we end, however we end."""

import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def tether() -> Iterator[int]:
    """The reading end of a pipe that only we could write to, for a child to inherit."""
    theirs, ours = os.pipe()
    try:
        yield theirs
    finally:
        os.close(ours)
        os.close(theirs)


def tie(end: int, group: int) -> None:
    """When our end closes, the other becomes readable, and the signal for that is now SIGKILL.

    A model's process does notice that Triton has gone, but can hang on its way out.
    """
    fcntl.fcntl(end, fcntl.F_SETOWN, -group)
    fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)
