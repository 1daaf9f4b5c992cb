"""The lists of a model's calls, and the words for them."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

from ._torch_tasks import Kind

Patterns: TypeAlias = "str | Sequence[str] | None"
#: True for a bar on standard error, or a function that takes the fraction that is done.
Progress: TypeAlias = "bool | Callable[[float], object]"


def selects(patterns: Patterns, module: str) -> bool:
    """Whether a shell pattern matches the module or one that holds it."""
    if patterns is None:
        return True
    listed = [patterns] if isinstance(patterns, str) else patterns
    return any(fnmatchcase(module, each) or fnmatchcase(module, each + ".*") for each in listed)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where a call was made."""

    op: str  #: PyTorch's operator, such as "addmm".
    module: str  #: Its name in `named_modules()`, which is empty for the model itself.
    backward: bool = False
    kind: Kind | None = None  #: The function of lastbit that models it, if any does.
    note: str = ""  #: Why none does, or what else a reader should know.

    @property
    def label(self) -> str:
        direction = ", backward" if self.backward and "backward" not in self.op else ""
        return printable(f"{self.module or 'the model itself'} ({self.op}{direction})")


@dataclass(frozen=True, kw_only=True)
class Call(Site):
    emulated: bool
    keywords: dict[str, Any] = field(default_factory=dict)  #: With these, `kind` gives the same bits.


def notes_of(sites: Iterable[Site]) -> list[str]:
    """One line for each operator and note, with the first call that has them."""
    groups: dict[tuple[str, str], list[Site]] = {}
    for site in sites:
        groups.setdefault((site.op, site.note), []).append(site)
    return [
        f"{first.label}{f' and {len(rest):,} more' if rest else ''}: {printable(first.note)}"
        for first, *rest in groups.values()
    ]


@dataclass
class Emulation:
    """What ran inside `emulate`."""

    arch: str
    #: Every matrix product, convolution and attention, in order, and every operator that may hide one.
    calls: list[Call] = field(default_factory=list)
    #: How often each other operator computed floats, which it did with the CPU's arithmetic.
    others: Counter[str] = field(default_factory=Counter)

    def caveats(self) -> list[str]:
        """Why the model's output may not be the GPU's."""
        lines = [f"not emulated: {line}" for line in notes_of(c for c in self.calls if not c.emulated)]
        lines += [f"in part: {line}" for line in notes_of(c for c in self.calls if c.emulated and c.note)]
        if self.others:
            others = ", ".join(f"{name} ({count:,})" for name, count in self.others.most_common())
            lines.append(f"with the CPU's arithmetic: {others}")
        return [*lines, "assumed: the order of each sum, which a GPU's libraries choose by shape and version"]

    def __str__(self) -> str:
        emulated = sum(call.emulated for call in self.calls)
        head = f"{emulated:,} of {counted(len(self.calls), 'call')} emulated as {self.arch}"
        return "\n  ".join([head, *self.caveats()])


@contextlib.contextmanager
def counting(progress: Progress, title: str, total: int | None) -> Iterator[Callable[[], object]]:
    """Gives a function to call after each of `total` calls."""
    if callable(progress):
        done = iter(range(1, (total or 0) + 1))
        yield lambda: total and progress(next(done, total) / total)
    elif progress:
        from tqdm import tqdm

        with tqdm(desc=title, total=total, unit=" calls") as bar:
            yield bar.update
    else:
        yield lambda: None
