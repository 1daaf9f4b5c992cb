"""Reads the case of a convolution."""

from typing import Any

from cases import Case

CONV_SETTINGS = {"layout": "nhwc", "stride": [1, 1], "pad": [0, 0], "dilation": [1, 1]}
# For each direction, the operands that stand for X, W and Y.
CONV_OPERANDS = {"fprop": ("x", "w", "d"), "dgrad": ("d", "w", "dy"), "wgrad": ("x", "d", "dy")}


def conv_sizes(case: Case, settings: dict[str, Any]) -> dict[str, int]:
    """Of X [n, h, w, c], W [k, r, s, c] and Y [n, p, q, k], then the steps, as conv.cu lists them."""
    direction, groups = settings.get("direction", "fprop"), settings.get("groups", 1)
    if direction not in CONV_OPERANDS:
        raise ValueError(f"its direction must be one of {', '.join(CONV_OPERANDS)}")
    names, operands = CONV_OPERANDS[direction], case.inputs | {"d": case.output}
    if set(operands) != set(names):
        raise ValueError(f"{direction} takes the inputs {' and '.join(sorted(set(names) - {'d'}))}")
    (n, h, w, c), (k, r, s, _) = (operands[name]["shape"] for name in names[:2])
    if type(groups) is not int or groups < 1 or c % groups or k % groups:
        raise ValueError(f"its groups must divide both its {c} channels and its {k} filters")
    stride, pad, dilation = settings["stride"], settings["pad"], settings["dilation"]
    if settings["layout"] != "nhwc" or min(*stride, *dilation) < 1 or min(pad) < 0:
        raise ValueError("it needs the layout nhwc, a positive stride and dilation, and no negative pad")
    p = (h + 2 * pad[0] - dilation[0] * (r - 1) - 1) // stride[0] + 1
    q = (w + 2 * pad[1] - dilation[1] * (s - 1) - 1) // stride[1] + 1
    formats = dict.fromkeys(names, next(iter(case.inputs.values()))["format"]) | {"d": case.output["format"]}
    shapes = (n, h, w, c), (k, r, s, c // groups), (n, p, q, k)
    case.require({name: (formats[name], shape) for name, shape in zip(names, shapes, strict=True)})
    steps = {
        f"{key}_{axis}": settings[key][i]
        for key in ("stride", "pad", "dilation")
        for i, axis in enumerate("hw")
    }
    return {"n": n, "h": h, "w": w, "c": c, "k": k, "r": r, "s": s, "p": p, "q": q} | steps
