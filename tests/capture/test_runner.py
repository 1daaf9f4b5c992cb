"""From cases to an archive to a replay, with a stand-in for the GPU."""

import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from harness import CASES, ROOT, SUITE, layout, layout_tables, needs_layouts
from safetensors import safe_open
from stand_in import ELEMENTWISE, Emulator, StandIn

# isort: split
import capture
import toolchain
from cases import byte_size
from driver import CudaError
from fragments import MatrixInstruction, to_registers
from lbrec import recording_bytes
from runners import OPENERS


def judged_elements(lastbit, folder="out"):
    recordings = lastbit.json(["replay", folder])["recordings"]
    assert {(recording["origin"], recording["mismatches"]) for recording in recordings} == {("model", 0)}
    return sum(recording["elements"] for recording in recordings)


def elements(names):
    return sum(np.prod(CASES[name].output["shape"]) for name in names)


def flip_last_bit(path):
    data = bytearray(Path(path).read_bytes())
    data[-4] ^= 1
    Path(path).write_bytes(data)


def test_a_capture_replays_and_a_flipped_bit_fails(lastbit, run):
    names = [*ELEMENTWISE, "wmma.m16n16k16.f32.bf16.bf16"]
    run(names, "--credit", "this test")
    assert judged_elements(lastbit) == elements(names)
    with safe_open("out/cvt.rn.f16.f32.lbrec", "numpy") as file:
        assert file.keys() == ["d"]
        provenance = json.loads(file.metadata()["provenance"])
    assert (provenance["source"], provenance["runs_agreed"]) == ("this test", True)
    for name in names:
        flip_last_bit(f"out/{name}.lbrec")
    assert [one["mismatches"] for one in lastbit.json("replay out", 1)["recordings"]] == [1] * len(names)
    lastbit.refuses("replay out.tar.xz", "tar xf")


@needs_layouts
def test_every_modelled_matrix_case_takes_the_right_way_through_the_lanes(lastbit, run):
    modelled = ("f16", "bf16", "tf32", "e4m3", "e5m2")
    names = [
        name
        for name, case in CASES.items()
        if case.fields["op"] == "mma" and case.runs_on(90) and case.inputs["a"]["format"] in modelled
        if "-sp" not in name and (not name.startswith("probe") or "narrow-c" in name or "tf32-step" in name)
    ]
    run(names)
    assert len(names) > 40 and judged_elements(lastbit) == elements(names)


