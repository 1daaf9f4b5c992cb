import shutil
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/calls.txt"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def pinned(request, lastbit):
    """The folder of a release. The test runs among copies of its files."""
    shutil.copytree(request.param / "files", lastbit.folder, dirs_exist_ok=True)
    return request.param
