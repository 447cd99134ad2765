"""Which models are loaded on demand, which wait for room, and which must leave. Pure logic."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

WANTED_SECONDS = 1
"""A model leaves the queue when nobody has asked for it for this long."""
STEP_SECONDS = 0.25
"""Between a waiter's looks for what other processes have done. Each takes the GIL from requests."""

_MOST_LOADING = 4  # as many as Triton has threads for
_LEAST_QUIET_SECONDS, _MOST_QUIET_SECONDS = 2 * STEP_SECONDS, 5  # so that its waiters find it
_LEAST_TURN_SECONDS, _LOADS_A_TURN = 2, 4
_PATIENCE_SECONDS = 1  # for some model to fall idle, before a busy one is made to
_ALONE_SECONDS = 5  # for the first load to show what a model takes, before the next begins
_CLOSING_SECONDS = 5  # for its calls to end, before another is tried
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 2, 60
_RETRY_BY_EVICTION_SECONDS = 300  # since the cause of a failure may lie outside the model's files
_MOST_REMEMBERED = 1000

State = Literal["waiting", "loading", "loaded", "closing", "unloading", "failed"]
"""A closing model takes no new calls, and is unloaded once it has answered the others."""

PRESENT: tuple[State, ...] = ("loading", "loaded", "closing", "unloading")


@dataclass
class Entry:
    """Its times are on the monotonic clock, which all of a machine's processes share."""

    model: str
    label: str
    """The model as the routes file writes it, which may be a pattern."""
    size: int
    state: State
    since: float
    wanted_at: float = 0
    loaded_at: float = 0
    load_seconds: float = 0
    owner: int = 0
    """The process that is loading or unloading it."""
    evictions: int = 0
    """How many models were unloaded for its sake."""
    steps: list[str] = field(default_factory=list)
    """The steps of an ensemble that Triton loaded with it."""
    failures: int = 0
    cause: str = ""
    files: int = 0
    """What its files' `changed_at` was when it last failed."""

    def become(self, state: State, now: float) -> None:
        self.state, self.since = state, now

    @property
    def retry_at(self) -> float:
        doubled: float = _FIRST_RETRY_SECONDS * 2 ** min(self.failures - 1, 10)
        return self.since + min(doubled, _LAST_RETRY_SECONDS)

    @property
    def quiet_seconds(self) -> float:
        """After which it counts as idle. Waiting as long as a load takes is never far wrong."""
        return min(max(self.load_seconds, _LEAST_QUIET_SECONDS), _MOST_QUIET_SECONDS)

    @property
    def turn_ends(self) -> float:
        """While it is busy it stays until then, so that most of the time goes to serving."""
        return self.loaded_at + max(_LEAST_TURN_SECONDS, _LOADS_A_TURN * self.load_seconds)


@dataclass(frozen=True)
class Capacity:
    count: float
    size: float
    is_budgeted: bool = False
    """Whether somebody chose the size."""

    def holds(self, entries: Collection[Entry]) -> bool:
        return len(entries) <= self.count and sum(entry.size for entry in entries) <= self.size


class Activity(Protocol):
    """What all of a server's routers are doing with a model."""

    def last_used(self, model: str) -> float: ...

    def is_called(self, model: str) -> bool: ...

    def is_pinned(self, model: str) -> bool:
        """By something that outlasts a call, such as a session."""


@dataclass
class ModelCache:
    entries: dict[str, Entry] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    """What models took when they were last loaded."""

    def having(self, *states: State) -> list[Entry]:
        """Those that came to their state first come first."""
        found = (entry for entry in self.entries.values() if entry.state in states)
        return sorted(found, key=lambda entry: entry.since)

    def expected_size(self, model: str, on_disk: int, capacity: Capacity) -> int:
        usual = sum(self.sizes.values()) // max(1, len(self.sizes))
        return int(min(self.sizes.get(model, max(on_disk, usual)), capacity.size))

    def measured(self, entry: Entry, size: int) -> None:
        self.sizes.pop(entry.model, None)
        entry.size = self.sizes[entry.model] = size
        if len(self.sizes) > _MOST_REMEMBERED:
            del self.sizes[next(iter(self.sizes))]

    def may_retry(self, failed: Entry, files: int, capacity: Capacity, now: float) -> bool:
        """Unchanged, it will most likely fail again, which is no reason for another to leave."""
        return (
            files != failed.files
            or capacity.holds([*self.having(*PRESENT, "waiting"), failed])
            or now > failed.since + _RETRY_BY_EVICTION_SECONDS
        )

    def forget_unwanted(self, now: float) -> None:
        for entry in self.having("waiting", "failed"):
            # A failure is remembered for longer, so that its retries go on slowing down.
            keep_seconds = 2 * _RETRY_BY_EVICTION_SECONDS if entry.failures else WANTED_SECONDS
            if now > entry.wanted_at + keep_seconds:
                del self.entries[entry.model]
            elif entry.state == "waiting" and now > entry.wanted_at + WANTED_SECONDS:
                entry.state = "failed"

    def to_load(self, capacity: Capacity, now: float) -> list[Entry]:
        """Strictly in the order of asking, so that small models cannot starve a large one."""
        # Until one model has been measured, nothing says how many would fit.
        is_slow = all(now > entry.since + _ALONE_SECONDS for entry in self.having("loading"))
        at_once = _MOST_LOADING
        if capacity.is_budgeted and not self.sizes:
            at_once = min(at_once, len(self.having("loading")) + is_slow)
        present, starting = self.having(*PRESENT), []
        for entry in self.having("waiting")[: max(0, at_once - len(self.having("loading")))]:
            if not capacity.holds(present := [*present, entry]):
                break
            starting.append(entry)
        return starting

    def to_evict(
        self, capacity: Capacity, activity: Activity, now: float
    ) -> Iterator[tuple[Entry, Entry | None]]:
        """Each model that should leave, with the waiting one that needs its room, if any."""
        staying = self.having("loaded", "closing")
        # One that has failed before is likely to give its room back in a moment.
        loading = self.having("loading")
        staying += [s for s in loading if not s.failures or now > s.since + _CLOSING_SECONDS]
        for waiter in (None, *self.having("waiting")[:_MOST_LOADING]):
            staying += [waiter] if waiter else []
            is_urgent = waiter is None or now > waiter.since + _PATIENCE_SECONDS
            while not capacity.holds(staying):
                ranked = _by_preference(staying, activity, now, is_urgent=is_urgent)
                leaving = next((s for s in ranked if not activity.is_pinned(s.model)), None)
                if not leaving:
                    return
                staying.remove(leaving)
                yield leaving, waiter


def _by_preference(
    entries: Sequence[Entry], activity: Activity, now: float, *, is_urgent: bool
) -> Iterator[Entry]:
    closing = [entry for entry in entries if entry.state == "closing"]
    yield from (entry for entry in closing if now < entry.since + _CLOSING_SECONDS)
    loaded = [entry for entry in entries if entry.state == "loaded"]
    used = {entry.model: activity.last_used(entry.model) for entry in loaded}
    loaded.sort(key=lambda entry: used[entry.model])
    for entry in loaded:
        if now > used[entry.model] + entry.quiet_seconds and not activity.is_called(entry.model):
            yield entry
    if is_urgent:
        had_a_turn = (entry for entry in loaded if now > entry.turn_ends)
        # A long call makes a model look unused, and would keep it from leaving.
        yield from sorted(had_a_turn, key=lambda entry: activity.is_called(entry.model))
    yield from closing
