"""`weights.yaml`: how a version folder names its weights, since versions share one config."""

from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel, Field, ValidationError

from router_bls.protocol.errors import SetupError
from router_bls.triton.repository import Repository
from router_bls.weights.folder import Snapshot, Weights

MANIFEST = "weights.yaml"


class Manifest(BaseModel, frozen=True, extra="forbid"):
    weights: str = Field(pattern=r"^\w[\w.-]*(/\w[\w.-]*)?$")
    revision: str | None = Field(default=None, pattern=r"^[0-9a-f]{40}$")
    classes: Literal["all", "latin"] = "all"
    precision: Literal["full", "low"] = "full"
    squeeze: float = Field(default=1.0, ge=0.4, le=1.5)

    @classmethod
    def read(cls, version_folder: Path) -> "Manifest":
        path = version_folder / MANIFEST
        try:
            return cls.model_validate(yaml.load(path.read_bytes(), yaml.BaseLoader) or {})
        except OSError as error:
            raise SetupError(f"Cannot read {path}: {error.strerror}.") from error
        except yaml.YAMLError as error:
            raise SetupError(f"{path} is not YAML: {' '.join(str(error).split())}.") from error
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"]), first["msg"]])
            raise SetupError(f"{path}: {cause}.") from error

    def located(self, folder: Path) -> Weights | Snapshot:
        if "/" in self.weights:
            return Snapshot(folder, self.weights, self.revision)
        return Weights(folder, self.weights)


def needed_by(repository: Repository, folder: Path) -> list[Weights | Snapshot]:
    """The weights that a repository's models name, as they would lie in `folder`."""
    versions = (path for path in repository.version_folders() if (path / MANIFEST).exists())
    return list(dict.fromkeys(Manifest.read(path).located(folder) for path in versions))
