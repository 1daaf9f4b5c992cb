"""Roundings in NumPy and ml_dtypes alone, so that the study's kernels do not share them with lastbit."""

import ml_dtypes
import numpy as np

f32, f64 = np.float32, np.float64
DTYPES = {
    "f32": f32,
    "tf32": f32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e8m0": ml_dtypes.float8_e8m0fnu,
    "ue4m3": ml_dtypes.float8_e4m3fn,
    "s8": np.int8,
}
FP8 = ("e4m3", "e5m2", "e4m3fnuz")


def largest(format):
    return float(ml_dtypes.finfo(DTYPES[format]).max)


def smallest_normal(format):
    return float(ml_dtypes.finfo(DTYPES[format]).smallest_normal)


def bits(x):
    return x.view(f"u{x.itemsize}")


def to_odd(rounded, error):
    """Turns a nearest value into the odd neighbour of the true one, which a narrower rounding can follow."""
    toward = np.copysign(np.inf, error).astype(rounded.dtype)
    return np.where((error != 0) & (bits(rounded) & 1 == 0), np.nextafter(rounded, toward), rounded)


def fma(x, y, z):
    """x * y + z of f32 values, rounded once."""
    product, z = np.multiply(x, y, dtype=f64), np.asarray(z, f64)
    total = product + z
    z_share = total - product
    return to_odd(total, (product - (total - z_share)) + (z - z_share)).astype(f32)


def cast(x, format, saturate=False):
    """To nearest even, once: ml_dtypes alone would take an f64 through f32."""
    if saturate:
        x = np.clip(x, -largest(format), largest(format))
    if x.dtype == f64 and format != "f32":
        x = to_odd(x.astype(f32), x - x.astype(f32))
    return x.astype(DTYPES[format])


def truncate(x, format):
    nearest = cast(x, format, saturate=True)
    return (bits(nearest) - (abs(nearest.astype(f64)) > abs(x))).view(nearest.dtype)


def through(x, format):
    """x with the precision of the format, in its own dtype."""
    return cast(x.astype(f32), format).astype(f32).astype(x.dtype)


def flushed(x, format):
    values = x.astype(f32)
    return np.where(abs(values) < smallest_normal(format), values * 0, values).astype(x.dtype)


def operand(x, format):
    """Values of an input format near x."""
    if format == "s8":
        return np.clip(np.rint(x), -127, 127).astype(np.int8)
    if format == "tf32":
        return (bits(x) & np.uint32(0xFFFFE000)).view(f32)
    return cast(x, format, saturate=True)


def error_ratio(got, reference, truth, format):
    """The RMS error of one output over another's, where the format can hold the true value."""
    got, reference = got.astype(f64), reference.astype(f64)
    judged = (abs(truth) <= largest(format)) & np.isfinite(reference)
    errors = np.nan_to_num(got - truth, nan=np.inf, posinf=np.inf, neginf=np.inf)
    own, other = np.linalg.norm(errors[judged]), np.linalg.norm((reference - truth)[judged])
    return float(own / other) if other > 0 else np.inf if own > 0 else 1.0
