"""Loading and unloading, from inside one of the server's models.

Through a port, since `pb_utils.load_model` stalls every task of its process for the whole load.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from router_bls.protocol.errors import Unavailable, from_message
from router_bls.triton.admin import Refused
from router_bls.triton.own_server import own_admin
from router_bls.triton.repositories import Repositories
from router_bls.triton.repository import CONFIG, members
from router_bls.triton.workers import Workers, resident

_UNLOAD_SECONDS, _POLL_SECONDS = 30, 0.25  # at each poll, Triton lists the whole repository
_LIST_SECONDS = 1
_LEAKY_SECONDS = 3  # Triton 2.51 never lets go of some models that have streamed, or died in a call


class ModelControl:
    """Each method waits, and raises an `Unavailable` whose words are fit for a caller."""

    def __init__(self, repository: Repositories, server_pid: int) -> None:
        self._repository, self._admin, self._workers = repository, own_admin(), Workers(server_pid)
        self._steps: dict[str, set[str]] = {}
        self._list_at = 0.0

    def is_ready(self, model: str) -> bool:
        return self._admin.is_ready(model)

    def load(self, model: str) -> None:
        try:
            self._admin.load(model)
        except Refused:
            # Triton tells its caller only that it "failed to poll".
            folder = self._repository.folder_of(model)
            if not (any(folder.glob("*")) or self._repository.buckets):
                raise Unavailable("its folder is empty or gone") from None
            if (folder / CONFIG).exists() and not self._repository.config(model):
                cause = from_message(self._repository.fault(model))
                raise Unavailable(f"its config cannot be read: {cause}") from None
            raise

    def unload(self, model: str) -> None:
        """With the steps that were loaded only for it. Returns once its memory is free."""
        self._admin.unload(model, with_steps=True)
        config = self._repository.config(model)
        streams = config and config.proto.model_transaction_policy.decoupled
        is_python, began = config and config.proto.backend == "python", time.monotonic()
        while model in self._admin.index("UNLOADING"):
            if (waited := time.monotonic() - began) > _LEAKY_SECONDS:
                is_leaked = streams or (is_python and model not in self.resident())
                if is_leaked or waited > _UNLOAD_SECONDS:
                    raise Unavailable(f"Triton still holds it after {waited:.0f} seconds")
            time.sleep(_POLL_SECONDS)

    def steps(self, model: str) -> set[str]:
        """Those of an ensemble, at any depth."""
        return set(members(model, self._repository.config)[1:])

    def is_a_loaded_step(self, model: str) -> bool:
        """Unloading a step would unload its ensemble too."""
        if time.monotonic() > self._list_at:  # a repository may hold thousands of models
            self._steps = {name: each.steps for name, each in self._repository.configs().items()}
            self._list_at = time.monotonic() + _LIST_SECONDS
        return any(model in steps and self.is_ready(name) for name, steps in self._steps.items())

    def size_on_disk(self, model: str) -> int:
        return sum(status.st_size for status in self._files(model))

    def changed_at(self, model: str) -> int:
        """A number that changes with its files, or those of its steps."""
        files = (status for name in (model, *self.steps(model)) for status in self._files(name))
        return max((status.st_ctime_ns for status in files), default=0)

    def resident(self) -> Mapping[str, int]:
        return resident(self._workers.alive())

    def _files(self, model: str) -> Iterator[os.stat_result]:
        for path in (self._repository.folder_of(model)).rglob("*"):
            with suppress(OSError):
                yield path.stat()
