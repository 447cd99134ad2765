"""The stock gRPC client, with many requests in flight, and what became of each."""

import heapq
import time
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import tritonclient.grpc as grpc

from benchmarks.router_soak.work import ROUTER, Work
from router_bls.cli.common import stderr
from router_bls.client.requests import infer_inputs

RIGHT, WRONG = "right answer", "WRONG ANSWER"
# A caller waits this long after an error, or an outage would use up the requests in a moment.
_BACK_OFF_SECONDS = 1
_OVERDUE_SECONDS = 5  # after which another request is sent beside the one that is waiting


class Failure(NamedTuple):
    """A request that ended in an error, which can be judged only once the faults are known."""

    work: Work
    sent: float
    ended: float
    code: str
    message: str


class Traffic:
    """One thread does all the sending and checking."""

    def __init__(self, client: Any, timeout: float) -> None:
        self._client, self._timeout = client, timeout
        self.sent = 0
        self.outcomes = Counter[str]()
        self.failures: list[Failure] = []
        self._replies: SimpleQueue[tuple[int, float, Any, Any]] = SimpleQueue()
        self._waiting: dict[int, tuple[Work, float]] = {}
        self._recent: dict[int, float] = {}
        self._backing_off: deque[float] = deque()
        self._cancels: list[tuple[float, int, Any]] = []

    def run(self, works: Iterable[Work], in_flight: int) -> None:
        """Send them all, and wait for the last to end."""
        for work in works:
            while len(self._recent) + len(self._backing_off) >= in_flight:
                self.take_reply()
            self.send(work)
        self.finish()

    def finish(self) -> None:
        """The client's time-out ends any request that the server does not."""
        while self._waiting:
            self.take_reply()

    def send(self, work: Work) -> None:
        """Without waiting."""
        number = self.sent = self.sent + 1
        parameters: dict[str, str | int] = {"models": work.models}
        if work.deadline_ms:
            parameters["deadline_ms"] = work.deadline_ms
        now = self._recent[number] = time.monotonic()
        self._waiting[number] = work, now
        call = self._client.async_infer(
            ROUTER,
            infer_inputs({"X": work.x}),
            lambda result, error: self._replies.put((number, time.monotonic(), result, error)),
            outputs=list(map(grpc.InferRequestedOutput, work.outputs)),
            parameters=parameters,
            client_timeout=self._timeout,
        )
        if work.cancel_after is not None:
            heapq.heappush(self._cancels, (now + work.cancel_after, number, call))

    def take_reply(self) -> None:
        """If one comes in the next moment."""
        now = time.monotonic()
        while self._cancels and self._cancels[0][0] <= now:
            heapq.heappop(self._cancels)[2].cancel()
        while self._backing_off and self._backing_off[0] <= now:
            self._backing_off.popleft()
        oldest = next(iter(self._recent), None)
        if oldest and self._recent[oldest] + _OVERDUE_SECONDS < now:
            del self._recent[oldest]
        with suppress(Empty):
            self._judge(*self._replies.get(timeout=0.005))

    def _judge(self, number: int, ended: float, result: Any, error: Any) -> None:
        work, sent = self._waiting.pop(number)
        self._recent.pop(number, None)
        if error is None:
            outputs = {name: result.as_numpy(name) for name in work.outputs}
            if not (is_right := work.is_right(outputs)):
                stderr.print(f"{WRONG} to {work}: {outputs}")
            self.outcomes[RIGHT if is_right else WRONG] += 1
            return
        code, message = str(error.status()).removeprefix("StatusCode."), error.message()
        if code == "CANCELLED" and work.cancel_after is not None:
            self.outcomes["cancelled by its caller"] += 1
        elif message.startswith("[late]") and work.deadline_ms:
            self.outcomes["`late`, past its own deadline"] += 1
        elif message.startswith("[failed]") and work.models == "flaky" and work.is_spoiled:
            self.outcomes["`failed`, for a malformed answer with no fallback"] += 1
        else:
            self.failures.append(Failure(work, sent, ended, code, message))
            self._backing_off.append(ended + _BACK_OFF_SECONDS)
