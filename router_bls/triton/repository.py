"""A model repository on disk. Through Triton, one model cannot read another's config."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import json_format, text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from router_bls.protocol.errors import SetupError
from router_bls.protocol.packing import ANSWERS
from router_bls.protocol.parameters import split_names
from router_bls.protocol.report import REPORT
from router_bls.triton.settings import ADOPTED

ROUTES_VARIABLE = "ROUTER_BLS_ROUTES"
ROUTES_SUFFIX = ".routes.yaml"
CONFIG = "config.pbtxt"
BUNDLED_CODE = "router_bls.zip"
BUNDLED_LABELS = "router_bls.labels."
"""Before a classifier's name: a copy of its labels, in the bundle of a model that fuses."""
MOVED_SUFFIX = "_model"
"""What the new name of an adopted model ends in."""
ROUTES_FROM = "routes_from_version"
"""A parameter in an adopted router's config: its first version that follows the routes file."""
CONTEXT = "reads_context"
"""A parameter in the config of a model that drops late requests, and so needs their deadlines."""
_TRITONS_DEFAULT_IDLE_MICROSECONDS = 1_000_000


@dataclass(frozen=True)
class Config:
    """What a router needs to know of a model."""

    max_batch_size: int
    inputs: frozenset[str]
    outputs: tuple[str, ...]
    calls: frozenset[str]
    proto: Any
    """Triton's own `ModelConfig`."""

    @classmethod
    def of(cls, config: Any) -> "Config":
        calls = {step.model_name for step in config.ensemble_scheduling.step}
        if "calls" in config.parameters:  # how a BLS model declares what it calls
            calls.update(map(str.strip, config.parameters["calls"].string_value.split(",")))
        return cls(
            config.max_batch_size,
            frozenset(tensor.name for tensor in config.input),
            tuple(tensor.name for tensor in config.output),
            frozenset(calls),
            config,
        )

    @classmethod
    def from_json(cls, config: Any) -> "Config":
        return cls.of(json_format.ParseDict(config, ModelConfig(), ignore_unknown_fields=True))

    def setting(self, name: str) -> str:
        """One of its `parameters`. Empty if it is not there."""
        found = self.proto.parameters.get(name)
        return str(found.string_value) if found else ""

    @property
    def adopted(self) -> str:
        """The model in whose place this router stands. Empty for any other model."""
        return self.setting(ADOPTED)

    @property
    def is_single_row(self) -> bool:
        return self.setting("rows") == "none"

    @property
    def side_outputs(self) -> frozenset[str]:
        """Those that are no part of its answer, so that by default they are not compared."""
        return frozenset(split_names(self.setting("side_outputs")))

    @property
    def is_router(self) -> bool:
        """A stage after a router may pass these tensors on, but only a router makes them."""
        ours = {REPORT, ANSWERS}
        is_source = not ours.isdisjoint(self.outputs) and ours.isdisjoint(self.inputs)
        return (is_source or bool(self.adopted)) and self.proto.backend == "python"

    @property
    def reads_context(self) -> bool:
        """Whether it wants the deadline, the key and the rest of what our models pass on."""
        return self.is_router or any(name in self.proto.parameters for name in ("calls", CONTEXT))

    @property
    def steps(self) -> set[str]:
        """The models that it runs, if it is an ensemble."""
        return {step.model_name for step in self.proto.ensemble_scheduling.step}

    @property
    def instances(self) -> int:
        groups = self.proto.instance_group
        return max(1, sum(max(1, group.count) * max(1, len(group.gpus)) for group in groups))

    @property
    def obeys_timeout(self) -> bool:
        """Whether a request's `timeout` limits its wait in the queue, or for a session's slot."""
        policy = self.proto.dynamic_batching.default_queue_policy
        return bool(policy.allow_timeout_override or self.idle_microseconds)

    @property
    def idle_microseconds(self) -> int:
        """How long it keeps an idle session. Zero: it keeps none."""
        if not self.proto.HasField("sequence_batching"):
            return 0
        if self.proto.sequence_batching.iterative_sequence:  # each request is a whole sequence
            return 0
        given: int = self.proto.sequence_batching.max_sequence_idle_microseconds
        return given or _TRITONS_DEFAULT_IDLE_MICROSECONDS


