"""Runs one model as two GPUs."""

import contextlib
import copy
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from ._errors import InputError
from ._torch_calls import Emulation, Patterns, Progress, Site, counted, counting, selects
from ._torch_difference import Comparison, Difference, Layer, difference, top_tokens
from ._torch_emulate import Emulator
from ._torch_lowering import Operation
from ._torch_store import Store, oriented
from ._torch_tasks import architecture
from ._torch_watch import Watcher


class _Observer(Watcher):
    """Shows each result to `see`, with a key that the same call has in another run."""

    def __init__(self, model: Any, chosen: Patterns, see: Callable[[Any, Site, Any], None]) -> None:
        super().__init__(model)
        self._chosen, self._see = chosen, see
        self._visits: Counter[Site] = Counter()

    def product(self, operation: Operation) -> Any:
        module, backward = self.modules.current()
        try:
            lowering = operation.lower() if selects(self._chosen, module) else None
        except InputError:
            lowering = None  # The emulator below lists it.
        output = operation.run()
        if lowering is not None:
            for task, result in zip(lowering.tasks, lowering.parts(output), strict=True):
                site = Site(op=operation.name, module=module, backward=backward, kind=task.kind)
                self._visits[site] += 1
                self._see((site, self._visits[site], result.shape), site, result)
        return output


@contextlib.contextmanager
def _state_kept(model: Any) -> Iterator[None]:
    """Both runs must see the same random numbers, and the same statistics in a batch norm."""
    owner = getattr(model, "__self__", model)
    buffers = [(x, x.clone()) for x in owner.buffers()] if isinstance(owner, torch.nn.Module) else []
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        for buffer, saved in buffers:
            if not torch.equal(buffer, saved):
                buffer.data.copy_(saved)


def _fresh(value: Any) -> Any:
    """A model may overwrite its input, or add to a cache that it is given."""
    return value.clone() if isinstance(value, torch.Tensor) else copy.deepcopy(value)


def _scores(output: Any) -> Any:
    """The logits, or else the first tensor with an axis."""
    leaves = [getattr(output, "logits", None), *tree_leaves(output)]
    return next((x.detach() for x in leaves if isinstance(x, torch.Tensor) and x.ndim and x.numel()), None)


def compare_model(
    model: Any,
    inputs: tuple[tuple[Any, ...], dict[str, Any]],
    archs: tuple[str, str],
    modules: Patterns,
    threads: int | None,
    progress: Progress,
) -> Comparison:
    store, kept, layers = Store(), dict[Any, dict[str, Any]](), list[Layer]()
    accounts = [Emulation(arch) for arch in archs]

    def keep(key: Any, _: Site, result: Any) -> None:
        kept[key] = store.put(str(len(kept)), result)

    def compare(key: Any, site: Site, result: Any) -> None:
        if key in kept:
            layers.append(
                Layer(**vars(site), **difference(oriented(store.read(kept[key]), kept[key]), result))
            )

    def run_as(account: Emulation, see: Callable[[Any, Site, Any], None], total: int | None) -> Any:
        args, kwargs = tree_map(_fresh, inputs)
        with _state_kept(model), counting(progress, account.arch, total) as step:

            def see_and_count(key: Any, site: Site, result: Any) -> None:
                see(key, site, result)
                step()

            emulator = Emulator(account, model, None, {}, threads)
            with emulator.watching(), _Observer(model, modules, see_and_count).watching():
                return _scores(model(*args, **kwargs))

    first = run_as(accounts[0], keep, None)
    second = run_as(accounts[1], compare, len(kept))
    if not layers:
        raise InputError("no call could be compared: the model made none, or `modules` left them all out")
    notes = ["both are emulated, and each call takes the inputs that its own GPU's run gave it"]
    if len(layers) < len(kept):
        notes.append(
            f"not compared: {counted(len(kept) - len(layers), 'call')}, where the runs took other paths"
        )
    notes += dict.fromkeys(line for account in accounts for line in account.caveats())
    output = tokens = None
    if first is not None and second is not None and first.shape == second.shape:
        output = Difference(**difference(first, second))
        tokens = top_tokens(first, second) if first.is_floating_point() else None
    return Comparison(architecture(archs[0]), architecture(archs[1]), layers, output, tokens, notes)