@needs_layouts
def test_registers_follow_the_vendors_tables():
    unlisted = set()
    for spelling in {case.fields["instruction"] for case in CASES.values() if case.fields["op"] == "mma"}:
        instruction = MatrixInstruction.parse(spelling)
        in_registers = {"mma": "ABD", "wgmma": "AD", "wmma": ""}[instruction.kind]
        for letter in in_registers:
            operand = letter.lower()
            bits = instruction.element_bits(operand)
            if not (table := layout(spelling, letter, bits)):
                unlisted.add((letter, instruction.sparse))
                continue
            rows, columns = instruction.shapes()[operand]
            matrices = np.random.default_rng(1).integers(
                0, 1 << min(bits, 63), (instruction.blocks, rows, columns)
            )
            data = to_registers(instruction, operand, matrices.astype(f"u{max(bits // 8, 1)}").tobytes())
            lanes = np.frombuffer(data, "u1").reshape(instruction.threads, -1)
            seen = {}
            for lane, register, bit, block, row, column in table:
                code = (
                    int.from_bytes(lanes[lane].tobytes(), "little") >> (32 * register + bit) & (1 << bits) - 1
                )
                if instruction.sparse and letter == "A":  # The table gives the first k of each group.
                    seen[row, column] = seen.get((row, column), -1) + 1
                    column = column // 2 + seen[row, column]
                assert code == matrices[(block, column, row) if letter == "B" else (block, row, column)], (
                    spelling
                )
        for operand, name in (("scale_a", "SFA"), ("scale_b", "SFB")) if instruction.scales else ():
            places = instruction.places(operand)
            for lane, _, bit, *place in layout_tables()[f"{name}_x{instruction.scales}"]:
                if lane % 4 < (2 if name == "SFA" else 1):  # The lanes that selector 0 reads.
                    assert list(places[4 * lane + bit // 8]) == place
    assert unlisted <= {("A", True), ("B", True)}


def test_our_own_kernels_get_the_arguments_that_their_cases_state(lastbit, run, generator, monkeypatch):
    (generator.folder / toolchain.PRODUCTS["kernels"]).write_bytes(b"")
    monkeypatch.setattr(generator, "failures", {})
    names = [name for name in CASES if name.startswith("kernel.") and not name.endswith(("2048", "3x3"))]
    run(names, device=Emulator)
    assert len(names) > 20 and judged_elements(lastbit) == elements(names)


def test_a_kernels_error_reaches_python(run, generator, monkeypatch):
    (generator.folder / toolchain.PRODUCTS["kernels"]).write_bytes(b"")
    monkeypatch.setattr(generator, "failures", {})
    too_new = CASES["kernel.conv.f32.bf16.bf16.stem"].fields | {"min_sm": 75}
    failed, recorded = run([too_new, "kernel.add.f16"], device=Emulator, sm=75, status=1).values()
    assert "block (0,0,0), warp 0: mma.sync" in failed["reason"] and recorded["status"] == "recorded"


class Faulty(StandIn):
    """Misbehaves on `sub` alone."""

    fault = None
    broken = False

    def launch(self, function, *arguments):
        if "sub." in function:
            type(self).fault(self, function, *arguments)
        else:
            super().launch(function, *arguments)

    def synchronize(self):
        if self.broken:
            raise CudaError("cuCtxSynchronize gave CUDA_ERROR_ILLEGAL_ADDRESS")


def overrun(device, function, blocks, threads, arguments):
    StandIn.launch(device, function, blocks, threads, arguments)
    device.memory[arguments[-1].value][4 * blocks * threads] = 0


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (lambda *_: os.kill(os.getpid(), signal.SIGKILL), "ended with status -9"),
        (lambda *_: time.sleep(600), "did not finish in 5 s"),
        (lambda device, *_: setattr(device, "broken", True), "ILLEGAL_ADDRESS"),
        (lambda device, text, blocks, *rest: StandIn.launch(device, text, blocks - 1, *rest), "128 of 8192"),
        (overrun, "past the end"),
    ],
    ids=["crash", "hang", "sticky error", "unwritten", "overrun"],
)
def test_a_failing_case_loses_no_other(lastbit, run, monkeypatch, fault, reason):
    monkeypatch.setattr(Faulty, "fault", fault)
    cases = run(["cvt.f32.f16", "sub.rn.f32", "cvt.rn.f16.f32"], "--timeout", "5", device=Faulty, status=1)
    assert [case["status"] for case in cases.values()] == ["recorded", "failed", "recorded"]
    assert reason in cases["sub.rn.f32"]["reason"]
    assert judged_elements(lastbit) == elements(["cvt.f32.f16", "cvt.rn.f16.f32"])


def test_an_interrupted_run_keeps_what_it_has(run, monkeypatch):
    monkeypatch.setattr(Faulty, "fault", lambda *_: (os.kill(os.getppid(), signal.SIGTERM), time.sleep(600)))
    cases = run(["cvt.f32.f16", "sub.rn.f32", "cvt.rn.f16.f32"], device=Faulty, status=1)
    assert [case["reason"] for case in cases.values()] == ["", *["the run was interrupted"] * 2]


