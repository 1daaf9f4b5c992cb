"""The package survives a file that changes under it, and leaves the signals to its host."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

# Larger than the two ends of a file, which are read first.
X = np.random.default_rng(1).integers(0, 2**32, (512, 512), "u4")
WRITERS = {
    "x.npy": lambda x: np.save("x.npy", x),
    "x.npz:x": lambda x: np.savez("x.npz", before=x, x=x, after=x),
    "z.npz:x": lambda x: np.savez_compressed("z.npz", before=x, x=x),
    "x.safetensors:x": lambda x: Path("x.safetensors").write_bytes(save({"a": x, "x": x})),
    "x.bin": lambda x: x.tofile("x.bin"),
    "x.hex": lambda x: np.savetxt("x.hex", x, "%08x"),
}


@pytest.fixture
def python(lastbit, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(lastbit.path.parents[1] / "python"))
    return lambda code: [sys.executable, "-B", "-c", f"import lastbit as lb, numpy as np\n{code}"]


LOADS = """
for source in {sources}:
    try:
        x = lb.load(source, format="u32", shape=(512, 512))
    except lb.InputError as error:
        print(error)
    else:
        x += 1
        print(x.sum(dtype="u8"))
"""


def test_every_kind_of_file_loads_as_a_writable_array(python):
    for write in WRITERS.values():
        write(X)
    printed = subprocess.check_output(python(LOADS.format(sources=list(WRITERS))), text=True)
    assert printed.split() == [str((X + 1).sum(dtype="u8"))] * len(WRITERS)


@pytest.mark.parametrize(
    ("source", "moment", "change"),
    [
        *((source, "data", "emptied") for source in WRITERS),
        ("x.npy", "header", "emptied"),
        ("x.npy", "data", "saved"),
    ],
)
def test_a_file_that_changes_during_a_load_is_an_error(python, halted, source, moment, change):
    WRITERS[source](X)
    path = source.partition(":")[0]
    os.utime(path, (0, 0))
    moments = {
        "header": {"HALT_AFTER_MAPPING": path},
        "data": {"HALT_BEFORE_READING": str(X.nbytes * 3 // 4)},
    }
    changes = {"emptied": lambda _: os.truncate(path, 0), "saved": lambda _: WRITERS[source](X + 1)}
    status, output, errors = halted(
        python(LOADS.format(sources=[source])), changes[change], **moments[moment]
    )
    assert status == 0, errors
    assert output.startswith(f"{source}: changed while")


def test_a_signal_during_a_save_is_the_hosts_to_handle(python, files_here, halted):
    save = "lb.save('y.npy', np.ones(4))"
    assert halted(python(save), lambda run: run.terminate(), HALT_AT_SYNC="1")[0] == -signal.SIGTERM
    assert files_here() == {}
    handled = f"import signal\nsignal.signal(signal.SIGTERM, lambda *_: print('mine'))\n{save}"
    assert halted(python(handled), lambda run: run.terminate(), HALT_AT_SYNC="1")[:2] == (0, "mine\n")
    assert list(files_here()) == [Path("y.npy")]
