"""Inputs for the cases, and what it means for a kernel to agree with its reference."""

import torch

# The largest error, as a share of the largest true value. Products of f32 go through tf32, and need F16.
F32, F16, BF16 = 2e-5, 5e-3, 2e-2


def normal(*shape, dtype=torch.float32):
    return torch.randn(shape, device="cuda").to(dtype)


def flat(results):
    return [r for r in results if r is not None] if isinstance(results, tuple | list) else [results]


def close(got, want, bound):
    for i, (one, true) in enumerate(zip(flat(got), flat(want), strict=True)):
        assert one.shape == true.shape, f"result {i} has shape {one.shape}, not {true.shape}"
        error = ((one.double() - true.double()).abs().max() / true.double().abs().max()).item()
        assert error <= bound, f"result {i} is off by {error:.3g} of its largest value"


def same(got, want):
    for i, (one, true) in enumerate(zip(flat(got), flat(want), strict=True)):
        assert one.dtype == true.dtype, f"result {i} is {one.dtype}, not {true.dtype}"
        assert one.shape == true.shape, f"result {i} has shape {one.shape}, not {true.shape}"
        differing = int((one.contiguous().view(torch.uint8) != true.contiguous().view(torch.uint8)).sum())
        assert differing == 0, f"result {i} differs in {differing} bytes"


def agree(theirs, reference, *inputs, bound=F32):
    """Compares the results, and then the gradient of each input. The reference computes in f32."""
    narrow = [x.clone().requires_grad_() for x in inputs]
    wide = [x.float().clone().requires_grad_() for x in inputs]
    # Some kernels overwrite their inputs, or the gradients that they are given.
    got, want = flat(theirs(*(x.clone() for x in narrow))), flat(reference(*wide))
    results = [result.detach().clone() for result in got]
    seeds = [torch.randn_like(result) for result in got]
    gradients = torch.autograd.grad(got, narrow, [seed.clone() for seed in seeds])
    close(results, want, bound)
    close(gradients, torch.autograd.grad(want, wide, [seed.float() for seed in seeds]), bound)
