"""Carry out what the cache decides. Each router process has a manager, and any can act."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from router_bls.demand.cache import PRESENT, WANTED_SECONDS, Capacity, Entry, ModelCache
from router_bls.demand.control import ModelControl
from router_bls.demand.locks import Locks
from router_bls.protocol.errors import RouterError, Unavailable
from router_bls.telemetry.meter import Meter
from router_bls.triton.workers import status


class Loaded(NamedTuple):
    load_id: bytes
    is_ours: bool
    evictions: int


class Manager:
    """It unloads only what a manager has loaded. Any other model is somebody else's."""

    def __init__(
        self,
        locks: Locks,
        control: ModelControl,
        capacity: Capacity,
        meter: Meter,
        log: Callable[[str], None],
    ) -> None:
        self._locks, self._control, self._capacity = locks, control, capacity
        self._meter, self._log = meter, log
        self.last_used, self.is_called = locks.last_used, locks.is_called
        self.counts: dict[str, float] = {}
        """Of the whole server, by the name of the gauge."""
        self.has_news = threading.Event()
        """A load or an eviction has ended, so another step is due."""

    def step(self, wanted: Mapping[str, str]) -> dict[str, Loaded | RouterError]:
        """`wanted` has each model as it is written. Returns those that are now settled."""
        with self._locks.cache() as cache:
            now = time.monotonic()
            for entry in cache.having("loading", "unloading"):
                if not status(entry.owner):  # the next caller finds out whether it is loaded
                    entry.become("loaded", now)
            outcomes = {model: self._want(cache, model, wanted[model], now) for model in wanted}
            cache.forget_unwanted(now)
            for entry in cache.to_load(self._capacity, now):
                self._start(self._load, entry)
                entry.become("loading", now)
            self._make_room(cache, now)
            present = cache.having(*PRESENT)
            self.counts = {
                "loaded_models": len(present),
                "loaded_bytes": sum(entry.size for entry in present),
                "waiting_models": len(cache.having("waiting")),
            }
        return {model: outcome for model, outcome in outcomes.items() if outcome}

    def is_pinned(self, model: str) -> bool:
        return self._locks.is_pinned(model) or self._control.is_a_loaded_step(model)

    def _want(
        self, cache: ModelCache, model: str, label: str, now: float
    ) -> Loaded | RouterError | None:
        entry = cache.entries.get(model)
        if entry and now > entry.wanted_at + WANTED_SECONDS / 4:  # each change is a write
            entry.wanted_at = now
        if entry and entry.state not in ("loaded", "failed"):
            return None
        try:
            # A step that came with an ensemble would go with it, unless it is loaded by name.
            is_a_step = any(model in each.steps for each in cache.entries.values())
            if self._control.is_ready(model) and (entry or not is_a_step):
                if entry and entry.state == "failed":  # someone has mended and loaded it
                    del cache.entries[model]
                if not self._locks.load_id(model):
                    self._locks.open(model)
                evictions = entry.evictions if entry else 0
                return Loaded(self._locks.load_id(model), bool(entry), evictions)
            self._refuse_if_too_large(on_disk := self._control.size_on_disk(model))
        except RouterError as error:
            return error
        if entry and entry.state == "failed":
            if now < entry.retry_at:
                again = f"tried again in {entry.retry_at - now:.0f} s at the earliest"
                return Unavailable(f"it could not be loaded ({again}): {entry.cause}")
            if not cache.may_retry(entry, self._control.changed_at(model), self._capacity, now):
                again = "tried again once it changes or there is room"
                return Unavailable(f"it could not be loaded ({again}): {entry.cause}")
        self._locks.close(model)
        size = cache.expected_size(model, on_disk, self._capacity)
        cache.entries[model] = queued = Entry(model, label, size, "waiting", now, wanted_at=now)
        if entry:
            queued.failures, queued.cause, queued.files = entry.failures, entry.cause, entry.files
        return None

    def _make_room(self, cache: ModelCache, now: float) -> None:
        leaving = list(cache.to_evict(self._capacity, self, now))
        chosen = {entry.model for entry, _ in leaving}
        for entry in cache.having("closing"):
            if entry.model not in chosen:
                entry.become("loaded", now)
                self._locks.open(entry.model)
        for entry, waiter in leaving:
            if entry.state == "loaded":
                entry.become("closing", now)
                self._locks.close(entry.model)
            # In this order: a session takes its lock while its first call holds the other.
            if not (self._locks.is_called(entry.model) or self._locks.is_pinned(entry.model)):
                self._start(self._evict, entry)
                entry.become("unloading", now)
                if waiter:
                    waiter.evictions += 1

    def _start(self, work: Callable[[Entry], None], entry: Entry) -> None:
        def run() -> None:
            work(entry)
            self.has_news.set()

        entry.owner = os.getpid()
        threading.Thread(target=run, daemon=True).start()

    def _load(self, entry: Entry) -> None:
        model, began = entry.model, time.monotonic()
        try:
            steps = self._steps_to_load(model)
            on_disk = {name: self._control.size_on_disk(name) for name in (model, *steps)}
            self._refuse_if_too_large(sum(on_disk.values()))
            self._control.load(model)
            resident = self._control.resident()
            size = sum(max(bytes_, resident.get(name, 0)) for name, bytes_ in on_disk.items())
            if size > self._capacity.size and self._unload(model):
                self._refuse_if_too_large(size)
        except Exception as error:  # or its callers would wait for a load that has ended
            self._failed(entry, error, time.monotonic() - began)
            return
        with self._locks.cache() as cache:
            entry, now = cache.entries[model], time.monotonic()
            entry.become("loaded", now)
            entry.loaded_at, entry.load_seconds = now, now - began
            entry.steps, entry.failures = steps, 0
            cache.measured(entry, size)
            for other in cache.having("loaded"):  # a model grows with its first calls
                cache.measured(other, max(other.size, resident.get(other.model, 0)))
            self._locks.open(model)
        self._meter.loaded(entry.label, "ok", now - began)
        self._log(f"loaded {model!r} on demand in {now - began:.1f} s, taking {_mb(size)}")

    def _steps_to_load(self, model: str) -> list[str]:
        if not (steps := self._control.steps(model)):
            return []
        with self._locks.cache() as cache:
            shared = {step for entry in cache.entries.values() for step in entry.steps}
        return sorted(step for step in steps if step in shared or not self._control.is_ready(step))

    def _refuse_if_too_large(self, size: int) -> None:
        if size > self._capacity.size:
            limit = f"ROUTER_BLS_MAX_LOADED_BYTES allows {_mb(self._capacity.size)}"
            raise Unavailable(f"it takes {_mb(size)}, and {limit}")

    def _failed(self, entry: Entry, error: Exception, seconds: float) -> None:
        files = self._control.changed_at(entry.model)
        with self._locks.cache() as cache:
            entry = cache.entries[entry.model]
            entry.become("failed", time.monotonic())
            entry.failures, entry.files = entry.failures + 1, files
            entry.cause = str(error) if isinstance(error, RouterError) else type(error).__name__
        self._meter.loaded(entry.label, "failed", seconds)
        self._log(f"could not load {entry.model!r} on demand: {error}")

    def _evict(self, entry: Entry) -> None:
        is_gone = self._unload(entry.model)
        with self._locks.cache() as cache:
            if is_gone:
                del cache.entries[entry.model]
            else:  # it is still ours, and serves until it is chosen again
                entry, now = cache.entries[entry.model], time.monotonic()
                entry.become("loaded", now)
                entry.loaded_at = now
                self._locks.open(entry.model)
        if is_gone:
            self._meter.evicted(entry.label)

    def _unload(self, model: str) -> bool:
        """Returns whether it is gone, as far as Triton will ever let it go."""
        try:
            self._control.unload(model)
        except Exception as error:  # or it would be unloading for ever
            self._log(f"could not unload {model!r}: {error}")
            with suppress(RouterError):
                return not self._control.is_ready(model)
            return False
        self._log(f"unloaded {model!r} to make room")
        return True


def _mb(size: float) -> str:
    return f"{size / 1e6:,.1f} MB"
