import ml_dtypes
import numpy as np
import pytest

E4M3 = ml_dtypes.float8_e4m3fn


@pytest.fixture
def values(lastbit):
    values = np.random.default_rng(1).standard_normal((40, 500), "f4") * 150
    np.save("x.npy", values)
    return values


def test_check_cast_passes_equal_bits_and_repeats_the_evidence(lastbit, values):
    np.save("got.npy", values.astype("f2"))
    assert lastbit.json("check cast x.npy --to f16 --got got.npy")["verdict"] == "exact"
    assert "recorded" in lastbit.run("check cast x.npy --to f16 --got got.npy --like cuda").stdout
    np.save("got.npy", values.clip(-448, 448).astype(E4M3))
    assert (
        "never compared with a GPU"
        in lastbit.run("check cast x.npy --to e4m3 --got got.npy --like cuda").stdout
    )


@pytest.mark.parametrize(
    ("arguments", "convert", "cause"),
    [
        ("--to bf16", lambda x: (x.view("u4") >> 16).astype("u2"), "--round rz"),
        ("--to e4m3", lambda x: x.clip(-448, 448).astype(E4M3), "--overflow saturate"),
        ("--to e4m3", lambda x: x.astype(E4M3), "--like torch@2.12"),
        ("--to e5m2", lambda x: x.astype("f2").astype(ml_dtypes.float8_e5m2), "by way of f16"),
        ("--to s32", lambda x: x.astype("i4"), "--round rz"),
        ("--to f16", lambda x: np.sin(x * 1e3).astype("f2"), "no single change"),
        ("--to f16", lambda x: -x.astype("f2"), "constant-factor"),
    ],
)
def test_check_cast_names_what_gives_the_wrong_bits(lastbit, values, arguments, convert, cause):
    np.save("got.npy", convert(values))
    report = lastbit.json(f"check cast x.npy --got got.npy {arguments}", 1)
    assert report["verdict"] == "wrong"
    assert cause in (str(report["causes"][0]) if report["causes"] else report["reason"])


def test_a_stochastic_cast_is_exact_with_its_bits_and_plausible_without(lastbit, values):
    stochastic = "x.npy --to bf16 --round stochastic"
    lastbit.run(f"cast {stochastic} --seed 5 -o got.npy")
    assert lastbit.json(f"check cast {stochastic} --seed 5 --got got.npy")["verdict"] == "exact"
    assert lastbit.json(f"check cast {stochastic} --seed 6 --got got.npy", 1)["verdict"] == "wrong"
    assert lastbit.json(f"check cast {stochastic} --got got.npy", 1)["verdict"] == "plausible"
    got = np.load("got.npy")
    got[3, 4] += 2
    np.save("got.npy", got)
    report = lastbit.json(f"check cast {stochastic} --got got.npy --accept plausible", 1)
    assert (report["verdict"], report["mismatches"]) == ("wrong", 1)


@pytest.mark.parametrize("to", ["binary8p4se", "binary8p1se", "e5m3b12ieee"])
@pytest.mark.parametrize("overflow", ["nonfinite", "propagate"])
def test_gemm_writes_and_judges_spelled_formats(lastbit, values, to, overflow):
    np.save("a.npy", (values / 50).astype("f2"))
    gemm = "gemm a.npy a.npy --transpose-b --arch"
    output = f"--out-format {to} --out-overflow {overflow}"
    lastbit.run(f"{gemm} sm80 -o wide.npy")
    lastbit.run(f"{gemm} sm80 -o got.npy {output}")
    lastbit.run(f"check cast wide.npy --to {to} --overflow {overflow} --got got.npy")
    lastbit.run(f"check {gemm} sm90 {output} --got got.npy --accept plausible")
    got = np.load("got.npy")
    got[1, 2] ^= 4
    np.save("got.npy", got)
    assert lastbit.json(f"check {gemm} sm90 {output} --got got.npy", 1)["verdict"] == "wrong"
    lastbit.refuses(f"{gemm} sm80 -o got.npy --out-format e8m0", "a sign and a zero")


def test_unsigned_words_need_their_format_named(lastbit):
    np.save("x.npy", np.array([0x38, 0x0F], "u1"))
    lastbit.refuses("cast x.npy -o y.npy --to f32", "--format e4m3 or --format u8")
    lastbit.refuses("cast x.npy -o y.npy --to f32 --format s4", "s4 has 4 bits")
    lastbit.run("cast x.npy -o y.npy --to f32 --format u8")
    assert np.load("y.npy").tolist() == [56, 15]
    np.save("x.npy", np.array([-8, 7], "i1"))
    lastbit.run("cast x.npy -o y.npy --to s4")
    assert np.load("y.npy").view(ml_dtypes.int4).tolist() == [-8, 7]


def test_formats_shows_limits_names_and_codes(lastbit):
    rows = {line.split()[0]: line.split()[1:] for line in lastbit.run("formats").stdout.splitlines() if line}
    assert rows["e4m3"] == ["1/4/3", "7", "-448", "448", "0.015625", "0.001953125", "-", "7f", "80"]
    assert rows["e8m0"] == ["0/8/0", "127", "2^-127", "2^127", "2^-127", "-", "-", "ff", "-"]
    assert rows["s64"][2:4] == [str(-(2**63)), str(2**63 - 1)]
    assert "float8_e4m3fn" in lastbit.run("formats F8_E4M3").stdout
    codes = [line.split() for line in lastbit.run("formats e3m2 --codes").stdout.splitlines()[1:]]
    wanted = np.arange(64, dtype="u1").view(ml_dtypes.float6_e3m2fn).astype(float)
    assert [(int(code, 16), float(value)) for code, value in codes] == list(enumerate(wanted))
    assert "2^16382" in lastbit.run("formats binary16p1se").stdout
    lastbit.refuses("formats f32 --codes", "up to 16 bits")
    lastbit.refuses("formats fp8", "ambiguous")
