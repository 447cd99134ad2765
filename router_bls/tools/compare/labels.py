"""Label files: the lines of a `labels.jsonl`, and `NAME.txt` beside a sample."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from router_bls.protocol.errors import SetupError
from router_bls.protocol.text import decoded

LIST = "labels.jsonl"
Record = TypeVar("Record", bound=BaseModel)


def records_in(labels: Path, kind: type[Record], field: str) -> Iterator[tuple[Path, Record]]:
    """Each line, with the file that its `field` names."""
    for number, text in enumerate(lines_of(labels), 1):
        if not text.strip():
            continue
        try:
            record = kind.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"]), first["msg"]])
            raise SetupError(f"{labels}: line {number}: {cause}.") from None
        name = getattr(record, field)
        if not (file := labels.parent / name.replace("\\", "/")).is_file():
            raise SetupError(f"{labels}: line {number}: there is no file {name!r}.")
        yield file, record


def lines_of(path: Path) -> list[str]:
    return re.split("\r\n?|\n", text_in(path))


def text_in(path: Path) -> str:
    try:
        return decoded(path.read_bytes())
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8; save it as UTF-8.") from None
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error
