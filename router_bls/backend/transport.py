"""A router's way to its targets: BLS calls, shaped by the targets' configs."""

from functools import cache

from router_bls.backend import wire
from router_bls.protocol.errors import RouterError
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Tensors, as_one_row, from_one_row
from router_bls.routes.job import Job
from router_bls.routes.kinds.model import Model
from router_bls.triton.repository import Repository

_VIA = "router_bls_via"  # the routers that a request has come through


class BlsTransport:
    def __init__(self, router: str, repository: Repository, *, whole: bool) -> None:
        """With `whole`, each request is one row, in a first dimension that models never see."""
        self._whole = whole
        self._router = router
        self._config = cache(repository.config)

    def refresh(self) -> None:
        """Look at the configs on disk again."""
        self._config.cache_clear()

    def refuse_loop(self, parameters: Parameters) -> None:
        """Catches the loops that no config shows, such as two routers that name each other."""
        if self._router in (via := parameters.names(_VIA) or ()):
            raise RouterError(
                f"the routes lead back into a router: {' -> '.join(via)} -> {self._router}"
            )

    def max_rows(self, model: str) -> int | None:
        config = self._config(model)
        return config.max_batch_size if config else None

    def lanes(self, model: str) -> int:
        """One waits while each instance runs one."""
        config = self._config(model)
        groups = config.proto.instance_group if config else ()
        return 1 + max(1, sum(max(1, group.count) * max(1, len(group.gpus)) for group in groups))

    async def infer(self, target: Model, job: Job) -> Tensors:
        request = job.request
        config = self._config(target.model)
        takes = config.inputs if config and config.inputs else request.tensors.keys()
        # The choice of models was for this router; another one has names of its own.
        parameters = request.parameters.passed_on(request.due, "models", "need")
        parameters[_VIA] = f"{parameters.get(_VIA, '')},{self._router}"
        if request.key:
            parameters["routing_key"] = request.key
        inputs = {name: job.tensor(name) for name in request.tensors if name in takes}
        patience = max(0.001, min(target.max_wait_ms / 1000, request.time_left()))
        outputs = await wire.call(
            target.model,
            from_one_row(inputs) if self._whole else inputs,
            target.outputs or (config.outputs if config else ()),
            parameters,
            request_id=request.id,
            version=target.version,
            chunk=request.chunk,
            backlog_seconds=patience if request.starts_session else 0,
        )
        return as_one_row(outputs) if self._whole else outputs
