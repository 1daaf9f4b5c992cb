"""The libraries' cases in NumPy, with f32 sums in orders that no library is known for."""

import itertools

import ml_dtypes
import numpy as np
from harness import spread

DTYPES = {
    "f32": np.float32,
    "tf32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}


def values_of(tensors):
    return {key: np.frombuffer(x.data, DTYPES[x.format]).reshape(x.shape) for key, x in tensors.items()}


def codes_of(values, format_name):
    dtype = np.dtype(DTYPES[format_name])
    limit = float(ml_dtypes.finfo(dtype).max) if dtype.itemsize == 1 else np.inf
    with np.errstate(over="ignore"):
        return values.astype("f4").clip(-limit, limit).astype(dtype).view(f"u{dtype.itemsize}")


def shuffled_sum(a, b, piece=16):
    """The product of two matrices, in shuffled pieces of k."""
    total = np.zeros((a.shape[0], b.shape[1]), "f4")
    for first in np.random.default_rng(1).permutation(range(0, a.shape[1], piece)):
        total += (a[:, first : first + piece].astype("f8") @ b[first : first + piece]).astype("f4")
    return total


def gemm(case, arrays):
    x, fields = {key: array.astype("f8") for key, array in arrays.items()}, case.fields
    a, b = x["a"], x["b"].T if fields["transpose_b"] else x["b"]
    a = a * spread(x.get("scale_a", np.full((1, 1), fields.get("tensor_scale_a", 1.0))), a.shape)
    b = b * spread(x.get("scale_b", np.full((1, 1), fields.get("tensor_scale_b", 1.0))), b.shape)
    top, bottom, left, right = fields.get("window", (0, a.shape[0], 0, b.shape[1]))
    rows, columns = slice(top, bottom), slice(left, right)
    d = fields.get("alpha", 1) * shuffled_sum(a[rows], b[:, columns]).astype("f8")
    if "c" in x:
        d += fields["beta"] * x["c"][rows, columns]
    if "bias" in x:
        d += x["bias"][columns]
    return d * fields.get("out_scale", 1)


def conv(case, arrays):
    """Tap by tap, from the last to the first."""
    fields, direction = case.fields, case.fields.get("direction", "fprop")
    wanted = {"fprop": "dy", "dgrad": "x", "wgrad": "w"}[direction]
    t = {key: array.astype("f4") for key, array in arrays.items()} | {
        wanted: np.zeros(case.output["shape"], "f4")
    }
    (pad_h, pad_w), groups = fields["pad"], fields.get("groups", 1)
    padded = np.pad(t["x"], ((0, 0), (pad_h, pad_h), (pad_w, pad_w), (0, 0)))
    filters, taps_h, taps_w, channels = t["w"].shape
    for r, s, group in reversed(list(itertools.product(range(taps_h), range(taps_w), range(groups)))):
        rows, columns = (
            slice(tap * dilation, tap * dilation + (count - 1) * stride + 1, stride)
            for tap, dilation, stride, count in zip(
                (r, s), fields["dilation"], fields["stride"], t["dy"].shape[1:3], strict=True
            )
        )
        own = slice(group * filters // groups, (group + 1) * filters // groups)
        x = padded[:, rows, columns, group * channels : (group + 1) * channels]
        w, y = t["w"][own, r, s], t["dy"][..., own]
        if direction == "fprop":
            y += shuffled_sum(x.reshape(-1, channels), w.T).reshape(y.shape)
        elif direction == "dgrad":
            x += shuffled_sum(y.reshape(-1, len(w)), w).reshape(x.shape)
        else:
            w += shuffled_sum(y.reshape(-1, len(w)).T, x.reshape(-1, channels))
    if direction == "dgrad":
        return padded[:, pad_h : padded.shape[1] - pad_h, pad_w : padded.shape[2] - pad_w]
    return t[wanted]