def test_a_killed_run_loses_only_the_runner_that_it_was_in(lastbit, run, monkeypatch):
    def kill_the_run(*_):
        os.kill(os.getppid(), signal.SIGKILL)
        os._exit(1)

    monkeypatch.setitem(OPENERS, "cudnn", kill_the_run)
    monkeypatch.setitem(OPENERS, "kernel", OPENERS["ptx"])
    second = CASES["sub.rn.f32"].fields | {"runner": "kernel"}
    cases = ["cvt.f32.f16", second, "cudnn.conv.f16.f16.f16.stem"]
    process = multiprocessing.get_context("fork").Process(target=run, args=(cases,))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert sorted(path.name for path in Path().iterdir()) == ["out.tar.xz", "suite.jsonl"]
    subprocess.run(["tar", "xf", "out.tar.xz"], check=True)
    reasons = [case["reason"] for case in json.loads(Path("out/manifest.json").read_text())["cases"]]
    assert reasons == ["", "", "the run was interrupted"]
    assert judged_elements(lastbit) == elements(["cvt.f32.f16", "sub.rn.f32"])


def test_an_archive_stays_until_the_next_is_whole(lastbit):
    capture.write_archive(Path("out.tar.xz"), {"first": b"1"})
    before = Path("out.tar.xz").read_bytes()
    with pytest.raises(TypeError):
        capture.write_archive(Path("out.tar.xz"), {"first": b"2", "second": None})
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"out.tar.xz": before}


def test_the_time_limit_ends_a_hang_and_still_packs(run, monkeypatch):
    monkeypatch.setattr(Faulty, "fault", lambda *_: time.sleep(600))
    cases = run(["sub.rn.f32", "cvt.f32.f16"], "--minutes", "0.01", device=Faulty, status=1)
    assert "raise --minutes" in cases["cvt.f32.f16"]["reason"]


def test_runs_that_differ_are_marked(run, monkeypatch):
    def unsteady(device, function, blocks, threads, arguments):
        output = device.memory[arguments[-1].value]
        output[: 4 * blocks * threads] = output[0] + 1

    monkeypatch.setattr(Faulty, "fault", unsteady)
    run(["sub.rn.f32"], device=Faulty)
    with safe_open("out/sub.rn.f32.lbrec", "numpy") as file:
        assert json.loads(file.metadata()["provenance"])["runs_agreed"] is False


def test_what_the_machine_lacks_is_skipped_with_a_reason(run):
    cases = run(["sub.rn.f32", "wgmma.m64n8k16.f32.f16.f16", "kernel.gemm.f32.f16.f16.64x64x2048"], sm=80)
    assert [(case["status"], case["reason"]) for case in cases.values()] == [
        ("recorded", ""),
        ("skipped", "it needs sm90"),
        ("skipped", "the part 'kernels' was not built; see build.log"),
    ]


def own_case(name="own", **changes):
    operand = {"format": "f32", "shape": [3]}
    inputs = {"a": operand | {"file": "a.bin"}, "b": operand | {"fill": "choose 3f800000"} | changes}
    case = {"lastbit_case": 1, "name": name, "op": "op", "runner": "ptx", "instruction": "sub.rn.f32"}
    return case | {"inputs": inputs, "output": operand}


def test_inputs_may_be_files_and_bad_ones_fail_alone(lastbit, run):
    np.array([3, 5, 9], "f4").tofile("a.bin")
    bad = [own_case("digest", crc32="0"), own_case("shape", shape=[4]), own_case("fill", fill="spiral")]
    cases = run([*bad, own_case("setting") | {"round": "rz"}, own_case()], status=1)
    causes = ["has the digest", "must be", "a fill is unknown", "no setting round", ""]
    assert all(cause in case["reason"] for cause, case in zip(causes, cases.values(), strict=True))
    Path("a.bin").unlink()
    assert judged_elements(lastbit) == 3
    with safe_open("out/own.lbrec", "numpy") as file:
        assert file.get_tensor("d").tolist() == [2, 4, 8]


