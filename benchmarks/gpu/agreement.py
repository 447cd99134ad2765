"""Whether two ways of reading gave the same text."""

from collections import Counter
from collections.abc import Sequence

from router_bls.protocol.errors import SetupError

Texts = Sequence[Sequence[str]]
"""The lines of each page."""


def check(name: str, found: Texts, expected: Texts, least: float = 0.95) -> str:
    """The share of the expected words that were found. Rounding may change a doubtful one."""
    pairs = [(_words(a), _words(b)) for a, b in zip(found, expected, strict=True)]
    if not (total := sum(wanted.total() for _, wanted in pairs)):
        raise SetupError("No text was found on these pages, so there is nothing to check.")
    share = sum((seen & wanted).total() for seen, wanted in pairs) / total
    if share < least:
        raise SetupError(f"{name} gives only {share:.0%} of the expected words.")
    return f"{share:.1%}"


def _words(lines: Sequence[str]) -> Counter[str]:
    return Counter(" ".join(lines).split())
