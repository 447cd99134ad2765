"""Tesseract's language data: where it lies, and what to install when it is not there."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

TESSDATA_VARIABLE = "TESSDATA_PREFIX"  # Tesseract's own

_SYSTEM_FOLDERS = (
    "usr/share/tesseract-ocr/*/tessdata",
    "usr/share/tesseract/tessdata",
    "usr/share/tessdata",
    "usr/local/share/tessdata",
)
# Debian names the package of a whole script's data by the script's code.
_PACKAGES = {"Cyrillic": "script-cyrl", "Devanagari": "script-deva"}


class Tessdata(NamedTuple):
    """Languages that are installed."""

    folder: Path
    languages: list[str]
    """The first reads a line, and the others mend the words that it is unsure of."""


def find_tessdata(choices: Sequence[str], weights_folder: Path) -> Tessdata | None:
    """The first choice that has all of its data in one folder. The weights folder comes first."""
    for folder in (weights_folder / "tessdata", *_system_folders()):
        for languages in (choice.split("+") for choice in choices):
            if all((folder / f"{name}.traineddata").is_file() for name in languages):
                return Tessdata(folder, languages)
    return None


def how_to_install(languages: str) -> str:
    """For a message. It names no path, since callers see it."""
    names = [_PACKAGES.get(name, name) for name in languages.split("+")]
    if not all(name.islower() for name in names):
        return f"install Tesseract's data for {languages}"
    return f"run `apt install {' '.join('tesseract-ocr-' + n.replace('_', '-') for n in names)}`"


def _system_folders() -> list[Path]:
    if chosen := os.environ.get(TESSDATA_VARIABLE):
        return [Path(chosen)]
    return [path for each in _SYSTEM_FOLDERS for path in sorted(Path("/").glob(each), reverse=True)]
