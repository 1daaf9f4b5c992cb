"""Runs a program up to a chosen moment, which interpose.cpp lists, so that no test depends on timing."""

import os
import signal
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def halted(tmp_path_factory, release_build):
    library = tmp_path_factory.mktemp("interpose") / "interpose.so"
    source = Path(__file__).with_name("interpose.cpp")
    compiler = ["c++", "-std=c++20", "-U_FORTIFY_SOURCE", "-shared", "-fPIC"]
    subprocess.run([*compiler, source, "-o", library, "-ldl"], check=True)

    def halted(words, act, *, skip=0, ignored=None, **moment):
        """Calls `act(process)` at one halt, after `skip` of them. Gives the status and both streams."""

        def set_signals():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN if number == ignored else signal.SIG_DFL)

        environment = os.environ | moment | {"LD_PRELOAD": str(library)}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(words, env=environment, preexec_fn=set_signals, **streams) as process:
            halts = 0
            while (
                os.waitid(os.P_PID, process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT).si_code
                == os.CLD_STOPPED
            ):
                try:
                    if halts == skip:
                        act(process)
                finally:
                    halts += 1
                    process.send_signal(signal.SIGCONT)
            output, errors = process.communicate()
        assert halts > skip, errors
        return process.returncode, output, errors

    return halted


@pytest.fixture
def files_here():
    return lambda: {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
