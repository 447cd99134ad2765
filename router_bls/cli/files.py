"""Files and folders named on the command line."""

from collections.abc import Sequence
from pathlib import Path

from router_bls.protocol.errors import SetupError


def files_in(paths: Sequence[Path]) -> list[Path]:
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            found = (file for file in sorted(path.rglob("*")) if file.is_file())
            files += [file for file in found if not _is_hidden(file.relative_to(path))]
        else:
            files.append(path)
    if not any(file.exists() for file in files):
        raise SetupError(f"No files to read in {', '.join(map(shown, paths))}.")
    return files


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts)


def shown(path: Path) -> str:
    """A name with a line break or an escape code in it must not reach the terminal as one."""
    return str(path) if str(path).isprintable() else ascii(str(path))
