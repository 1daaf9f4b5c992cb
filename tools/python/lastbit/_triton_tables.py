"""Finds the tensors that a kernel reaches through a table of pointers, as a grouped product does."""

import gc
import sys
from typing import Any

import numpy as np

# Where 64-bit systems put their heaps. Counts and indices lie below, and nearly all random words above.
_LOWEST, _HIGHEST = 1 << 22, 1 << 48


def _addresses_in(value: Any) -> Any:
    torch = sys.modules["torch"]
    if isinstance(value, torch.Tensor) and value.is_cpu and value.dtype in (torch.int64, torch.uint64):
        words = value.numpy(force=True).ravel().view(np.uint64)
    elif isinstance(value, int) and 0 <= value < _HIGHEST:
        words = np.array([value], np.uint64)
    else:
        words = np.zeros(0, np.uint64)
    return words[(words >= _LOWEST) & (words < _HIGHEST)]


def storages_named_by(arguments: list[Any]) -> list[Any]:
    """The storages of live tensors that these 64-bit integers, or tensors of them, point into."""
    torch = sys.modules.get("torch")
    if torch is None or not arguments:
        return []
    addresses = np.sort(np.concatenate([_addresses_in(value) for value in arguments]))
    if not len(addresses):
        return []
    found = {}
    for tensor in gc.get_objects():
        if (
            type(tensor) not in (torch.Tensor, torch.nn.Parameter)
            or not tensor.is_cpu
            or not torch._C._has_storage(tensor)
        ):
            continue
        storage = tensor.untyped_storage()
        start = storage.data_ptr()
        first, end = addresses.searchsorted(np.array([start, start + storage.nbytes()], np.uint64))
        if first < end:
            found[start] = storage
    return list(found.values())
