"""Types of arguments. The keywords are the command's flags, and None stands for the default."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Required, TypeVar

if TYPE_CHECKING:
    import torch


class SupportsDLPack(Protocol):
    """An array of JAX, CuPy or any other library that exports its memory."""

    @property
    def __dlpack__(self) -> Callable[..., object]: ...


class StandardArray(SupportsDLPack, Protocol):
    """The same, less PyTorch's tensors, which must match `ArrayT` alone for it to type the result."""

    @property
    def __array_namespace__(self) -> Callable[..., object]: ...


#: Results are PyTorch tensors if an operand is one, and NumPy arrays otherwise.
ArrayT = TypeVar("ArrayT", NDArray[Any], "torch.Tensor", default=NDArray[Any])
#: The operands that do not choose the kind of the result.
Numbers: TypeAlias = "float | np.generic | Sequence[Any] | StandardArray"
ArrayLike: TypeAlias = "NDArray[Any] | torch.Tensor | SupportsDLPack | Numbers"
#: A name such as "bf16", or a dtype of NumPy, ml_dtypes or PyTorch.
FormatLike: TypeAlias = "str | np.dtype[Any] | type[np.generic] | torch.dtype"

Rounding: TypeAlias = Literal["rne", "rna", "rnz", "rz", "ru", "rd", "odd", "stochastic"]
Overflow: TypeAlias = Literal["nonfinite", "saturate", "propagate", "wrap"]
Epilogue: TypeAlias = Literal[
    "fma-alpha",
    "fma-alpha-zero",
    "fma-beta",
    "unfused",
    "cast-then-bias",
    "cast-then-add",
    "cast-then-scale",
    "c-first",
    "bias-first",
    "both-first",
]
Verdict: TypeAlias = Literal["exact", "plausible", "wrong"]
Evidence: TypeAlias = Literal["recorded", "published", "assumed"]
Norm: TypeAlias = Literal["softmax", "rms-norm", "layer-norm"]
Accept: TypeAlias = Literal["exact", "plausible"]


class RunOptions(TypedDict, total=False):
    threads: int | None
    path: Literal["tuned", "plain"] | None


class CastOptions(RunOptions, total=False):
    format: "FormatLike | None"
    round: Rounding | None
    overflow: Overflow | None
    nan: Literal["canonical", "keep", "zero", "max", "error"] | None
    flush: Literal["none", "inputs", "outputs", "both"] | None
    clamp: Literal["none", "relu", "sat"] | None
    like: str | None
    stochastic: str | None
    random: "ArrayLike | None"
    random_bits: int | None
    seed: int | None


class OneFormatOpOptions(RunOptions, total=False):
    arch: str | None
    format: "FormatLike | None"
    round: Rounding | None
    overflow: Overflow | None
    like: str | None
    promote: Literal["none", "c++", "esimd", "cntk", "hipblaslt", "torch"] | None
    ftz: bool | None
    sat: bool | None
    relu: bool | None


class OpOptions(OneFormatOpOptions, total=False):
    a_format: "FormatLike | None"
    b_format: "FormatLike | None"
    c_format: "FormatLike | None"


class CheckOpOptions(OpOptions, total=False):
    bound: str | None


class QuantizeOptions(TypedDict, total=False):
    format: "FormatLike | None"
    axis: Literal[-1, -2] | None
    scale_rule: Literal["floor", "even", "rceil", "ceil"] | None
    tensor_scale: float | None
    power_of_two: bool | None
    recipe: str | None
    scale_format: "FormatLike | None"


class CheckQuantizeOptions(QuantizeOptions, total=False):
    scale_layout: Literal["plain", "swizzled"] | None


