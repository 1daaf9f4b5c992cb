"""`lastbit cast` against the libraries that it claims to equal."""

import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import pytest
from gfloat import Domain, RoundMode, Signedness

# Hundreds of runs are slow under the sanitizers, which see the same code in cast_test.cpp.
pytestmark = [pytest.mark.filterwarnings("ignore::RuntimeWarning"), pytest.mark.usefixtures("release_build")]

NARROW = [
    "float16",
    "bfloat16",
    *(f"float8_{name}" for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu")),
]
ML_DTYPES_ONLY = [
    f"float{name}" for name in ("8_e4m3b11fnuz", "8_e4m3", "8_e3m4", "6_e3m2fn", "6_e2m3fn", "4_e2m1fn")
]
WIDE = ["float64", "float32", "int64", "int32"]


def dtype_of(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def bits_of(array):
    return array.view(f"u{array.itemsize}")


def telling_codes(name):
    """Every code of a narrow type; of a wide one, each top part followed by bits at or next to a tie."""
    dtype = dtype_of(name)
    word = np.dtype(f"u{dtype.itemsize}")
    if dtype.itemsize <= 2:
        return np.arange(1 << ml_dtypes.finfo(dtype).bits).astype(word)
    if name == "float64":
        singles = bits_of(telling_codes("float32").view("f4").astype("f8"))
        return np.concatenate([singles[::2], singles[::4] + 1, singles[::4] - 1])
    random = np.random.default_rng(1)
    if "int" in name:
        spread = random.integers(-2048, 2048, 1 << 14) << random.integers(0, 8 * word.itemsize - 12, 1 << 14)
        return (spread + random.integers(-1, 2, 1 << 14)).astype(word)
    tops = np.arange(1 << 16, dtype=word) << 16
    return np.append(tops, tops + random.choice([1, 0x1000, 0x8000, 0x8001, 0xFFFF], tops.size).astype(word))


def miscasts(lastbit, codes, arguments, wanted):
    np.save("x.npy", codes)
    lastbit.run(f"cast x.npy -o y.npy {arguments}")
    got = bits_of(np.load("y.npy"))
    wrong = np.flatnonzero(got != wanted)[:2]
    return "".join(f"{arguments}: {bits_of(codes)[i]:x} gives {got[i]:x}, not {wanted[i]:x}\n" for i in wrong)


@pytest.mark.parametrize("source", WIDE + NARROW + ML_DTYPES_ONLY)
def test_the_ml_dtypes_profile_equals_ml_dtypes(lastbit, source):
    codes, wrong = telling_codes(source), ""
    like = "ml_dtypes@" + ml_dtypes.__version__
    for target in WIDE[:2] + NARROW + ML_DTYPES_ONLY:
        if np.can_cast(dtype_of(source), dtype_of(target), "unsafe"):
            wanted = bits_of(codes.view(dtype_of(source)).astype(dtype_of(target)))
            wrong += miscasts(lastbit, codes, f"--format {source} --to {target} --like {like}", wanted)
    assert not wrong, wrong


@pytest.mark.parametrize("target", ["int2", "uint2", "int4", "uint4", "int8", "uint16"])
def test_the_ml_dtypes_profile_wraps_integers_and_truncates_floats(lastbit, target):
    info = ml_dtypes.iinfo(dtype_of(target))
    for values in np.arange(-300, 300, dtype="i4"), np.linspace(info.min, info.max, 1001, dtype="f4"):
        wanted = bits_of(values.astype(dtype_of(target)))
        assert not miscasts(lastbit, values, f"--to {target} --like ml_dtypes", wanted)


@pytest.mark.parametrize("source", WIDE + NARROW)
def test_the_torch_profile_equals_pytorch(lastbit, torch, source):
    codes, wrong = telling_codes(source), ""
    values = torch.from_numpy(codes).view(getattr(torch, source))
    like = "torch@" + torch.__version__.split("+")[0]
    for target in WIDE[:2] + NARROW:
        wanted = values.to(getattr(torch, target)).view(torch.uint8).numpy().view(dtype_of(target))
        wrong += miscasts(lastbit, codes, f"--format {source} --to {target} --like {like}", bits_of(wanted))
    assert not wrong, wrong


def p3109(name):
    width, precision = map(int, name[6:-2].split("p"))
    signedness = Signedness.Signed if name[-2] == "s" else Signedness.Unsigned
    domain = Domain.Extended if name[-1] == "e" else Domain.Finite
    return gfloat.formats.format_info_p3109(width, precision, signedness, domain)


def p3109_names(width):
    kinds = [(precision, kind) for precision in range(1, width + 1) for kind in ("se", "sf", "ue", "uf")]
    return [
        f"binary{width}p{precision}{kind}" for precision, kind in kinds if precision < width or kind[0] == "u"
    ]


def p3109_values(info):
    return np.array([gfloat.decode_float(info, code).fval for code in range(1 << info.k)])


def around_every_value(info, parts):
    """Each gap in that many parts, doubles close to those, and what lies beyond. gfloat has no result for a
    negative number in an unsigned format."""
    values = p3109_values(info)
    steps = np.append(np.unique(np.abs(values[np.isfinite(values)])), [info.max * 2, info.max * 8])
    points = np.linspace(steps[:-1], steps[1:], parts, endpoint=False).ravel()[1:]
    points = np.concatenate([points, points * (1 + 2**-30), points * (1 - 2**-30), [0, np.inf, np.nan]])
    return np.concatenate([points, -points]) if info.is_signed else points


def gfloat_codes(info, points, *arguments):
    rounded = [gfloat.round_float(info, point, *arguments) for point in points.tolist()]
    values = p3109_values(info)
    order = np.argsort(values)
    return order[np.searchsorted(values[order], rounded)]


MODES = {
    "rne": RoundMode.TiesToEven,
    "rna": RoundMode.TiesToAway,
    "rz": RoundMode.TowardZero,
    "ru": RoundMode.TowardPositive,
    "rd": RoundMode.TowardNegative,
}


@pytest.mark.parametrize("width", [3, 4, 5, 6, 7, 8, 10])
def test_p3109_equals_gfloat(lastbit, width):
    for number, name in enumerate(p3109_names(width)[:: 1 if width <= 8 else 5]):
        info = p3109(name)
        np.save("codes.npy", np.arange(1 << width, dtype="u1" if width <= 8 else "u2"))
        lastbit.run(f"cast codes.npy --format {name} --to f64 -o values.npy")
        np.testing.assert_array_equal(np.load("values.npy"), p3109_values(info), name)
        points = around_every_value(info, 2)
        # Each format takes two turns, so that each kind meets every mode and both policies.
        for turn in (number, number + 2):
            mode, saturate = list(MODES)[turn % 5], turn % 3 == 0
            arguments = f"--to {name} --round {mode} --overflow {'saturate' if saturate else 'nonfinite'}"
            assert not miscasts(lastbit, points, arguments, gfloat_codes(info, points, MODES[mode], saturate))


@pytest.mark.parametrize("name", ["binary4p2se", "binary4p1uf", "binary5p3sf"])
@pytest.mark.parametrize(
    ("variant", "mode"),
    [
        ("p3109a", RoundMode.StochasticFastest),
        ("p3109b", RoundMode.StochasticFast),
        ("p3109c", RoundMode.Stochastic),
    ],
)
def test_stochastic_rounding_equals_gfloat_for_every_random_value(lastbit, name, variant, mode):
    info = p3109(name)
    points = around_every_value(info, 16)
    wanted = np.concatenate([gfloat_codes(info, points, mode, False, word, 2) for word in range(4)])
    np.save("r.npy", np.arange(4, dtype="u1").repeat(points.size))
    arguments = f"--to {name} --round stochastic --stochastic {variant} --random r.npy --random-bits 2"
    assert not miscasts(lastbit, np.tile(points, 4), arguments, wanted)