def test_compacting_keeps_a_digest_only_of_what_the_model_reproduces(lastbit, run):
    run(["cvt.f32.f16", "sub.rn.f32"])
    flip_last_bit("out/sub.rn.f32.lbrec")
    lastbit.run("compact out -o small")
    assert Path("small/sub.rn.f32.lbrec").read_bytes() == Path("out/sub.rn.f32.lbrec").read_bytes()
    compacted = Path("small/cvt.f32.f16.lbrec")
    assert compacted.stat().st_size < 1024 and judged_elements(lastbit, compacted) == 65536
    lastbit.refuses("compact out -o small", "it exists")
    lastbit.refuses("compact out small -o both", "another recording has its name")
    assert not Path("both").exists()

    with safe_open(compacted, "numpy") as file:
        digest = json.loads(file.metadata()["case"])["output"]["crc32"]
    compacted.write_bytes(compacted.read_bytes().replace(digest.encode(), b"%08x" % (int(digest, 16) ^ 1)))
    assert "at least one element differs" in lastbit.run(["replay", compacted], 1).stdout


def test_replay_declines_only_what_has_no_model_and_is_no_librarys_product(lastbit):
    """Over digests of no output, since no GPU has given any. A check would need the bits."""
    for name, case in CASES.items():
        provenance = {"origin": "model", "device": "none", "source": "this test", "method": "none"}
        arch = (
            "sm120" if case.fields.get("min_sm") == 120 else "sm89" if name.startswith("mma-sp") else "sm90"
        )
        fields = case.fields | {"arch": arch, "output": case.output | {"crc32": "0"}}
        Path(f"{name}.lbrec").write_bytes(recording_bytes(fields, provenance, {}))
    reasons = {Path(one["file"]).stem: one["not_judged"] for one in lastbit.json("replay .", 1)["recordings"]}
    to_check = {name for name, reason in reasons.items() if "a search needs the bits" in (reason or "")}
    assert to_check == {
        name for name in CASES if re.match(r"(cublaslt|cudnn|torch|triton)\.(conv|gemm|attention)", name)
    }
    unmodelled = r"^torch.(m..imum|fmod|pow)|wgmma-sp|sp.*e[45]m|^triton.launch"  # A launch needs its PTX.
    declined = {name for name, reason in reasons.items() if reason} - to_check
    assert declined == {name for name in CASES if re.search(unmodelled, name)}


def run_program(*words):
    command = [
        sys.executable,
        "-B",
        "-S",
        ROOT / "tools/capture/capture.py",
        *words,
    ]  # -S: without any package.
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    return result.stderr


def test_without_a_gpu_it_says_so(lastbit):
    assert "no usable GPU" in run_program()
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "line 2"),
        ("[]", "line 2"),
        (json.dumps(own_case()), "an earlier case has its name"),
        (json.dumps(own_case("../x")), "its name must be"),
        (json.dumps(own_case("x", shape=[1 << 40])), "exceeds the limit"),
        (json.dumps(own_case("x") | {"lastbit_case": 2}), "version 2"),
    ],
)
def test_a_bad_suite_is_refused(lastbit, line, cause):
    Path("suite.jsonl").write_text(f"{json.dumps(own_case())}\n{line}\n")
    assert cause in run_program("--suite", "suite.jsonl")


def test_an_archive_is_never_replaced(lastbit):
    Path("capture.tar.xz").write_text("an earlier run")
    assert "exists" in run_program()
    assert "no case of the suite matches" in run_program("--only", "nothing")


def test_the_whole_suite_fits_an_archive_of_16_mib_even_if_no_output_compresses():
    """The rest is for what does compress: tar's padding, provenance, logs and the launches' PTX."""
    assert sum(byte_size(case.output) + len(json.dumps(case.fields)) for case in CASES.values()) < 15 << 20


def test_the_stored_suite_is_the_one_that_lastbit_writes(lastbit):
    """Its digests also freeze the fills, on which every recording with a seed depends."""
    lastbit.run("suite -o suite.jsonl")
    assert Path("suite.jsonl").read_text().splitlines() == SUITE.read_text().splitlines()
