"""NVIDIA's approximate instructions and CUDA's intrinsics: their bits, their evidence and their checks."""

import csv
import hashlib
import os
import re
import shutil
import subprocess
from collections import defaultdict

import lastbit
import ml_dtypes
import numpy as np
import pytest
from lastbit import check_op, op

f32, f16, bf16 = np.float32, np.float16, ml_dtypes.bfloat16
SWEEP = "LASTBIT_SWEEP" in os.environ
EVERY_CODE = np.arange(65536, dtype="u2")
TINY = f32(2.0**-126)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def bits(x):
    return x.view(f"u{x.itemsize}")


def same(got, want):
    """NumPy's NaNs are the processor's, and the GPU's is all ones but the sign."""
    want = np.where(np.isnan(want), np.iinfo(f"i{want.itemsize}").max, bits(want))
    return np.array_equal(bits(got), want)


def coded(code):
    return np.array([code], "u4").view(f32)


def hard(seed, count=40_000):
    random = np.random.default_rng(seed)
    words = random.integers(0, 1 << 32, (4, count // 5), dtype="u4")
    words[1] &= 0x80FFFFFF
    words[2] &= 0xFF800000
    words[3] |= 0x7E000000
    usual = (random.standard_normal(count // 5) * 60).astype(f32)
    return random.permutation(np.concatenate([words.ravel().view(f32), usual]))


def flush(x, ftz=True):
    return np.where(abs(x) < TINY, np.copysign(f32(0), x), x) if ftz else x


def times(a, b, ftz):
    return flush(flush(a, ftz) * flush(b, ftz), ftz)


@pytest.mark.parametrize("path", ["plain", "tuned"])
def test_every_published_result_is_reproduced(published, path):
    checked = 0
    for name, arch in (("a100.csv", "a100"), ("gb300-rebuilt.csv", "sm103")):
        rows = defaultdict(list)
        for row in csv.DictReader((published / "sfu" / name).read_text().splitlines()):
            rows[row["instruction"]].append((int(row["a"], 16), int(row["d"], 16)))
        for instruction, pairs in rows.items():
            a, d = np.array(pairs, f"u{int(instruction[-2:]) // 8}").T
            assert np.array_equal(bits(op(instruction, a, arch=arch, path=path)), d), instruction
            checked += len(pairs)
    assert checked == 8934


@pytest.mark.parametrize("path", ["plain", "tuned"] if SWEEP else ["tuned"])
def test_the_digests_of_an_rtx_4090_are_reproduced(published, path):
    rows = csv.DictReader((published / "sfu/digests.csv").read_text().splitlines())
    rows = [row for row in rows if row["hash"] == "sha256" and (SWEEP or int(row["count"]) <= 1 << 24)]
    for row in rows:
        digest, first = hashlib.sha256(), int(row["first"], 16)
        for start in range(first, first + int(row["count"]), 1 << 20):
            x = np.arange(start, start + (1 << 20), dtype="u4")
            if row["inputs"] == "fractions":
                x = x.astype(f32) / f32(1 << 23)
            elif row["inputs"] == "low-27-bits":
                x = (x - 0x3B800001) % (1 << 27) + 0x3B800001
                x[x > 0x40FFFFFF] = 0
            digest.update(op(row["instruction"], x, path=path).tobytes())
        assert digest.hexdigest() == row["digest"], row
    assert len(rows) == (5 if SWEEP else 4)


def test_known_results_need_no_recordings():
    assert bits(op("ex2.approx.ftz.f32", coded(0xBE99999A))) == 0x3F4FEFC6
    assert bits(op("lg2.approx.f32", f32([0.5]))) == 0xBF7FFFFE
    assert bits(op("sin.approx.f32", f32([2.0**-24]))) == 0
    assert bits(op("div.full.f32", f32([1]), 33)) == 0x3CF83E0F
    # A bare number is a value, even beside bit patterns.
    assert bits(op("div.full.f32", bits(f32([1])), 33)) == 0x3CF83E0F


@pytest.mark.parametrize("ftz", [False, True])
@pytest.mark.parametrize("kind", ["approx", "full"])
def test_a_division_is_a_product_with_the_units_reciprocal(kind, ftz):
    a, b = hard(1), hard(2)
    scale = np.where(
        (abs(b) < TINY) & (not ftz), 2**24, np.where((abs(b) > 2.0**126) & (kind == "full"), 0.25, 1)
    ).astype(f32)
    want = times(times(a, scale, ftz), op("rcp.approx.ftz.f32", times(b, scale, ftz)), ftz)
    assert same(op(f"div.{kind}{'.ftz' * ftz}.f32", a, b), want)


def test_strides_and_broadcasts_give_the_same_bits():
    a, b = hard(1).reshape(200, 200), hard(2)[:200]
    dense = op("div.full.f32", a.T.copy(), np.tile(b, (200, 1)))
    assert np.array_equal(bits(op("div.full.f32", a.T, b)), bits(dense))
    assert op("ex2.approx.f16", f16([])).shape == (0,)


@pytest.mark.parametrize(
    "name", ["ex2.approx.f16", "tanh.approx.f16", "ex2.approx.ftz.bf16", "tanh.approx.bf16"]
)
def test_a_pair_is_two_elements(name):
    assert np.array_equal(bits(op(name + "x2", EVERY_CODE)), bits(op(name, EVERY_CODE)))


@pytest.mark.parametrize("dtype", [f16, bf16])
def test_cudas_16_bit_functions_are_correctly_rounded(dtype):
    """CUDA corrects single results by hand to make them so, and the model must err at just those."""
    x = EVERY_CODE.view(dtype)
    for name in ("exp", "exp2", "exp10", "log", "log2", "log10", "rcp", "rsqrt", "sqrt"):
        assert np.array_equal(bits(op("h" + name, x)), bits(op(name, x, like="cuda"))), name
    y = np.random.default_rng(1).permutation(x)
    assert np.array_equal(bits(op("__hdiv", x, y)), bits(op("div", x, y, like="cuda")))


def run_ptx(text, a, b):
    """Straight-line f32 code that loads a, perhaps b, and stores one result."""
    registers, loads = {}, [a, b]

    def value(word):
        return registers[word] if word[0] == "%" else coded(int(word[2:], 16)) if "f" in word else int(word)

    for spelling, operands in re.findall(r"^\s*([a-z][\w.]+\.[fb]32)\s+(.*);", text, re.MULTILINE):
        (opcode, *modifiers), (target, *sources) = spelling.split("."), operands.split(", ")
        if opcode == "st":
            return registers[sources[0]]
        x = [] if opcode == "ld" else [value(word) for word in sources]
        options = {"ftz": "ftz" in modifiers, "like": "cuda"}
        if opcode in ("ld", "mov"):
            registers[target] = x[0] if x else loads["+4" in operands]
        elif opcode == "shl":
            registers[target] = (bits(x[0]) << x[1]).view(f32)
        elif opcode == "cvt":
            registers[target] = op("add", x[0], f32([0]), sat=True, **options)
        elif "approx" in modifiers:
            registers[target] = op(spelling, *x)
        else:
            registers[target] = op(opcode, *x, round="rd" if "rm" in modifiers else "rne", **options)
    raise AssertionError("the kernel stores nothing")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="INTRINSICS NOT COMPARED WITH THEIR PTX: no nvcc")
@pytest.mark.parametrize("ftz", [False, True])
def test_an_intrinsic_gives_the_bits_of_the_ptx_that_nvcc_emits(tmp_path, ftz):
    names = "__expf __exp10f __logf __log2f __log10f __sinf __cosf __tanf __tanhf expf exp2f rsqrtf"
    arities = dict.fromkeys(names.split(), 1) | {"__powf": 2, "__fdividef": 2}
    (tmp_path / "k.cu").write_text(
        "".join(
            f'extern "C" __global__ void k{name}(float* x) {{ *x = {name}(*x{", x[1]" * (arity - 1)}); }}\n'
            for name, arity in arities.items()
        )
    )
    subprocess.run(
        ["nvcc", "-ptx", "-arch=sm_80", f"-ftz={str(ftz).lower()}", "k.cu"], cwd=tmp_path, check=True
    )
    bodies = dict(re.findall(r"\.entry k(\w+)\((.*?)ret;", (tmp_path / "k.ptx").read_text(), re.DOTALL))
    operands = hard(3), hard(4)
    for name, arity in arities.items():
        assert same(op(name, *operands[:arity], ftz=ftz), run_ptx(bodies[name], *operands)), name


def evidence(name, arch):
    x = [np.ones(1, f"u{int(name.removesuffix('x2')[-2:]) // 8}")] * (2 if name.startswith("div") else 1)
    return check_op(name, *x, op(name, *x, arch=arch), arch=arch).to_dict()["profile"]["evidence"]["level"]


def test_the_manual_states_the_evidence_that_reports_give(root):
    section = (
        (root / "docs/evidence.md").read_text().split("## Approximate instructions")[1].split("\n## ")[0]
    )
    (_, *columns), _, *rows = (
        line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("|")
    )
    seen = set()
    for names, *cells in rows:
        for name in re.findall("`(.*?)`", names):
            seen.add(name)
            for archs, cell in zip(columns, cells, strict=True):
                for arch in archs.split(", "):
                    if cell == "absent":
                        with pytest.raises(lastbit.InputError, match=f"{arch} has no {name}; it needs sm"):
                            evidence(name, arch)
                    else:
                        assert evidence(name, arch) == cell, (name, arch)
    assert len(seen) == 29


@pytest.mark.parametrize(
    ("name", "x", "options", "message"),
    [
        ("ex2.approx.f32", f32([1]), {"arch": "mi300x"}, "approximate functions of gfx942 are not modelled"),
        ("__expf", f32([1]), {"arch": "gfx1100"}, "name an NVIDIA GPU"),
        ("ex2.approx.f32", f32([1]), {"arch": "sm91"}, "unknown architecture"),
        ("ex2.approx.bf16", np.ones(1, bf16), {}, "choose from .*ex2.approx.ftz.bf16"),
        ("tanh.approx.ftz.f32", f32([1]), {}, "choose from tanh.approx.f32"),
        ("exp.approx.f32", f32([1]), {}, "forms of ex2, lg2"),
        ("rsqrt.approx.f64", np.ones(1), {}, "longer routine"),
        ("ex2.approx.f16", f32([0.1]), {}, "round the values first"),
        ("ex2.approx.f16x2", np.ones(1, "u4"), {}, "not packed"),
        ("ex2.approx.f32", f32([1]), {"ftz": True}, "leave out"),
        ("ex2.approx.f32", f32([1]), {"round": "rz"}, "leave out"),
        ("ex2.approx.f32", f32([1]), {"like": "hip"}, "is NVIDIA's"),
        ("hexp", f32([1]), {}, "takes f16 or bf16"),
        ("hexp", f16([1]), {"ftz": True}, "leave out"),
        ("exp", f32([1]), {"arch": "h100"}, "is for approximate instructions"),
    ],
)
def test_what_has_no_result_is_refused(name, x, options, message):
    with pytest.raises(lastbit.InputError, match=message):
        op(name, x, **options)


X = np.random.default_rng(5).uniform(-4, 4, 3000).astype(f32)
Y = np.random.default_rng(6).uniform(1, 9, 3000).astype(f32)
WIDE = hard(7, 3000)


@pytest.mark.parametrize(
    ("name", "operands", "ran", "cause", "words"),
    [
        (
            "ex2.approx.f32",
            [X * 40],
            lambda x: op("ex2.approx.ftz.f32", x),
            "flushed-subnormals",
            "ex2.approx.ftz.f32",
        ),
        (
            "rcp.approx.ftz.f32",
            [WIDE],
            lambda x: op("rcp.approx.f32", x),
            "kept-subnormals",
            "rcp.approx.f32",
        ),
        ("__expf", [X * 30], lambda x: op("__expf", x, ftz=True), "flushed-subnormals", "-ftz"),
        ("ex2.approx.f32", [X], lambda x: op("exp2", x), "other-instruction", "correctly rounded exp2"),
        ("ex2.approx.f32", [X], lambda x: op("__expf", x), "other-instruction", "__expf"),
        ("expf", [X], lambda x: op("__expf", x), "other-instruction", "__expf"),
        ("sin.approx.f32", [X], lambda x: op("__cosf", x), "other-instruction", "cos.approx"),
        ("div.full.f32", [X, Y], lambda a, b: a / b, "other-instruction", "correctly rounded div"),
        (
            "div.full.f32",
            [WIDE, WIDE[::-1]],
            lambda *x: op("div.approx.f32", *x),
            "other-instruction",
            "div.approx.f32",
        ),
        ("div.approx.f32", [X, Y], lambda a, b: a * (1 / b), "reciprocal-multiply", "rounded reciprocal"),
        (
            "tanh.approx.f16",
            [f16(X)],
            lambda x: f16(op("tanh.approx.f32", x)),
            "output-rounding",
            "to nearest",
        ),
    ],
)
def test_another_form_is_named(name, operands, ran, cause, words):
    report = check_op(name, *operands, ran(*operands), arch="h100")
    assert report.verdict == "wrong"
    assert [one for one in report.causes if one.id == cause and words in one.message and one.confirmed], (
        report
    )
    assert check_op(name, *operands, op(name, *operands), arch="h100").verdict == "exact"


def test_a_librarys_approximation_is_told_from_a_fault():
    near = bits(op("exp2", X)) + np.random.default_rng(1).integers(0, 2, len(X), dtype="u4")
    (cause,) = check_op("ex2.approx.f32", X, near).causes
    assert (cause.id, cause.confirmed) == ("other-instruction", False) and "--bound" in cause.message
    unwritten = op("ex2.approx.f32", X)
    unwritten[2944:] = 0
    report = check_op("ex2.approx.f32", X, unwritten)
    assert report.verdict == "wrong" and report.causes[0].id == "bad-region"
    assert check_op("ex2.approx.f32", X, 2 * op("ex2.approx.f32", X)).causes[0].id == "constant-factor"


def test_a_constant_divisor_is_no_fault():
    report = check_op("div.full.f32", X, f32([33]), X * (1 / f32(33)), arch="a100")
    assert (report.verdict, report.causes[0].id) == ("plausible", "constant-divisor")


def test_a_flush_that_no_source_settles_is_no_fault():
    a, b = np.concatenate([coded(0x00FFFFFF), f32([1])]), f32([2, 2])
    assert bits(op("div.approx.ftz.f32", a, b)).tolist() == [0x00800000, 0x3F000000]
    assert check_op("div.approx.ftz.f32", a, b, f32([0, 0.5])).verdict == "plausible"
    assert check_op("div.approx.ftz.f32", a, b, f32([0, 0])).verdict == "wrong"
    assert check_op("div.approx.f32", a, b, f32([0, 0.5])).verdict == "wrong"


def test_the_bits_of_nans_count_and_bounds_do_not_apply():
    report = check_op("sqrt.approx.f32", f32([-1]), f32([np.nan]))
    assert (report.verdict, report.causes[0].id) == ("wrong", "nan-policy")
    with pytest.raises(lastbit.InputError, match="name the operation exp2"):
        check_op("ex2.approx.f32", X, X, bound="ptx")


def test_inputs_that_hide_a_flush_get_a_warning():
    def warnings(x):
        return check_op("ex2.approx.f32", x, op("ex2.approx.f32", x)).warnings

    assert "add subnormal results" in warnings(X)[0] and not warnings(X * 40)
