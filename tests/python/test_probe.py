"""Probing of kernels that are written in NumPy, and of the model in every format and order."""

import hashlib
import itertools
import json

import lastbit as lb
import ml_dtypes
import numpy as np
import pytest

M, N, K = SHAPE = 24, 40, 200
BF16 = ml_dtypes.bfloat16


def widened(kernel, out=np.float32):
    return lambda *operands: kernel(*(x.astype(np.float32) for x in operands)).astype(out)


def assert_first_cause(result, id, *phrases):
    assert not result
    assert result.causes[0].id == id, str(result)
    for phrase in phrases:
        assert phrase in result.causes[0].message, str(result)


def changed(x, where, value):
    x = x.copy()
    x[where] = value
    return x


def strided(x, strides, offset=0, beyond=0.0):
    """`x` as it is read with other strides, in a buffer that goes on."""
    memory = np.concatenate([x.ravel(), np.full(4 * x.size, beyond, x.dtype)])
    return memory[offset + sum(i * s for i, s in zip(np.indices(x.shape), strides, strict=True))]


def stored_with_pitch(d, pitch):
    memory = np.zeros(2 * d.size, d.dtype)
    memory[np.arange(len(d))[:, None] * pitch + np.arange(d.shape[1])] = d
    return memory[: d.size].reshape(d.shape)


def on_terms(a, b, of_a, of_b=None):
    return a[:, of_a] @ b[of_a if of_b is None else of_b]


def in_tile(a, b, other):
    return changed(a @ b, np.s_[8:16, 32:], other[8:16, 32:])


