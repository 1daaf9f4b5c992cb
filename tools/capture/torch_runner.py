"""PyTorch's products, conv2d, attention and binary operators, and quantisers made of its operators."""

import importlib
from collections.abc import Callable
from typing import Any

from cases import Case, Unsupported, byte_size
from convolutions import CONV_SETTINGS, conv_sizes
from lbrec import Tensor, word_bytes
from products import read_product
from results import POISONS, Result, compare_runs
from torch_quantizers import LARGEST, RECIPES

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

ATTENTION_BACKENDS = {"flash": "FLASH_ATTENTION", "efficient": "EFFICIENT_ATTENTION"}

Operands = dict[str, Any]
Call = Callable[[Any], object]  # Writes into the tensor that it is given.


def dtype_of(format_name: str) -> Any:
    return getattr(torch, DTYPES[format_name])


def matmul_call(case: Case, operands: Operands) -> Call:
    transpose_b = case.settings(function="", transpose_b=False)["transpose_b"]
    read_product(case, transpose_b)
    return lambda out: torch.matmul(operands["a"], operands["b"].T if transpose_b else operands["b"], out=out)


def addmm_call(case: Case, operands: Operands) -> Call:
    transpose_b = case.settings(function="", transpose_b=False)["transpose_b"]
    read_product(case, transpose_b, ["bias"])
    if "bias" not in operands:
        raise ValueError("addmm needs the input bias")
    b = operands["b"].T if transpose_b else operands["b"]
    return lambda out: torch.addmm(operands["bias"], operands["a"], b, out=out)


def scaled_mm_call(case: Case, operands: Operands) -> Call:
    settings = case.settings(
        function="", transpose_b=False, fast_accumulation=False, tensor_scale_a=1, tensor_scale_b=1
    )
    product = read_product(case, settings["transpose_b"], ("scale_a", "scale_b", "bias"))
    a, b = operands["a"], operands["b"].T if settings["transpose_b"] else operands["b"]

    def scales(key: str) -> Any:
        if key not in operands:
            return torch.tensor(settings[f"tensor_{key}"], dtype=torch.float32, device=a.device)
        if f"tensor_{key}" in case.fields:
            raise ValueError(f"it has both {key} and tensor_{key}")
        # The strides must be those that cuBLASLt reads.
        by_columns = (key, product.scalings[key]) in (("scale_a", "1x128"), ("scale_b", "128x128"))
        return operands[key].T.contiguous().T if by_columns else operands[key]

    arguments = a, b, scales("scale_a"), scales("scale_b"), operands.get("bias")
    fast = settings["fast_accumulation"]
    return lambda out: torch._scaled_mm(*arguments, out_dtype=out.dtype, use_fast_accum=fast, out=out)


def quantize_call(case: Case, operands: Operands) -> Call:
    recipe = case.settings(recipe="")["recipe"]
    if recipe not in RECIPES:
        raise ValueError(f"its recipe must be one of {', '.join(RECIPES)}")
    (rows, columns), wants_scales = case.inputs["a"]["shape"], case.output["format"] == "f32"
    output = ("f32", (rows, 1)) if wants_scales else ("e4m3", (rows, columns))
    case.require({"a": (case.inputs["a"]["format"], (rows, columns)), "d": output})

    def call(out: Any) -> None:
        scales, elements = RECIPES[recipe](operands["a"])
        out.copy_(scales if wants_scales else elements.clamp(-LARGEST, LARGEST).to(out.dtype))

    return call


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


