"""Files and folders named on the command line."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from router_bls.protocol.errors import SetupError

# What file managers, office programs and network drives leave in a folder.
_CLUTTER = re.compile(
    r"\..*|~\$.*|(eh)?thumbs\.db|desktop\.ini|icon\r|__macosx|@eadir|\$recycle\.bin"
    r"|system volume information|lost\+found|.*(\.lnk|:zone\.identifier)",
    re.IGNORECASE | re.DOTALL,
)


def files_in(paths: Sequence[Path]) -> list[Path]:
    """A folder's files come in natural order: `page 2` before `page 10`."""
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            files += sorted(_under(path, frozenset()), key=_natural)
        else:
            files.append(path)
    if not any(file.exists() for file in files):
        raise SetupError(f"No files to read in {', '.join(map(shown, paths))}.")
    return files


def _under(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Links to folders are followed, unless they lead back."""
    above |= {folder.resolve()}
    try:
        paths = [path for path in folder.iterdir() if not _CLUTTER.fullmatch(path.name)]
    except OSError as error:
        raise SetupError(f"Cannot read {shown(folder)}: {error.strerror}.") from error
    for path in paths:
        if path.is_file():
            yield path
        elif path.is_dir() and path.resolve() not in above:
            yield from _under(path, above)


def _natural(path: Path) -> tuple[list[list[str | int]], Path]:
    pieces = (re.split(r"(\d+)", part.casefold()) for part in path.parts)
    return [[int(each) if each.isdecimal() else each for each in part] for part in pieces], path


def shown(path: Path) -> str:
    """A name with a line break or an escape code in it must not reach the terminal as one."""
    return str(path) if str(path).isprintable() else ascii(str(path))
