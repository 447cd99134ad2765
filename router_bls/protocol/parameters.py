"""Triton request parameters, read with errors that name the parameter."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from router_bls.protocol.errors import BadInput, quoted, unknown
from router_bls.protocol.limits import limits

Value = str | int | float | bool
Option = TypeVar("Option")

# The moment by which to answer, on the machine's monotonic clock. One model sets it for the next.
_DUE = "router_bls_due_ns"
BEGAN = "router_bls_began_ns"  # when the first model took the request, on that clock
_LONGEST_DEADLINE_MS = 24 * 3600 * 1000


@dataclass(frozen=True)
class Parameters:
    """Numbers and flags may come as text, since a BLS request cannot hold a float."""

    values: Mapping[str, Value]

    def within_limits(self) -> "Parameters":
        limits().check("parameters", len(self.values), "the request", "parameters")
        for name, value in self.values.items():
            length = max(len(name), len(str(value)))
            limits().check("parameter_length", length, f"parameter {quoted(name)}", "characters")
        return self

    def text(self, name: str) -> str | None:
        value = self.values.get(name)
        return None if value is None else str(value)

    def number(self, name: str, low: float = -math.inf, high: float = math.inf) -> float | None:
        value = self.values.get(name)
        if value is None:
            return None
        number = _to_number(value)
        if not (math.isfinite(number) and low <= number <= high):
            span = f" from {low:.10g} to {high:.10g}" if math.isfinite(high) else ""
            raise self._wrong(name, f"a number{span}")
        return number

    def whole(self, name: str, low: int, high: int) -> int | None:
        value = self.values.get(name)
        if value is None:
            return None
        number = _to_number(value)
        if not (number.is_integer() and low <= number <= high):
            raise self._wrong(name, f"a whole number from {low} to {high}")
        return int(number)

    def flag(self, name: str, default: bool = False) -> bool:
        word = str(self.values.get(name, default)).strip().lower()
        if word not in ("true", "false", "1", "0"):
            raise self._wrong(name, "true or false")
        return word in ("true", "1")

    def choice(self, name: str, options: Mapping[str, Option]) -> Option:
        """The option that the parameter names; by default, the first."""
        chosen = (self.text(name) or next(iter(options))).strip()
        if chosen not in options:
            raise BadInput(f"parameter {name!r}: {unknown('value', chosen, options)}")
        return options[chosen]

    def names(self, name: str) -> tuple[str, ...] | None:
        text = self.text(name)
        if text is None:
            return None
        names = split_names(text)
        if not names:
            raise self._wrong(name, "one or more names, separated by commas")
        return names

    def due(self) -> float:
        """When the answer is due, in `time.monotonic` seconds; infinity with no deadline."""
        own = self.number("deadline_ms", 1, _LONGEST_DEADLINE_MS)
        return min(self.inherited_due(), math.inf if own is None else time.monotonic() + own / 1e3)

    def inherited_due(self) -> float:
        nanoseconds = self.number(_DUE, 0, 2**63)
        return math.inf if nanoseconds is None else nanoseconds / 1e9

    def began(self) -> float:
        nanoseconds = self.number(BEGAN, 0, 2**63)
        return time.monotonic() if nanoseconds is None else nanoseconds / 1e9

    def passed_on(self, due: float, *dropped: str) -> dict[str, Value]:
        """These parameters for the next model, whose answer is `due` by then."""
        skipped = {_DUE, "deadline_ms", *dropped}
        values = {name: value for name, value in self.values.items() if name not in skipped}
        return values if due == math.inf else {**values, _DUE: str(round(due * 1e9))}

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
