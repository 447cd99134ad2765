"""What one model knows of the others in its server: their configs, and their processes' fates."""

import os
from collections.abc import Collection

from router_bls.protocol.packing import ANSWERS
from router_bls.protocol.report import REPORT
from router_bls.routes.transport import ModelInfo
from router_bls.triton.loaded import LoadedConfigs
from router_bls.triton.repository import Config, Repository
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
        config = self._configs.get(model)
        steps = config.proto.ensemble_scheduling.step if config else ()
        return {model}.union(*(self.members(step.model_name) for step in steps))

    def refresh(self, models: Collection[str]) -> Changes:
        """Bring these models' configs up to date. It waits, so keep it off the event loop."""
        changes = self._workers.look()
        for model in changes.reloaded:
            self._configs.forget(model)
        self._configs.refresh(models)
        return changes

    def _info_of(self, model: str, config: Config | None) -> ModelInfo:
        if config is None:
            return ModelInfo()
        proto = config.proto
        is_router = REPORT in config.outputs or model in self._repository.routers()
        if is_router or config.calls or proto.HasField("sequence_batching"):
            rows_an_execution = None
        else:
            rows_an_execution = config.max_batch_size if proto.HasField("dynamic_batching") else 0
        fixed = {each.name for each in proto.output if list(each.dims[:1]) != [-1]}
        steps = (self._configs.get(member) for member in self.members(model))
        return ModelInfo(
            max_rows=config.max_batch_size,
            inputs=config.inputs,
            outputs=config.outputs,
            # A router gives some of its outputs only for some choices.
            optional_outputs=frozenset(config.outputs if is_router else ()),
            unbatched_outputs=frozenset(
                {REPORT, ANSWERS}.union(() if config.max_batch_size else fixed)
            ),
            instances=config.instances,
            rows_an_execution=rows_an_execution,
            idle_seconds=max(step.idle_microseconds for step in steps if step) / 1e6,
        )
