"""Single dot products that papers and test suites print or assert: observations.jsonl."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lbrec import Provenance, Recording, from_codes, product_case

CREDITS = {
    "fasi2021": ("Fasi, Higham, Mikaitis and Pranesh, PeerJ CS 7:e330, 2021", "GPL-2.0"),
    "lookup1980": ("github.com/lookup1980/tensor-cores-numerical-behavior", "GPL-2.0"),
    "pantheonsim": ("PantheonSim, github.com/pantheongpu/pantheonsim", "Apache-2.0"),
    "acc_expr": ("github.com/UranusSeven/acc_expr", "none found"),
}
GROUP_BY = ("source", "evidence", "device", "instruction", "a_type", "b_type", "c_type", "d_type")


def recognises(folder: Path) -> bool:
    return (folder / "observations.jsonl").is_file()


def read(folder: Path) -> Iterator[Recording]:
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
    for line in (folder / "observations.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        groups[tuple(row[key] for key in GROUP_BY)].append(row)

    for key, rows in groups.items():
        source, evidence, device, instruction, a_type, b_type, c_type, d_type = key
        count, depth = len(rows), len(rows[0]["a"])
        # A library call runs the default instruction of its GPU.
        op, instruction = ("gemm", "") if instruction.startswith("torch.") else ("mma", instruction)
        credit, licence = CREDITS.get(source, (source, "unknown"))
        yield Recording(
            name="-".join(key),
            case=product_case(op, device, instruction, a_type, b_type, d_type),
            tensors={
                "a": from_codes(a_type, (count, 1, depth), (int(x, 16) for row in rows for x in row["a"])),
                "b": from_codes(b_type, (count, depth, 1), (int(x, 16) for row in rows for x in row["b"])),
                "acc_init": from_codes(c_type, (count, 1, 1), (int(row["c"], 16) for row in rows)),
                "d": from_codes(d_type, (count, 1, 1), (int(row["d"], 16) for row in rows)),
            },
            provenance=Provenance(device, credit, f"{evidence} by the source", licence, "observations.jsonl"),
        )
