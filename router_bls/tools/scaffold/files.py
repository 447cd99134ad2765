"""Write files in a repository: all of them, or none."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from router_bls.protocol.errors import SetupError
from router_bls.saving import replace_file

Files = Mapping[str, bytes]


def model_code(base: str) -> bytes:
    """A `model.py` that only names one of the classes in `router_bls.models`."""
    code = f"from router_bls.models import {base}\n\n\nclass TritonPythonModel({base}):\n    pass\n"
    return code.encode()


def python_model(name: str, config: str, base: str) -> Files:
    return {f"{name}/config.pbtxt": config.encode(), f"{name}/1/model.py": model_code(base)}


def add(files: Files, folder: Path) -> list[Path]:
    """Over nothing. Returns the new entries of `folder`."""
    # Routes first, so that a server which polls the repository never meets a router without them.
    entries = sorted(
        dict.fromkeys(name.split("/")[0] for name in files), key=lambda e: e not in files
    )
    for entry in entries:
        if (folder / entry).exists() or (folder / entry).is_symlink():
            raise SetupError(f"{folder / entry} already exists, so nothing was written.")
    added: list[Path] = []
    try:
        with tempfile.TemporaryDirectory() as scratch:
            for name, data in files.items():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_bytes(data)
            for entry in entries:
                added.append(folder / entry)
                shutil.move(Path(scratch, entry), folder / entry)
    except OSError as error:
        for path in filter(Path.exists, added):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        raise SetupError(f"Cannot write to {folder}: {error.strerror}.") from error
    return added


def update(files: Mapping[Path, bytes]) -> None:
    """Each in one step and in order, so that a server which reloads meanwhile finds whole files."""
    before: dict[Path, bytes | None] = {}
    try:
        for path, data in files.items():
            old = path.read_bytes() if path.exists() else None
            replace_file(path, data)
            before[path] = old
    except BaseException as error:  # an interrupt too
        for done, old in reversed(before.items()):
            done.unlink() if old is None else replace_file(done, old)
        if isinstance(error, OSError):
            raise SetupError(
                f"Cannot write {path}: {error.strerror}. Nothing was changed."
            ) from error
        raise
