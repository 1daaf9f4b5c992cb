"""What a runner returns. Each runs its case twice."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from cases import Case
from lbrec import Tensor

# Two different fills tell an element that was never written from one that happens to look like a fill.
POISONS = (0xA5, 0x5A)


@dataclass(frozen=True)
class Result:
    output: bytes
    runs_agreed: bool
    provenance: dict[str, Any]
    # What only the run can tell a replay: further fields of the case, and further inputs.
    fields: dict[str, Any] = field(default_factory=dict)
    made: dict[str, Tensor] = field(default_factory=dict)


Runner = Callable[[Case, dict[str, Tensor]], Result]


def compare_runs(first: bytes, second: bytes, element_bytes: int) -> bool:
    """Whether they agree. Raises if an element holds each run's poison."""
    if first == second:
        return True
    poisoned = tuple(bytes([poison]) * element_bytes for poison in POISONS)
    unwritten = sum(
        (first[i : i + element_bytes], second[i : i + element_bytes]) == poisoned
        for i in range(0, len(first), element_bytes)
    )
    if unwritten:
        raise RuntimeError(f"{unwritten} of {len(first) // element_bytes} elements were never written")
    return False
