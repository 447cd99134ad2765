"""Fetch pinned weights from the Hugging Face hub."""

import hashlib
import os
import tempfile
from pathlib import Path

from router_bls.errors import SetupError, unknown
from router_bls.weights.folder import GRAPH, SETTINGS, Weights
from router_bls.weights.pins import PINS, PUBLISHER, Pin

_PATIENCE_SECONDS = 5


class HubError(SetupError):
    """The hub cannot be reached, or will not give the files."""


def pull(weights: Weights) -> bool:
    """Make sure that the folder holds the pinned bytes. Returns whether they were fetched."""
    if weights.name not in PINS:
        raise SetupError(f"Cannot fetch {unknown('weights', weights.name, PINS)}.")
    return fetch(weights, PINS[weights.name])


def fetch(weights: Weights, pin: Pin) -> bool:
    if weights.present and _sha256(weights.graph) == pin.graph_sha256:
        return False
    try:
        weights.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".pull-", dir=weights.folder) as name:
            scratch = Path(name)
            _download(f"{PUBLISHER}/{weights.name}", pin.revision, scratch)
            if _sha256(scratch / GRAPH) != pin.graph_sha256:
                raise SetupError(
                    f"The download of {weights.name} does not match its pinned SHA-256, "
                    "so it was discarded."
                )
            weights.graph.parent.mkdir(exist_ok=True)
            # The graph goes last: its digest is what marks the pair as complete.
            (scratch / SETTINGS).replace(weights.settings)
            (scratch / GRAPH).replace(weights.graph)
    except OSError as error:
        raise SetupError(f"Cannot write to {weights.folder}: {error.strerror}.") from error
    return True


def _download(repository: str, revision: str, into: Path) -> None:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read at import
    import huggingface_hub as hub

    try:
        # A download retries for a long time; one plain request tells quickly if it can work.
        url = hub.hf_hub_url(repository, GRAPH, revision=revision)
        hub.get_hf_file_metadata(url, timeout=_PATIENCE_SECONDS)
        for file in (SETTINGS, GRAPH):
            hub.hf_hub_download(repository, file, revision=revision, local_dir=into)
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
