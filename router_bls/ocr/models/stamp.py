"""`ocr_stamp`: keeps the cache from outliving the models that filled it."""

import uuid

from router_bls.backend.catalogue import Catalogue
from router_bls.ocr.document.options import UPRIGHT
from router_bls.protocol.context import Context
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Tensors, bytes_tensor
from router_bls.stages.stage import Stage
from router_bls.triton.workers import RESTARTED, Worker, started_at


class Stamp(Stage):
    """The part of a cache key that says which models made an entry.

    Triton's cache keys on inputs alone and outlives a reload, so an ensemble takes this too.

    Files on disk may be newer than what is loaded. But weights and settings change only with a
    new process, so the stamp is the processes that the ensemble named in `for` runs in.

    A direct caller of that ensemble could store an entry that lacks outputs. So only a request from
    one of our own models gets the shared stamp, which no caller can make.
    """

    def prepare(self) -> None:
        self._catalogue = Catalogue(self.instance.repository)
        self._revived_at: dict[str, float] = {}  # kept, since a load from disk drops the mark

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        is_shared = parameters.flag("cache", default=True) and parameters.context
        makers = self._makers() if is_shared else None
        shared = f"{Context(began=0).encoded()}{makers, UPRIGHT in parameters.notes}"
        return {"STAMP": bytes_tensor((shared if makers else uuid.uuid4().hex).encode())}

    def _makers(self) -> list[int] | None:
        """None while a model is being replaced, when either of two processes may answer."""
        ensemble = self.instance.repository.config(self.instance.setting("for"))
        members = ensemble.calls if ensemble else frozenset()
        workers = [worker for worker in self._catalogue.workers.alive() if worker.model in members]
        if _has_doubles(workers):
            workers = self._not_replaced(workers)
        settled = len({(w.model, w.version) for w in workers}) == len(members) > 0
        return [w.pid for w in workers] if settled and not _has_doubles(workers) else None

    def _not_replaced(self, workers: list[Worker]) -> list[Worker]:
        """Once `serve` has revived a model, the dead process's fellows live on, but get no work."""
        self._catalogue.refresh(models := {worker.model for worker in workers})
        for model in models:
            config = self._catalogue.config(model)
            if config and RESTARTED in config.proto.parameters:
                self._revived_at[model] = float(config.proto.parameters[RESTARTED].string_value)
        return [w for w in workers if started_at(w) > self._revived_at.get(w.model, 0)]


def _has_doubles(workers: list[Worker]) -> bool:
    return len({worker.instance for worker in workers}) < len(workers)
