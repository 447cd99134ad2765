"""The models that a router is being written for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from router_bls.protocol.errors import SetupError, listed, unknown
from router_bls.protocol.report import REPORT
from router_bls.routes.file.configs import idle_microseconds, streams
from router_bls.routes.file.versions import served_versions, why_unserved
from router_bls.triton.repository import Config, Repository
from router_bls.triton.signature import Signature, Tensor


@dataclass(frozen=True)
class Target:
    name: str
    repository: Repository
    configs: Mapping[str, Config]
    """Every model's: from the repository, or from a server that has completed them."""
    asked: int | None = None
    """The version that the user named."""
    loaded: Sequence[int] = ()
    """The versions that a server has loaded, if one was asked."""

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
        if cause := self._why_unserved():
            raise SetupError(f"Cannot use {self.route!r}: {cause}.")

    @property
    def route(self) -> str:
        """What callers put in `models`, and the prefix of its outputs."""
        return self.name if self.asked is None else f"{self.name}:{self.asked}"

    @property
    def version(self) -> int | None:
        """The one to pin: by default, the one that Triton serves as the latest."""
        served = self.loaded or served_versions(self.repository.folder / self.name, self.config)
        return max(served, default=None) if self.asked is None else self.asked

    @property
    def may_lose_version(self) -> bool:
        """Whether Triton would unload the pinned version to make way for a newer one."""
        policy = self.config.proto.version_policy
        return self.version is not None and policy.WhichOneof("policy_choice") in (None, "latest")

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
        return streams(self.name, self.configs)

    @property
    def may_merge(self) -> bool:
        """Triton already runs its callers' rows together.

        A cache would miss merged ones, and another router reads each request's own parameters.
        """
        proto = self.config.proto
        batches = proto.max_batch_size > 1 and proto.HasField("dynamic_batching")
        is_router = REPORT in self.config.outputs or self.name in self.repository.routers()
        is_unfit = self.streams or proto.response_cache.enable or is_router
        return batches and not (is_unfit or self._may_size_by_request)

    @property
    def is_python(self) -> bool:
        folder = self.repository.folder / self.name
        return self.config.proto.backend == "python" or any(folder.glob("*/model.py"))

    @property
    def _may_size_by_request(self) -> bool:
        """Whether a row's answer could take its size from the other rows of its request.

        A Python model gets a batch's requests apart, and a tokeniser, say, pads each to its own
        longest row. A `batch_input` counts the elements of each request.
        """
        proto = self.config.proto
        varies = any(-1 in output.dims for output in proto.output)
        return bool(proto.batch_input) or (varies and self.is_python)

    def labels(self, output: Tensor) -> bytes:
        return labels_of(self.repository, self.name, output)

    def _why_unserved(self) -> str:
        if self.asked is None or self.asked in self.loaded:
            return ""
        if self.loaded:
            return f"the server has loaded only version {listed(map(str, self.loaded))}"
        return why_unserved(self.asked, self.repository.folder / self.name, self.config)


def labels_of(repository: Repository, model: str, output: Tensor) -> bytes:
    path = repository.folder / model / output.labels
    return path.read_bytes() if path.is_file() else b""
