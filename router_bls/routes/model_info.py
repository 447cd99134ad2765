"""What a router needs to know of a model, from its config."""

from dataclasses import dataclass

from router_bls.protocol.packing import ANSWERS
from router_bls.protocol.report import REPORT
from router_bls.triton.repository import Config

_FEWEST_IN_FLIGHT, _MOST_IN_FLIGHT, _MOST_STREAMS = 4, 16, 1024


@dataclass(frozen=True)
class ModelInfo:
    """The defaults are for a model whose config is not known."""

    max_rows: int = 0
    """The most rows in one call. Zero: no limit."""
    inputs: frozenset[str] = frozenset()
    outputs: tuple[str, ...] = ()
    optional_outputs: frozenset[str] = frozenset()
    unbatched_outputs: frozenset[str] = frozenset()
    """Those whose first dimension is not the rows."""
    labelled: frozenset[str] = frozenset()
    """The outputs that have a label file, and so hold scores for classes."""
    instances: int = 1
    """On each server."""
    servers: int = 1
    rows_an_execution: int | None = None
    """How many rows of different calls run together. None: calls do not wait for each other."""
    idle_seconds: float = 0
    """How long it keeps an idle session. Zero: it keeps none."""
    obeys_timeout: bool = False
    """Whether Triton's `timeout` in a request limits its wait in the model's queue."""
    streams: bool = False

    def max_in_flight(self, rows: int) -> int:
        """Enough calls of this size to keep the model busy.

        Any more would queue inside Triton, where they run even if their callers have gone.
        """
        if self.streams:
            return _MOST_STREAMS
        executions = max(_FEWEST_IN_FLIGHT, 2 * self.instances)
        calls = _MOST_IN_FLIGHT
        if self.rows_an_execution is not None:
            calls = min(calls, executions * self.rows_an_execution // rows)
        return self.servers * max(executions, calls)


def info_of(config: Config, *, is_router: bool = False) -> ModelInfo:
    proto, has_report = config.proto, REPORT in config.outputs
    if is_router or has_report or config.calls or proto.HasField("sequence_batching"):
        rows_an_execution = None
    else:
        rows_an_execution = config.max_batch_size if proto.HasField("dynamic_batching") else 0
    unbatched = {REPORT, ANSWERS}
    if not config.max_batch_size:
        unbatched.update(each.name for each in proto.output if list(each.dims[:1]) != [-1])
    return ModelInfo(
        max_rows=config.max_batch_size,
        inputs=config.inputs,
        outputs=config.outputs,
        # A router gives some of its outputs only for some choices.
        optional_outputs=frozenset(config.outputs if has_report else ()),
        unbatched_outputs=frozenset(unbatched),
        labelled=frozenset(each.name for each in proto.output if each.label_filename),
        instances=config.instances,
        rows_an_execution=rows_an_execution,
        idle_seconds=config.idle_microseconds / 1e6,
        obeys_timeout=config.obeys_timeout,
        streams=proto.model_transaction_policy.decoupled,
    )
