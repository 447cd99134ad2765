"""The flags of the server that a model runs in. Triton has no other way to tell a model of them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

ONE_RUN_VARIABLE = "ROUTER_BLS_ONE_RUN"
"""Set for a server that a command starts for its own few requests."""
RULES_VARIABLE = "ROUTER_BLS_ACCESS_FLAGS"
"""Set by `serve`, for the models alone: the flags that it blanks, a word to a line."""

Flags = Sequence[str] | None
"""Those of a server that we have started, or else of the one that we run in."""


def server_options(name: str, flags: Flags = None) -> list[str]:
    """Each value that follows `name`, in order."""
    command = _own_command() if flags is None else "\0".join(flags)
    return re.findall(f"{re.escape(name)}[=\0]([^\0]+)", command)


def server_option(name: str, flags: Flags = None) -> str | None:
    """The last value, which is the one that counts."""
    return next(reversed(server_options(name, flags)), None)


def server_switch(name: str, flags: Flags = None, *, default: bool) -> bool:
    given = server_option(name, flags)
    return default if given is None else given.lower() in ("1", "true", "on")


def is_explicit() -> bool:
    """Whether Triton loads only the models that it is asked to."""
    return (server_option("--model-control-mode") or "").lower() == "explicit"


def is_tracing() -> bool:
    """Whether the server sends OpenTelemetry traces."""
    return "mode=opentelemetry" in server_options("--trace-config")


def _own_command() -> str:
    try:
        command = os.fsdecode(Path(f"/proc/{os.getppid()}/cmdline").read_bytes())
    except OSError:
        return ""
    return command + os.environ.get(RULES_VARIABLE, "").replace("\n", "\0")
