"""Knows which module of a model is running, in the backward pass too."""

import bisect
import inspect
import threading
from typing import Any, NamedTuple

import torch


class _Running(NamedTuple):
    name: str
    node: int | None  #: The node of the backward pass that called it, if any did.


def _current_node() -> int | None:
    node = torch._C._current_autograd_node()
    return None if node is None else int(node._sequence_nr())


def _outermost_owner(module: Any) -> Any:
    """A method such as `generate`, or `forward` itself, runs a model's parts and none of its own hooks."""
    owner, frame = module, inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_varnames[:1] == ("self",):
            caller: Any = frame.f_locals.get("self")
            is_other = isinstance(caller, torch.nn.Module) and caller is not owner
            if is_other and "_modules" in vars(caller) and any(each is owner for each in caller.modules()):
                owner = caller
        frame = frame.f_back
    return owner


class Modules:
    def __init__(self, model: Any) -> None:
        # Holding a module keeps its id from being reused.
        self._names = self._stated = self._names_in(getattr(model, "__self__", model))
        self._thread = threading.local()
        # Autograd numbers its nodes in order. From each of these numbers on, they are that module's.
        self._first_nodes: list[int] = [0]
        self._owners: list[str] = [""]
        self._home = threading.get_ident()

    @staticmethod
    def _names_in(root: Any) -> dict[int, tuple[Any, str]]:
        named = root.named_modules() if isinstance(root, torch.nn.Module) else ()
        return {id(module): (module, name) for name, module in named}

    @property
    def _stack(self) -> list[_Running]:
        stack: list[_Running] = vars(self._thread).setdefault("stack", [])
        return stack

    def knows(self, module: Any) -> bool:
        return id(module) in self._names

    def enter(self, module: Any) -> None:
        if not self.knows(module) and not self._stack:
            self._names = self._names | self._names_in(_outermost_owner(module)) | self._stated
        # A module that the model does not list counts as part of its caller.
        name = self._names[id(module)][1] if self.knows(module) else self._stack[-1].name
        self._stack.append(_Running(name, _current_node()))
        self._mark()

    def leave(self) -> None:
        del self._stack[-1:]
        self._mark()

    def _mark(self) -> None:
        if threading.get_ident() != self._home:
            return
        node = torch.autograd._get_sequence_nr()
        if self._first_nodes[-1] == node:
            del self._first_nodes[-1], self._owners[-1]
        self._first_nodes.append(node)
        self._owners.append(self._stack[-1].name if self._stack else "")

    def current(self) -> tuple[str, bool]:
        """The module's name, and whether this is its backward pass."""
        node = _current_node()
        # A checkpoint runs modules from within the backward pass, and a module may take gradients itself.
        if self._stack and self._stack[-1].node == node:
            return self._stack[-1].name, False
        if node is None:
            return "", False
        return self._owners[bisect.bisect_right(self._first_nodes, node) - 1], True
