"""`scaled_mm` against that of mmaemu, whose authors fitted it to an H100 PCIe and an RTX 4060."""

import lastbit as lb
import pytest


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("out", ["float32", "bfloat16", "float16", "float8_e4m3fn"])
@pytest.mark.parametrize(
    ("arch", "profile", "theirs", "ours"),
    [
        ("h100", "hopper", 1, {}),
        ("h100", "hopper", (3, "contiguous"), {"split_k": 3}),
        ("sm89", "ada", 1, {}),
    ],
)
def test_the_bits_are_mmaemus(torch, optional, arch, profile, theirs, ours, out, fast):
    for pattern in ("normal", "mixed"):
        arrays = lb.generate_gemm("e4m3", (48, 32, 1200), b_format="e5m2", pattern=pattern)
        a = torch.from_numpy(arrays[0].view("u1")).view(torch.float8_e4m3fn)
        b = torch.from_numpy(arrays[1].view("u1").T.copy()).view(torch.float8_e5m2).t()
        arguments = (
            a,
            b,
            torch.tensor(0.3),
            torch.tensor(1.7),
            None,
            torch.tensor(0.9),
            getattr(torch, out),
            fast,
        )
        want = optional("mmaemu").scaled_mm(*arguments, profile=profile, splitk=theirs)
        lb.testing.assert_same_bits(lb.scaled_mm(*arguments, arch=arch, **ours), want)