class ScaledMmOptions(RunOptions, total=False):
    """The GPU, and the order in which a kernel sums."""

    arch: Required[str]
    instruction: str | None
    tf32: Literal["truncate", "rne", "rna", "split", "split-triton"] | None
    k_tile: int | None
    partial_tile: Literal["last", "first"] | None
    warps_k: int | None
    promote_every: int | None
    promote_first: int | None
    promote_form: Literal["fused", "unfused"] | None
    scale_order: Literal["together", "a-first", "b-first"] | None
    split_k: int | None
    split_k_grain: int | None
    split_k_deal: Literal["contiguous", "round-robin", "balanced", "rounded-down"] | None
    split_k_merge: (
        Literal["parallel", "serial", "pairwise", "butterfly", "atomic", "folded", "reversed"] | None
    )
    split_k_format: "FormatLike | None"
    epilogue: Epilogue | None
    scale_at: Literal["end", "slice", "promotion"] | None
    widen: "FormatLike | None"
    stream_k: int | None
    tile: tuple[int, int] | str | None
    stream_k_rule: Literal["even", "cutlass2", "cutlass3", "cutlass3-heuristic", "marlin"] | None
    stream_k_tiles: int | None
    tile_order: Literal["rows", "columns"] | None
    cuts: str | None
    progress: Callable[[float], object] | None


class ProductOptions(ScaledMmOptions, total=False):
    kernel: str | None
    format: "FormatLike | None"
    a_format: "FormatLike | None"
    b_format: "FormatLike | None"
    acc_format: "FormatLike | None"
    out_format: "FormatLike | None"
    out_round: Rounding | None
    out_overflow: Overflow | None
    acc_init: "ArrayLike | None"
    scale_a: "ArrayLike | None"
    scale_b: "ArrayLike | None"
    scale_format: "FormatLike | None"
    alpha: float | None
    beta: float | None
    c: "ArrayLike | None"
    c_format: "FormatLike | None"
    bias: "ArrayLike | None"
    bias_format: "FormatLike | None"
    relu: bool | None
    activation: Literal["none", "relu", "silu", "gelu", "gelu-tanh"] | None
    activation_input: Literal["sum", "cast", "f16", "bf16"] | None
    out_scale: float | None
    window: tuple[slice, ...] | None


class GemmOptions(ProductOptions, total=False):
    transpose_a: bool | None
    transpose_b: bool | None
    transpose_scales: bool | None
    scale_layout: Literal["plain", "swizzled"] | None
    scale_block: int | None
    widen_b: "FormatLike | None"
    zero_b: "ArrayLike | None"
    widen_form: Literal["once", "fused", "stepwise", "difference", "in-f32", "unscaled", "fused-zero"] | None
    widen_via: "FormatLike | None"
    group_offsets: "ArrayLike | None"


class ConvGeometry(TypedDict, total=False):
    layout: Literal["nchw", "nhwc"] | None
    direction: Literal["fprop", "dgrad", "wgrad"] | None
    stride: int | Sequence[int] | None
    pad: int | Sequence[int] | None
    dilation: int | Sequence[int] | None
    groups: int | None
    size: int | Sequence[int] | None


class ConvOptions(ProductOptions, ConvGeometry, total=False):
    k_order: Literal["rsc", "crs", "tiled"] | None


class PeakOptions(TypedDict, total=False):
    arch: Required[str]
    instruction: str | None
    format: "FormatLike | None"
    a_format: "FormatLike | None"
    b_format: "FormatLike | None"
    acc_format: "FormatLike | None"
    time_ms: float | None
    clock_mhz: float | None
    sms: int | None


class PeakGemmOptions(PeakOptions, total=False):
    transpose_a: bool | None
    transpose_b: bool | None
    group_offsets: "ArrayLike | None"


class PeakConvOptions(PeakOptions, ConvGeometry):
    pass


class CheckOptions(TypedDict, total=False):
    proven_only: bool | None
    sample: int | None
    seed: int | None
    search: bool | None
    diagnose: bool | None
    effort: int | None


class CheckTraceOptions(RunOptions, CheckOptions):
    pass


class CheckGemmOptions(GemmOptions, CheckOptions):
    pass


class CheckScaledMmOptions(ScaledMmOptions, CheckOptions):
    pass


class CheckConvOptions(ConvOptions, CheckOptions):
    pass


Alignment: TypeAlias = Literal["bottom-right", "top-left"]


