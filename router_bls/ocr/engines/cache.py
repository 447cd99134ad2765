"""Graphs that took time to make, kept on disk from one start to the next."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress

from router_bls.routes.file.history import replace_file
from router_bls.weights.folder import cache_folder

_MOST_FILES = 16  # of about 10 MB each
_DIGEST_BYTES = 32


def cached(ingredients: Iterable[bytes], make: Callable[[], bytes]) -> bytes:
    """What `make` gives, which must depend on `ingredients` alone.

    A file is written whole and starts with its own digest, so a crash, a second writer or a bad
    disk costs only the time to make it again. So does a folder that cannot be written.
    """
    key = hashlib.sha256(b"".join(map(_digest, ingredients))).hexdigest()
    with suppress(OSError, RuntimeError):  # the second, for a user with no home
        stored = (cache_folder() / "graphs" / key).read_bytes()
        if stored[:_DIGEST_BYTES] == _digest(graph := stored[_DIGEST_BYTES:]):
            return graph
    graph = make()
    with suppress(OSError, RuntimeError):
        (folder := cache_folder() / "graphs").mkdir(parents=True, exist_ok=True)
        replace_file(folder / key, _digest(graph) + graph)
        for old in sorted(folder.iterdir(), key=lambda file: -file.stat().st_mtime)[_MOST_FILES:]:
            old.unlink()
    return graph


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