class Repository:
    def __init__(self, folder: Path, profile: str | None = None, *, others: Sequence[Path] = ()):
        """A model's config under `profile`, where it has one, stands in for its config.pbtxt.

        Models are looked for in the `others` too, which the same server has.
        """
        self.folder = folder.absolute()
        self.folders = [self.folder, *(each.absolute() for each in others)]
        self.profile = profile
        self._configs: dict[str, tuple[int, Config | str]] = {}

    @staticmethod
    def bundled() -> "Repository":
        """The OCR pipeline: inside the package in a wheel, beside it in a checkout."""
        package = Path(__file__).parent.parent
        inside = package / "model_repository"
        return Repository(inside if inside.is_dir() else package.parent / "model_repository")

    @property
    def is_bundled(self) -> bool:
        return self.folder == self.bundled().folder

    def folder_of(self, model: str) -> Path:
        """In the first repository that has it, or else where it would be written."""
        return next(filter(os.path.isdir, (f / model for f in self.folders)), self.folder / model)

    def config_file(self, model: str) -> Path:
        if self.profile and (named := self.profile_file(model, self.profile)).exists():
            return named
        return self.folder_of(model) / CONFIG

    def config(self, model: str) -> Config | None:
        """A model's config as it is on disk now, if it has a readable one."""
        path = self.config_file(model)
        try:
            stamp = path.stat().st_mtime_ns
        except OSError:
            return None
        if model not in self._configs or self._configs[model][0] != stamp:
            self._configs[model] = stamp, _read_config(path)
        found = self._configs[model][1]
        return found if isinstance(found, Config) else None

    def fault(self, model: str) -> str:
        """Why a model's config cannot be read."""
        return str(_read_config(self.config_file(model)))

    def whole_config(self, model: str) -> Any:
        """A model's config.pbtxt, if it has one, for writing out again with nothing lost."""
        path = self.folder / model / CONFIG
        try:
            return text_format.Parse(path.read_text("utf-8-sig"), ModelConfig())
        except FileNotFoundError:
            return None
        except (OSError, ValueError, text_format.ParseError) as error:
            raise SetupError(f"Cannot rewrite the config of {model!r}: {error}") from error

    def profile_file(self, model: str, profile: str) -> Path:
        return self.folder_of(model) / "configs" / f"{profile}.pbtxt"

    def profile_files(self, profile: str = "*") -> list[Path]:
        return sorted(self.folder.glob(f"*/configs/{profile}.pbtxt"))

    def configs(self) -> dict[str, Config]:
        models = (path.parent.name for each in self.folders for path in each.glob(f"*/{CONFIG}"))
        return {model: config for model in models if (config := self.config(model))}

    def models(self) -> list[str]:
        return sorted({p.name for each in self.folders for p in each.glob("[!.]*") if p.is_dir()})

    def has_model(self, name: str) -> bool:
        return os.path.isdir(self.folder / name)  # noqa: PTH112, as it takes a name of any length

    def routers(self) -> list[str]:
        files = self.folder.glob(f"*{ROUTES_SUFFIX}")
        bundles = (model for model in self.models() if self.bundled_routes(model))
        return sorted({*bundles, *(file.name.removesuffix(ROUTES_SUFFIX) for file in files)})

    def has_routes(self, model: str) -> bool:
        """Whether it is a router. Unlike `routers`, this lists no folder."""
        places = (place for each in self.folders for place in (each, each / model))
        return any(map(os.path.isfile, (place / f"{model}{ROUTES_SUFFIX}" for place in places)))

    def bundled_routes(self, router: str) -> Path | None:
        """The copy in the router's own folder, if that is a bundle."""
        path = self.folder / router / f"{router}{ROUTES_SUFFIX}"
        return path if os.path.isfile(path) else None  # noqa: PTH113, as in `has_model`

    def routes_file(self, router: str, override: Path | None = None) -> Path:
        """Where a router's routes are. An override names the file, or a folder that holds it."""
        place = override or Path(os.environ.get(ROUTES_VARIABLE) or self.folder)
        path = place / f"{router}{ROUTES_SUFFIX}" if place.is_dir() else place
        return (
            path if path.exists() or place != self.folder else self.bundled_routes(router) or path
        )

    def require(self) -> "Repository":
        for folder in self.folders:
            if not folder.is_dir():
                raise SetupError(f"The model repository {folder} is not a folder.")
        return self

    def version_folders(self) -> Iterator[Path]:
        for model in sorted(self.folder.iterdir()):
            if model.is_dir():
                yield from (path for path in sorted(model.iterdir()) if path.name.isdigit())


def members(model: str, config_of: Callable[[str], Config | None]) -> list[str]:
    """The model and then, if it is an ensemble, its steps at any depth."""
    names = [model]
    for name in names:
        if config := config_of(name):
            names += sorted(config.steps.difference(names))
    return names


def leading_to(router: str, configs: Mapping[str, Config]) -> frozenset[str]:
    """The router, and every model that calls it directly or through others."""
    found = {router}
    while more := {name for name, config in configs.items() if config.calls & found} - found:
        found |= more
    return frozenset(found)


def config_text(config: Any) -> str:
    return text_format.MessageToString(config, as_utf8=True, use_short_repeated_primitives=True)


def _read_config(path: Path) -> Config | str:
    """The config, or what is wrong with it."""
    try:
        text = path.read_text("utf-8-sig")
        # A newer Triton may know fields that this client library does not.
        return Config.of(text_format.Parse(text, ModelConfig(), allow_unknown_field=True))
    except (OSError, ValueError, text_format.ParseError) as error:
        return str(error).rstrip(".")
