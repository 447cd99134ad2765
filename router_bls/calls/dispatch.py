"""The one place where the guards are put together."""

from collections import Counter
from typing import Any

from router_bls.calls.call import Flight, Infer, ModelCall, Start, Transport
from router_bls.calls.concurrency import ConcurrencyLimit, Permit
from router_bls.calls.fair_share import Models
from router_bls.calls.guards.breaker import Breakers
from router_bls.calls.guards.queue import Queue
from router_bls.calls.guards.stalls import Stalls
from router_bls.calls.guards.timeout import timing_out
from router_bls.calls.guards.validation import checked
from router_bls.calls.merging import Merger
from router_bls.calls.model_info import ModelInfo
from router_bls.calls.renaming import in_our_names, renaming
from router_bls.calls.turns import Claim, Turns, shed_for
from router_bls.demand.loader import Loader
from router_bls.protocol.errors import Unavailable
from router_bls.protocol.parameters import CHOICE
from router_bls.protocol.target import Target


class Dispatcher:
    """Holds what outlives a revision of the routes: the calls in flight, and the breakers."""

    def __init__(
        self,
        transport: Transport,
        max_calls: int,
        loader: Loader | None = None,
        consumed: tuple[str, ...] = CHOICE,
    ) -> None:
        """With no `loader`, models on demand are called like any other."""
        self.transport, self.loader = transport, loader
        self.limit = ConcurrencyLimit(max_calls)
        self.breakers = breakers = Breakers(on_open=lambda: queue.review())  # noqa: PLW0108
        self.stalls = stalls = Stalls(before_retry=breakers.end_cooldowns)
        # A call passes these from the outside in, and `send` returns the model's outputs.
        self._merger = Merger(
            queue := Queue(
                breakers.guard(stalls.guard(timing_out(self._holding(renaming(transport.infer))))),
                self.limit,
                breakers.refuse,
            ),
            consumed,
        )
        self.send, self._queue = self._merger.send, queue

    def waiting(self) -> Counter[int]:
        """How many calls wait, by priority. Safe from another thread."""
        counts: Counter[int] = Counter()
        for _, turns in self._queues():
            for priority, _, line in turns.lines():
                counts[priority] += len(line)
        return counts

    def shed(self, models: Models, priority: int, key: str | None) -> Claim | None:
        """Make room for a request, at the cost of a call that waits for one of its models."""
        wanted = {model[:2] for model in models}
        queues = (turns for of, turns in self._queues() if any(m[:2] in wanted for m in of))
        return shed_for(priority, key, queues)

    def describe(self, target: Target) -> ModelInfo:
        """What is known of the model now, with its tensors under the router's names."""
        info = self.transport.describe(target)
        return in_our_names(info, tuple(target.rename.items())) if target.rename else info

    def died(self, model: str, process: str) -> None:
        """Fail the calls to `model`, which needed a process of the model `process`."""
        self.stalls.died(model, Unavailable(f"the process of {process!r} died"))
        if self.loader:
            self.loader.died(model)

    def reloaded(self, model: str) -> None:
        """What the old processes did says nothing about the new ones."""
        self.breakers.forget(model)
        self.stalls.reloaded(model)

    def _queues(self) -> list[tuple[Models, Turns[Any]]]:
        return [*self._queue.waiting(), *self._merger.waiting()]

    def _holding(self, infer: Infer) -> Start:
        """A call holds its permit, and keeps a model on demand loaded, until it has ended."""

        def start(call: ModelCall, permit: Permit) -> Flight:
            flight = Flight(checked(infer, call))
            flight.on_ended.append(lambda error: permit.release(answered=error is None))
            if call.target.load and self.loader:
                idle_seconds = self.transport.describe(call.target).idle_seconds
                self.loader.follow(call.target, call.request.chunk, flight.task, idle_seconds)
            return flight

        return start
