"""The model that is to be adopted, as its callers see it under each profile."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritonclient.grpc.model_config_pb2 import ModelConfig

from router_bls.protocol.errors import SetupError
from router_bls.routes.file.versions import served_versions
from router_bls.tools.adopt.config_text import ConfigText
from router_bls.tools.scaffold.targets import Target, labels_of
from router_bls.triton.repository import CONFIG, Config, Repository, members
from router_bls.triton.signature import Signature

_ASK_A_SERVER = "pass --url to read its config from a server that has it loaded"


@dataclass(frozen=True)
class View:
    """The model under one profile, or under none."""

    file: str
    """Its config's path in a model's folder."""
    target: Target
    versions: list[int]
    """Those that Triton loads."""

    @property
    def members(self) -> dict[str, Config]:
        """The model and, if it is an ensemble, all of its steps."""
        configs = self.target.configs
        names = members(self.target.name, configs.get)
        for name in names:
            if name not in configs:
                raise SetupError(
                    f"The ensemble {names[0]!r} has a step {name!r} with no config in "
                    f"{self.target.repository.folder}: {_ASK_A_SERVER}."
                )
        return {name: configs[name] for name in names}

    def labels(self, output: str, model: str = "") -> bytes:
        """An ensemble's output with no labels of its own has those of the step that makes it."""
        model = model or self.target.name
        proto = self.members[model].proto
        for tensor in Signature.of(model, proto).outputs:
            if tensor.name == output and tensor.labels:
                if labels := labels_of(self.target.repository, model, tensor):
                    return labels
                if not (path := self.target.repository.folder / model / tensor.labels).is_file():
                    raise SetupError(f"Cannot copy the labels of {output!r}: there is no {path}.")
        for step in proto.ensemble_scheduling.step:
            for theirs, ours in step.output_map.items():
                if ours == output:
                    return self.labels(theirs, step.model_name)
        return b""


def views_of(name: str, repository: Repository, loaded: Mapping[str, Config]) -> list[View]:
    """The one with no profile comes first. `loaded` holds a server's configs, if one was asked."""
    folder = repository.folder / name
    profiles = sorted(file.stem for file in folder.glob("configs/*.pbtxt"))
    views = []
    for profile in (None, *profiles):
        file = f"configs/{profile}.pbtxt" if profile else CONFIG
        seen = Repository(repository.folder, profile)
        path = folder / file
        proto = ConfigText(path, path.read_bytes() if path.exists() else b"").proto
        versions = _served(folder, Config.of(proto))
        if name in loaded:
            proto = _completed(proto, loaded[name].proto)
        else:
            _require_whole(path, proto, [folder / str(version) for version in versions])
        configs = {**seen.configs(), **loaded, name: Config.of(proto)}
        views.append(View(file, Target(name, seen, configs), versions))
        _require_plain_tensors(name, proto)
        if versions[-1] != views[0].versions[-1]:
            raise SetupError(
                f"The newest version of {name!r} is {versions[-1]} under {file} and "
                f"{views[0].versions[-1]} under {CONFIG}, and the routes can pin only one: "
                "give both the same version_policy."
            )
    return views


def _served(folder: Path, config: Config) -> list[int]:
    if not (served := served_versions(folder, config)):
        raise SetupError(f"{folder} has no version that Triton would load, such as a folder `1`.")
    return served


def _completed(written: Any, loaded: Any) -> Any:
    """The server may run under another profile, so only what Triton fills in is taken from it."""
    proto = ModelConfig()
    proto.CopyFrom(written)
    for side in ("input", "output"):
        proto.ClearField(side)
        getattr(proto, side).extend(getattr(loaded, side))
    proto.max_batch_size = written.max_batch_size or loaded.max_batch_size
    proto.model_transaction_policy.MergeFrom(loaded.model_transaction_policy)
    scheduler = loaded.WhichOneof("scheduling_choice")
    if scheduler and not written.WhichOneof("scheduling_choice"):
        getattr(proto, scheduler).MergeFrom(getattr(loaded, scheduler))
    return proto


def _require_whole(path: Path, proto: Any, versions: list[Path]) -> None:
    tensors = [*proto.input, *proto.output]
    if not (proto.input and proto.output and all(t.data_type and t.dims for t in tensors)):
        lack = "leaves tensors for Triton to fill in" if path.exists() else "does not exist"
        raise SetupError(f"{path} {lack}: {_ASK_A_SERVER}.")
    for code in (version / (proto.default_model_filename or "model.py") for version in versions):
        is_python = code.suffix == ".py" and code.is_file()
        if is_python and re.search(rb"(?m)^\s*def auto_complete_config\b", code.read_bytes()):
            raise SetupError(f"{code} adds to its config as it loads: {_ASK_A_SERVER}.")


def _require_plain_tensors(name: str, proto: Any) -> None:
    for tensor in (*proto.input, *proto.output):
        if tensor.is_non_linear_format_io or (tensor.is_shape_tensor and proto.max_batch_size):
            kind = "a shape tensor" if tensor.is_shape_tensor else "in a non-linear format"
            raise SetupError(
                f"{name!r} cannot be adopted: {tensor.name!r} is {kind}, "
                "which a Python model cannot pass on."
            )
