"""Pins a release: `pin.py CHECKOUT tests/compat/NAME`, where CHECKOUT/build has its program and package.

The folder already holds calls.txt and the C++ programs. Everything that this adds is the model's output.
"""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from command_surface import flags_of, outputs_of, read_calls
from python_surface import callers, refusal, signatures, state_of
from safetensors.numpy import save_file

CHECKOUT, PINNED = (Path(word).resolve() for word in sys.argv[1:])
PROGRAM, FILES = CHECKOUT / "build/bin/lastbit", PINNED / "files"
sys.path.insert(0, str(CHECKOUT / "build/python"))

import lastbit as lb  # noqa: E402

PROVENANCE = json.dumps({"origin": "model", "device": "none", "source": "tests/compat", "method": "lastbit"})
SEEDED_CASES = (
    "mma.m16n8k16.f32.f16.f16",
    "wgmma.m64n8k16.f32.f16.f16",
    "kernel.gemm.f32.f16.f16.45x37x203.wide",
    "kernel.conv.f32.f16.f16.3x3",
    "cvt.rn.satfinite.e4m3x2.f32",
    "add.rz.f32",
    "torch.add.f32",
)
MMA = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"


def run(line):
    return subprocess.run([PROGRAM, *line.split()], cwd=FILES, capture_output=True, text=True).stdout


