"""Triton kernels as anyone would write them for a GPU. Nothing here knows of lastbit."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def add_kernel(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(out + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


def add(x, y):
    out = torch.empty_like(x)
    add_kernel[(triton.cdiv(x.numel(), 256),)](x, y, out, x.numel(), BLOCK=256)
    return out


@triton.jit
def product_kernel(
    a, b, out, m, n, k, a_row, b_row, b_column,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, ATOMIC: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    share = tl.cdiv(tl.cdiv(k, BK), tl.num_programs(2))
    terms = tl.program_id(2) * share * BK + tl.arange(0, BK)
    total = tl.zeros((BM, BN), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for _ in range(share):
        left = tl.load(
            a + rows[:, None] * a_row + terms[None, :],
            mask=(rows[:, None] < m) & (terms[None, :] < k),
            other=0.0,
        )
        right = tl.load(
            b + terms[:, None] * b_row + columns[None, :] * b_column,
            mask=(terms[:, None] < k) & (columns[None, :] < n),
            other=0.0,
        )
        total = tl.dot(left, right, total, out_dtype=total.dtype)
        terms += BK
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    out += rows[:, None] * n + columns[None, :]
    if ATOMIC:
        tl.atomic_add(out, total, mask=inside)
    else:
        tl.store(out + tl.program_id(2) * m * n, total, mask=inside)


def product(a, b, dtype=torch.float32, tile=(64, 64, 32), slices=1, atomic=False, **options):
    """With several slices and no atomics, returns each slice's sums."""
    (m, k), n = a.shape, b.shape[1]
    out = torch.zeros((m, n) if atomic or slices == 1 else (slices, m, n), dtype=dtype, device=a.device)
    grid = (triton.cdiv(m, tile[0]), triton.cdiv(n, tile[1]), slices)
    product_kernel[grid](a, b, out, m, n, k, a.stride(0), *b.stride(), *tile, atomic, **options)
    return out


