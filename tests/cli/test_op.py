import ml_dtypes
import numpy as np
import pytest


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"])
def test_the_ml_dtypes_profile_equals_ml_dtypes_on_every_pair(lastbit, dtype):
    codes = np.arange(256, dtype="u1")
    np.save("a.npy", codes[:, None])
    np.save("b.npy", codes)
    b = codes.view(getattr(ml_dtypes, dtype))
    a = b[:, None]
    for name, function in [("add", np.add), ("sub", np.subtract), ("mul", np.multiply), ("div", np.divide)]:
        lastbit.run(f"op {name} a.npy b.npy --format {dtype} --like ml_dtypes -o d.npy")
        got = np.load("d.npy").view(b.dtype)
        with np.errstate(all="ignore"):
            want = function(a, b)
            # The sign of a NaN follows the processor and the compiler.
            assert ((got.view("u1") == want.view("u1")) | (np.isnan(got) & np.isnan(want))).all()


def test_operands_broadcast_and_integers_keep_their_type(lastbit):
    a, b = np.arange(-6, 6, dtype="i2").reshape(4, 1, 3), np.array([[5], [-3]], "i2")
    np.save("a.npy", a)
    b.tofile("b.bin")
    lastbit.run("op rem a.npy b.bin --b-format s16 --b-shape 2x1 -o d.npy")
    np.testing.assert_array_equal(np.load("d.npy"), np.fmod(a, b), strict=True)
    np.save("got.npy", np.mod(a, b))
    report = lastbit.json("check op rem a.npy b.bin --b-format s16 --b-shape 2x1 --got got.npy", status=1)
    assert (report["op"], report["mismatches"]) == ("op", (np.mod(a, b) != np.fmod(a, b)).sum())


def test_a_comparison_gives_zeros_and_ones(lastbit):
    a, b = np.array([1, np.nan, 3], "f2"), np.array([1, 2, 2], "f4")
    np.save("a.npy", a)
    np.save("b.npy", b)
    np.save("got.npy", (a != b).view("u1"))
    lastbit.run("check op neu a.npy b.npy --promote c++ --got got.npy")
    assert lastbit.json("check op ne a.npy b.npy --promote c++ --got got.npy", status=1)["mismatches"] == 1


def test_an_approximation_is_judged_by_its_bound(lastbit):
    x = np.linspace(-20, 20, 3000, dtype="f4")
    np.save("x.npy", x)
    near = np.exp(x.astype("f8")).astype("f4").view("u4")
    near[::2] += 2
    np.save("got.npy", near)
    assert "--bound" in lastbit.run("check op exp x.npy --got got.npy", status=1).stdout
    check = "check op exp x.npy --got got.npy --bound cuda --accept plausible"
    assert lastbit.json(check)["tolerance"]["largest_share"] == 1
    near[2500] += 1
    np.save("got.npy", near)
    report = lastbit.json(check, status=1)
    assert (report["verdict"], report["tolerance"]["beyond"], report["worst"][0]["index"]) == (
        "wrong",
        1,
        [2500],
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("op plus x.npy -o d.npy", "unknown operation"),
        ("op add x.npy -o d.npy", "takes 2 operands, not 1"),
        ("op add x.npy n.npy -o d.npy", "--promote"),
        ("op add x.npy n.npy --promote rust -o d.npy", "unknown promotion rule"),
        ("op neg x.npy --b-format f16 -o d.npy", "operand B"),
        ("op div n.npy n.npy -o d.npy", "element [0]: an integer division by zero"),
        ("op div x.npy x.npy --format e2m1 -o d.npy", "e2m1 has no NaN"),
        ("check op neg x.npy --got n.npy", "signed integers"),
        ("check op add x.npy x.npy --got x.npy --bound ptx --json r.json", "no ptx bound"),
    ],
)
def test_refusals(lastbit, arguments, cause):
    np.save("x.npy", np.arange(3, dtype="f4"))
    np.save("n.npy", np.arange(3, dtype="i4"))
    lastbit.refuses(arguments, cause)


def test_an_approximate_instruction_is_computed_and_judged(lastbit):
    np.linspace(-140, 3, 500, dtype="f4").tofile("x.bin")
    lastbit.run("op ex2.approx.ftz.f32 x.bin --a-shape 500 -o y.npy --arch sm89")
    report = lastbit.json("check op ex2.approx.ftz.f32 x.bin --a-shape 500 --got y.npy --arch rtx4090")
    assert report["profile"]["name"] == "ex2.approx.ftz.f32 on sm89"
    assert report["profile"]["evidence"]["level"] == "recorded"
    report = lastbit.json("check op ex2.approx.f32 x.bin --a-shape 500 --got y.npy --arch h100", status=1)
    assert report["causes"][0]["id"] == "flushed-subnormals"
    lastbit.refuses("op ex2.approx.f32 y.npy -o z.npy --arch mi300x", "name an NVIDIA GPU")
    lastbit.refuses("op tanh.approx.f32 y.npy -o z.npy --arch v100", "needs sm75")
