"""The size of the stacks of Triton's threads.

Triton parses an HTTP body of curl's default content type on the stack, before it checks a token. It
takes twice the body's size, so with the usual 8 MB a file of 3 MB ends the server. A stack is only
address space until it is used.
"""

import resource
from pathlib import Path

import psutil

from router_bls.triton.release import largest_body

_LEAST_BYTES = 2 << 30
_OVERCOMMIT, _NEVER = Path("/proc/sys/vm/overcommit_memory"), "2"


def stack_limits() -> tuple[int, int]:
    """The soft and the hard limit. A thread's stack is as large as the soft one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    if _address_space_is_scarce():
        return soft, hard
    # The kernel refuses a single mapping that is larger than the memory.
    wanted = min(max(_LEAST_BYTES, 3 * largest_body()), psutil.virtual_memory().total // 2)
    return wanted if hard == resource.RLIM_INFINITY else min(wanted, hard), hard


def holds_largest_body() -> bool:
    # With no limit, which is -1, the C library gives a thread only 2 MB.
    return stack_limits()[0] > 2 * largest_body()


def _address_space_is_scarce() -> bool:
    """Hundreds of large stacks would then keep Triton from starting."""
    limits = (resource.getrlimit(each)[0] for each in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if any(limit != resource.RLIM_INFINITY for limit in limits):
        return True
    return _OVERCOMMIT.exists() and _OVERCOMMIT.read_text().strip() == _NEVER
