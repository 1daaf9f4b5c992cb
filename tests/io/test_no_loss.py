"""No slip, signal or other writer makes a command destroy a file, leave one behind or give a wrong one."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

A = np.random.default_rng(1).integers(-4, 5, (128, 128)).astype("f2")
D = A.astype("f4") @ A.astype("f4")


@pytest.fixture(autouse=True)
def inputs(lastbit, root):
    for name, array in {"a": A, "b": A, "d": D, "e": D, "s": np.ones(1, "f4")}.items():
        np.save(name, array)
    save_file({"a": A, "b": A, "d": D + 1}, "case.safetensors")
    Path("folder/deep").mkdir(parents=True)
    for name in ("one", "deep/two"):
        shutil.copy(root / "tests/compat/3c6730e/files/recordings/stored.lbrec", f"folder/{name}.lbrec")


GEMM = "a.npy b.npy --arch h100"
READERS_OF_E = [
    "check gemm e.npy b.npy --got d.npy --arch h100",
    "check gemm a.npy e.npy --got d.npy --arch h100",
    f"check gemm {GEMM} --got e.npy",
    *(
        f"check gemm {GEMM} --got d.npy --{flag} e.npy"
        for flag in ("c", "bias", "scale-a", "scale-b", "acc-init")
    ),
    "check conv e.npy b.npy --got d.npy --arch h100",
    "check cast e.npy --got d.npy --to f32",
    "check cast d.npy --got d.npy --to f32 --round stochastic --random e.npy",
    "check op fma d.npy d.npy e.npy --got d.npy",
    "check op abs d.npy --got e.npy",
    "compare e.npy d.npy",
    "compare d.npy e.npy",
    f"compare-archs {GEMM} --against a100 --bias e.npy",
]


@pytest.mark.parametrize("command", READERS_OF_E)
def test_no_report_replaces_an_input(lastbit, command):
    for flag in ("--json", "--html", "--junit"):
        lastbit.refuses(f"{command} {flag} e.npy", f"{flag} e.npy would replace the input e.npy")


def test_an_input_is_known_by_any_of_its_names(lastbit):
    Path("soft").symlink_to("d.npy")
    Path("here").symlink_to(".")
    os.link("d.npy", "hard")
    for name in ("soft", "hard", "./d.npy", "here/d.npy", "folder/../d.npy", str(Path("d.npy").resolve())):
        lastbit.refuses(f"compare d.npy e.npy --json {name}", "would replace the input d.npy")
        lastbit.refuses(f"info {name} --json d.npy", "would replace the input")


def test_no_report_replaces_a_container(lastbit):
    command = "check gemm case.safetensors:a b.npy --got case.safetensors:d --arch h100"
    for report in ("--json case.safetensors", "--repro case.safetensors", "--html case.safetensors:d"):
        lastbit.refuses(f"{command} {report}", "would replace the input case.safetensors:")


def test_no_report_replaces_a_recording(lastbit, files_here):
    os.link("folder/one.lbrec", "hard.json")
    before = files_here()
    for path in ("folder/deep/two.lbrec", "hard.json"):
        lastbit.refuses(f"replay folder --json {path}", "would replace the input folder/")
    lastbit.refuses("replay folder/deep folder/one.lbrec --json folder/one.lbrec", "would replace")
    assert files_here() == before
    for _ in range(2):
        lastbit.run("replay folder --json folder/report.json")


def test_the_refusal_comes_before_any_input_is_read(lastbit):
    Path("a.npy").write_bytes(b"damaged")
    lastbit.refuses(f"check gemm {GEMM} --got d.npy --json d.npy", "would replace")


def test_two_outputs_cannot_share_a_file(lastbit):
    Path("old").write_text("precious")
    os.link("old", "hard")
    Path("dangling").symlink_to("new")
    for first, second in (("new", "new"), ("new", "./new"), ("dangling", "new"), ("old", "hard")):
        lastbit.refuses(f"compare d.npy e.npy --json {first} --junit {second}", "its own file")
        lastbit.refuses(
            f"generate --gemm --format f16 --shape 2x2x2 -o {first} --b-output {second}", "one file"
        )
    lastbit.refuses("compare d.npy e.npy --json - --html -", "its own file")
    lastbit.refuses(
        f"check gemm {GEMM} --got d.npy --json r.safetensors --repro r.safetensors", "its own file"
    )
    lastbit.run("compare d.npy e.npy --json dangling --html old")
    assert Path("dangling").is_symlink() and "exact" in Path("new").read_text()


def test_an_output_may_replace_what_it_is_computed_from(lastbit):
    lastbit.run(f"gemm {GEMM} --acc-init d.npy -o d.npy --kernel cublaslt")
    assert np.array_equal(np.load("d.npy"), 2 * D)
    lastbit.run("cast a.npy -o a.npy --to f64")
    assert np.load("a.npy").tobytes() == A.astype("f8").tobytes()
    save_file({"a": A, "b": A}, "pair.safetensors")
    lastbit.run("gemm pair.safetensors:a pair.safetensors:b -o pair.safetensors --arch h100")
    lastbit.run("op neg pair.safetensors:tensor -o pair.safetensors:tensor")
    assert np.array_equal(load_file("pair.safetensors")["tensor"], -D)
    lastbit.run("quantize b.npy -o q.safetensors --to mxfp8")
    lastbit.run("dequantize q.safetensors -o q.safetensors")
    assert np.array_equal(load_file("q.safetensors")["tensor"], A)


def test_an_output_never_replaces_tensors_that_were_not_read(lastbit):
    Path("link.safetensors").symlink_to("case.safetensors")
    for command in ("cast {} --to f32", "op abs {}", "quantize {} --to mxfp8", "gemm {} b.npy --arch h100"):
        for output in ("case.safetensors", "link.safetensors"):
            lastbit.refuses(f"{command.format('case.safetensors:a')} -o {output}", "'b', which would be lost")


WRITERS = [
    (f"gemm {GEMM} -o new.npy", 0),
    ("cast a.npy --to f32 -o e.npy", 0),
    ("quantize a.npy --to mxfp4 -o new.safetensors", 0),
    ("compare d.npy d.npy --json e.npy --html new.html", 1),
    (f"check gemm {GEMM} --got case.safetensors:d --no-search --no-diagnosis --repro new.safetensors", 0),
    ("generate --gemm --format f16 --shape 2x2x2 -o e.npy --b-output new.npy", 1),
    ("compact folder -o new", 1),
]
FILE_SYSTEMS = pytest.mark.parametrize("system", [{}, {"NO_TMPFILE": "1"}], ids=["local", "nfs"])


@FILE_SYSTEMS
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize(("command", "skip"), WRITERS)
def test_a_signal_during_a_write_leaves_nothing(lastbit, files_here, halted, command, skip, number, system):
    before = files_here()
    words = [lastbit.path, *command.split()]
    status, _, errors = halted(
        words, lambda run: run.send_signal(number), skip=skip, HALT_AT_SYNC="1", **system
    )
    assert (status, errors) == (-number, "")
    assert files_here() == before


def test_not_even_sigkill_leaves_a_file(lastbit, files_here, halted):
    try:
        os.close(os.open(".", os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no unnamed files")
    before = files_here()
    words = [lastbit.path, "cast", "a.npy", "--to", "f32", "-o", "e.npy"]
    assert halted(words, lambda run: run.kill(), HALT_AT_SYNC="1")[0] == -signal.SIGKILL
    assert files_here() == before


@FILE_SYSTEMS
def test_an_ignored_signal_stays_ignored(lastbit, files_here, halted, system):
    before = files_here().keys()
    words, hangup = [lastbit.path, "cast", "a.npy", "--to", "f32", "-o", "e.npy"], signal.SIGHUP
    assert (
        halted(words, lambda run: run.send_signal(hangup), ignored=hangup, HALT_AT_SYNC="1", **system)[0] == 0
    )
    assert np.array_equal(np.load("e.npy"), A)
    assert files_here().keys() == before


def test_an_export_is_whole_if_it_is_there(lastbit, halted):
    export = "golden export unit/sm80.mma.f32.bf16.bf16/k16 -o"
    lastbit.run(f"{export} whole")
    words = [lastbit.path, *export.split(), "stopped"]
    assert halted(words, lambda run: run.terminate(), skip=1, HALT_AT_SYNC="1")[0] == -signal.SIGTERM
    assert {path.name for path in Path("stopped").iterdir()} == {
        path.name for path in Path("whole").iterdir()
    }


CHANGES = {
    "emptied": lambda path: os.truncate(path, 0),
    "cut": lambda path: os.truncate(path, 4096),
    "saved smaller": lambda path: np.save(path, A[:2]),
    "saved alike": lambda path: np.save(path, -A),
    "saved larger": lambda path: np.save(path, D),
}
RUNS = [
    f"gemm {GEMM} -o new.npy --threads 4",
    f"check gemm {GEMM} --got d.npy --json new.json --repro new.safetensors --no-search --no-diagnosis",
    f"explain gemm {GEMM} --at 127,127",
    "cast a.npy --to f16 -o e.npy",
    "compare a.npy b.npy",
    "info a.npy",
]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("command", RUNS)
def test_an_input_that_changes_is_named(lastbit, files_here, halted, command, change):
    os.utime("a.npy", (0, 0))
    before = files_here()
    words = [lastbit.path, *command.split()]
    # A product maps each operand once before, to see whether it is quantised.
    skip = int("gemm" in command)
    status, output, errors = halted(
        words, lambda _: CHANGES[change]("a.npy"), skip=skip, HALT_AFTER_MAPPING="a.npy"
    )
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert errors.startswith("lastbit: a.npy: changed while")
    assert files_here() | {Path("a.npy"): None} == before | {Path("a.npy"): None}


@FILE_SYSTEMS
def test_a_change_at_the_last_moment_still_counts(lastbit, files_here, halted, system):
    before = files_here().keys()
    words = [lastbit.path, "gemm", *GEMM.split(), "-o", "new.npy"]
    status, _, errors = halted(words, lambda _: np.save("b.npy", D), HALT_AT_SYNC="1", **system)
    assert status == 2 and "b.npy: changed while" in errors
    assert files_here().keys() == before


@pytest.mark.parametrize(
    ("command", "skip"), [("replay folder --json new.json", 0), ("compact folder -o new", 1)]
)
def test_a_recording_that_shrinks_is_named(lastbit, files_here, halted, command, skip):
    before, path = files_here().keys(), "folder/one.lbrec"
    words = [lastbit.path, *command.split()]
    status, _, errors = halted(words, lambda _: os.truncate(path, 0), skip=skip, HALT_AFTER_MAPPING=path)
    assert status == 2 and errors.startswith(f"lastbit: {path}: changed while")
    assert files_here().keys() == before


def test_an_input_that_is_replaced_by_a_rename_is_read_as_it_was(lastbit, halted):
    words = [lastbit.path, "cast", "a.npy", "--to", "f32", "-o", "new.npy"]
    assert halted(words, lambda _: Path("d.npy").replace("a.npy"), HALT_AFTER_MAPPING="a.npy")[0] == 0
    assert np.array_equal(np.load("new.npy"), A)


def test_two_tensors_never_come_from_two_versions_of_a_container(lastbit, halted):
    save_file({"a": A, "b": -A}, "next.safetensors")
    words = [lastbit.path, "compare", "case.safetensors:a", "case.safetensors:b"]
    moment = {"HALT_AFTER_MAPPING": "case.safetensors"}
    status, _, errors = halted(
        words, lambda _: Path("next.safetensors").replace("case.safetensors"), **moment
    )
    assert status == 2 and "case.safetensors: changed while" in errors
