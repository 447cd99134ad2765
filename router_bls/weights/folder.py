"""A weights folder: `<name>/inference.onnx` and `<name>/inference.yml`, as on the hub."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from router_bls.errors import SetupError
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
class Weights:
    folder: Path
    name: str

    @property
    def graph(self) -> Path:
        return self.folder / self.name / GRAPH

    @property
    def settings(self) -> Path:
        return self.folder / self.name / SETTINGS

    @property
    def present(self) -> bool:
        return self.graph.is_file() and self.settings.is_file()

    def require(self) -> "Weights":
        if not self.present:
            pull = f"run `router-bls weights pull {self.name} --weights {self.folder}`, or "
            raise SetupError(
                f"The weights {self.name} are missing: {pull if self.name in PINS else ''}"
                f"put {GRAPH} and {SETTINGS} in {self.graph.parent}."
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
