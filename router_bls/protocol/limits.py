"""What a request and a routes file may come to. `ROUTER_BLS_MAX_<NAME>` changes each."""

import os
import re
from dataclasses import dataclass, fields
from functools import cache

from router_bls.protocol.errors import BadInput, SetupError, quoted, unknown

_PREFIX = "ROUTER_BLS_MAX_"
_DEEPEST = 100  # routes are loaded and run by recursion


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 128_000_000
    pixels: int = 80_000_000
    pages: int = 2000
    page_seconds: int = 20
    lines: int = 10_000
    names: int = 32
    parameter_length: int = 4096
    parameters: int = 256
    routes_bytes: int = 1 << 20
    routes_depth: int = 50
    requests: int = 128
    router_requests: int = 2048
    admitted_bytes: int = 512_000_000
    dead_processes: int = 10
    log_bytes: int = 100_000_000
    loaded: int | None = None
    loaded_bytes: int | None = None
    """With none, half of the memory."""

    def check(self, name: str, amount: int, subject: str, unit: str) -> None:
        if amount > (limit := getattr(self, name)):
            raise BadInput(f"{subject} has {amount:,} {unit}, more than the limit of {limit:,}")


@cache
def limits() -> Limits:
    known = {f"{_PREFIX}{field.name.upper()}": field.name for field in fields(Limits)}
    given = {}
    for variable, text in os.environ.items():
        if variable.startswith(_PREFIX) and text.strip():
            if variable not in known:
                raise SetupError(f"Cannot use {unknown('variable', variable, known)}.")
            if not re.fullmatch(r"[1-9]\d{0,17}|[1-9]\d{0,2}([,_]\d{3}){1,5}", text.strip()):
                raise SetupError(f"{variable} must be a whole number above 0, not {quoted(text)}.")
            given[known[variable]] = int(text.replace(",", ""))
    if given.get("routes_depth", 0) > _DEEPEST:
        raise SetupError(f"{_PREFIX}ROUTES_DEPTH may be at most {_DEEPEST}.")
    return Limits(**given)
