"""PyTorch's softmax and norms for CPUs are correct kernels."""

import lastbit
import pytest


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("n", [1, 7, 768, 5000])
def test_pytorch_is_never_wrong_on_hard_rows(torch, dtype, n):
    def tensor(array):
        return torch.from_numpy(array.astype("f8")).to(getattr(torch, dtype))

    functional = torch.nn.functional
    scores = tensor(lastbit.generate_softmax(dtype, (20, n), seed=n))
    x = tensor(lastbit.generate_norm(dtype, (20, n), seed=n))
    w, b = tensor(lastbit.generate(dtype, (2, n), pattern="normal"))
    lastbit.testing.assert_softmax(scores, torch.softmax(scores, -1), accept="plausible")
    lastbit.testing.assert_rms_norm(x, w, functional.rms_norm(x, (n,), w, 1e-6), eps=1e-6, accept="plausible")
    got = functional.layer_norm(x, (n,), w, b, 1e-5)
    lastbit.testing.assert_layer_norm(x, w, b, got, eps=1e-5, accept="plausible")
