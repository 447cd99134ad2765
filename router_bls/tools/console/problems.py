"""What is wrong now, and what was wrong while nobody was looking."""

from collections import deque
from collections.abc import Iterable
from typing import Any

_MOST_PAST = 20


class Problems:
    def __init__(self) -> None:
        self._since: dict[str, float] = {}
        self._past: deque[dict[str, Any]] = deque(maxlen=_MOST_PAST)

    def see(self, texts: Iterable[str], now: float) -> None:
        current = {text: self._since.get(text, now) for text in texts}
        for text, since in self._since.items():
            if text not in current:
                self._past.appendleft({"text": text, "since": since, "until": now})
        self._since = current

    def state(self) -> dict[str, Any]:
        current = [{"text": text, "since": since} for text, since in self._since.items()]
        return {"problems": current, "past": list(self._past)}
