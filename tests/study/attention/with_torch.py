"""PyTorch's own CPU kernels, as correct variants."""

import numpy as np
import torch
from numerics import DTYPES, f32
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

torch.set_num_threads(1)
TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
BACK_ENDS = {"math": SDPBackend.MATH, "flash": SDPBackend.FLASH_ATTENTION}


def tensor(x):
    format = next(name for name in TYPES if x.dtype == DTYPES[name])
    return torch.from_numpy(x.astype(f32)).to(TYPES[format])


def attention(problem, back_end):
    plan, work = problem.plan, problem.work()
    options = {"scale": plan.scale, "enable_gqa": plan.heads != plan.kv_heads}
    top_left = plan.causal == "top-left" or (plan.causal and plan.s == plan.t)
    if top_left and not (plan.windowed or plan.mask or plan.ragged):
        options["is_causal"] = True
    elif work.bias is not None:
        options["attn_mask"] = tensor(np.where(work.keep, work.bias, -np.inf).astype(problem.mask.dtype))
    elif not plan.dense:
        options["attn_mask"] = torch.from_numpy(work.keep.copy())
    with sdpa_kernel(BACK_ENDS[back_end]):
        operands = map(tensor, (problem.q, problem.k, problem.v))
        return functional.scaled_dot_product_attention(*operands, **options).float().numpy()


def rows(plan, inputs):
    x, *parameters = map(tensor, inputs)
    if plan.op == "softmax":
        return torch.softmax(x, -1).float().numpy()
    norm = functional.rms_norm if plan.op == "rms-norm" else functional.layer_norm
    return norm(x, (plan.n,), *parameters, eps=plan.eps).float().numpy()
