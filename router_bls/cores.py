"""How many cores this process may really use. In a container, `os.cpu_count` is the host's."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0))
    return max(1, math.ceil(min([cores, *cpu_quotas(Path("/"))])))


def cpu_quotas(root: Path) -> Iterator[float]:
    """The CPU limit, in cores, of each control group that this process is in or under."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, name = membership.split(":", 2)
        group = Path(name.lstrip("/"))
        if not controllers:
            mount, files = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):  # no such level, or "max"
                text = " ".join((root / mount / level / file).read_text() for file in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period
