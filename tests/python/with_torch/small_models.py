"""Small random models with the operators of Llama, GPT-2 and ResNet, and faults to plant in them."""

import contextlib

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.q, self.kv = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        self.mlp = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(inplace=True), nn.Linear(2 * width, width)
        )

    def forward(self, x):
        h = self.norm(x)
        q = self.q(h).unflatten(-1, (4, -1)).transpose(1, 2)
        k, v = self.kv(h).unflatten(-1, (4, -1)).transpose(1, 2).chunk(2, 1)
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True).transpose(
            1, 2
        ).flatten(2)
        return x + self.mlp(x)


class Rotary(nn.Module):
    def forward(self, x):
        """An f32 product of one term, whatever the model's dtype."""
        with torch.autocast("cpu", enabled=False):
            angles = (
                torch.linspace(0.01, 1, x.shape[2])[None, :, None]
                @ torch.arange(float(x.shape[1]))[None, None]
            )
        return x + angles.mT.cos().to(x.dtype)


class Decoder(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.embed, self.rotary = nn.Embedding(96, width), Rotary()
        self.layers = nn.Sequential(Block(width), Block(width))
        self.head = nn.Linear(width, 96, bias=False)

    def forward(self, tokens):
        return self.head(self.layers(self.rotary(self.embed(tokens))))


class ConvNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Conv2d(3, 16, 5, 2, 2), nn.BatchNorm2d(16)
        self.body = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1, bias=False), nn.ReLU(inplace=True))
        self.head = nn.Linear(16, 10)

    def forward(self, x):
        x = self.norm(self.stem(x)).relu_()
        return self.head((x + self.body(x)).mean((2, 3)))


def decoder(dtype=torch.bfloat16):
    torch.manual_seed(0)
    return Decoder().to(dtype).eval(), torch.randint(96, (1, 24))


def conv_net(dtype=torch.float32):
    torch.manual_seed(0)
    return ConvNet().to(dtype).eval(), torch.randn(2, 3, 16, 16).to(dtype)


def same_bits(x, y):
    return (x.shape, x.dtype) == (y.shape, y.dtype) and torch.equal(
        *(each.detach().reshape(-1).contiguous().view(torch.uint8) for each in (x, y))
    )


class Kernel(TorchDispatchMode):
    """`replace(operator, args, kwargs)` gives an operator's result, or None to leave it to PyTorch."""

    def __init__(self, replace):
        super().__init__()
        self.replace = replace

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = self.replace(operator, args, kwargs or {})
        return operator(*args, **(kwargs or {})) if result is None else result


@contextlib.contextmanager
def planted(module, fault):
    """A kernel with that fault serves one module."""
    running = []
    with (
        module.register_forward_pre_hook(lambda *_: running.append(True)),
        module.register_forward_hook(lambda *_: running.clear()),
        Kernel(lambda *call: fault(*call) if running else None),
    ):
        yield


def lose_last_terms(operator, args, kwargs):
    """The sum stops 16 terms, or 8 channels, early."""
    aten = torch.ops.aten
    if operator in (aten.mm.default, aten.addmm.default):
        return operator(*args[:-2], args[-2][:, :-16], args[-1][:-16], **kwargs)
    if operator is aten.convolution.default:
        return operator(args[0][:, :-8], args[1][:, :-8], *args[2:])
    return None


def forget_causal(operator, args, kwargs):
    return operator(*args[:3], **kwargs) if "attention" in str(operator) else None
