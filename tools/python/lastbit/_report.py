"""The outcome of a check."""

import json
from typing import Any

from . import _core
from ._types import ArrayLike, FormatLike, Verdict


class Report:
    """What a check found. `print` gives the command's text, and `to_dict` every field of its JSON."""

    __module__ = "lastbit"

    def __init__(self, report: _core.Report) -> None:
        self._report = report
        fields = self.to_dict()
        self.verdict: Verdict = fields["verdict"]
        self.reason: str = fields["reason"]
        self.elements: int = fields["elements"]
        self.mismatches: int = fields["mismatches"]
        #: None if a NaN or an infinity faces something else.
        self.max_ulp: int | None = fields["max_ulp"]

    def to_json(self) -> str:
        return self._report.json()

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = json.loads(self.to_json())
        return fields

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
