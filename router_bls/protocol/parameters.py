"""Triton request parameters, read with errors that name the parameter."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from router_bls.protocol.context import (
    HOPS_PARAMETER,
    KEY_PARAMETER,
    LONGEST_DEADLINE_MS,
    NOTES_PARAMETER,
    PARAMETER,
    PROBE_PARAMETER,
    RESERVED_PREFIX,
    Context,
)
from router_bls.protocol.errors import BadInput, quoted, unknown
from router_bls.protocol.limits import limits

Value = str | int | float | bool
Option = TypeVar("Option")

CHOICE = ("models", "need")
"""The parameters by which a caller chooses routes. Another router has names of its own."""


@dataclass(frozen=True)
class Parameters:
    """A request's parameters. A value of the wrong kind raises `BadInput`, which names it.

    Numbers and flags may come as text, since a call from one model to another cannot hold a float.
    """

    values: Mapping[str, Value]
    """As they were sent, less those whose names start with `router_bls_`."""
    context: Context | None = field(default=None, repr=False, compare=False)
    """What an earlier one of our models passed on. It is for our own use, and may change."""
    hops: int = field(default=0, repr=False, compare=False)
    """Likewise, from a router on another server."""
    is_probe: bool = field(default=False, repr=False, compare=False)
    """Likewise, from one of our commands."""
    key: str | None = field(default=None, repr=False, compare=False)
    """Likewise, from a router on another server."""
    notes: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """Likewise, what an earlier model asks of this one."""

    @classmethod
    def received(cls, sent: Mapping[str, Value]) -> "Parameters":
        """Hold what was sent to the server's limits, and set the reserved names apart."""
        values = {name: v for name, v in sent.items() if not name.startswith(RESERVED_PREFIX)}
        most = limits()
        most.check("parameters", len(values), "the request", "parameters")
        for name, value in values.items():
            if (length := max(len(name), len(str(value)))) > most.parameter_length:
                most.check("parameter_length", length, f"parameter {quoted(name)}", "characters")
        hops = sent.get(HOPS_PARAMETER)
        hops = max(0, hops) if isinstance(hops, int) else 0
        is_probe = sent.get(PROBE_PARAMETER) is True
        key = str(sent.get(KEY_PARAMETER, ""))[: most.parameter_length] or None
        notes = split_names(str(sent.get(NOTES_PARAMETER, ""))[: most.parameter_length])
        return cls(values, Context.decoded(sent.get(PARAMETER)), hops, is_probe, key, notes)

    def text(self, name: str) -> str | None:
        """The value as text, or None if it was not sent."""
        value = self.values.get(name)
        return None if value is None else str(value)

    def number(self, name: str, low: float = -math.inf, high: float = math.inf) -> float | None:
        """A finite number from `low` to `high`, or None if it was not sent."""
        value = self.values.get(name)
        if value is None:
            return None
        number = _to_number(value)
        if not (math.isfinite(number) and low <= number <= high):
            span = f" from {low:.10g} to {high:.10g}" if math.isfinite(high) else ""
            raise self._wrong(name, f"a number{span}")
        return number

    def whole(self, name: str, low: int, high: int) -> int | None:
        """A whole number from `low` to `high`, or None if it was not sent."""
        value = self.values.get(name)
        if value is None:
            return None
        number = _to_number(value)
        if not (number.is_integer() and low <= number <= high):
            raise self._wrong(name, f"a whole number from {low} to {high}")
        return int(number)

    def flag(self, name: str, default: bool = False) -> bool:
        """True or false, which may be sent as 1 or 0, or `default` if it was not sent."""
        word = str(self.values.get(name, default)).strip().lower()
        if word not in ("true", "false", "1", "0"):
            raise self._wrong(name, "true or false")
        return word in ("true", "1")

    def choice(self, name: str, options: Mapping[str, Option]) -> Option:
        """The option that the parameter names, or the first if it was not sent."""
        chosen = (self.text(name) or next(iter(options))).strip()
        if chosen not in options:
            raise BadInput(f"parameter {name!r}: {unknown('value', chosen, options)}")
        return options[chosen]

    def names(self, name: str) -> tuple[str, ...] | None:
        """A comma-separated list, less spaces and repeats, or None if it was not sent."""
        text = self.text(name)
        if text is None:
            return None
        names = split_names(text)
        if not names:
            raise self._wrong(name, "one or more names, separated by commas")
        return names

    def without(self, *dropped: str) -> dict[str, Value]:
        """These parameters for a model that knows nothing of ours, and may fail on them."""
        skipped = ("deadline_ms", *dropped)
        return {name: value for name, value in self.values.items() if name not in skipped}

    def passed_on(self, context: Context, *dropped: str) -> dict[str, Value]:
        """The same for one of our models. The context takes the deadline's place."""
        return self._with_notes(*dropped) | {PARAMETER: context.encoded()}

    def sent_away(self, context: Context, *dropped: str) -> dict[str, Value]:
        """The same for one of ours on another server, which has a clock of its own."""
        values = self._with_notes(*dropped) | {HOPS_PARAMETER: context.hops + 1}
        if context.due < math.inf:
            left_ms = math.ceil(1000 * context.time_left())
            values["deadline_ms"] = min(max(1, left_ms), LONGEST_DEADLINE_MS)
        if context.key:
            values[KEY_PARAMETER] = context.key
        if context.is_probe:
            values[PROBE_PARAMETER] = True
        return values

    def _with_notes(self, *dropped: str) -> dict[str, Value]:
        values = self.without(*dropped)
        return values | {NOTES_PARAMETER: ",".join(self.notes)} if self.notes else values

    def _wrong(self, name: str, expected: str) -> BadInput:
        return BadInput(f"parameter {name!r} must be {expected}, not {quoted(self.values[name])}")


def split_names(text: str) -> tuple[str, ...]:
    """A comma-separated list, in order, less spaces and repeats."""
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def _to_number(value: Value) -> float:
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (ValueError, OverflowError):
        return math.nan
