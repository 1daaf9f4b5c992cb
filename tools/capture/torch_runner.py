"""PyTorch's matmul, _scaled_mm, conv2d and binary operators."""

import importlib
from collections.abc import Callable
from typing import Any

from cases import Case, Unsupported, byte_size
from lbrec import Tensor, word_bytes
from runners import CONV_SETTINGS, POISONS, Result, compare_runs, conv_sizes, gemm_sizes

torch: Any = importlib.import_module("torch")

DTYPES = {
    "f64": "float64",
    "f32": "float32",
    "tf32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
}
BINARY_OPERATORS = ("add", "sub", "mul", "div", "minimum", "maximum", "fmod", "pow")

Operands = dict[str, Any]
Call = Callable[[Any], object]  # Writes into the tensor that it is given.


def dtype_of(format_name: str) -> Any:
    return getattr(torch, DTYPES[format_name])


def matmul_call(case: Case, operands: Operands) -> Call:
    transpose_b = case.settings(function="", transpose_b=False)["transpose_b"]
    gemm_sizes(case, transpose_b, "d")
    return lambda out: torch.matmul(operands["a"], operands["b"].T if transpose_b else operands["b"], out=out)


def scaled_mm_call(case: Case, operands: Operands) -> Call:
    settings = case.settings(
        function="", transpose_b=False, fast_accumulation=False, tensor_scale_a=1, tensor_scale_b=1
    )
    gemm_sizes(case, settings["transpose_b"], "d")
    a, b = operands["a"], operands["b"].T if settings["transpose_b"] else operands["b"]
    scales = [torch.tensor(settings[f"tensor_scale_{x}"], dtype=torch.float32, device=a.device) for x in "ab"]
    fast = settings["fast_accumulation"]
    return lambda out: torch._scaled_mm(a, b, *scales, out_dtype=out.dtype, use_fast_accum=fast, out=out)


def conv2d_call(case: Case, operands: Operands) -> Call:
    settings = case.settings(function="", **CONV_SETTINGS)
    conv_sizes(case, settings)
    x, w = (operands[key].permute(0, 3, 1, 2) for key in "xw")  # Views, with channels last.

    def call(out: Any) -> None:
        # conv2d takes no output. The allocator is likely to hand it this block, poisoned and just freed.
        out.clone()
        y = torch.nn.functional.conv2d(x, w, None, settings["stride"], settings["pad"], settings["dilation"])
        if y.dtype != out.dtype:
            raise ValueError("conv2d gives the format of its inputs")
        out.copy_(y.permute(0, 2, 3, 1))

    return call


def binary_call(case: Case, operands: Operands) -> Call:
    name = case.settings(function="")["function"]
    if name not in BINARY_OPERATORS:
        raise ValueError(f"its function must be one of {', '.join(BINARY_OPERATORS)}")
    case.require(dict.fromkeys("abd", (case.output["format"], tuple(case.output["shape"]))))
    return lambda out: getattr(torch, name)(operands["a"], operands["b"], out=out)


CALLS = {
    ("gemm", "matmul"): matmul_call,
    ("gemm", "_scaled_mm"): scaled_mm_call,
    ("conv", "conv2d"): conv2d_call,
}


def kernel_names(run: Callable[[], object]) -> list[str]:
    """PyTorch names its choice of algorithm only to a profiler, which some machines do not allow."""
    try:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            run()
        return [event.name for event in profile.events() if event.device_type.name == "CUDA"]
    except Exception as error:
        return [f"unknown: {error}"]


class TorchRunner:
    def __init__(self, device: str = "cuda") -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise Unsupported(f"PyTorch {torch.__version__} finds no GPU")
        self.device = device
        cudnn = torch.backends.cudnn.version()
        self.library = f"PyTorch {torch.__version__}, CUDA {torch.version.cuda}, cuDNN {cudnn}"

    def tensor(self, data: bytes, operand: dict[str, Any]) -> Any:
        raw = torch.frombuffer(bytearray(data), dtype=torch.uint8).to(self.device)
        return raw.view(dtype_of(operand["format"])).reshape(operand["shape"])

    def __call__(self, case: Case, inputs: dict[str, Tensor]) -> Result:
        tf32 = any(tensor.format == "tf32" for tensor in inputs.values())
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
        operands = {key: self.tensor(tensor.data, case.inputs[key]) for key, tensor in inputs.items()}
        call = CALLS.get((case.fields["op"], case.fields.get("function", "")), binary_call)(case, operands)

        def run(poison: int) -> bytes:
            out = self.tensor(bytes([poison]) * byte_size(case.output), case.output)
            call(out)
            return bytes(out.flatten().view(torch.uint8).cpu().tolist())

        first, second = map(run, POISONS)
        agreed = compare_runs(first, second, word_bytes(case.output["format"]))
        provenance: dict[str, Any] = {"library": self.library}
        if case.fields["op"] != "op":
            provenance["algorithm"] = {"kernels": kernel_names(lambda: run(0))}
        return Result(first, agreed, provenance)
