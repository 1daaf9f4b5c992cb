"""The outcome of a check."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from . import _core
from ._types import Accept, ArrayLike, FormatLike, Verdict


@dataclass(frozen=True)
class Cause:
    """A fault that explains a difference. It is confirmed if the model with that fault gave the output."""

    id: str
    message: str
    confirmed: bool
    flags: str  #: Those of the command that reproduce it, if any do.


class Report:
    """What a check found. `print` gives the command's text, and `to_dict` every field of its JSON."""

    __module__ = "lastbit"

    def __init__(self, report: _core.Report) -> None:
        self._held: _core.Report | bytes = report
        fields = self.to_dict()
        self.verdict: Verdict = fields["verdict"]
        self.reason: str = fields["reason"]
        self.elements: int = fields["elements"]
        self.mismatches: int = fields["mismatches"]
        #: None if a NaN or an infinity faces something else.
        self.max_ulp: int | None = fields["max_ulp"]
        #: The output's RMS error over the golden output's. None without a true value or a golden error.
        self.error_ratio: float | None = (fields.get("accuracy") or {}).get("ratio")
        #: Likeliest first.
        self.causes = [Cause(c["id"], c["message"], c["confirmed"], c["flags"]) for c in fields["causes"]]
        #: What these inputs could not have shown.
        self.warnings: list[str] = fields["warnings"]

    @property
    def _report(self) -> _core.Report:
        return _core.deserialize(zlib.decompress(self._held)) if isinstance(self._held, bytes) else self._held

    def _compress(self) -> None:
        """For a holder of thousands: the map of an output takes up to 200 kB, and is mostly regular."""
        self._held = zlib.compress(self._report.serialize())

    def to_json(self) -> str:
        return self._report.json()

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads(self.to_json())
        return fields

    def to_html(self, title: str = "") -> str:
        """A page that needs no other file."""
        return self._report.html(title)

    def to_junit(self, name: str, accept: Accept = "exact") -> str:
        return self._report.junit(name, accept)

    def _repr_html_(self) -> str:
        return self._report.html_fragment()

    def __getstate__(self) -> bytes:
        return self._report.serialize()

    def __setstate__(self, state: bytes) -> None:
        Report.__init__(self, _core.deserialize(state))

    def __bool__(self) -> bool:
        """True if exact, so that `assert check_gemm(...)` can fail."""
        return self.verdict == "exact"

    def __eq__(self, other: object) -> bool:
        return self.to_json() == other.to_json() if isinstance(other, Report) else NotImplemented

    def __str__(self) -> str:
        return self._report.text().rstrip("\n")

    def __repr__(self) -> str:
        return f"<Report {self.verdict}: {self.reason}>"


def compare(got: ArrayLike, want: ArrayLike, *, format: "FormatLike | None" = None) -> Report:
    """Compares the bits of two arrays. With no inputs to explain a difference, any is "wrong"."""
    return Report(_core.compare(got, want, {"format": format}))


def merge(reports: Iterable[Report]) -> Report:
    """One report from those on windows of one output, in any order. The windows must not overlap."""
    return Report(_core.merge([report._report for report in reports]))
