"""A model to call, and the settings that guard calls to it."""

from functools import cached_property
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from router_bls.routes.settings import Settings, Words


class BreakerSettings(Settings, frozen=True):
    failures: NonNegativeInt = 5
    """Open after this many failed calls in a row. Zero: never."""
    cooldown_ms: float = Field(default=5000, gt=0)


class Target(Settings, frozen=True):
    model: str = Field(pattern=r"^\w[\w.-]*$")
    version: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    max_rows: PositiveInt | None = None
    outputs: Words = ()
    optional_outputs: Words = ()
    """Those that the model may leave out of an answer."""
    finite: Words = ("CONFIDENCE",)
    """Outputs in which a NaN or an infinity means that the call failed."""
    timeout_ms: float = Field(default=60_000, gt=0)
    max_in_flight: PositiveInt | None = None
    """With none, it follows the model's instances and batch size."""
    max_wait_ms: float = Field(default=30_000, ge=0)
    breaker: BreakerSettings | None = None
    """With none, the default breaker acts only where the request has somewhere else to go."""
    bad_input: Words = ()
    """Texts by which to know, in this model's errors, that the caller was at fault."""

    @cached_property
    def version_name(self) -> str:
        return "latest" if self.version is None else str(self.version)

    def __str__(self) -> str:
        return f"model {self.model!r} (version {self.version_name})"
