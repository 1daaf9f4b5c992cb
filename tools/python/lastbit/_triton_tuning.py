"""Triton's autotuner without a clock: it takes the first configuration that fits."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

from triton.runtime.autotuner import Autotuner

from ._triton_device import Device


@contextlib.contextmanager
def _attributes(target: Any, **values: Any) -> Iterator[None]:
    """Sets them for a while, without running a cached property."""
    own = vars(target)
    before = {name: own[name] for name in values if name in own}
    own.update(values)
    try:
        yield
    finally:
        for name in values:
            del own[name]
        own.update(before)


@contextlib.contextmanager
def repeatable_tuning(gpu: Device, runs_all: bool) -> Iterator[None]:
    """Our choices reach neither another device nor Triton's cache on disk."""
    triton_run = getattr(Autotuner.run, "__wrapped__", Autotuner.run)
    choices: dict[Any, dict[Any, Any]] = {}

    def run(tuner: Any, *arguments: Any, **keywords: Any) -> Any:
        count = len(gpu.launches)
        has_fitted = False

        def trial(call: Callable[[], Any], quantiles: Sequence[float]) -> list[float]:
            nonlocal has_fitted
            if runs_all or not has_fitted:
                call()
                del gpu.launches[count:]
            has_fitted = True
            return [1.0] * len(quantiles)

        with _attributes(tuner, do_bench=trial, cache=choices.setdefault(tuner, {}), cache_results=False):
            result = triton_run(tuner, *arguments, **keywords)
        if len(gpu.launches) > count and len(tuner.configs) > 1:
            gpu.launches[-1].config = tuner.best_config
        return result

    # For a block within another.
    vars(run)["__wrapped__"] = triton_run
    with mock.patch.object(Autotuner, "run", run):
        yield
