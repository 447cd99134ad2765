"""Where `router-bls ocr` puts what it has read."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from router_bls.cli.files import files_in, shown
from router_bls.client import Result
from router_bls.ocr.hocr import hocr
from router_bls.ocr.shortfalls import can_be_bettered
from router_bls.protocol.errors import SetupError
from router_bls.saving import replace_file


class Format(str, Enum):
    """Each is also its files' extension."""

    txt = "txt"
    json = "json"
    hocr = "hocr"

    def encode_result(self, file: Path, result: Result) -> bytes:
        if self is Format.hocr:
            return hocr(result, file.name).encode()
        if self is Format.txt:
            return f"{result.text}\n".encode() if result.text else b""
        fields = {"file": str(file), **result.model_dump(mode="json", exclude_unset=True)}
        # A file name that is not UTF-8 comes out as JSON's own escapes.
        return json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


@dataclass(frozen=True)
class OutputFolder:
    """A file for each input, named after it, in the same tree of folders."""

    targets: dict[Path, Path]
    format: Format

    @classmethod
    def of(cls, paths: Sequence[Path], folder: Path, kind: Format) -> "OutputFolder":
        sources: dict[Path, Path] = {}
        found = [file for file in files_in(paths) if not _is_output(file, folder)]
        for file in found:
            root = next(path for path in paths if file.is_relative_to(path))
            name = Path(file.name) if file == root else file.relative_to(root)
            if file != root and len(paths) > 1:
                name = root.resolve().name / name
            target = folder / f"{name}.{kind.value}"
            if sources.setdefault(target, file).resolve() != file.resolve():
                both = f"{shown(sources[target])} and {shown(file)}"
                raise SetupError(f"{both} would both go to {shown(target)}: read them apart.")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SetupError(f"Cannot write to {shown(folder)}: {error.strerror}.") from error
        return cls({file: target for target, file in sources.items()}, kind)

    def is_done(self, file: Path) -> bool:
        """Its output is there, and is no older than it."""
        target = self.targets[file]
        return target.is_file() and file.exists() and target.stat().st_mtime >= file.stat().st_mtime

    def write(self, file: Path, result: Result) -> None:
        """Whole or not at all."""
        target = self.targets[file]
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(target, self.format.encode_result(file, result))
        changed = file.stat().st_mtime
        if can_be_bettered(result):  # so that the next run reads it again
            os.utime(target, (changed - 2, changed - 2))
        elif not self.is_done(file):  # the scanner's clock is ahead of ours
            os.utime(target, (changed + 2, changed + 2))


def _is_output(file: Path, folder: Path) -> bool:
    """The output folder may lie within the input, or be the same."""
    is_ours = file.suffix[1:] in Format.__members__
    return is_ours and file.resolve().is_relative_to(folder.resolve())