def write_json(name, table):
    """One line for each entry."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items()]
    (PINNED / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def normal(format, shape, seed):
    return lb.generate(format, shape, pattern="normal", seed=seed)


A, B = normal("e4m3", (4, 160), 1).astype("f2"), normal("e4m3", (160, 4), 2).astype("f2")
X, C = normal("e4m3", (4, 4, 4, 4), 3).astype("f2"), normal("f32", (4, 4), 4)
D = lb.gemm(A, B, arch="h100")
FAULTY = lb.gemm(A[:, :128], B[:128], arch="h100")


def pin_tensors():
    arrays = {"a": A, "b": B, "c": C, "d": D, "x": X, "faulty": FAULTY, "c4": C.reshape(4, 4, 1, 1)}
    arrays |= {"one4": C.T.reshape(4, 4, 1, 1), "bias": normal("f32", 4, 5), "hard": lb.generate("f32", 96)}
    arrays |= {"blocks": abs(normal("f32", (4, 5), 6)), "words": normal("u32", (4, 4), 7)}
    arrays["bits"] = arrays["words"] & 1
    for name, array in arrays.items():
        lb.save(FILES / f"{name}.npy", array)
    lb.save(FILES / "a.bin", A)
    lb.save(FILES / "c.bin", C)
    np.savez(FILES / "a.npz", a=A[:, :4])
    np.savetxt(FILES / "a.csv", A[:, :4], "%.9g", ",")
    np.savetxt(FILES / "a.hex", A[:, :4].view("u2"), "%04x")
    run("quantize a.npy -o mxfp4.safetensors --to mxfp4")
    run("quantize b.npy -o nvfp4.safetensors --to nvfp4 --axis -2 --packed --scale-layout swizzled")
    run("quantize a.npy -o fp8-row.safetensors --to fp8-row")
    run("check gemm a.npy b.npy --got faulty.npy --arch h100 --repro reproducer.safetensors")


def write_recording(name, case, tensors):
    metadata = {"lastbit_recording": "1", "case": json.dumps(case), "provenance": PROVENANCE}
    save_file(tensors, FILES / f"recordings/{name}.lbrec", metadata)


def pin_recordings():
    (FILES / "recordings").mkdir()
    case = {"op": "gemm", "arch": "sm90", "instruction": "wgmma", "a_format": "f16", "b_format": "f16"}
    write_recording("stored", case | {"acc_format": "f32", "out_format": "f32"}, {"a": A, "b": B, "d": D})
    a, b = normal("f16", (32, 8), 8).view("u4"), normal("f16", (32, 4), 9).view("u4")
    registers = {"a": a, "b": b, "c": 0 * a, "d": lb.warp.Mma("sm80", MMA)(a, b)}
    case = {"op": "mma", "arch": "sm80", "instruction": MMA, "registers": True, "out_format": "u32"}
    write_recording("registers", case, {key: words[None] for key, words in registers.items()})

    suite = {json.loads(line)["name"]: line for line in run("suite").splitlines()}
    by_runner = {json.loads(line)["runner"]: name for name, line in suite.items()}
    names = dict.fromkeys([*SEEDED_CASES, *by_runner.values()])
    (FILES / "cases.jsonl").write_text("".join(f"{suite[name]}\n" for name in names))
    for name in SEEDED_CASES:
        # Replay states the model's digest where the recording has another.
        case = json.loads(suite[name]) | {"arch": "sm90"}
        case["output"]["crc32"] = "00000000"
        write_recording(name, case, {})
        case["output"]["crc32"] = re.search(r"the model's is (\w+)", run(f"replay recordings/{name}.lbrec"))[
            1
        ]
        write_recording(name, case, {})
    run("replay recordings --json replay.json")


def pin_corpus():
    """A sample of it, without what is most likely to be corrected: library kernels, and unrecorded units."""
    run("golden regenerate golden")
    recorded = {unit.name for unit in lb.units() if unit.evidence == "recorded" and unit.acc_format == "f32"}
    doubtful = re.compile("|".join(kernel.name for kernel in lb.kernels()))
    for path in (FILES / "golden").iterdir():
        tag, heading, *sets = path.read_text().splitlines(keepends=True)
        sets = [line for line in sets if not doubtful.search(line)]
        sets = [line for line in sets if path.stem != "unit" or line.split("/")[1] in recorded]
        path.write_text("".join([tag, heading, *sets[:: max(len(sets) // 12, 1)]]))


def pin_pickles():
    faulty = lb.check_gemm(A, B, FAULTY, arch="h100", kernel="cublaslt")
    windows = [(slice(0, 2), slice(None)), (slice(2, 4), slice(None))]
    parts = [lb.check_gemm(A, B, FAULTY, arch="h100", window=window, diagnose=False) for window in windows]
    objects = {
        "exact": lb.check_gemm(A, B, D, arch="h100"),
        "faulty": faulty,
        "sampled": lb.check_conv(X, X, C.reshape(4, 4, 1, 1), arch="a100", sample=4, diagnose=False),
        "bounded": lb.check_op("exp", C, lb.op("exp", C, round="ru"), bound="cuda"),
        "cast": lb.check_cast(C, lb.cast(C, "e4m3", round="rz"), "e4m3", like="cuda"),
        "specials": lb.compare(np.float32([np.nan, np.inf, -0.0, 1]), np.float32([1, 1, 0, 2])),
        "windows": parts,
        "merged": lb.merge(parts),
        "case": lb.Case("gemm", A[:, :16], B[:16], arch="h100", c=C, out_format="bf16"),
        "quantized": lb.quantize(A[:, :32], "nvfp4"),
        "cause": faulty.causes[0],
        "unit": lb.units("sm80")[0],
        "kernel": lb.kernels()[0],
        "layout": lb.warp.layout("sm80", "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64", "A"),
        "input_error": lb.InputError("a message"),
        "mismatch_error": lb.testing.MismatchError(lb.compare(np.float32([1]), np.float32([2]))),
    }
    objects["case_output"] = objects["case"].run()
    objects["dequantized"] = lb.dequantize(objects["quantized"])
    (FILES / "objects.pickle").write_bytes(pickle.dumps(objects, protocol=4))
    write_json("objects.json", state_of(objects))
    # These are the bytes that a case of PyTorch tensors gives.
    tensor = lb._case._StoredTensor(np.int16([0x3F80, 0x4000]), "bfloat16")
    (FILES / "torch_case.pickle").write_bytes(pickle.dumps(lb.Case("neg", tensor), protocol=4))


def pin_stored_report(scratch):
    sources = [PINNED / "report.cpp", CHECKOUT / "build/emu/liblastbit.a"]
    libraries = ["-lfmt", "-lhwy", "-lz", "-lmpfr", "-lgmp"]
    compiler = ["c++", "-std=c++20", f"-I{CHECKOUT}/include", "-o", scratch / "report"]
    subprocess.run([*compiler, *sources, *libraries], check=True)
    subprocess.run([scratch / "report", FILES, "write"], check=True)


def pin_calls(scratch):
    write_json("flags.json", flags_of(PROGRAM))
    calls = read_calls(PINNED / "calls.txt")
    outputs = {line: [outputs_of(PROGRAM, words, scratch) for words in calls[line]] for line in calls}
    write_json("outputs.json", outputs)


def pin_python():
    found = signatures()
    write_json("signatures.json", found)
    taken = {}
    for name, caller in callers().items():
        taken[name] = {
            keyword: [value for value in [None, *values] if not refusal(caller, keyword, value)]
            for keyword, values in found[name]["keywords"].items()
        }
        assert all(None in values for values in taken[name].values()), name
    write_json("keywords.json", taken)


def main():
    shutil.rmtree(FILES, ignore_errors=True)
    FILES.mkdir()
    pin_tensors()
    pin_recordings()
    pin_corpus()
    pin_pickles()
    with tempfile.TemporaryDirectory() as folder:
        scratch = shutil.copytree(FILES, Path(folder, "files"))
        os.chdir(scratch)
        pin_calls(scratch)
        pin_python()
        pin_stored_report(scratch)
        os.chdir(PINNED)


main()
