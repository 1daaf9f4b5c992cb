"""liger-kernel ships no references, so each kernel is held against the PyTorch code that it replaces."""

import torch
from agreement import BF16, F16, agree, normal
from liger_kernel.transformers import functional as liger
from torch.nn import functional

EPS = 1e-6


def rms(x):
    return x * (x.square().mean(-1, keepdim=True) + EPS).rsqrt()


def distribution(*shape):
    return normal(*shape).softmax(-1)


def case_rms_norm():
    inputs = normal(9, 300, dtype=torch.bfloat16), normal(300, dtype=torch.bfloat16)
    agree(lambda x, w: liger.liger_rms_norm(x, w, EPS), lambda x, w: rms(x) * w, *inputs, bound=BF16)


def case_fused_add_rms_norm():
    agree(
        lambda x, r, w: liger.liger_fused_add_rms_norm(x, r, w, EPS),
        lambda x, r, w: (rms(x + r) * w, x + r),
        normal(9, 200), normal(9, 200), normal(200),
    )  # fmt: skip


def case_layer_norm():
    agree(
        lambda x, w, b: liger.liger_layer_norm(x, w, b, EPS),
        lambda x, w, b: functional.layer_norm(x, [300], w, b, EPS),
        normal(9, 300), normal(300), normal(300),
    )  # fmt: skip


def case_group_norm():
    agree(
        lambda x, w, b: liger.liger_group_norm(x, w, b, 6, 3, EPS),
        lambda x, w, b: functional.group_norm(x, 3, w, b, EPS),
        normal(2, 6, 50), normal(6), normal(6),
    )  # fmt: skip


def case_poly_norm():
    agree(
        lambda x, w, b: liger.liger_poly_norm(x, w, b, EPS),
        lambda x, w, b: w[0] * rms(x**3) + w[1] * rms(x**2) + w[2] * rms(x) + b,
        normal(9, 200), normal(3), normal(),
    )  # fmt: skip


def case_dyt():
    inputs = normal(9, 200), normal(1), normal(200), normal(200)
    agree(liger.liger_dyt, lambda x, alpha, gamma, beta: gamma * (alpha * x).tanh() + beta, *inputs)


def case_swiglu():
    inputs = normal(2, 5, 300, dtype=torch.float16)
    agree(liger.liger_swiglu, lambda a, b: functional.silu(a) * b, *inputs, bound=F16)


def case_geglu():
    agree(liger.liger_geglu, lambda a, b: functional.gelu(a, approximate="tanh") * b, *normal(2, 5, 300))


def case_relu_squared():
    agree(liger.liger_relu_squared, lambda x: x.relu().square(), normal(5, 300))


def case_softmax():
    agree(liger.liger_softmax, lambda x: x.softmax(-1), normal(5, 781))


def case_sparsemax():
    def projection(x):
        sums = x.sort(descending=True).values.cumsum(-1)
        return (x - ((sums - 1) / torch.arange(1, x.shape[-1] + 1)).amax(-1, keepdim=True)).relu()

    agree(liger.liger_sparsemax, projection, normal(5, 100) / 4)


def case_rope():
    angles = normal(1, 7, 16).repeat(1, 1, 2)
    cos, sin = angles.cos(), angles.sin()

    def turned(*heads):
        return [x * cos + torch.cat([-x[..., 16:], x[..., :16]], -1) * sin for x in heads]

    agree(lambda q, k: liger.liger_rope(q, k, cos, sin), turned, normal(2, 4, 7, 32), normal(2, 2, 7, 32))


def case_cross_entropy():
    target = torch.tensor([3, 999, -100, 0, 512])
    agree(
        lambda x: liger.liger_cross_entropy(x, target, label_smoothing=0.1),
        lambda x: functional.cross_entropy(x, target, label_smoothing=0.1),
        normal(5, 1000),
    )


def case_kl_div():
    target = distribution(5, 300)
    agree(
        lambda x: liger.liger_kl_div(x, target, reduction="batchmean"),
        lambda x: functional.kl_div(x, target, reduction="batchmean"),
        distribution(5, 300).log(),
    )


def case_jsd():
    p = distribution(5, 300)

    def divergence(log_q):
        log_mean = ((p + log_q.exp()) / 2).log()
        return (p * (p.log() - log_mean) + log_q.exp() * (log_q - log_mean)).sum() / 10

    agree(lambda x: liger.liger_jsd(x, p.log()), divergence, distribution(5, 300).log())


def case_tvd():
    q = distribution(5, 300)
    agree(lambda p: liger.liger_tvd(p, q), lambda p: (p - q).abs().mean() / 2, distribution(5, 300))


def case_embedding():
    from liger_kernel.ops.experimental.embedding import LigerEmbeddingFunction

    indices = torch.randint(20, (50,))
    agree(lambda table: LigerEmbeddingFunction.apply(table, indices), lambda t: t[indices], normal(20, 48))


def case_multi_token_attention():
    def reference(scores, weight):
        future = torch.ones(20, 20, dtype=torch.bool).triu(1)
        # The window ends at its query, and is centred on its key.
        weights = functional.pad(scores.masked_fill(future, -1e9).softmax(-1), (1, 1, 2, 0))
        mixed = functional.conv2d(weights, weight)
        return mixed.masked_fill(future, 0)

    agree(
        lambda scores, weight: liger.liger_multi_token_attention(scores, weight, padding=1),
        reference, normal(1, 2, 20, 20), normal(2, 2, 3, 3),
    )  # fmt: skip


def case_neighborhood_attention():
    near = (torch.arange(48)[:, None] - torch.arange(48)).abs() <= 3
    agree(
        liger.liger_fused_neighborhood_attention,
        lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, near),
        *normal(3, 1, 2, 48, 32), bound=F16,
    )  # fmt: skip
