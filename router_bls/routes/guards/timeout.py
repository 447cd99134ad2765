"""Stop waiting for a call, without stopping the call: Triton has no way to do that."""

import asyncio
import math
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def with_timeout(
    call: asyncio.Future[Result], seconds: float, error: Callable[[], Exception]
) -> asyncio.Future[Result]:
    """The call's outcome, or `error()` after `seconds`. Cancelling this leaves the call running."""
    loop = call.get_loop()
    outcome: asyncio.Future[Result] = loop.create_future()

    def expire() -> None:
        if not outcome.done():
            outcome.set_exception(error())

    timer = loop.call_later(seconds, expire) if seconds < math.inf else None

    def settle(_: object) -> None:
        if timer:
            timer.cancel()
        failure = error() if call.cancelled() else call.exception()
        if outcome.done():
            return
        if failure:
            outcome.set_exception(failure)
        else:
            outcome.set_result(call.result())

    call.add_done_callback(settle)
    return outcome
