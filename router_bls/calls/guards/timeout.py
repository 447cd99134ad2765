"""Stop waiting for a model that takes longer than its route allows."""

from router_bls.calls.call import Flight, ModelCall, Start
from router_bls.calls.concurrency import Permit
from router_bls.protocol.errors import TimedOut
from router_bls.protocol.streams import Stream


def timing_out(start: Start) -> Start:
    def timed(call: ModelCall, permit: Permit) -> Flight:
        target, request = call.target, call.request
        allowed_ms = target.timeout_ms + (target.max_wait_ms if request.starts_session else 0)
        _look_in(allowed_ms / 1000, flight := start(call, permit), allowed_ms, request.stream)
        return flight

    return timed


def _look_in(seconds: float, flight: Flight, allowed_ms: float, stream: Stream | None) -> None:
    """A stream's time counts from its latest response."""

    def look() -> None:
        if stream and (left := allowed_ms / 1000 - stream.quiet_seconds()) > 0:
            _look_in(left, flight, allowed_ms, stream)
        else:
            flight.settle(TimedOut(f"no answer within {allowed_ms:g} ms"))

    timer = flight.task.get_loop().call_later(seconds, look)
    flight.on_settled.append(lambda _: timer.cancel())
