"""What a `model.py` may import. It works only inside Triton."""

from router_bls.backend.class_scores import Scores
from router_bls.backend.fuse_classes import FuseClasses
from router_bls.backend.router import Router
from router_bls.backend.session_stage import SessionStage
from router_bls.backend.stage import BatchStage, Stage
from router_bls.backend.transcript import Transcript
from router_bls.protocol.errors import BadInput
from router_bls.protocol.packing import unpack
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Array, Tensors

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
    "Transcript",
    "unpack",
]
