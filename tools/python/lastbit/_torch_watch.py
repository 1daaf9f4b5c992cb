"""Finds a running model's products, convolutions and attention, and the module that each belongs to."""

import contextlib
import functools
import re
import threading
from collections.abc import Iterator
from typing import Any, Literal

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack
from torch.utils._pytree import tree_leaves

from ._torch_lowering import Operation
from ._torch_modules import Modules

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_SUMMING_LAYERS = (torch.nn.Linear, torch.nn.modules.conv._ConvNd)
_PRODUCT = re.compile(
    r"(^|_)((add|b?addb|b|hsp|sspadd|int\dpack_)?mm|matmul|(add)?mv|v?dot|(tri)?linear|conv(olution|\dd)?"
    r"|attention|transformer|rnn|lstm|gru|cdist|euclidean|matrix_exp)(_|$)"
)
# These round nothing, or only in ways that every device shares.
_MOVE = re.compile(
    r"_?(to_copy|unsafe_(view|split)|copy|clone|cat|stack|(new_)?(empty|zeros|ones|full).*|zero|fill|masked_fill|where"
    r"|index|index_select|gather|embedding|repeat|flip|roll|tri[lu]|constant_pad_nd|scalar_tensor|arange"
    r"|detach|lift_fresh_copy|(slice|select)_backward|relu|neg|abs|max_pool.d_with_indices)_?"
)


def _has_kernel(operator: Any, key: Any) -> bool:
    name = operator.name()
    return bool(
        torch._C._dispatch_has_kernel(name) and torch._C._dispatch_has_kernel_for_dispatch_key(name, key)
    )


@functools.cache
def _classify(operator: Any) -> tuple[Literal["composite", "product", "arithmetic", "move"], str]:
    if not isinstance(operator, torch._ops.OpOverload):
        return "product", operator.name()  # A higher-order operator may hold any.
    name = operator.overloadpacket.__name__
    if operator.is_view or operator.namespace in ("prim", "profiler"):
        return "move", name
    if _has_kernel(operator, _COMPOSITE) and not _has_kernel(operator, "CPU"):
        return "composite", name
    if operator.namespace != "aten":
        return "product", f"{operator.namespace}.{name}"
    return "product" if _PRODUCT.search(name) else "move" if _MOVE.fullmatch(name) else "arithmetic", name


def _has_autocast_rule(operator: Any, args: Any) -> bool:
    on_gpu = any(isinstance(x, torch.Tensor) and x.is_cuda for x in tree_leaves(args))
    return _has_kernel(operator, "AutocastCUDA" if on_gpu else "AutocastCPU")


class _FastPathOff:
    """The fast path of nn's attention and encoder layers is one operator that hides the rest.

    All threads share its switch, so the last to leave puts it back.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._before: list[bool] = []

    def __enter__(self) -> None:
        with self._lock:
            self._before.append(torch.backends.mha.get_fastpath_enabled())
            torch.backends.mha.set_fastpath_enabled(False)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            torch.backends.mha.set_fastpath_enabled(self._before.pop())


_FAST_PATH_OFF = _FastPathOff()


class _ThreadState(threading.local):
    depth = 0  #: Of the modules that are running.
    has_product = False  #: Since the last of the summing layers began.
    is_cast = False  #: Within an operator whose arguments autocast has dealt with.


class Watcher(TorchDispatchMode):  # type: ignore[misc]
    """Hands each operator that may sum products to `product`."""

    supports_higher_order_operators = True

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.modules = Modules(model)
        self._thread = _ThreadState()

    def product(self, operation: Operation) -> Any:
        raise NotImplementedError

    def arithmetic(self, name: str) -> None:
        """Hears of every other operator that computes floats."""

    def unseen(self, op: str, reason: str) -> None:
        """Hears of a layer that must have summed products, and showed none."""

    def layer_begins(self) -> None:
        """Hears of each linear or convolution layer that is about to run."""

    def layer(self, module: Any, args: tuple[Any, ...], output: Any) -> None:
        """Hears of each that has run."""
        if not self._thread.has_product:
            is_watched = self in _get_current_dispatch_mode_stack()
            reason = "its kernel bypasses PyTorch's operators" if is_watched else "it ran on another thread"
            self.unseen(type(module).__name__, reason)

    def _attends_to(self, module: Any) -> bool:
        """The hooks hear of every thread's modules."""
        if self._thread.depth:
            return True
        watchers = [mode for mode in _get_current_dispatch_mode_stack() if isinstance(mode, Watcher)]
        return self in watchers if watchers else self.modules.knows(module)

    def _enter(self, module: Any, _: object) -> None:
        if self._attends_to(module):
            self.modules.enter(module)
            self._thread.depth += 1
            if isinstance(module, _SUMMING_LAYERS):
                self._thread.has_product = False
                self.layer_begins()

    def _leave(self, module: Any, args: tuple[Any, ...], output: Any) -> None:
        if not self._thread.depth:
            return
        if isinstance(module, _SUMMING_LAYERS) and output is not None:
            self.layer(module, args, output)
        self._thread.depth -= 1
        self.modules.leave()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        hooks = torch.nn.modules.module
        with (
            hooks.register_module_forward_pre_hook(self._enter),
            hooks.register_module_forward_hook(self._leave, always_call=True),
            _FAST_PATH_OFF,
            self,
        ):
            yield

    def _take_apart(self, operator: Any, args: Any, kwargs: Any) -> Any:
        """Without autograd, as under inference_mode, nothing else takes `linear` or `einsum` apart."""
        was_cast = self._thread.is_cast
        is_cast = self._thread.is_cast = was_cast or _has_autocast_rule(operator, args)
        # Autocast is off in a dispatch mode, but must reach the parts of an operator that it has no rule for.
        try:
            with contextlib.nullcontext() if is_cast else torch.overrides.enable_reentrant_dispatch(), self:
                return operator._op_dk(_COMPOSITE, *args, **kwargs)
        finally:
            self._thread.is_cast = was_cast

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if any(each.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for each in types):
            return NotImplemented  # A subclass, such as a quantised weight, turns this into plain operators.
        role, name = _classify(operator)
        if role == "composite":
            return self._take_apart(operator, args, kwargs)
        if role == "product":
            self._thread.has_product = True
            operation = Operation(operator, name, args, kwargs)
            has_terms = all(x.numel() > 0 for x in operation.tensors if not x.is_nested)
            return self.product(operation) if has_terms or "." in name else operation.run()
        result = operator(*args, **kwargs)
        first = result[0] if isinstance(result, tuple | list) and result else result
        if role == "arithmetic" and isinstance(first, torch.Tensor) and first.is_floating_point():
            self.arithmetic(name)
        return result
