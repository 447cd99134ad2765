"""Today's commands, with no server, on what each release offered and stored."""

import subprocess

import pytest
import yaml
from google.protobuf import json_format

from tests.releases import replay
from tests.releases.install import Install
from tests.releases.release import for_each, losses, read_config
from tests.support.paths import REPOSITORY


@pytest.fixture
def install(release, tmp_path):
    return Install(release.unpack(tmp_path))


def test_the_releases_folder_is_as_it_was_recorded(release):
    command = ["sha256sum", "--check", "--quiet", "SHA256SUMS"]
    done = subprocess.run(command, cwd=release.folder, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "")


def test_every_command_keeps_its_flags_and_their_variables(release, install):
    assert losses(release.recorded("help"), install.commands()) == []


@for_each("case", lambda release: release.recorded("commands"))
def test_a_command_does_what_it_did(release, install, case):
    today = replay.play_case(release.given("commands"), case, install)
    assert losses(release.recorded("commands")[case], today) == []


def test_new_writes_the_same_models_tensors_and_routes(release, tmp_path):
    printed = Install(release.unpack(tmp_path, parts=["given"])).new(release.given("new"))
    assert losses(release.recorded("new"), printed) == []

    stored = release.folder / "recorded" / "models"
    assert losses(tensors_in(stored), tensors_in(tmp_path / "models")) == []
    for file in stored.glob("*.routes.yaml"):
        if not file.with_suffix(".yaml.history").exists():  # or it is no longer what `new` wrote
            today = tmp_path / "models" / file.name
            assert (
                losses(yaml.safe_load(file.read_bytes()), yaml.safe_load(today.read_bytes())) == []
            )


def test_the_shipped_repository_keeps_its_profiles(release):
    def profiles(repository):
        return {file.stem for file in repository.glob("*/configs/*.pbtxt")}

    assert profiles(release.folder / "recorded" / "my_models") - profiles(REPOSITORY) == set()


def tensors_in(repository):
    configs = {file.parent.name: read_config(file) for file in repository.glob("*/config.pbtxt")}
    return {
        f"{model} {side} {tensor.name}": json_format.MessageToDict(tensor)
        for model, config in configs.items()
        for side in ("input", "output")
        for tensor in getattr(config, side)
    }
