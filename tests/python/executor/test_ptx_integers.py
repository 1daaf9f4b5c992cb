"""Each integer instruction against the PTX ISA's definition, in Python's unbounded integers."""

import numpy as np
import pytest
from ptx_kernels import each, run

TYPES = ["u16", "s16", "u32", "s32", "u64", "s64"]


def dtype(type):
    return np.dtype(f"{'i' if type[0] == 's' else 'u'}{int(type[1:]) // 8}")


def numbers(type, seed):
    rng = np.random.default_rng(seed)
    if type == "count":
        return rng.choice([0, 1, 5, 15, 16, 31, 32, 33, 63, 64, 200, 257], 600).astype(np.uint32)
    bits = int(type[1:])
    edges = np.array([0, 1, 2, 2**bits - 1, 2 ** (bits - 1), 2 ** (bits - 1) - 1], np.uint64)
    spread = rng.integers(0, 2**bits, 600, np.uint64) >> rng.choice(
        np.array([0, 0, bits // 2], np.uint64), 600
    )
    return np.where(rng.random(600) < 0.3, rng.choice(edges, 600), spread).astype(dtype(type))


def check(instruction, result, types, define):
    operands = [numbers(type, seed) for seed, type in enumerate(types)]
    bits = int(result[1:])
    wanted = [int(define(*row)) % 2**bits for row in zip(*(x.tolist() for x in operands), strict=True)]
    assert each(instruction, f"u{bits // 8}", *operands).tolist() == wanted, instruction


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def clamp(value, type):
    limits = np.iinfo(dtype(type))
    return min(max(value, limits.min), limits.max)


@pytest.mark.parametrize("t", TYPES)
def test_arithmetic(t):
    bits = int(t[1:])
    for name, define in {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul.lo": lambda a, b: a * b,
        "mul.hi": lambda a, b: a * b >> bits,
        "min": min,
        "max": max,
        "div": lambda a, b: truncated(a, b) if b else -1,
        "rem": lambda a, b: a - b * truncated(a, b) if b else -1,
    }.items():
        check(f"{name}.{t}", t, [t, t], define)
    check(f"mad.lo.{t}", t, [t] * 3, lambda a, b, c: a * b + c)
    check(f"mad.hi.{t}", t, [t] * 3, lambda a, b, c: (a * b >> bits) + c)
    check(f"sad.{t}", t, [t] * 3, lambda a, b, c: abs(a - b) + c)
    check(f"shr.{t}", t, [t, "count"], lambda a, n: a >> n)
    check(f"shl.b{bits}", t, [t, "count"], lambda a, n: a << n)
    for name, define in {"lt": int.__lt__, "ge": int.__ge__, "eq": int.__eq__, "ne": int.__ne__}.items():
        check(f"set.{name}.u32.{t}", "u32", [t, t], lambda a, b, define=define: -define(a, b))
    if bits < 64:
        wide = f"{t[0]}{2 * bits}"
        check(f"mad.wide.{t}", wide, [t, t, wide], lambda a, b, c: a * b + c)
    if t[0] == "s":
        check(f"abs.{t}", t, [t], abs)
        check(f"neg.{t}", t, [t], lambda a: -a)
    for to in [*TYPES, "s8", "u8"]:
        check(f"cvt.{to}.{t}", to, [t], lambda a: a)
        check(f"cvt.sat.{to}.{t}", to, [t], lambda a, to=to: clamp(a, to))


def field(a, position, length, bits):
    position, length, is_signed = position % 256, length % 256, a < 0 or bits < 0
    bits = abs(bits)
    sign = is_signed and length > 0 and a >> min(position + length - 1, bits - 1) & 1
    return sum(
        (a >> position + i & 1 if i < length and position + i < bits else sign) << i for i in range(bits)
    )


@pytest.mark.parametrize("bits", [32, 64])
def test_fields_of_bits(bits):
    u, s = f"u{bits}", f"s{bits}"
    check(f"popc.b{bits}", "u32", [u], int.bit_count)
    check(f"clz.b{bits}", "u32", [u], lambda a: bits - a.bit_length())
    check(f"brev.b{bits}", u, [u], lambda a: int(f"{a:0{bits}b}"[::-1], 2))
    check(f"bfind.{s}", "u32", [s], lambda a: max(a, ~a).bit_length() - 1)
    check(f"bfind.shiftamt.{u}", "u32", [u], lambda a: bits - a.bit_length() if a else -1)
    check(f"bfe.{u}", u, [u, "count", "count"], lambda a, p, n: field(a, p, n, bits))
    check(f"bfe.{s}", s, [s, "count", "count"], lambda a, p, n: field(a, p, n, -bits))
    check(
        f"bfi.b{bits}",
        u,
        [u, u, "count", "count"],
        lambda a, b, p, n: b ^ (b ^ a << p % 256) & (2 ** (n % 256) - 1 << p % 256),
    )
    check(f"not.b{bits}", u, [u], lambda a: ~a)
    check(f"cnot.b{bits}", u, [u], lambda a: a == 0)
    for name in ("and", "or", "xor"):
        check(f"{name}.b{bits}", u, [u, u], getattr(int, f"__{name}__"))


def parts(word, bits, is_signed=False):
    return np.array([word % 2**32], np.uint32).view(f"{'i' if is_signed else 'u'}{bits // 8}").tolist()


def permuted(a, b, selectors):
    chosen = [((parts(a, 8) + parts(b, 8))[s & 7], s & 8) for s in selectors]
    return sum((255 * (byte >> 7) if sign else byte) << 8 * i for i, (byte, sign) in enumerate(chosen))


def test_words():
    u, s = "u32", "s32"
    check("prmt.b32", u, [u] * 3, lambda a, b, c: permuted(a, b, [c >> 4 * i for i in range(4)]))
    for mode, pick in {
        "f4e": lambda c, i: c + i,
        "b4e": lambda c, i: (c - i) % 8,
        "rc8": lambda c, i: c,
        "ecl": max,
        "ecr": min,
        "rc16": lambda c, i: c % 2 * 2 + i % 2,
    }.items():
        check(
            f"prmt.b32.{mode}",
            u,
            [u] * 3,
            lambda a, b, c, pick=pick: permuted(a, b, [pick(c % 4, i) for i in range(4)]),
        )
    check("lop3.b32 {0}, {1}, {2}, {3}, (0xf0 & 0xcc) ^ 0xaa", u, [u] * 3, lambda a, b, c: a & b ^ c)
    check("shf.l.wrap.b32", u, [u, u, "count"], lambda a, b, n: (b << 32 | a) << n % 32 >> 32)
    check("shf.r.clamp.b32", u, [u, u, "count"], lambda a, b, n: (b << 32 | a) >> min(n, 32))
    check("bmsk.clamp.b32", u, ["count", "count"], lambda p, n: 2**n - 1 << p)
    check("add.sat.s32", s, [s, s], lambda a, b: clamp(a + b, s))
    check("mul24.hi.u32", u, [u, u], lambda a, b: a % 2**24 * (b % 2**24) >> 16)
    check("dp4a.u32.s32", s, [u, s, s], lambda a, b, c: c + np.dot(parts(a, 8), parts(b, 8, True)))
    check("dp2a.hi.s32.u32", s, [s, u, s], lambda a, b, c: c + np.dot(parts(a, 16, True), parts(b, 8)[2:]))
    check(
        "max.relu.s16x2",
        u,
        [u, u],
        lambda a, b: np.dot(np.max([parts(a, 16, True), parts(b, 16, True), [0, 0]], 0), [1, 2**16]),
    )
    check(
        "cvt.pack.sat.s8.s32.b32",
        u,
        [s, s, u],
        lambda a, b, c: c << 16 | clamp(a, "s8") % 256 << 8 | clamp(b, "s8") % 256,
    )


def test_carries_join_words():
    split = "mov.b64 {{%r1, %r2}}, {1}; mov.b64 {{%r3, %r4}}, {2};"
    join = "; mov.b64 {0}, {{%r5, %r6}}"
    pair = ["u64", "u64"]
    check(split + "add.cc.u32 %r5, %r1, %r3; addc.u32 %r6, %r2, %r4" + join, "u64", pair, lambda a, b: a + b)
    check(split + "sub.cc.u32 %r5, %r1, %r3; subc.u32 %r6, %r2, %r4" + join, "u64", pair, lambda a, b: a - b)
    # The flag is the carry of adding the complement, as nvcc's division of 128 bits needs.
    flag = "sub.cc.u32 %r5, %r1, %r3; subc.cc.u32 %r6, %r2, %r4; addc.u32 %r5, 0, 0; mov.b32 %r6, 0"
    check(split + flag + join, "u64", pair, lambda a, b: int(a >= b))
    product = "mad.lo.cc.u32 %r5, %r1, %r2, %r3; madc.hi.u32 %r6, %r1, %r2, %r4"
    check(split + product + join, "u64", pair, lambda a, b: a % 2**32 * (a >> 32) + b)


@pytest.mark.parametrize(
    ("instruction", "wanted"),
    [
        ("shfl.sync.up.b32 %r0, %t, 3, 0x1800, -1", lambda t: t - 3 if t % 8 >= 3 else t),
        ("shfl.sync.down.b32 %r0, %t, 3, 0x181f, -1", lambda t: t + 3 if t % 8 < 5 else t),
        ("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1", lambda t: t ^ 5),
        ("shfl.sync.idx.b32 %r0, %t, 2, 0x101f, -1", lambda t: t // 16 * 16 + 2),
        ("setp.lt.u32 %q0, %t, 5; vote.sync.ballot.b32 %r0, !%q0, -1", lambda t: 2**32 - 32),
        ("setp.lt.u32 %q0, %t, 5; vote.sync.uni.pred %q1, %q0, -1; selp.b32 %r0, 1, 2, %q1", lambda t: 2),
        ("and.b32 %r1, %t, 24; match.any.sync.b32 %r0, %r1, -1", lambda t: 255 << (t & 24)),
        (
            "and.b32 %r1, %t, 16; shl.b32 %r1, 0xffff, %r1; redux.sync.add.u32 %r0, %t, %r1",
            lambda t: 120 + 16 * (t & 16),
        ),
        ("elect.sync _|%q0, -1; selp.b32 %r0, 1, 0, %q0", lambda t: t == 0),
        ("setp.lt.u32 %q0, %t, 5; bar.red.popc.u32 %r0, 0, %q0", lambda t: 5),
        (
            "setp.lt.u32 %q0, %t, 5; @%q0 bra L; add.u32 %r1, %t, 1; L: activemask.b32 %r0",
            lambda t: 2**32 - 1,
        ),
        (
            "setp.lt.u32 %q0, %t, 5; @%q0 bra L; shfl.sync.bfly.b32 %r0, %t, 16, 31, -1; bra M;"
            "L: shfl.sync.bfly.b32 %r0, 77, 16, 31, -1; M:",
            lambda t: 77 if t ^ 16 < 5 else t ^ 16,
        ),
    ],
)
def test_lanes_meet(instruction, wanted):
    out = np.zeros(32, np.uint32)
    run(instruction + "; mad.wide.u32 %p0, %t, 4, %p0; st.global.u32 [%p0], %r0;", [out])
    assert out.tolist() == [wanted(t) for t in range(32)]


@pytest.mark.parametrize(
    ("instruction", "wanted"),
    [
        ("add.u32", 10 + 496),
        ("max.s32", 31),
        ("min.u32", 0),
        ("xor.b32", 10),
        ("or.b32", 31),
        ("exch.b32", 31),
    ],
)
def test_atomics_take_the_lanes_in_order(instruction, wanted):
    x = np.array([10, 0, 0], np.uint32)
    run(f"atom.global.{instruction} %r0, [%p0], %t; red.inc.u32 [%p0+4], 4; red.dec.u32 [%p0+8], 4;", [x])
    assert x.tolist() == [wanted, 32 % 5, -32 % 5]


def test_an_atomic_sum_flushes_subnormals_in_global_memory_alone():
    x = np.zeros(2, np.uint32)
    body = """.shared .f32 s; st.shared.f32 [s], 0f00000000;
        red.shared.add.f32 [s], 0f00000001; ld.shared.f32 %r0, [s];
        st.global.f32 [%p0+4], %r0; red.global.add.f32 [%p0], 0f00000001;"""
    run(body, [x], block=1)
    assert x.tolist() == [0, 1]


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("types", ["u32.u32.u32", "s32.s32.s32", "u32.s32.u32"])
def test_video_instructions(count, types):
    bits = 32 // count
    result, first, second = (f"{name[0]}{bits}" for name in types.split("."))

    def parts(word, type):
        return np.array([word], np.uint32).view(dtype(type)).tolist()

    def joined(values):
        return sum(value % 2**bits << bits * i for i, value in enumerate(values))

    for name, rule in {
        "vadd": lambda a, b: a + b,
        "vsub": lambda a, b: a - b,
        "vavrg": lambda a, b: truncated(a + b + np.sign(a + b), 2),
        "vabsdiff": lambda a, b: abs(a - b),
        "vmin": min,
        "vmax": max,
    }.items():
        for ending, finish in {
            "": lambda values, c: joined(values),
            ".sat": lambda values, c: joined(clamp(value, result) for value in values),
            ".add": lambda values, c: c + sum(values),
        }.items():

            def define(a, b, c, rule=rule, finish=finish):
                return finish([int(v) for v in map(rule, parts(a, first), parts(b, second))], c)

            check(f"{name}{count}.{types}{ending}", "u32", ["u32"] * 3, define)


@pytest.mark.parametrize(("expected", "swaps"), [([1, 2], True), ([1, 3], False), ([0, 2], False)])
def test_atomics_of_128_bits(expected, swaps):
    x = np.array([1, 2, *expected, 7, 8], np.uint64)
    body = """.reg .b128 a, b; ld.b128 a, [%p0+16]; ld.b128 b, [%p0+32];
        atom.cas.b128 a, [%p0], a, b; atom.exch.b128 b, [%p0+16], a;"""
    run(body, [x], block=1)
    assert x[:4].tolist() == [*([7, 8] if swaps else [1, 2]), 1, 2]
