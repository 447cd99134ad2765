"""A release's folder, and how what it recorded is compared with today's."""

import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from tests.support.paths import WEIGHTS


@dataclass(frozen=True)
class Release:
    folder: Path

    def given(self, name):
        return yaml.safe_load((self.folder / "given" / f"{name}.yaml").read_bytes())

    def recorded(self, name):
        return json.loads((self.folder / "recorded" / f"{name}.json").read_bytes())

    def unpack(self, scratch, parts=("given", "recorded")):
        """Lays out all that a user of the release had on disk, to be served and changed."""
        for part in parts:
            shutil.copytree(self.folder / part, scratch, symlinks=True, dirs_exist_ok=True)
        for name in (self.folder / "recorded" / "weights.txt").read_text().splitlines():
            file = scratch / "weights" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if (WEIGHTS / name).exists():
                file.symlink_to(WEIGHTS / name)
            else:  # a model from the hub, which is looked for but never loaded
                file.touch()
        return scratch


RELEASES = [Release(path.parent) for path in sorted(Path(__file__).parent.glob("*/given"))]


def for_each(argument, values_of):
    """Runs a test for each release, and for each of that release's values."""
    cases = [
        pytest.param(release, value, id=f"{release.folder.name}-{value}")
        for release in RELEASES
        for value in values_of(release)
    ]
    return pytest.mark.parametrize(
        ("release", argument), cases, indirect=["release"], scope="module"
    )


def read_config(file):
    return text_format.Parse(file.read_text("utf-8"), ModelConfig())


def losses(then, now, path=""):
    """Each thing that was there `then`, and is gone or different `now`.

    A mapping may gain keys, except one under the key `required`, which may only lose them.
    """
    if path.endswith("/required"):
        return [f"{path}/{key} is new" for key in now if key not in then]
    if isinstance(then, dict) and isinstance(now, dict):
        gone = [f"{path}/{key} is gone" for key in then if key not in now]
        kept = (losses(then[key], now[key], f"{path}/{key}") for key in then if key in now)
        return gone + [loss for each in kept for loss in each]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        kept = (losses(then[at], now[at], f"{path}/{at}") for at in range(len(then)))
        return [loss for each in kept for loss in each]
    if isinstance(then, float) and isinstance(now, int | float):
        same = math.isclose(then, now, abs_tol=1e-5)
    else:
        same = then == now
    return [] if same else [f"{path} was {then!r}, and is {now!r}"]
