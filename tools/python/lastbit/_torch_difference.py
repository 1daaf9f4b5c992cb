"""How two GPUs differ on one model."""

import dataclasses
import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arrays import typed, words_and_format
from ._errors import InputError
from ._torch_calls import Patterns, Progress, Site, counted, counting, notes_of, selects
from ._torch_page import difference_page
from ._torch_tasks import architecture, keywords_of, run
from ._torch_trace import Trace, stored_tensors, task_of

_CHUNK = 1 << 20
_TOP = 5


@dataclass(frozen=True, kw_only=True)
class Difference:
    elements: int
    mismatches: int  #: The elements whose bits differ.
    #: The RMS of the difference over that of the first GPU's output, where both are finite.
    relative_rms: float


@dataclass(frozen=True, kw_only=True)
class Layer(Site, Difference):
    """One call's output on the two GPUs."""


@dataclass(frozen=True)
class TopTokens:
    """The model's output, read as scores along its last axis."""

    positions: int
    changed: int  #: The positions whose highest score is another token's.
    changed_top5: int  #: Those whose five highest are other tokens, or in another order.


def difference(first: Any, second: Any) -> dict[str, Any]:
    """The fields of a `Difference`."""
    (x, format), (y, _) = words_and_format(first), words_and_format(second)
    x, y = x.reshape(-1), y.reshape(-1)
    mismatches, norm, distance = int(np.count_nonzero(x != y)), 0.0, 0.0
    for start in range(0, x.size if mismatches else 0, _CHUNK):
        with np.errstate(invalid="ignore", over="ignore"):
            a, b = (typed(words[start : start + _CHUNK], format).astype(np.float64) for words in (x, y))
            finite = np.isfinite(a) & np.isfinite(b)
            a, b = a[finite], b[finite]
            norm, distance = norm + float(a @ a), distance + float((a - b) @ (a - b))
    relative = math.sqrt(distance / norm) if 0 < norm < math.inf else float(distance > 0)
    return {"elements": x.size, "mismatches": mismatches, "relative_rms": relative}


def top_tokens(first: Any, second: Any) -> TopTokens:
    """Takes PyTorch tensors. A stable sort lets the first of equal scores win, as argmax does."""
    changed = changed_top = 0
    rows = [x.reshape(-1, x.shape[-1]) for x in (first, second)]
    for pair in zip(*rows, strict=True):
        a, b = (x.float().sort(descending=True, stable=True).indices[:_TOP].tolist() for x in pair)
        changed, changed_top = changed + (a[0] != b[0]), changed_top + (a != b)
    return TopTokens(len(rows[0]), changed, changed_top)


@dataclass(repr=False)
class Comparison:
    """Two GPUs on one model, call by call."""

    arch: str
    against: str
    layers: list[Layer]
    #: The model's output. A trace has none, since each of its calls is run on its recorded inputs.
    output: Difference | None
    tokens: TopTokens | None
    notes: list[str]

    @property
    def first(self) -> Layer | None:
        """The first call whose outputs differ."""
        return next((layer for layer in self.layers if layer.mismatches), None)

    def _headline(self) -> str:
        pair = f"{self.arch} and {self.against}"
        if self.first is None:
            return f"{pair} give the same bits in {counted(len(self.layers), 'call')}"
        return (
            f"{pair} first differ in {self.first.label}, "
            f"in {self.first.mismatches:,} of {counted(self.first.elements, 'element')}"
        )

    def _figures(self) -> dict[str, str]:
        differing = [layer for layer in self.layers if layer.mismatches]
        figures = {"calls that differ": f"{len(differing):,} of {len(self.layers):,}"}
        if differing:
            figures["first difference"] = f"{differing[0].relative_rms:.1e}"
            figures["largest difference"] = f"{max(layer.relative_rms for layer in differing):.1e}"
        if self.output:
            figures["output's difference"] = f"{self.output.relative_rms:.1e}"
        if self.tokens:
            figures["top tokens changed"] = f"{self.tokens.changed:,} of {self.tokens.positions:,}"
            figures["top five changed"] = f"{self.tokens.changed_top5:,} of {self.tokens.positions:,}"
        return figures

    def __str__(self) -> str:
        figures = [f"{name}: {value}" for name, value in self._figures().items()]
        return "\n  ".join([self._headline(), *figures, *self.notes])

    def __repr__(self) -> str:
        return f"<Comparison: {self._headline()}>"

    def to_dict(self) -> dict[str, Any]:
        return {"schema": "lastbit.model-comparison/1", **dataclasses.asdict(self)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2) + "\n"

    def to_html(self) -> str:
        """A page that needs no other file."""
        rows = [(each.label, each.relative_rms, each.mismatches, each.elements) for each in self.layers]
        return difference_page(self._headline(), self._figures(), self.notes, rows)


def compare_trace(
    trace: Trace, archs: tuple[str, str], modules: Patterns, threads: int | None, progress: Progress
) -> Comparison:
    layers, skipped = [], []
    chosen = [(index, call) for index, call in enumerate(trace.calls) if selects(modules, call.module)]
    with counting(progress, "comparing", len(chosen)) as step:
        for index, call in chosen:
            step()
            if call.kind is None:
                skipped.append(call)
                continue
            task, _ = task_of(call, stored_tensors(trace, index))
            try:
                outputs = [run(task, keywords_of(task, arch, {"threads": threads})) for arch in archs]
            except InputError as refusal:
                skipped.append(dataclasses.replace(call, note=str(refusal)))
                continue
            site: dict[str, Any] = {
                name: getattr(call, name) for name in ("op", "module", "backward", "kind")
            }
            layers.append(Layer(**site, **difference(*outputs)))
    if not layers:
        raise InputError(f"no call could be compared: {(notes_of(skipped) or ['none was chosen'])[0]}")
    notes = ["both are emulated, each call on its recorded inputs, so no difference carries over to the next"]
    notes += [f"not compared: {line}" for line in notes_of(skipped)]
    return Comparison(architecture(archs[0]), architecture(archs[1]), layers, None, None, notes)
