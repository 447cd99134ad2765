"""Whether two ways of reading gave the same text."""

from collections import Counter
from collections.abc import Sequence
from math import dist
from typing import NamedTuple

from router_bls.protocol.errors import SetupError

Texts = Sequence[Sequence[str]]
"""The lines of each page."""


class Line(NamedTuple):
    text: str
    centre: Sequence[float]


Pages = Sequence[Sequence[Line]]


def check_places(name: str, found: Pages, expected: Pages) -> str:
    """As `check`, but a word counts only in its own line, since a batch could mix up its rows."""
    nearest = [
        [_nearest(line, seen)]
        for seen, wanted in zip(found, expected, strict=True)
        for line in wanted
    ]
    return check(name, nearest, [[line.text] for wanted in expected for line in wanted])


def check(name: str, found: Texts, expected: Texts, least: float = 0.95) -> str:
    """The share of the expected words that were found. Rounding may change a doubtful one."""
    pairs = [(_words(a), _words(b)) for a, b in zip(found, expected, strict=True)]
    if not (total := sum(wanted.total() for _, wanted in pairs)):
        raise SetupError("No text was found on these pages, so there is nothing to check.")
    share = sum((seen & wanted).total() for seen, wanted in pairs) / total
    if share < least:
        raise SetupError(f"{name} gives only {share:.0%} of the expected words.")
    return f"{share:.1%}"


def _nearest(line: Line, others: Sequence[Line]) -> str:
    return min(others, key=lambda other: dist(other.centre, line.centre)).text if others else ""


def _words(lines: Sequence[str]) -> Counter[str]:
    return Counter(" ".join(lines).split())
