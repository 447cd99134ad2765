"""Files and folders named on the command line."""

import re
from collections.abc import Sequence
from pathlib import Path

from router_bls.protocol.errors import SetupError

# What file managers, office programs and network drives leave in a folder.
_CLUTTER = re.compile(
    r"\..*|~\$.*|(eh)?thumbs\.db|desktop\.ini|icon\r|__macosx|@eadir|\$recycle\.bin"
    r"|system volume information|.*(\.lnk|:zone\.identifier)",
    re.IGNORECASE | re.DOTALL,
)


def files_in(paths: Sequence[Path]) -> list[Path]:
    """A folder's files come in natural order: `page 2` before `page 10`."""
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            found = (file for file in sorted(path.rglob("*"), key=_natural) if file.is_file())
            files += [file for file in found if not _is_clutter(file.relative_to(path))]
        else:
            files.append(path)
    if not any(file.exists() for file in files):
        raise SetupError(f"No files to read in {', '.join(map(shown, paths))}.")
    return files


def _is_clutter(path: Path) -> bool:
    return any(map(_CLUTTER.fullmatch, path.parts))


def _natural(path: Path) -> tuple[list[list[str | int]], Path]:
    pieces = (re.split(r"(\d+)", part.casefold()) for part in path.parts)
    return [[int(each) if each.isdecimal() else each for each in part] for part in pieces], path


def shown(path: Path) -> str:
    """A name with a line break or an escape code in it must not reach the terminal as one."""
    return str(path) if str(path).isprintable() else ascii(str(path))