@triton.jit
def int4_kernel(a, packed, scales, out, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(k // BK):
        terms = step * BK + tl.arange(0, BK)
        left = tl.load(a + rows[:, None] * k + terms[None, :])
        words = tl.load(packed + (terms[:, None] // 8) * n + columns[None, :])
        codes = (words >> (terms[:, None] % 8 * 4)) & 15
        weights = (codes - 8).to(tl.float16) * tl.load(scales + step * n + columns)[None, :]
        total = tl.dot(left, weights, total)
    tl.store(out + rows[:, None] * n + columns[None, :], total)


def int4_product(a, packed, scales):
    """A word of `packed` holds eight terms, and a row of `scales` serves 32."""
    (m, k), n = a.shape, packed.shape[1]
    out = torch.empty((m, n), device=a.device)
    int4_kernel[(m // 64, n // 32)](a, packed, scales, out, n, k, 64, 32, 32)
    return out


@triton.jit
def descriptor_kernel(
    a, b, out, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPLIT: tl.constexpr
):
    row, column = tl.program_id(0) * BM, tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for step in tl.range(tl.cdiv(k, BK), warp_specialize=SPLIT):
        total = tl.dot(a.load([row, step * BK]), b.load([step * BK, column]), total)
    out.store([row, column], total)


def host_descriptor_product(a, b, tile=(64, 64, 32), specialize=False, **options):
    (m, k), n, (bm, bn, bk) = a.shape, b.shape[1], tile
    out = torch.empty((m, n), device=a.device)
    described = map(TensorDescriptor.from_tensor, (a, b, out), ([bm, bk], [bk, bn], [bm, bn]))
    descriptor_kernel[(triton.cdiv(m, bm), triton.cdiv(n, bn))](*described, k, *tile, specialize, **options)
    return out


@triton.jit
def device_descriptor_kernel(a, b, out, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [BM, BK])
    right = tl.make_tensor_descriptor(b, [k, n], [n, 1], [BK, BN])
    descriptor_kernel(
        left, right, tl.make_tensor_descriptor(out, [m, n], [n, 1], [BM, BN]), k, BM, BN, BK, False
    )


def device_descriptor_product(a, b):
    (m, k), n = a.shape, b.shape[1]
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=a.device))
    out = torch.empty((m, n), device=a.device)
    device_descriptor_kernel[(triton.cdiv(m, 64), triton.cdiv(n, 64))](a, b, out, m, n, k, 64, 64, 32)
    return out


@triton.jit
def scaled_kernel(
    a,
    a_scales,
    b,
    b_scales,
    out,
    n,
    k,
    FORMAT: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
):
    PER_BYTE: tl.constexpr = 2 if FORMAT == "e2m1" else 1
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(k // BK):
        terms = step * (BK // PER_BYTE) + tl.arange(0, BK // PER_BYTE)
        blocks = step * (BK // 32) + tl.arange(0, BK // 32)
        left = tl.load(a + rows[:, None] * (k // PER_BYTE) + terms[None, :])
        right = tl.load(b + columns[None, :] * (k // PER_BYTE) + terms[:, None])
        left_scales = tl.load(a_scales + rows[:, None] * (k // 32) + blocks[None, :])
        right_scales = tl.load(b_scales + columns[:, None] * (k // 32) + blocks[None, :])
        total = tl.dot_scaled(left, left_scales, FORMAT, right, right_scales, FORMAT, total)
    tl.store(out + rows[:, None] * n + columns[None, :], total)


def scaled_product(a, a_scales, b, b_scales, format):
    """A times the transpose of B, in an MX format. All four are bytes."""
    m, n, k = a.shape[0], b.shape[0], a_scales.shape[1] * 32
    out = torch.empty((m, n), device=a.device)
    scaled_kernel[(m // 128, n // 128)](
        a, a_scales, b, b_scales, out, n, k, format, 128, 128, 128, num_stages=2
    )
    return out


@triton.jit
def softmax_kernel(x, out, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + at, mask=at < n, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + tl.program_id(0) * n + at, powers / tl.sum(powers, 0), mask=at < n)


def softmax(x):
    out = torch.empty_like(x)
    softmax_kernel[(x.shape[0],)](x, out, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return out


@triton.jit
def layer_norm_kernel(x, weight, bias, out, n, eps, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    inside = at < n
    row = tl.load(x + tl.program_id(0) * n + at, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row, 0) / n, 0.0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred, 0) / n + eps)
    result = normal * tl.load(weight + at, mask=inside) + tl.load(bias + at, mask=inside)
    tl.store(out + tl.program_id(0) * n + at, result, mask=inside)


def layer_norm(x, weight, bias, eps=1e-5):
    out = torch.empty_like(x)
    layer_norm_kernel[(x.shape[0],)](
        x, weight, bias, out, x.shape[1], eps, triton.next_power_of_2(x.shape[1])
    )
    return out


@triton.jit
def attention_kernel(q, k, v, out, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head = tl.program_id(1) * length * D
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    features = tl.arange(0, D)
    queries = tl.load(q + head + rows[:, None] * D + features[None, :])
    largest = tl.full((BM,), -float("inf"), tl.float32)
    denominator = tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for first in range(0, (tl.program_id(0) + 1) * BM, BN):
        columns = first + tl.arange(0, BN)
        at = head + columns[:, None] * D + features[None, :]
        scores = tl.dot(queries, tl.trans(tl.load(k + at))) * scale
        scores = tl.where(columns[None, :] <= rows[:, None], scores, -float("inf"))
        next_largest = tl.maximum(largest, tl.max(scores, 1))
        weights = tl.exp2(scores - next_largest[:, None])
        decay = tl.exp2(largest - next_largest)
        denominator = denominator * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(queries.dtype), tl.load(v + at), total * decay[:, None])
        largest = next_largest
    tl.store(out + head + rows[:, None] * D + features[None, :], total / denominator[:, None])


def causal_attention(q, k, v):
    heads, length, d = q.shape
    out = torch.empty_like(q)
    attention_kernel[(length // 64, heads)](q, k, v, out, length, d**-0.5 * 1.4426950408889634, d, 64, 32)
    return out
