"""Files that are left out, and why."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from router_bls.client.failures import Unreachable
from router_bls.protocol.errors import BadInput, RouterError
from router_bls.tools.compare.lineup import Contender

T = TypeVar("T")


class Unread(Exception):
    """One file gave nothing to compare. The rest may."""

    def __init__(self, cause: object, side: int | None = None) -> None:
        """`side` is the route that failed, if the other answered."""
        text = str(cause)  # which may quote a file's name, and goes to a terminal
        super().__init__(text if text.isprintable() else ascii(text))
        self.side = side


def in_turn(contenders: Sequence[Contender], number: int, ask: Callable[[str], T]) -> list[T]:
    """Both routes' answers to the file of this number. They take turns to go first."""
    answers: dict[int, T] = {}
    errors: dict[int, RouterError] = {}
    for side in (1, 0) if number % 2 else (0, 1):
        try:
            answers[side] = ask(contenders[side].models)
        except Unreachable:
            raise
        except RouterError as error:
            errors[side] = error
    if not errors:
        return [answers[0], answers[1]]
    if not answers and all(isinstance(error, BadInput) for error in errors.values()):
        raise Unread(errors[0])
    causes = (f"{contenders[side].name} failed: {errors[side]}" for side in sorted(errors))
    raise Unread("; ".join(causes), min(errors) if answers else None)


def failures_in(unread: Mapping[str, Unread]) -> list[int]:
    """For each side, how many files it alone failed on."""
    return [sum(each.side == side for each in unread.values()) for side in (0, 1)]


def listing(unread: Mapping[str, Unread]) -> list[dict[str, str]]:
    return [{"file": name, "error": str(cause)} for name, cause in unread.items()]