k = np.arange(K)
STALE = np.where(k // 32 == 3, k - 32, k)
JUNK = np.random.default_rng(1).standard_normal((8, N)).astype(np.float32)

GEMM_FAULTS = {
    "tail": (lambda a, b: on_terms(a, b, k[:192]), "missing-terms", "k = 192 to 199", "every output"),
    "one term": (lambda a, b: on_terms(a, b, k[k != 77]), "missing-terms", "k = 77 (1 in all)"),
    "every tile": (lambda a, b: on_terms(a, b, k[k % 40 < 32]), "missing-terms", "k mod 40 = 32 to 39"),
    "one tile": (
        lambda a, b: in_tile(a, b, on_terms(a, b, np.r_[:70, 101:K])),
        *("missing-terms", "row = 8 to 15; column = 32 to 39", "k = 70 to 100"),
    ),
    "overlap": (lambda a, b: on_terms(a, b, np.r_[:112, 96:K]), "repeated-terms", "k = 96 to 111"),
    "stale stage": (lambda a, b: on_terms(a, b, STALE), "stale-terms", "k = 64 to 95", "k = 96 to 127"),
    "stale A": (
        lambda a, b: on_terms(a, b, STALE, k),
        "stale-terms",
        "A is read",
        "k = 64 to 95 in place of 96 to 127",
    ),
    "stale B": (
        lambda a, b: on_terms(a, b, k, STALE),
        "stale-terms",
        "B is read",
        "k = 64 to 95 in place of 96 to 127",
    ),
    "k swizzled": (lambda a, b: on_terms(a, b, k, k[::-1]), "permuted-operand", "199 - k for k"),
    "rows": (lambda a, b: (a @ b)[np.arange(M) ^ 2], "permuted-output", "row XOR 2"),
    "columns": (lambda a, b: (a @ b)[:, ::-1], "permuted-output", "column 39 in place of column 0"),
    "row modulo": (lambda a, b: a[np.arange(M) % 16] @ b, "permuted-operand", "row mod 16"),
    "swizzle by row": (
        lambda a, b: np.take_along_axis(a, k ^ np.arange(M)[:, None] % 8, 1) @ b,
        *("permuted-operand", "A is read", "k XOR (row mod 8)"),
    ),
    "lda": (lambda a, b: strided(a, (208, 1)) @ b, "wrong-stride", "A is read", "208 and not 200"),
    "short ldb": (lambda a, b: a @ strided(b, (32, 1)), "wrong-stride", "B is read", "32 and not 40"),
    "long ldb": (lambda a, b: a @ strided(b, (48, 1), beyond=0.3), "wrong-stride", "48 and not 40"),
    "ldd": (lambda a, b: stored_with_pitch(a @ b, 48), "wrong-stride", "D is written", "48 and not 40"),
    "offset": (lambda a, b: strided(a, (K, 1), 3) @ b, "wrong-stride", "A is read", "offset of 3"),
    "A turned": (lambda a, b: a.reshape(K, M).T @ b, "transposed", "A is read", "[k,row]"),
    "B turned": (lambda a, b: a @ b.reshape(N, K).T, "transposed", "B is read", "[column,k]"),
    "D turned": (lambda a, b: (a @ b).T.reshape(M, N), "transposed", "D is written", "[column,row]"),
    "past B": (lambda a, b: strided(a, (K, 1), K)[:, :8] @ JUNK + a @ b, "extra-terms", "memory outside B"),
    "next row": (
        lambda a, b: a @ b + strided(a, (K, 1), K)[:, :8] @ strided(b, (N, 1), 1)[:8],
        *("extra-terms", "k = 0 to 7"),
    ),
    "not cleared": (lambda a, b: a @ b + JUNK[0], "extra-terms", "all-zero inputs"),
    "unwritten": (lambda a, b: changed(a @ b, np.s_[16:], np.nan), "bad-region", "row = 16 to 23"),
    "factor": (lambda a, b: a @ b / 2, "constant-factor", "0.5 times"),
    "relu": (lambda a, b: np.maximum(a @ b, 0), "not-linear", "any linear map", "by -1"),
    "square": (lambda a, b: (a * abs(a)) @ b, "not-linear", "A is multiplied by 2"),
}


@pytest.mark.parametrize(("format", "out"), [("bf16", BF16), ("e2m1", np.float32)])
@pytest.mark.parametrize("fault", GEMM_FAULTS)
def test_a_faulty_gemm(fault, format, out):
    kernel, *cause = GEMM_FAULTS[fault]
    result = lb.probe_gemm(widened(kernel, out), SHAPE, format=format)
    assert_first_cause(result, *cause)
    assert len(result.causes) == 1 or cause[0] == "wrong-stride", str(result)


def test_the_terms_are_those_that_the_kernel_sums():
    result = lb.probe_gemm(widened(lambda a, b: on_terms(a, b, k, k ^ 1)[::-1]), SHAPE, format="f16")
    (row_of_a, k_of_a), (k_of_b, column_of_b), (row, column) = (
        np.divmod(indices, width) for indices, width in zip(result.terms.T, (K, N, N), strict=True)
    )
    assert (row_of_a == M - 1 - row).all()
    assert (column_of_b == column).all()
    assert (k_of_b == k_of_a ^ 1).all()
    assert (len(set(k_of_a)), len(set(result.terms[:, 2]))) == (K, M * N)


def test_two_faults():
    result = lb.probe_gemm(widened(lambda a, b: on_terms(a, b, k[:192])[::-1]), SHAPE, format="f16")
    assert [cause.id for cause in result.causes] == ["permuted-output", "missing-terms"]
    assert "k = 192 to 199" in result.causes[1].message


def test_stored_transposes():
    options = dict(format="e4m3", transpose_a=True, transpose_b=True)
    assert lb.probe_gemm(widened(lambda a, b: a.T @ b.T), SHAPE, **options)
    result = lb.probe_gemm(widened(lambda a, b: a.T @ b.reshape(K, N)), SHAPE, **options)
    assert_first_cause(result, "transposed", "B is read", "[k,column], and not [column,k]")


@pytest.mark.parametrize("order", [[1, 0, 3, 2, 5, 4, 7, 6], [0, 2, 4, 6, 1, 3, 5, 7]])
def test_nibbles(order):
    along_k = widened(lambda a, b: a @ b.reshape(-1, 8, N)[:, order].reshape(K, N))
    along_n = widened(lambda a, b: a @ b.reshape(K, -1, 8)[..., order].reshape(K, N))
    for kernel, axis in (along_k, "k"), (along_n, "column"):
        result = lb.probe_gemm(kernel, SHAPE, format="f16", b_format="u4")
        assert_first_cause(result, "nibble-order", "B is read", f"{axis} {order[1]} in place of {axis} 1")


def test_a_zero_point():
    result = lb.probe_gemm(widened(lambda a, b: a @ (b - 8)), SHAPE, format="f16", b_format="u4")
    assert_first_cause(result, "zero-point", "-8 is added to each element of B")


def test_a_run_is_placed_in_a_product_of_one_element():
    kernel = widened(lambda a, b: on_terms(a, b, np.r_[:1984]))
    result = lb.probe_gemm(kernel, (1, 1, 2000), format="bf16")
    assert_first_cause(result, "missing-terms", "1999")
    assert "only about" in result.warnings[0]


def test_what_depends_on_earlier_calls():
    kept = {}
    random = np.random.default_rng(2)

    def never_cleared(a, b):
        kept["d"] = kept.get("d", 0) + a @ b
        return kept["d"]

    def tile_of_the_last_call(a, b):
        read, kept["a"] = changed(a, np.s_[:, 64:96], kept.get("a", a)[:, 64:96]), a
        return read @ b

    for kernel, *cause in [
        (never_cleared, "stale-terms", "the call before"),
        (tile_of_the_last_call, "stale-terms", "after another call"),
        (lambda a, b: a @ b + random.random((M, N)), "stale-terms", "not cleared"),
        (lambda a, b: in_tile(a, b, random.random((M, N))), "bad-region", "row = 8 to 15; column = 32 to 39"),
    ]:
        assert_first_cause(lb.probe_gemm(widened(kernel), SHAPE, format="f16"), *cause)


def scaled(a, b, scale_a, scale_b):
    return (a * scale_a.repeat(32, 1)) @ (b * scale_b.repeat(32, 0))


def swizzled(scales):
    return scales.reshape(4, 32, -1, 4).transpose(2, 1, 0, 3).reshape(scales.shape)


@pytest.mark.parametrize(
    ("scales", "cause"),
    [
        (lambda s, t: (s, t), None),
        (lambda s, t: (s, t[np.arange(8) // 2]), ("scale-index", "scale_b", "block 0 in place of block 1")),
        (lambda s, t: (np.roll(s, -1, 1), t), ("scale-index", "scale_a", "block 1 in place of block 0")),
        (lambda s, t: (s[np.arange(128) % 64], t), ("scale-index", "row 0 in place of row 64")),
        (lambda s, t: (s.reshape(8, 128).T, t), ("scale-layout", "scale_a", "[block,row]")),
        (lambda s, t: (swizzled(s), t), ("scale-layout", "scale_a", "swizzled")),
        (lambda s, t: (t.T, s.T), ("swapped-scales",)),
        (lambda s, t: (s, t * t), ("wrong-epilogue", "scale_b is applied twice")),
        (lambda s, t: (s * 0 + 1, t), ("wrong-epilogue", "scale_a has no effect")),
    ],
)
def test_block_scales(scales, cause):
    kernel = widened(lambda a, b, s, t: scaled(a, b, *scales(s, t)), BF16)
    result = lb.probe_gemm(kernel, (128, 128, 256), format="e2m1", scale_format="e8m0", scale_block=32)
    if cause:
        assert_first_cause(result, *cause)
    assert len(result.causes) == bool(cause), str(result)


def conv(x, w, pad=(1, 1), dilation=1, stride=1, **padding):
    x = np.pad(x, [(0, 0), (0, 0), pad, pad], **padding)
    windows = np.lib.stride_tricks.sliding_window_view(x, [2 * dilation + 1] * 2, (2, 3))
    return np.einsum("ncpqrs,kcrs->nkpq", windows[:, :, ::stride, ::stride, ::dilation, ::dilation], w)


def unmasked_rows(x, w):
    beside = strided(x, np.array(x.strides) // 4, 1)[..., -1:]
    return conv(np.concatenate([x, beside], 3), w)[..., :-1]


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (conv, None),
        (lambda x, w: conv(x, w, mode="edge"), ("wrong-padding", "repeats the border")),
        (lambda x, w: conv(x, w, mode="reflect"), ("wrong-padding", "mirrors")),
        (lambda x, w: conv(x, w, mode="wrap"), ("wrong-padding", "opposite side")),
        (lambda x, w: conv(x, w, constant_values=-3), ("wrong-padding", "holds -3")),
        (unmasked_rows, ("wrong-padding", "beside the row in memory")),
        (lambda x, w: conv(x, w, (0, 2)), ("wrong-padding", "along h is 0 and not 1")),
        (lambda x, w: conv(x, w, (2, 2), 2), ("wrong-stride", "dilation along w is 2 and not 1")),
        (lambda x, w: conv(x, w[..., ::-1]), ("transposed", "flipped along w")),
        (lambda x, w: conv(x, w.swapaxes(2, 3)), ("transposed", "W is read", "[filter,channel,s,r]")),
        (lambda x, w: conv(x.reshape(2, 6, 7, 12).transpose(0, 3, 1, 2), w), ("transposed", "X is read")),
        (lambda x, w: conv(x[:, :8], w[:, :8]), ("missing-terms", "W at channel = 8 to 11")),
        (lambda x, w: conv(x, changed(w, np.s_[..., 2, 2], 0)), ("missing-terms", "W at r = 2; s = 2")),
        (lambda x, w: conv(changed(x, np.s_[..., 6], 0), w), ("missing-terms", "X at w = 6")),
        (
            lambda x, w: conv(x[:, np.arange(12) ^ 1], w),
            ("permuted-operand", "channel 1 in place of channel 0"),
        ),
        (lambda x, w: conv(x[[0, 0]], w), ("wrong-stride", "X is read", "0 and not 504 along image")),
    ],
)
def test_a_convolution(kernel, cause):
    result = lb.probe_conv(widened(kernel, BF16), (2, 12, 6, 7), (5, 12, 3, 3), format="bf16", pad=1)
    if cause:
        assert_first_cause(result, *cause)
    assert len(result.causes) == bool(cause), str(result)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize(
    ("shapes", "geometry"),
    [
        (((2, 6, 9), (4, 3, 3)), dict(groups=2, stride=2, pad=(2, 1), dilation=2)),
        (((1, 2, 4, 5, 3), (3, 2, 2, 3, 1)), dict(pad=1)),
        (((2, 4, 3, 4), (4, 3, 3, 2)), dict(direction="dgrad", groups=2, stride=(2, 3), pad=(1, 0))),
        (((2, 6, 7, 8), (2, 4, 4, 4)), dict(direction="wgrad", groups=2, stride=2, pad=1, size=3)),
    ],
)
def test_every_kind_of_convolution(shapes, geometry, layout):
    if layout == "nhwc":
        shapes = [(shape[0], *shape[2:], shape[1]) for shape in shapes]
    options = dict(format="f16", layout=layout, **geometry)
    result = lb.probe_conv(lambda x, w: lb.conv(x, w, arch="a100", **options), *shapes, **options)
    assert result, str(result)
    last = -1 if layout == "nchw" else -2
    result = lb.probe_conv(
        lambda x, w: lb.conv(np.flip(x, last), w, arch="a100", **options), *shapes, **options
    )
    assert result.causes[0].id in ("permuted-operand", "permuted-output"), str(result)


def test_no_unit_shows_a_difference():
    """Nor does any order: each unit sums in slices, whose partial sums are kept in bf16."""
    outputs = itertools.cycle(["bf16", "f16", "e4m3", "f32", "e5m2"])
    units = {
        (u.arithmetic, u.a_format, u.b_format, u.acc_format, u.scale_block): u
        for u in lb.units()
        if not u.sparse_group
    }
    probed = 0
    for unit in units.values():
        if unit.a_format != unit.b_format or unit.a_format == "b1":
            continue
        model = dict(arch=unit.arch, instruction=unit.instruction, acc_format=unit.acc_format, threads=1)
        options = dict(format=unit.a_format, out_format="s32")
        if unit.acc_format != "s32":
            options["out_format"] = next(outputs)
            model |= dict(split_k=2, split_k_format="bf16")
        scales = (
            dict(scale_format=unit.scale_format, scale_block=unit.scale_block) if unit.scale_block else {}
        )

        def kernel(a, b, scale_a=None, scale_b=None, keywords=model | options | scales):
            return lb.gemm(a, b, scale_a=scale_a, scale_b=scale_b, **keywords)

        result = lb.probe_gemm(
            kernel, (9, 16, 64 if options["out_format"][0] == "e" else 288), **options, **scales
        )
        assert result, f"{unit.name}: {result}"
        probed += 1
    assert probed > 30


@pytest.mark.parametrize("out", ["bf16", "e4m3", "e2m1", "s8"])
def test_every_partial_sum_fits_the_output(out):
    def kernel(a, b):
        sums = abs(a.astype(np.float32)) @ abs(b.astype(np.float32))
        assert sums.max() <= {"bf16": 256, "e4m3": 16, "e2m1": 4, "s8": 127}[out]
        return lb.cast(a.astype(np.float32) @ b.astype(np.float32), out)

    assert lb.probe_gemm(kernel, (8, 16, 3000 if out == "bf16" else 300), format="s8")


def test_the_calls_are_few():
    for shape, format, most in [((64, 64, 512), "bf16", 130), ((8, 16, 14336), "e4m3", 500)]:
        result = lb.probe_gemm(widened(np.matmul), shape, format=format)
        assert result
        assert result.calls <= most


def test_casts_and_operations():
    options = dict(shape=(6, 64), format="f32")
    pairs = np.arange(64) ^ 1
    assert lb.probe_cast(lambda x: lb.cast(x, "e2m1", round="rz"), to="e2m1", **options)
    result = lb.probe_cast(lambda x: lb.cast(x, "e2m1")[:, pairs], to="e2m1", **options)
    assert_first_cause(result, "nibble-order", "column 1 in place of column 0")
    result = lb.probe_cast(lambda x: x.T.reshape(6, 64).astype("f2"), to="f16", **options)
    assert_first_cause(result, "transposed")
    result = lb.probe_op(lambda a, b: a + b[0], "add", **options)
    assert_first_cause(result, "wrong-stride", "B is read", "0 and not 64")
    result = lb.probe_op(lambda a, b: changed(a * b, np.s_[:, 60:], 0), "mul", **options)
    assert_first_cause(result, "bad-region", "column = 60 to 63")
    assert_first_cause(lb.probe_op(np.subtract, "add", **options), "bad-region", "not the add")
    for name, function in dict(div=np.divide, exp=np.exp, max=np.maximum, sqrt=np.sqrt, lt=np.less).items():
        assert lb.probe_op(function, name, **options), name
    assert lb.probe_op(np.subtract, "sub", 300, format="u8")


HUNT = dict(format="f16", arch="a100", patterns="normal")


def drops_the_tail(a, b, **more):
    terms = len(b) // 32 * 32 or 32
    return lb.gemm(a[:, :terms], b[:terms], arch="a100", **more)


def test_a_hunt_probes_what_fails():
    calls = []

    def kernel(a, b):
        calls.append(a.shape)
        return drops_the_tail(a, b)

    result = lb.hunt(kernel, **HUNT)
    assert_first_cause(result.probe, "missing-terms", "every output", f"{calls[-1][1] - 1} (")
    assert str(result.probe) in str(result)
    assert result.calls == len(calls)
    without = lb.hunt(kernel, **HUNT, probe=False)
    assert without.probe is None
    assert without.calls <= result.calls - result.probe.calls
    brief = lb.hunt(kernel, **HUNT, shrink_calls=20)
    assert brief.calls <= brief.trials + 20
    assert "shrink_calls" in brief.not_probed


def test_a_hunt_probes_scales_and_convolutions():
    def kernel(a, b, scale_a, scale_b):
        return lb.gemm(a, b, scale_a=scale_a, scale_b=scale_b[::-1], arch="b200")

    result = lb.hunt(
        kernel, format="e4m3", scale_format="e8m0", scale_block=32, arch="b200", patterns="normal"
    )
    assert_first_cause(result.probe, "scale-index", "scale_b", "in place of block 0")
    result = lb.hunt(lambda x, w: lb.conv(x, w[:, :, ::-1], arch="a100", pad=1), "conv", pad=1, **HUNT)
    assert_first_cause(result.probe, "transposed", "flipped along h")


def test_a_hunt_survives_what_probing_cannot_do():
    def refusing(error):
        def kernel(a, b):
            if not a.any() and (b == 1).all() and b.size > 500:
                raise error
            return drops_the_tail(a, b)

        return lb.hunt(kernel, **HUNT, largest=(8, 16, 40), multiple=(8, 16, 40))

    result = refusing(ValueError("too easy"))
    assert result.counterexample
    assert "Not probed: the function refused a probe: ValueError: too easy." in str(result)
    with pytest.raises(KeyboardInterrupt):
        refusing(KeyboardInterrupt())
    result = lb.hunt(lambda a, b: drops_the_tail(a, b, alpha=3), alpha=3, **HUNT)
    assert (result.probe, "epilogue" in result.not_probed) == (None, True)
    result = lb.hunt(lambda a, b: lb.gemm(a, b, arch="h100"), **HUNT)
    assert "no element is out of place" in str(result)


def test_stored_probes_keep_their_bits(tmp_path):
    """A folder holds only the options, so other inputs need another version of the manifest."""
    digest = hashlib.sha256()
    for op, options in {
        "gemm": dict(shape=(9, 5, 70), format="e2m1", out_format="f16", scale_format="ue4m3", scale_block=16),
        "conv": dict(shape=(1, 4, 5, 5), w_shape=(3, 4, 3, 3), format="f16", out_format="e4m3", pad=1),
        "fma": dict(shape=(7, 9), format="bf16"),
    }.items():
        calls = lb.write_probes(tmp_path / op, op, raw=True, **options)
        manifest = json.loads((tmp_path / op / "probes.json").read_text())
        assert len(manifest["calls"]) == calls
        for call in manifest["calls"]:
            digest.update(b"".join((tmp_path / op / name).read_bytes() for name in call["inputs"]))
        with pytest.raises(lb.InputError, match=f"lacks {calls} of"):
            lb.read_probes(tmp_path / op)
    assert (manifest["lastbit_probes"], digest.hexdigest()[:16]) == (1, "7825fd526d321345")


def gemm_probe(shape=SHAPE, function=np.matmul, **options):
    return lb.probe_gemm(function, shape, **{"format": "f32", **options})


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: gemm_probe(function=SHAPE), TypeError, "function comes first"),
        (lambda: gemm_probe(format=None), TypeError, "keyword format"),
        (lambda: gemm_probe(arch="h100"), TypeError, "unknown keyword"),
        (lambda: gemm_probe((4, 4)), lb.InputError, "M, N and K"),
        (lambda: gemm_probe((4, 0, 4)), lb.InputError, "at least 1"),
        (lambda: gemm_probe((4, 4, 2**60)), lb.InputError, "2\\^"),
        (lambda: gemm_probe((4096, 4096, 4096)), lb.InputError, "smaller shape"),
        (lambda: gemm_probe((4096, 4096, 16)), lb.InputError, "smaller shape"),
        (lambda: gemm_probe((1, 1, 2**24)), lb.InputError, "2,000 calls"),
        (lambda: gemm_probe(format="e8m0"), lb.InputError, "cannot probe in e8m0"),
        (lambda: gemm_probe(scale_block=32), lb.InputError, "scale-format"),
        (lambda: gemm_probe(function=lambda a, b: a), lb.InputError, "mismatched shapes"),
        (lambda: gemm_probe(function=lambda a, b: None), TypeError, "returned None"),
        (lambda: gemm_probe(function=lambda a, b: (a @ b).view("u4")), lb.InputError, "bit patterns"),
        (lambda: gemm_probe(function=lambda a, b: 1 // 0), ZeroDivisionError, "zero"),
        (lambda: lb.probe_conv(conv, (1, 4, 5, 5), (3, 5, 3, 3), format="f16"), lb.InputError, "mismatched"),
        (lambda: lb.probe_op(np.add, "plus", 8, format="f16"), lb.InputError, "plus"),
    ],
)
def test_bad_calls_name_their_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()
