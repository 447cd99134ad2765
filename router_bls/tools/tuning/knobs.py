"""The four settings of a model that are searched."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

_MAX_BATCH, _MAX_INSTANCES = 1024, 16


@dataclass(frozen=True)
class Knobs:
    max_batch_size: int
    preferred_batch_size: tuple[int, ...]
    max_queue_delay_microseconds: int | None
    """None if the model has no dynamic batcher."""
    instances: int

    @classmethod
    def of(cls, config: Any) -> "Knobs":
        batcher = config.dynamic_batching
        delay = (
            batcher.max_queue_delay_microseconds if config.HasField("dynamic_batching") else None
        )
        preferred = tuple(batcher.preferred_batch_size)
        instances = max(1, config.instance_group[0].count) if config.instance_group else 1
        return cls(config.max_batch_size, preferred, delay, instances)

    def applied_to(self, config: Any) -> Any:
        changed = deepcopy(config)
        if self.instances != Knobs.of(config).instances:
            set_instances(changed, self.instances)
        changed.max_batch_size = self.max_batch_size
        if self.max_queue_delay_microseconds is not None:
            batcher = changed.dynamic_batching
            batcher.SetInParent()
            batcher.max_queue_delay_microseconds = self.max_queue_delay_microseconds
            batcher.preferred_batch_size[:] = self.preferred_batch_size
        return changed

    def neighbours(self, execution_seconds: float, *, may_shrink: bool) -> Iterator["Knobs"]:
        """One step along each setting, those that usually matter most first.

        `may_shrink` is false if a smaller batch size would refuse requests that pass today.
        """
        size, delay = self.max_batch_size, self.max_queue_delay_microseconds
        if size and delay is None:
            yield replace(self, max_queue_delay_microseconds=0)
        if self.instances < _MAX_INSTANCES:
            yield replace(self, instances=2 * self.instances)
        if delay:
            yield replace(self, max_queue_delay_microseconds=0)
        if size and delay is not None:
            if size < _MAX_BATCH:
                yield replace(self, max_batch_size=min(4 * size, _MAX_BATCH))
            if size > 1 and may_shrink:
                smaller = max(1, size // 4)
                fitting = tuple(each for each in self.preferred_batch_size if each <= smaller)
                yield replace(self, max_batch_size=smaller, preferred_batch_size=fitting)
        if size > 1 and delay is not None:
            # Waiting for batch mates pays only if it is short beside an execution.
            wait = 4 * delay or max(100, int(float(f"{execution_seconds * 1e6 / 8:.1g}")))
            yield replace(self, max_queue_delay_microseconds=wait)
            for preferred in (size // 2, size // 4):
                if preferred > 1:
                    waiting = replace(self, max_queue_delay_microseconds=delay or wait)
                    yield replace(waiting, preferred_batch_size=(preferred,))
        if self.instances > 1:
            yield replace(self, instances=self.instances // 2)

    def changes_from(self, before: "Knobs") -> str:
        return ", ".join(
            f"{name} {list(value) if isinstance(value, tuple) else value}"
            for name, value in vars(self).items()
            if value != getattr(before, name)
        )


def set_instances(config: Any, count: int) -> None:
    groups = config.instance_group
    (groups[0] if groups else groups.add()).count = count
