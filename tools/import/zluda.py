"""The per-lane results that ZLUDA's tests expect: warp_registers.jsonl."""

import json
from collections.abc import Iterator
from pathlib import Path

from lbrec import Provenance, Recording, from_registers, register_case


def recognises(folder: Path) -> bool:
    path = folder / "warp_registers.jsonl"
    if not path.is_file():
        return False
    with path.open(encoding="utf-8") as lines:
        return "test" in json.loads(lines.readline())


def read(folder: Path) -> Iterator[Recording]:
    for line in (folder / "warp_registers.jsonl").read_text(encoding="utf-8").splitlines():
        call = json.loads(line)
        if "rows" in call:
            call["rows"] = [[row[i + 1] + row[i] for i in range(0, 8, 2)] for row in call["rows"]]
        yield Recording(
            name=call["test"],
            # The source names no GPU. Its sums are exact, so they are evidence for no unit's arithmetic.
            case=register_case("sm80", call["instruction"]) | {"layout_only": True},
            tensors={key: from_registers([call[key]]) for key in ("a", "b", "c", "rows", "d") if key in call},
            provenance=Provenance(
                device="NVIDIA, not named",
                source="ZLUDA, github.com/vosen/ZLUDA",
                method="expected by tests that the source can run on NVIDIA's driver; it gives no log",
                licence="Apache-2.0",
                files="warp_registers.jsonl",
            ),
        )
