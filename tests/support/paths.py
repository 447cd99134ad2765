import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
WEIGHTS = ROOT / ".test-weights"
REPOSITORY = ROOT / "model_repository"
SAMPLE = ROOT / "docs" / "sample.png"
COMMAND = Path(sys.executable).with_name("router-bls")
