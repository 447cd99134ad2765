"""What one model knows of the others in its server: their configs, and their processes' fates."""

import os
from collections.abc import Collection
from dataclasses import replace

from router_bls.routes.model_info import ModelInfo, info_of
from router_bls.triton.loaded import LoadedConfigs
from router_bls.triton.repository import Config, Repository, members
from router_bls.triton.workers import Changes, WorkerWatch


class Catalogue:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._configs = LoadedConfigs(repository)
        self._workers = WorkerWatch(os.getppid())
        self._infos: dict[str, tuple[Config | None, ModelInfo]] = {}

    def info(self, model: str) -> ModelInfo:
        config, known = self._configs.get(model), self._infos.get(model)
        if known is None or known[0] is not config:
            known = self._infos[model] = config, self._info_of(model, config)
        return known[1]

    def members(self, model: str) -> set[str]:
        """The model and, if it is an ensemble, all of its steps."""
        return set(members(model, self._configs.get))

    def refresh(self, models: Collection[str]) -> Changes:
        """Bring these models' configs up to date. It waits, so keep it off the event loop."""
        changes = self._workers.look()
        for model in changes.reloaded:
            self._configs.forget(model)
        self._configs.refresh(models)
        return changes

    def learn(self, model: str) -> None:
        """It has just been loaded, and Triton may have filled in its config. This waits too."""
        self._configs.forget(model)
        self._configs.refresh([model])

    def _info_of(self, model: str, config: Config | None) -> ModelInfo:
        if config is None:
            return ModelInfo()
        info = info_of(config, is_router=model in self._repository.routers())
        steps = [step for member in self.members(model) if (step := self._configs.get(member))]
        return replace(
            info,
            idle_seconds=max(step.idle_microseconds for step in steps) / 1e6,
            obeys_timeout=any(step.obeys_timeout for step in steps),
            streams=any(step.proto.model_transaction_policy.decoupled for step in steps),
        )
