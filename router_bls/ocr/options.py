"""The request parameters that shape a result."""

from dataclasses import dataclass

from postprocess_ensemble.fuse import RULES, Rule
from router_bls.protocol.parameters import Parameters

_MIN_CONFIDENCE = 0.5


@dataclass(frozen=True)
class Options:
    rule: Rule
    min_confidence: float
    candidates: bool

    @classmethod
    def read(cls, parameters: Parameters) -> "Options":
        floor = parameters.number("min_confidence", 0, 1)
        return cls(
            parameters.choice("fusion", RULES),
            _MIN_CONFIDENCE if floor is None else floor,
            parameters.flag("candidates"),
        )
