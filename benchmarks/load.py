"""Closed-loop clients. The peers' environment imports this too, so it needs only the stdlib."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict


class Line(TypedDict):
    text: str
    box: Sequence[Sequence[float]]


class Round(TypedDict):
    seconds: float
    latencies: list[float]
    pages: list[list[Line]]


Reader = Callable[[bytes], list[Line]]


def run_round(read: Reader, files: Sequence[str], clients: int) -> Round:
    """Read every file once. Each client takes the next as soon as it has an answer."""

    def timed(data: bytes) -> tuple[float, list[Line]]:
        sent = time.perf_counter()
        lines = read(data)
        return time.perf_counter() - sent, lines

    contents = [Path(file).read_bytes() for file in files]
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        done = list(pool.map(timed, contents))
    return {
        "seconds": time.perf_counter() - started,
        "latencies": [latency for latency, _ in done],
        "pages": [lines for _, lines in done],
    }
