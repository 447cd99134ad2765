"""What one model knows of the others in its server: their configs, and their processes' fates.

The files on disk may be newer than what is loaded, and lack what Triton fills in. A model has no
call for reading another's config, so this asks the server's own ports.
"""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from router_bls.calls.model_info import ModelInfo, info_of
from router_bls.protocol.errors import Unavailable
from router_bls.routing.table import Table
from router_bls.triton.admin import Refused
from router_bls.triton.own_server import own_admin
from router_bls.triton.repositories import Repositories
from router_bls.triton.repository import Config, members
from router_bls.triton.workers import Changes, Workers

_FRESH_SECONDS, _STEADY_FRESH_SECONDS, _MOST_AT_ONCE = 1, 10, 8
_DISCOVER_SECONDS, _LIST_SECONDS = 0.1, 10


class Catalogue:
    """Methods that ask the server wait, and are not for the loop: all from `refresh` on."""

    def __init__(self, repository: Repositories) -> None:
        self._repository, self.admin = repository, own_admin()
        self._loaded: set[str] = set()
        self._listed: set[str] = set()
        self._list_at = 0.0
        self.workers = Workers(os.getppid())
        self._configs: dict[str, Config | None] = {}
        self._replies: dict[str, Any] = {}
        self._asked_at: dict[str, float] = {}
        self._infos: dict[str, ModelInfo] = {}  # replaced when any config has changed

    def config(self, model: str) -> Config | None:
        """Until the server has given it, that of the file when the model was last loaded."""
        try:
            return self._configs[model]
        except KeyError:
            return self._configs.setdefault(model, self._repository.config(model))

    def info(self, model: str) -> ModelInfo:
        if model not in (infos := self._infos):
            routers = set(filter(self._repository.has_routes, self.members(model)))
            infos[model] = info_of(model, self.config, routers)
        return infos[model]

    def could_discover(self, model: str) -> bool:
        is_due = self._asked_at.get(model, 0) < time.monotonic() - _DISCOVER_SECONDS
        return is_due and bool(self.admin.address)

    def members(self, model: str) -> set[str]:
        """The model and, if it is an ensemble, all of its steps."""
        return set(members(model, self.config))

    def has_model(self, name: str) -> bool:
        """Whether the server has it loaded, or could load it."""
        return name in self._loaded or name in self._listed or self._repository.has_model(name)

    def refresh(self, models: Collection[str]) -> Changes:
        """Ask about those that are new, and about the few that were asked about longest ago."""
        changes, now, steady = self.workers.look(), time.monotonic(), self.workers.steady()
        for model in changes.reloaded:
            self._forget(model)
        asked = {(self._asked_at.get(m, 0), m) for model in models for m in self.members(model)}
        # A Python model's reload shows in its processes. Any other's shows only if we ask.
        stale = [
            model
            for at, model in sorted(asked)
            if at < now - (_STEADY_FRESH_SECONDS if model in steady else _FRESH_SECONDS)
        ]
        self._ask(*stale[: _MOST_AT_ONCE + sum(not at for at, _ in asked)])
        return changes

    def learn(self, model: str) -> None:
        """It has just been loaded."""
        self._forget(model)
        self._ask(model)

    def discover(self, model: str) -> None:
        """For a call that cannot wait for `refresh`, to a model with no config on disk."""
        asked: set[str] = set()
        while unknown := {each for each in self.members(model) - asked if not self.config(each)}:
            self._ask(*unknown)
            asked |= unknown

    def list_buckets(self, table: Table) -> None:
        """For patterns. The models that are not loaded can take seconds to list."""
        if not (self._repository.buckets and table.patterns):
            return
        with suppress(Unavailable):
            self._loaded = set(self.admin.versions())
            if any(t.load for _, t in table.targets) and time.monotonic() > self._list_at:
                self._listed, self._list_at = self.admin.index(), time.monotonic() + _LIST_SECONDS

    def is_given_back(self, name: str) -> bool:
        """Whether the server has a model under an adopted router's name again."""
        if (on_disk := self._repository.config(name)) and on_disk.adopted:
            return False
        self.learn(name)
        return name in self._replies and not Config.from_json(self._replies[name]).adopted

    def _forget(self, model: str) -> None:
        self._asked_at.pop(model, None)
        if model not in self._replies:
            self._configs.pop(model, None)
            self._infos = {}

    def _ask(self, *models: str) -> None:
        with suppress(Unavailable):  # the port opens only once every model has loaded
            for model in models:
                with suppress(Refused):  # it is not loaded
                    if (reply := self.admin.config(model)) != self._replies.get(model):
                        self._configs[model], self._replies[model] = Config.from_json(reply), reply
                        self._infos = {}
                self._asked_at[model] = time.monotonic()