def attention_call(case: Case, operands: Operands) -> Call:
    settings = case.settings(backend="", causal=False, softmax_scale=None)
    if settings["backend"] not in ATTENTION_BACKENDS:
        raise ValueError(f"its backend must be one of {', '.join(ATTENTION_BACKENDS)}")
    if set(operands) - {"mask"} != set("qkv") or any(operands[key].dim() != 4 for key in "qkv"):
        raise ValueError("attention needs the inputs q, k and v, with four axes each, and may have a mask")
    q, k, v = (operands[key] for key in "qkv")
    if (dtype_of(case.output["format"]), case.output["shape"]) != (q.dtype, [*q.shape[:3], v.shape[3]]):
        raise ValueError("attention gives the format of q, and its shape but for the last extent of v")
    attention = importlib.import_module("torch.nn.attention")

    def call(out: Any) -> None:
        out.clone()  # As for conv2d.
        try:
            with attention.sdpa_kernel(
                getattr(attention.SDPBackend, ATTENTION_BACKENDS[settings["backend"]])
            ):
                result = torch.nn.functional.scaled_dot_product_attention(
                    q,
                    k,
                    v,
                    operands.get("mask"),
                    is_causal=settings["causal"],
                    scale=settings["softmax_scale"],
                    enable_gqa=q.shape[1] != k.shape[1],
                )
        except RuntimeError as error:
            if "No available kernel" in str(error) or "No viable backend" in str(error):
                raise Unsupported(
                    f"PyTorch's {settings['backend']} attention does not take it here"
                ) from error
            raise
        out.copy_(result)

    return call


def binary_call(case: Case, operands: Operands) -> Call:
    name = case.settings(function="")["function"]
    if name not in BINARY_OPERATORS:
        raise ValueError(f"its function must be one of {', '.join(BINARY_OPERATORS)}")
    case.require(dict.fromkeys("abd", (case.output["format"], tuple(case.output["shape"]))))
    return lambda out: getattr(torch, name)(operands["a"], operands["b"], out=out)


CALLS = {
    ("gemm", "matmul"): matmul_call,
    ("gemm", "addmm"): addmm_call,
    ("gemm", "_scaled_mm"): scaled_mm_call,
    ("conv", "conv2d"): conv2d_call,
    ("attention", ""): attention_call,
    ("quantize", ""): quantize_call,
}


def kernel_names(run: Callable[[], object]) -> list[str]:
    """PyTorch names its choice of algorithm only to a profiler, which some machines do not allow."""
    try:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            run()
        return [event.name for event in profile.events() if event.device_type.name == "CUDA"]
    except Exception as error:
        return [f"unknown: {error}"]


class Tensors:
    """Moves a case's operands to PyTorch, and its output back."""

    def __init__(self, device: str) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise Unsupported(f"PyTorch {torch.__version__} finds no GPU")
        self.device = device

    def tensor(self, data: bytes, operand: dict[str, Any]) -> Any:
        raw = torch.frombuffer(bytearray(data), dtype=torch.uint8).to(self.device)
        return raw.view(dtype_of(operand["format"])).reshape(operand["shape"])

    def operands(self, case: Case, inputs: dict[str, Tensor]) -> Operands:
        return {key: self.tensor(tensor.data, case.inputs[key]) for key, tensor in inputs.items()}

    def run(self, case: Case, call: Call, poison: int) -> bytes:
        out = self.tensor(bytes([poison]) * byte_size(case.output), case.output)
        call(out)
        return bytes(out.flatten().view(torch.uint8).cpu().tolist())

    def run_twice(self, case: Case, call: Call) -> tuple[bytes, bool]:
        first, second = (self.run(case, call, poison) for poison in POISONS)
        return first, compare_runs(first, second, word_bytes(case.output["format"]))


class TorchRunner:
    def __init__(self, device: str = "cuda") -> None:
        self.tensors = Tensors(device)
        cudnn = torch.backends.cudnn.version()
        self.library = f"PyTorch {torch.__version__}, CUDA {torch.version.cuda}, cuDNN {cudnn}"
        # PyTorch would not say that it had rounded partial sums, and unstated they are a fault.
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

    def __call__(self, case: Case, inputs: dict[str, Tensor]) -> Result:
        tf32 = any(tensor.format == "tf32" for tensor in inputs.values())
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
        make_call = CALLS.get((case.fields["op"], case.fields.get("function", "")), binary_call)
        call = make_call(case, self.tensors.operands(case, inputs))
        output, agreed = self.tensors.run_twice(case, call)
        provenance: dict[str, Any] = {"library": self.library}
        if case.fields["op"] in ("gemm", "conv", "attention"):
            provenance["algorithm"] = {"kernels": kernel_names(lambda: self.tensors.run(case, call, 0))}
        return Result(output, agreed, provenance)
