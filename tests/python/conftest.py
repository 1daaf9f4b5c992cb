import importlib
import os
import sys
from pathlib import Path

import pytest

PACKAGES = Path(os.environ.get("LASTBIT_BUILD", Path(__file__).resolve().parents[2] / "build")) / "python"
sys.path.insert(0, str(PACKAGES))
# For the programs and workers that the tests start.
os.environ["PYTHONPATH"] = str(PACKAGES)


@pytest.fixture(scope="session")
def optional():
    """Imports PyTorch or a package that needs it. Under tools/test_torch.sh, nothing may be skipped."""
    if os.environ.get("LASTBIT_REQUIRE_TORCH"):
        return importlib.import_module
    return lambda name: pytest.importorskip(name, reason=f"NOT CHECKED WITH {name}: run tools/test_torch.sh")


@pytest.fixture(scope="session")
def torch(optional):
    return optional("torch")
