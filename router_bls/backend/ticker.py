"""Housekeeping off the event loop."""

import threading
import traceback
from collections.abc import Callable

import triton_python_backend_utils as pb_utils


class Ticker:
    def __init__(self, seconds: float, tick: Callable[[], object]) -> None:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(seconds, tick), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _run(self, seconds: float, tick: Callable[[], object]) -> None:
        while not self._stopped.wait(seconds):
            try:
                tick()
            except Exception:  # one bad tick must not end all later ones
                pb_utils.Logger.log_error(traceback.format_exc())
