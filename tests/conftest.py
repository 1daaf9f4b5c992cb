import importlib
import json
import os
import resource
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("LASTBIT_BUILD", ROOT / "build"))
SANITIZED = os.environ.get("LASTBIT_SANITIZED") == "1"


class Program:
    """Runs lastbit in a folder of its own, under a 2 GiB cap where the sanitizers allow one."""

    path = BUILD / "bin" / "lastbit"

    def __init__(self, folder):
        self.folder = folder

    def run(self, arguments, status=0, file_size_limit=None, stdout=subprocess.PIPE):
        def limit():
            if not SANITIZED:
                resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
            if file_size_limit is not None:
                resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit))

        words = arguments.split() if isinstance(arguments, str) else arguments
        result = subprocess.run(
            [self.path, *words],
            cwd=self.folder,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=limit,
            timeout=300,
        )
        assert result.returncode == status, result.stderr + (result.stdout or "")
        assert (result.stderr != "") == (status == 2), result.stderr
        return result

    def json(self, arguments, status=0):
        words = arguments.split() if isinstance(arguments, str) else arguments
        return json.loads(self.run([*words, "--json", "-"], status).stdout)

    def refuses(self, arguments, cause, **options):
        """Exit 2, one message that names the cause, and every file as it was."""

        def files():
            return {path: path.read_bytes() for path in self.folder.iterdir() if path.is_file()}

        before = files()
        message = self.run(arguments, 2, **options).stderr
        assert cause in message
        assert message.count("\n") == 1
        assert files() == before


@pytest.fixture
def lastbit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Program(tmp_path)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def release_build():
    if SANITIZED:
        pytest.skip("needs a build without sanitizers")
    return BUILD


@pytest.fixture(scope="session")
def published():
    folder = Path(os.environ.get("LASTBIT_DATA", ROOT.parent / "shared")) / "recordings"
    if not folder.is_dir():
        pytest.skip(f"NOT CHECKED AGAINST REAL GPUS: {folder} is missing; set LASTBIT_DATA")
    return folder


@pytest.fixture(scope="session")
def optional():
    """Imports PyTorch or a package that needs it. Under tools/test_torch.sh, nothing may be skipped."""
    if os.environ.get("LASTBIT_REQUIRE_TORCH"):
        return importlib.import_module
    return lambda name: pytest.importorskip(name, reason=f"NOT CHECKED WITH {name}: run tools/test_torch.sh")


@pytest.fixture(scope="session")
def torch(optional):
    return optional("torch")


def pytest_sessionfinish(session, exitstatus):
    """CTest shows a file as skipped, not as passed, if none of its tests ran."""
    stats = session.config.pluginmanager.get_plugin("terminalreporter").stats
    skipped_on_import = exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and "skipped" in stats
    if skipped_on_import or (exitstatus == 0 and "passed" not in stats):
        session.exitstatus = 77
