import os
import shutil
import sys
from pathlib import Path

import pytest

from router_bls.weights.tessdata import find_tessdata

ROOT = Path(__file__).parent.parent.parent
WEIGHTS = ROOT / ".test-weights"
REPOSITORY = ROOT / "model_repository"
SAMPLE = ROOT / "docs" / "sample.png"
SCRIPTS = ROOT / "docs" / "scripts.png"
COMMAND = Path(sys.executable).with_name("router-bls")


def tool(*names):
    """A program that scripts/install-tools fetches."""
    path = f"{ROOT}/.tools/bin:{os.environ['PATH']}"
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    return found or pytest.skip(f"needs {names[0]}: see scripts/install-tools")


def tessdata(languages):
    """Tesseract's data, which scripts/install-tools installs."""
    found = find_tessdata([languages], WEIGHTS)
    return found or pytest.skip(f"needs Tesseract's {languages}: see scripts/install-tools")
