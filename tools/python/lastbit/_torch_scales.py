"""The recipes of `F.scaled_mm` and `F.scaled_grouped_mm`, as the scales that `_scaled_mm` takes."""

from typing import Any, NamedTuple

from ._errors import InputError

# The values of `F.ScalingType`.
_TENSOR, _ROW, _BY_16, _BY_32, _BY_128, _TILE_128 = range(6)


class Scales(NamedTuple):
    a: Any
    b: Any
    #: The product of NVFP4's two tensor scales.
    alpha: float | None = None


def _by_lines(scale: Any, recipe: int, lines: int, k: int) -> Any:
    """A row for each row of A or column of B, and a column for each 128 terms."""
    blocks = -(-k // 128)
    if recipe == _BY_128 and scale.shape == (lines, blocks):
        return scale
    if recipe == _TILE_128 and scale.shape == (-(-blocks // 4) * 4, -(-lines // 128)):
        return scale[:blocks].T.repeat_interleave(128, 0)[:lines]
    raise InputError("the scales do not have the shape of their recipe")


def scales_of(given: dict[str, Any]) -> Scales:
    """Takes an operator's arguments. Raises InputError for a recipe that has no model."""
    a, b = given["scale_a"], given["scale_b"]
    if "recipe_a" not in given:
        return Scales(a, b)
    own, other = given["recipe_a"], given["recipe_b"]
    recipes, is_swizzled = {*own, *other}, any(given["swizzle_a"] + given["swizzle_b"])
    counts = {len(each) for each in (a, b, own, other)}
    if is_swizzled == bool(recipes & {_BY_16, _BY_32}) and not given["contraction_dim"]:
        if counts == {1} and max(recipes) <= _BY_32:
            return Scales(a[0], b[0])
        if counts == {1} and min(recipes) >= _BY_128 and given["self"].ndim == given["mat2"].ndim == 2:
            (m, k), n = given["self"].shape, given["mat2"].shape[1]
            return Scales(_by_lines(a[0], own[0], m, k), _by_lines(b[0], other[0], n, k).T)
        if counts == {2} and own == other == [_BY_16, _TENSOR] and a[1].numel() == b[1].numel() == 1:
            return Scales(a[0], b[0], float(a[1] * b[1]))
    raise InputError("lastbit does not read this recipe of scales")
