"""fla-core, against its own `naive` and `ref` functions, or else PyTorch."""

from importlib import import_module

import torch
from agreement import BF16, F16, agree, close, normal
from torch.nn import functional

# Two chunks of 64, the second of them ragged.
SHAPE = (1, 80, 2, 32)


def op(path):
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"fla.{module}"), name)


def output(path, **keywords):
    """Leaves out the final state."""
    return lambda *inputs: op(path)(*inputs, **keywords)[0]


def heads_first(function):
    return lambda *inputs: function(*(x.transpose(1, 2) for x in inputs)).transpose(1, 2)


def decay(*shape):
    return functional.logsigmoid(normal(*shape)) / 4


def delta_inputs(dtype):
    q, k, v = normal(3, *SHAPE)
    beta = normal(*SHAPE[:3]).sigmoid()
    return [x.to(dtype) for x in (functional.normalize(q, dim=-1), functional.normalize(k, dim=-1), v, beta)]


def case_recurrent_gla():
    theirs, naive = output("ops.gla.fused_recurrent_gla"), output("ops.gla.naive.naive_recurrent_gla")
    agree(theirs, naive, *normal(3, *SHAPE), decay(*SHAPE))


def case_chunk_gla():
    theirs, naive = output("ops.gla.chunk_gla"), output("ops.gla.naive.naive_recurrent_gla")
    agree(theirs, naive, *normal(3, *SHAPE, dtype=torch.float16), decay(*SHAPE), bound=F16)


def case_chunk_simple_gla():
    """Without a gate, for which fla refuses a backward pass on Hopper under Triton 3.6."""
    theirs = output("ops.simple_gla.chunk_simple_gla")
    naive = output("ops.simple_gla.naive.naive_recurrent_simple_gla", g=torch.zeros(SHAPE[:3]))
    agree(theirs, naive, *normal(3, *SHAPE, dtype=torch.bfloat16), bound=BF16)


def case_recurrent_delta_rule():
    naive = heads_first(output("ops.delta_rule.naive.delta_rule_recurrence"))
    agree(output("ops.delta_rule.fused_recurrent_delta_rule"), naive, *delta_inputs(torch.float32))


def case_chunk_delta_rule():
    naive = heads_first(output("ops.delta_rule.naive.delta_rule_recurrence"))
    agree(output("ops.delta_rule.chunk_delta_rule"), naive, *delta_inputs(torch.float16), bound=F16)


def case_gated_delta_rule():
    (q, k, v, beta), g = delta_inputs(torch.float16), decay(*SHAPE[:3])
    want = output("ops.gated_delta_rule.naive.naive_recurrent_gated_delta_rule")(q, k, v, beta, g)
    for name in ("fused_recurrent", "chunk"):
        close(output(f"ops.gated_delta_rule.{name}_gated_delta_rule", g=g, beta=beta)(q, k, v), want, F16)


def case_recurrent_hgrn():
    naive = output("ops.hgrn.naive.naive_recurrent_hgrn")
    agree(output("ops.hgrn.fused_recurrent_hgrn"), naive, normal(2, 40, 50), decay(2, 40, 50))


def case_chunk_hgrn():
    naive = output("ops.hgrn.naive.naive_recurrent_hgrn")
    agree(output("ops.hgrn.chunk_hgrn"), naive, normal(1, 150, 50), decay(1, 150, 50))


def case_attention():
    naive = output("ops.attn.naive.naive_parallel_attn")
    agree(op("ops.attn.parallel_attn"), naive, *normal(3, *SHAPE, dtype=torch.float16), bound=F16)


def case_layer_norm():
    theirs, reference = op("modules.norm.layernorm.layer_norm"), op("modules.norm.layernorm.layer_norm_ref")
    agree(theirs, reference, normal(9, 200), normal(200), normal(200))


def case_l2norm():
    agree(op("modules.norm.l2norm.l2norm"), lambda x: functional.normalize(x, dim=-1), normal(9, 100))


def case_rotary():
    angles = normal(80, 16)
    agree(
        lambda x: op("modules.rotary.ops.rotary_embedding")(x, angles.cos(), angles.sin()),
        lambda x: op("modules.rotary.ops.rotary_embedding_ref")(x, angles.cos(), angles.sin()),
        normal(*SHAPE),
    )


def case_causal_convolution():
    def reference(x, weight, bias):
        padded = functional.pad(x.mT, (3, 0))
        return functional.silu(functional.conv1d(padded, weight[:, None], bias, groups=48)).mT

    theirs = output("modules.causal_conv1d.ops.causal_conv1d", activation="silu")
    agree(theirs, reference, normal(2, 70, 48), normal(48, 4), normal(48))


def case_token_shift():
    theirs = op("modules.token_shift.ops.token_shift")
    agree(theirs, lambda x: functional.pad(x, (0, 0, 1, -1)) - x, normal(2, 9, 48))


def case_logsigmoid():
    agree(op("modules.activations.ops.logsigmoid"), functional.logsigmoid, normal(5, 300))


def case_cumulative_sum():
    x = normal(*SHAPE)
    close(op("ops.utils.cumsum.chunk_global_cumsum")(x), x.cumsum(1), F16)
    close(op("ops.utils.cumsum.chunk_global_cumsum")(x[..., 0].contiguous()), x[..., 0].cumsum(1), F16)
