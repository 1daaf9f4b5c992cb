"""What Python programs see of the package: its names, signatures and keywords."""

import dataclasses
import importlib
import inspect
import typing

import numpy as np

MODULES = ("lastbit", "lastbit.testing", "lastbit.warp", "lastbit.strategies")


def literals(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [value for part in typing.get_args(annotation) for value in literals(part)]


def typed_keywords(options):
    return {name: literals(annotation) for name, annotation in options.__annotations__.items()}


def signature_of(function):
    """`positional` and `named` hold each parameter's default, and `keywords` each keyword's listed values."""
    found = {"positional": [], "named": {}, "rest": False, "keywords": {}}
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        plain = default is None or isinstance(default, int | float | str)
        default = "required" if default is parameter.empty else repr(default) if plain else "optional"
        if parameter.kind is parameter.VAR_POSITIONAL:
            found["rest"] = True
        elif parameter.kind is parameter.VAR_KEYWORD:
            for options in typing.get_args(parameter.annotation):
                found["keywords"] = typed_keywords(options)
        elif parameter.kind is parameter.KEYWORD_ONLY:
            found["named"][parameter.name] = default
        else:
            found["positional"].append([parameter.name, default])
    return found


def signatures():
    """By dotted name, for everything that the modules export and for the public members of their classes."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, dotted = getattr(module, name), f"{module.__name__}.{name}"
            found[dotted] = signature_of(value) if inspect.isfunction(value) else None
            if not inspect.isclass(value) or issubclass(value, dict):
                continue
            found |= {f"{dotted} is a {base.__name__}": None for base in value.__mro__[1:-1]}
            if dataclasses.is_dataclass(value):
                found |= {f"{dotted}.{field.name}": None for field in dataclasses.fields(value)}
            for key, member in inspect.getmembers(value):
                is_public = not key.startswith("_") or key in ("__init__", "__call__", "_repr_html_")
                # A report comes from a check, and its constructor takes a private type.
                if is_public and (value.__name__, key) != ("Report", "__init__"):
                    if inspect.isfunction(member):
                        found[f"{dotted}.{key}"] = signature_of(member)
                    elif isinstance(member, property):
                        found[f"{dotted}.{key}"] = None
    return found


def callers():
    """A sound call of each function whose keywords only the compiled module knows, by dotted name."""
    lb = importlib.import_module("lastbit")
    m, x = np.ones((32, 32), "f2"), np.ones((4, 4, 1, 1), "f2")
    fp8 = lb.cast(m, "e4m3")
    mma = lb.warp.Mma("sm80", "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
    arch = {"arch": "h100"}
    arguments = {
        "gemm": ((m, m), arch),
        "check_gemm": ((m, m, 32 * m), arch),
        "conv": ((x, x), arch),
        "check_conv": ((x, x, 4 * x), arch),
        "cast": ((m, "f32"), {}),
        "check_cast": ((m, m, "f16"), {}),
        "op": (("fma", m, m, m), {}),
        "check_op": (("fma", m, m, m, 2 * m), {}),
        "quantize": ((m, "mxfp4"), {}),
        "generate": (("f16", 4), {}),
        "generate_gemm": (("f16", (2, 2, 2)), {}),
        "load": (("a.npy",), {}),
        "scaled_mm": ((fp8, fp8, 1.0, 1.0), arch),
    }
    calls = {f"lastbit.{name}": (getattr(lb, name), *given) for name, given in arguments.items()}
    for name in ("gemm", "conv", "cast", "op"):
        function = getattr(lb.testing, f"assert_{name}")
        calls[f"lastbit.testing.assert_{name}"] = (function, *arguments[f"check_{name}"])
    calls["lastbit.warp.Mma.__call__"] = (mma, (np.zeros((32, 4), "u4"), np.zeros((32, 2), "u4")), {})
    return calls


def refusal(caller, keyword, value):
    """None stands for the default of any keyword. Gives the error, or nothing if the call is taken."""
    function, arguments, keywords = caller
    try:
        function(*arguments, **({keyword: value} | keywords))
    except AssertionError:
        pass  # A verdict, so the call was taken.
    except (TypeError, ValueError) as error:
        return str(error)
    return None


def state_of(value):
    """The public contents of a pickled object, as JSON."""
    if isinstance(value, np.ndarray):
        return [str(value.dtype), list(value.shape), value.tobytes().hex()]
    if isinstance(value, dict):
        return {key: state_of(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [state_of(item) for item in value]
    if not hasattr(value, "__dict__"):
        return value
    state = {key: state_of(item) for key, item in vars(value).items() if not key.startswith("_")}
    if hasattr(value, "to_dict"):
        state["to_dict"] = value.to_dict()
    if isinstance(value, Exception):
        state["args"] = state_of(value.args)
    return state | {"type": type(value).__name__}
