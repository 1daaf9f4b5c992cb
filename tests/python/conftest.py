import os
import sys
from pathlib import Path

PACKAGES = Path(os.environ.get("LASTBIT_BUILD", Path(__file__).resolve().parents[2] / "build")) / "python"
sys.path.insert(0, str(PACKAGES))
# For the programs and workers that the tests start.
os.environ["PYTHONPATH"] = str(PACKAGES)
