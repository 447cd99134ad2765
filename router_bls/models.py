"""What a `model.py` may import. It works only inside Triton."""

from postprocess_ensemble.classes import Scores
from router_bls.backend.fuse_classes import FuseClasses
from router_bls.backend.router import Router
from router_bls.backend.slots import SessionStage
from router_bls.backend.stage import BatchStage, Stage
from router_bls.errors import BadInput
from router_bls.packing import unpack
from router_bls.parameters import Parameters
from router_bls.tensors import Array, Tensors

__all__ = [
    "Array",
    "BadInput",
    "BatchStage",
    "FuseClasses",
    "Parameters",
    "Router",
    "Scores",
    "SessionStage",
    "Stage",
    "Tensors",
    "unpack",
]
