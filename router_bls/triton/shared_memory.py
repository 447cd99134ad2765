"""/dev/shm, through which Triton hands every tensor to a Python model and takes its answer back.

Each instance has a region there, which grows when a request does not fit, and never shrinks.
"""

import math
import shutil
from pathlib import Path
from typing import NamedTuple

from router_bls.protocol.errors import SetupError

FOLDER = Path("/dev/shm")
REGION_BYTES = 1 << 20
"""A region's size at first, and the step by which it grows."""


class Space(NamedTuple):
    total: float
    free: float


def space() -> Space:
    """In bytes."""
    total, _, free = shutil.disk_usage(FOLDER)
    return Space(total, free) if total else Space(math.inf, math.inf)  # mounted with no limit


def require(needed: int, available: float, by: str) -> None:
    if available < needed:
        raise SetupError(
            f"{by} needs at least {needed / 1e6:,.0f} MB of shared memory, and {FOLDER} offers "
            f"{available / 1e6:,.0f} MB: give Docker `--shm-size {math.ceil(needed / 1e9) + 1}g`, "
            f"or mount a larger {FOLDER}."
        )
