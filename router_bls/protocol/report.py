"""The report: who was asked for a request, and how each call went."""

from collections.abc import Sequence

from pydantic import BaseModel

REPORT = "REPORT"
"""The output that holds it."""


class Call(BaseModel, frozen=True):
    """One call from a router to a model. Rows beyond a model's batch size take several."""

    page: int | None = None
    """In an OCR result, the page that the call was for, counted from 1."""
    route: str
    """The name that the caller chose, or the default route's."""
    arm: str | None = None
    """The arm of the nearest split on the way to the model, if there was one."""
    model: str
    """The Triton model that was called."""
    version: str
    """The version that the route pins, or `latest`."""
    rows: int
    """How many rows the model was given."""
    status: str
    """`ok`, an error's tag, or `cancelled` if the answer was no longer needed."""
    error: str | None = None
    """The cause, if the call failed."""
    start_ms: float
    """When the call began, counted from when the server took the request."""
    ms: float
    """How long it took, with any wait for the model."""
    load_ms: float | None = None
    """How much of that was a wait for a model on demand to be loaded."""
    evictions: int = 0
    """How many other models were unloaded to make room for it."""
    picker: bool = False
    """Whether the model was asked by a `switch`, which way to send the rows."""


class FailedPage(BaseModel, frozen=True):
    """A page that an OCR result lacks, if the request asked to `skip_failed_pages`."""

    number: int
    """Counted from 1."""
    status: str
    """The error's tag."""
    error: str
    """The cause."""


class Routing(BaseModel, frozen=True):
    """A router's `REPORT` output, and the `routing` of an OCR result."""

    revision: str
    """The first eight hex digits of the SHA-256 of the routes file that was in use."""
    partial: bool
    """Whether a `need` let a model fail, or a page was skipped or could not be tried turned."""
    arms: dict[str, str] = {}
    """Each split that the request met, with the arm that it took."""
    outputs: dict[str, list[str]] = {}
    """When several answers are given apart: each chosen route, with its outputs' prefixes."""
    calls: list[Call]
    """Every call, in the order in which they ended. Calls to a shadow are left out."""
    pickers: list[Call] = []
    """An OCR result has the calls to a picker here, so that `calls` holds only those that read."""

    def encoded(self) -> bytes:
        """As JSON, without the fields that are empty."""
        return self.model_dump_json(exclude_defaults=True).encode()

    def on_page(self, number: int) -> "Routing":
        """The same, as an OCR result has it: every call is marked as being for that page."""
        calls = [call.model_copy(update={"page": number}) for call in self.calls + self.pickers]
        readers, pickers = ([c for c in calls if c.picker == wanted] for wanted in (False, True))
        return self.model_copy(update={"calls": readers, "pickers": pickers})

    @classmethod
    def joined(cls, passes: Sequence["Routing"]) -> "Routing":
        """One report for a request that went through a router several times."""
        return cls(
            revision=passes[0].revision,
            partial=any(each.partial for each in passes),
            arms={split: arm for each in passes for split, arm in each.arms.items()},
            calls=[call for each in passes for call in each.calls],
            pickers=[call for each in passes for call in each.pickers],
        )
