"""The request parameters that shape a result."""

from dataclasses import dataclass

from postprocess_ensemble.fuse import RULES, Rule
from router_bls.errors import BadInput, unknown
from router_bls.parameters import Parameters

_MIN_CONFIDENCE = 0.5


@dataclass(frozen=True)
class Options:
    rule: Rule
    min_confidence: float
    candidates: bool

    @classmethod
    def read(cls, parameters: Parameters) -> "Options":
        rule = (parameters.text("fusion") or "best").strip()
        if rule not in RULES:
            raise BadInput(f"parameter 'fusion': {unknown('rule', rule, RULES)}")
        floor = parameters.number("min_confidence", 0, 1)
        return cls(
            RULES[rule], _MIN_CONFIDENCE if floor is None else floor, parameters.flag("candidates")
        )
