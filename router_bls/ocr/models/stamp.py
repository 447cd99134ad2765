"""`ocr_stamp`: keeps the cache from outliving the models that filled it."""

import os
import uuid

from router_bls.backend.stage import Stage
from router_bls.ocr.options import UPRIGHT
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Tensors, bytes_tensor
from router_bls.triton.workers import Workers


class Stamp(Stage):
    """The part of a cache key that says which models made an entry.

    Triton's cache keys on inputs alone and outlives a reload, so an ensemble takes this too.

    Files on disk may be newer than what is loaded. But weights and settings change only with a
    new process, so the stamp is the processes that the ensemble named in `for` runs in.
    """

    def prepare(self) -> None:
        self._workers = Workers(os.getppid())
        self._workers.alive()

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        ensemble = self.instance.repository.config(self.instance.setting("for"))
        members = ensemble.calls if ensemble else frozenset()
        workers = [worker for worker in self._workers.alive() if worker.model in members]
        # While a model is being replaced, either of two processes may answer.
        settled = len({(w.model, w.version) for w in workers}) == len(members) > 0
        settled &= len({w.instance for w in workers}) == len(workers)
        cached = parameters.flag("cache", default=True) and settled
        makers = [worker.pid for worker in workers], parameters.flag(UPRIGHT)
        stamp = str(makers) if cached else uuid.uuid4().hex
        return {"STAMP": bytes_tensor(stamp.encode())}