class AttentionModel(RunOptions, total=False):
    arch: Required[str]
    kernel: Literal["flash2", "torch-flash", "flash3", "torch-efficient", "triton"] | None
    format: "FormatLike | None"
    out_format: "FormatLike | None"
    softmax_scale: float | None
    causal: bool | Alignment | None
    align: Alignment | None
    window_left: int | None
    window_right: int | None
    layout: Literal["bhsd", "bshd"] | None
    block_n: int | None
    block_m: int | None
    split_kv: int | None


class AttentionOptions(AttentionModel, total=False):
    mask: "ArrayLike | None"
    mask_format: "FormatLike | None"
    q_lengths: "Sequence[int] | NDArray[Any] | torch.Tensor | None"
    kv_lengths: "Sequence[int] | NDArray[Any] | torch.Tensor | None"
    window: Sequence[slice] | None
    progress: Callable[[float], object] | None


class CheckAttentionOptions(AttentionOptions, CheckOptions, total=False):
    lse: "ArrayLike | None"


class ExplainAttentionOptions(AttentionOptions, total=False):
    at: Required[Sequence[int]]


class CheckSoftmaxOptions(TypedDict, total=False):
    format: "FormatLike | None"
    out_format: "FormatLike | None"
    proven_only: bool | None
    search: bool | None
    diagnose: bool | None
    threads: int | None


class CheckRmsNormOptions(CheckSoftmaxOptions, total=False):
    eps: Required[float]
    w_format: "FormatLike | None"


class CheckLayerNormOptions(CheckRmsNormOptions, total=False):
    b_format: "FormatLike | None"


class ExplainNormOptions(TypedDict, total=False):
    at: Required[int | Sequence[int]]
    eps: float | None
    bias: "ArrayLike | None"
    got: "ArrayLike | None"
    format: "FormatLike | None"
    w_format: "FormatLike | None"
    b_format: "FormatLike | None"
    out_format: "FormatLike | None"


class GenerateRowsOptions(TypedDict, total=False):
    pattern: str | None
    seed: int | None


class GenerateOptions(TypedDict, total=False):
    pattern: str | None
    seed: int | None
    target: "FormatLike | None"


class LoadOptions(TypedDict, total=False):
    format: "FormatLike | None"
    shape: Sequence[int] | None
    leading_dimension: int | None
    offset: int | None
    read: str | None


class ExplainOptions(TypedDict, total=False):
    at: Required[int | Sequence[int]]
    terms: slice | None


class ExplainGemmOptions(GemmOptions, ExplainOptions):
    pass


class ExplainConvOptions(ConvOptions, ExplainOptions):
    pass


class CompareArchsOptions(GemmOptions, total=False):
    against: Required[str]
    against_instruction: str | None


class ProbeOptions(TypedDict, total=False):
    format: Required[FormatLike]
    device: "str | torch.device | None"


class ProbeProductOptions(ProbeOptions, total=False):
    b_format: "FormatLike | None"
    out_format: "FormatLike | None"


class ProbeGemmOptions(ProbeProductOptions, total=False):
    transpose_a: bool | None
    transpose_b: bool | None
    scale_format: "FormatLike | None"
    scale_block: int | None


class ProbeConvOptions(ProbeProductOptions, ConvGeometry):
    pass


class HuntOptions(TypedDict, total=False):
    trials: int | None
    seed: int | None
    patterns: Sequence[str] | None
    accept: Accept | None
    largest: int | Sequence[int] | None
    multiple: int | Sequence[int] | None
    shrink_calls: int | None
    device: "str | torch.device | None"


class HuntAttentionOptions(AttentionModel, HuntOptions, total=False):
    masked: bool | None


class HuntGemmOptions(GemmOptions, HuntOptions, total=False):
    probe: bool | None


class HuntConvOptions(ConvOptions, HuntOptions, total=False):
    probe: bool | None


class HuntNormOptions(HuntOptions, total=False):
    format: Required[FormatLike]
    eps: float | None


class HuntCastOptions(CastOptions, HuntOptions):
    to: FormatLike


class HuntOpOptions(OneFormatOpOptions, HuntOptions, total=False):
    bound: str | None
