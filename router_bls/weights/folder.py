"""A weights folder: a folder for each name, laid out as on the hub."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from router_bls.protocol.errors import SetupError
from router_bls.weights.pins import PINS

WEIGHTS_VARIABLE = "ROUTER_BLS_WEIGHTS"
GRAPH = "inference.onnx"
SETTINGS = "inference.yml"


def weights_folder() -> Path:
    if chosen := os.environ.get(WEIGHTS_VARIABLE):
        return Path(chosen)
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache) / "router-bls" / "weights"


@dataclass(frozen=True)
class Snapshot:
    """Any model on the hub, by its full name."""

    folder: Path
    name: str
    revision: str | None = None

    @property
    def path(self) -> Path:
        return self.folder / (f"{self.name}@{self.revision[:12]}" if self.revision else self.name)

    def require(self) -> "Snapshot":
        if not self.path.is_dir():
            raise SetupError(
                f"The weights {self.name} are missing: run `router-bls weights pull` with this "
                f"--model-repository and --weights {self.folder}, or put the files in {self.path}."
            )
        return self


@dataclass(frozen=True)
class Weights:
    """A PaddleOCR model."""

    folder: Path
    name: str

    @property
    def path(self) -> Path:
        return self.folder / self.name

    @property
    def graph(self) -> Path:
        return self.path / GRAPH

    @property
    def settings(self) -> Path:
        return self.path / SETTINGS

    @property
    def present(self) -> bool:
        return self.graph.is_file() and self.settings.is_file()

    def require(self) -> "Weights":
        if not self.present:
            pull = f"run `router-bls weights pull {self.name} --weights {self.folder}`, or "
            raise SetupError(
                f"The weights {self.name} are missing: {pull if self.name in PINS else ''}"
                f"put {GRAPH} and {SETTINGS} in {self.path}."
            )
        return self

    def post_process(self, *keys: str) -> list[Any]:
        """Entries of the `PostProcess` section. Scalars stay text: `1` and `~` are characters."""
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        try:
            section = yaml.load(self.settings.read_bytes(), loader)["PostProcess"]
            return [section[key] for key in keys]
        except (yaml.YAMLError, KeyError, TypeError) as error:
            raise SetupError(
                f"{self.settings} is not YAML with {', '.join(keys)} under PostProcess."
            ) from error
