import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REFERENCE = ROOT / "tests" / "reference"
VECTORS = Path(os.environ.get("PEERLOOM_VECTORS", ROOT.parent / "shared" / "vectors"))
