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
# Marks a snapshot's folder that lacks the default files. One filled by hand needs no mark.
PARTIAL = ".partial"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "router-bls"


def weights_folder() -> Path:
    return Path(os.environ.get(WEIGHTS_VARIABLE) or cache_folder() / "weights")


@dataclass(frozen=True)
class Snapshot:
    """Any model on the hub, by its full name: the `files` named, or else its default ones.

    Models that name different files of one revision share its folder.
    """

    folder: Path
    name: str
    revision: str | None = None
    files: tuple[str, ...] = ()

    @property
    def path(self) -> Path:
        return self.folder / (f"{self.name}@{self.revision[:12]}" if self.revision else self.name)

    @property
    def missing(self) -> list[str]:
        """The named files that are not in the folder."""
        return [file for file in self.files if not (self.path / file).is_file()]

    @property
    def present(self) -> bool:
        if self.files:
            return not self.missing
        return self.path.is_dir() and not (self.path / PARTIAL).exists()

    def require(self) -> "Snapshot":
        if self.present:
            return self
        by_hand = f"put {' and '.join(self.missing) or 'the files'} in {self.path}"
        if not self.files and self.path.is_dir():
            by_hand += f" and delete {PARTIAL} there"
        raise SetupError(
            f"The weights {self.name} are missing: run `router-bls weights pull` with this "
            f"--model-repository and --weights {self.folder}, or {by_hand}."
        )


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
