"""Fetch pinned weights from the Hugging Face hub."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from router_bls.protocol.errors import SetupError, unknown
from router_bls.weights.folder import GRAPH, SETTINGS, Snapshot, Weights
from router_bls.weights.pins import PINS, PUBLISHER, Pin

_TIMEOUT_SECONDS = 5
_SNAPSHOT_FILES = ["*.json", "*.txt", "*.model", "*.safetensors"]  # no pickles, and no code


class HubError(SetupError):
    """The hub cannot be reached, or will not give the files."""


def is_on_hub(weights: Weights | Snapshot) -> bool:
    return isinstance(weights, Snapshot) or weights.name in PINS


def pull(weights: Weights | Snapshot) -> bool:
    """Make sure that the folder holds the pinned files. Returns whether they were fetched."""
    if not is_on_hub(weights):
        raise SetupError(f"Cannot fetch {unknown('weights', weights.name, PINS)}.")
    try:
        if isinstance(weights, Snapshot):
            return _pull_snapshot(weights)
        return _pull_pinned(weights, PINS[weights.name])
    except OSError as error:
        raise SetupError(f"Cannot write to {weights.folder}: {error.strerror}.") from error


def _pull_pinned(weights: Weights, pin: Pin) -> bool:
    if weights.present and _sha256(weights.graph) == pin.graph_sha256:
        return False
    repository = f"{PUBLISHER}/{weights.name}"
    with _scratch(weights.folder) as scratch:
        with _hub(repository, pin.revision, GRAPH) as hub:
            for file in (SETTINGS, GRAPH):
                hub.hf_hub_download(repository, file, revision=pin.revision, local_dir=scratch)
        if _sha256(scratch / GRAPH) != pin.graph_sha256:
            raise SetupError(
                f"The download of {weights.name} does not match its pinned SHA-256, "
                "so it was discarded."
            )
        weights.path.mkdir(exist_ok=True)
        # The graph goes last: its digest is what marks the pair as complete.
        (scratch / SETTINGS).replace(weights.settings)
        (scratch / GRAPH).replace(weights.graph)
    return True


def _pull_snapshot(weights: Snapshot) -> bool:
    if weights.path.is_dir():
        return False
    with _scratch(weights.folder) as scratch:
        with _hub(weights.name, weights.revision, "config.json") as hub:
            hub.snapshot_download(
                weights.name,
                revision=weights.revision,
                local_dir=scratch / "files",
                allow_patterns=_SNAPSHOT_FILES,
            )
        weights.path.parent.mkdir(exist_ok=True)
        (scratch / "files").rename(weights.path)
    return True


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """A download comes into use only by a rename from here."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".pull-", dir=folder) as name:
        yield Path(name)


@contextmanager
def _hub(repository: str, revision: str | None, some_file: str) -> Iterator[Any]:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read at import
    import huggingface_hub as hub

    try:
        # A download retries for a long time; one plain request tells quickly if it can work.
        url = hub.hf_hub_url(repository, some_file, revision=revision)
        hub.get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS)
        yield hub
    except Exception as error:  # the HTTP library, and so its errors, vary by release
        if isinstance(error, OSError) and error.errno:
            raise
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__
        raise HubError(
            f"Cannot fetch {repository} from the Hugging Face hub ({cause}); "
            "pass --weights DIR to use a folder that holds the weights."
        ) from error


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
