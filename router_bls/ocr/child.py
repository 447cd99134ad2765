"""Work on a caller's file in a process of its own, which may crash or be stopped at no cost.

The process is forked, so it sees the file without a copy, and starts in milliseconds.
"""

import os
import pickle
import resource
import signal
import traceback
from collections.abc import Callable
from typing import Generic, NoReturn, TypeVar

import psutil
from typing_extensions import Self

from preprocess_ensemble.files import UnreadableImage
from router_bls.protocol.limits import limits

Result = TypeVar("Result")

_WAITING = 10  # how many times its processor time it may last, on a busy machine
_SPARE_BYTES, _BYTES_A_PIXEL = 1 << 30, 24


class Child(Generic[Result]):
    """Runs `work` for the length of a `with` block, and within the limit on a page's time."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work = work

    def __enter__(self) -> Self:
        # Not a pipe, which any other child that is forked meanwhile would hold open.
        self._file = os.fdopen(os.memfd_create("page"), "w+b")
        self._pid = os.fork()
        if not self._pid:
            self._run()
        return self

    def __exit__(self, *_: object) -> None:
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        self._file.close()

    def result(self) -> Result:
        """Wait for it, on any thread."""
        end = os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOWAIT)
        assert end is not None
        if end.si_code != os.CLD_EXITED and end.si_status in (signal.SIGPROF, signal.SIGALRM):
            seconds = limits().page_seconds
            raise UnreadableImage(f"the page takes more than the limit of {seconds} s to draw")
        if end.si_code != os.CLD_EXITED or end.si_status:
            raise UnreadableImage("the page is damaged, or needs too much memory to draw")
        self._file.seek(0)
        outcome: Result | UnreadableImage = pickle.load(self._file)
        if isinstance(outcome, UnreadableImage):
            raise outcome
        return outcome

    def _run(self) -> NoReturn:
        try:
            _bound_this_process()
            try:
                outcome: Result | UnreadableImage = self._work()
            except UnreadableImage as error:
                outcome = error
            pickle.dump(outcome, self._file)
            self._file.flush()
            os._exit(0)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(1)


def _bound_this_process() -> None:
    seconds = limits().page_seconds
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.setitimer(signal.ITIMER_REAL, _WAITING * seconds)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    room = psutil.Process().memory_info().vms + _SPARE_BYTES + _BYTES_A_PIXEL * limits().pixels
    if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
