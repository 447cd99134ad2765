"""The models that a router is being written for."""

from collections.abc import Mapping
from dataclasses import dataclass

from router_bls.protocol.errors import SetupError, unknown
from router_bls.routes.file.configs import idle_microseconds
from router_bls.triton.repository import Config, Repository
from router_bls.triton.signature import Signature, Tensor


@dataclass(frozen=True)
class Target:
    name: str
    repository: Repository
    configs: Mapping[str, Config]
    """Every model's: from the repository, or from a server that has completed them."""

    def __post_init__(self) -> None:
        folder = self.repository.folder / self.name
        if self.name not in self.configs and not folder.is_dir():
            raise SetupError(f"Cannot use {unknown('model', self.name, self.configs)}.")
        if self.name not in self.configs and (folder / "config.pbtxt").exists():
            raise SetupError(
                f"Cannot use {folder}/config.pbtxt: {self.repository.fault(self.name)}."
            )
        if self.name not in self.configs or not (self.config.inputs and self.config.outputs):
            raise SetupError(
                f"{self.name!r} has no config.pbtxt that lists its inputs and outputs: "
                "pass --url to read them from a server that has it loaded."
            )

    @property
    def config(self) -> Config:
        return self.configs[self.name]

    @property
    def signature(self) -> Signature:
        return Signature.of(self.name, self.config.proto)

    @property
    def on_disk(self) -> bool:
        found = self.repository.config(self.name)
        return found is not None and found.max_batch_size == self.config.max_batch_size

    @property
    def idle_microseconds(self) -> int:
        return idle_microseconds(self.name, self.configs) or 0

    @property
    def streams(self) -> bool:
        return bool(self.config.proto.model_transaction_policy.decoupled)

    @property
    def may_merge(self) -> bool:
        """Triton already runs its callers' rows together. A cache would miss merged ones."""
        proto = self.config.proto
        batches = proto.max_batch_size > 1 and proto.HasField("dynamic_batching")
        return batches and not (self.streams or proto.response_cache.enable)

    def labels(self, output: Tensor) -> bytes:
        return labels_of(self.repository, self.name, output)


def labels_of(repository: Repository, model: str, output: Tensor) -> bytes:
    path = repository.folder / model / output.labels
    return path.read_bytes() if path.is_file() else b""
