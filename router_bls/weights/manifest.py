"""`weights.yaml`: how a version folder names its weights, since versions share one config."""

from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel, Field, ValidationError

from router_bls.errors import SetupError
from router_bls.repository import Repository

MANIFEST = "weights.yaml"


class Manifest(BaseModel, frozen=True, extra="forbid"):
    weights: str = Field(pattern=r"^\w[\w.-]*$")
    classes: Literal["all", "latin"] = "all"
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


def named_in(repository: Repository) -> list[str]:
    """The weights that a repository's models need."""
    folders = (folder for folder in repository.version_folders() if (folder / MANIFEST).exists())
    return sorted({Manifest.read(folder).weights for folder in folders})
