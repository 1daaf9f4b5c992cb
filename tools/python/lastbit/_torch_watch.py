"""Finds a running model's products, convolutions and attention, and the module that each belongs to."""

import bisect
import contextlib
import functools
import re
import threading
from collections.abc import Iterator
from typing import Any, Literal

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ._torch_lowering import Operation

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_PRODUCT = re.compile(
    r"(^|_)((add|badd|addb|b|hsp|sspadd|int\dpack_)?mm|matmul|(add)?mv|v?dot|(tri)?linear|conv(olution|\dd)?"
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


def _autocast_within(operator: Any, args: Any) -> Any:
    """Autocast is off in a dispatch mode, but must reach the parts of an operator that it has no rule for."""
    on_gpu = any(isinstance(x, torch.Tensor) and x.is_cuda for x in tree_leaves(args))
    has_rule = _has_kernel(operator, "AutocastCUDA" if on_gpu else "AutocastCPU")
    return contextlib.nullcontext() if has_rule else torch.overrides.enable_reentrant_dispatch()


class _Modules:
    """Knows which module is running, in the backward pass too."""

    def __init__(self, model: Any) -> None:
        self._names: dict[int, tuple[Any, str]] = {}  # Holding a module keeps its id from being reused.
        self._thread = threading.local()
        # Autograd numbers its nodes in order. From each of these numbers on, they are that module's.
        self._first_nodes: list[int] = [0]
        self._owners: list[str] = [""]
        self._home = threading.get_ident()
        self._learn(getattr(model, "__self__", model))

    def _learn(self, root: Any) -> None:
        if isinstance(root, torch.nn.Module):
            self._names |= {id(module): (module, name) for name, module in root.named_modules()}

    @property
    def _stack(self) -> list[str]:
        stack: list[str] = vars(self._thread).setdefault("stack", [])
        return stack

    def enter(self, module: Any, _: object) -> None:
        if id(module) not in self._names and not self._stack:
            self._learn(module)
        # A module that the model does not list counts as part of its caller.
        self._stack.append(self._names[id(module)][1] if id(module) in self._names else self._stack[-1])
        self._mark()

    def leave(self, *_: object) -> None:
        del self._stack[-1:]
        self._mark()

    def _mark(self) -> None:
        if threading.get_ident() != self._home:
            return
        node = torch.autograd._get_sequence_nr()
        if self._first_nodes[-1] == node:
            del self._first_nodes[-1], self._owners[-1]
        self._first_nodes.append(node)
        self._owners.append(self._stack[-1] if self._stack else "")

    def current(self) -> tuple[str, bool]:
        """The module's name, and whether this is its backward pass."""
        node = torch._C._current_autograd_node()
        # A checkpoint runs modules forward again from within the backward pass.
        if self._stack and (node is None or self._stack[-1]):
            return self._stack[-1], False
        if node is None:
            return "", False
        return self._owners[bisect.bisect_right(self._first_nodes, node._sequence_nr()) - 1], True


class Watcher(TorchDispatchMode):  # type: ignore[misc]
    """Hands each operator that may sum products to `product`."""

    supports_higher_order_operators = True

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.modules = _Modules(model)

    def product(self, operation: Operation) -> Any:
        raise NotImplementedError

    def arithmetic(self, name: str) -> None:
        """Hears of every other operator that computes floats."""

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        hooks = torch.nn.modules.module
        with contextlib.ExitStack() as stack:
            stack.enter_context(hooks.register_module_forward_pre_hook(self.modules.enter))
            stack.enter_context(hooks.register_module_forward_hook(self.modules.leave, always_call=True))
            # The fast path of nn's attention and encoder layers is one operator that hides the rest.
            stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
            torch.backends.mha.set_fastpath_enabled(False)
            stack.enter_context(self)
            yield

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if any(each.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for each in types):
            return NotImplemented  # A subclass, such as a quantised weight, turns this into plain operators.
        role, name = _classify(operator)
        if role == "composite":
            # Without autograd, as under inference_mode, nothing else takes `linear` or `einsum` apart.
            with _autocast_within(operator, args), self:
                return operator._op_dk(_COMPOSITE, *args, **kwargs)
        if role == "product":
            operation = Operation(operator, name, args, kwargs)
            has_terms = all(x.numel() > 0 for x in operation.tensors if not x.is_nested)
            return self.product(operation) if has_terms or "." in name else operation.run()
        result = operator(*args, **kwargs)
        first = result[0] if isinstance(result, tuple | list) and result else result
        if role == "arithmetic" and isinstance(first, torch.Tensor) and first.is_floating_point():
            self.arithmetic(name)
        return result
