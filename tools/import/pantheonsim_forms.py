"""PantheonSim's integer, narrow and sparse `mma.sync` calls: integer.jsonl and sm120.jsonl."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pantheonsim
from lbrec import Provenance, Recording, from_codes, from_registers, register_case

ARCHS = {"RTX 3060": "sm86", "L40S": "sm89", "RTX PRO 6000": "sm120"}
REGISTERS = ("a", "b", "c", "d", "scale_a", "scale_b", "metadata")
SELECTORS = ("scale_a_byte_id", "scale_a_thread_id", "scale_b_byte_id", "scale_b_thread_id")


def recognises(folder: Path) -> bool:
    return (folder / "form-digests.csv").is_file()


def forms(path: Path) -> Iterator[tuple[str, str, list[dict[str, Any]], Provenance]]:
    """For each device and each form that it ran: a name, the architecture, the calls and their origin."""
    groups: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for line in path.read_text(encoding="utf-8").splitlines():
        call = json.loads(line)
        for device in call["devices"]:
            groups[device, call["source_line"]].append(call)
    for (device, form), calls in groups.items():
        provenance = replace(pantheonsim.provenance(device), files=path.name)
        yield f"{device}-{form}", ARCHS[device], calls, provenance


def read(folder: Path) -> Iterator[Recording]:
    for file in ("integer.jsonl", "sm120.jsonl"):
        for name, arch, calls, provenance in forms(folder / file):
            first = calls[0]
            case = register_case(arch, first["instruction"])
            tensors = {
                key: from_registers([call[key] for call in calls]) for key in REGISTERS if key in first
            }
            if "scale_a" in first:
                selectors = (call[key] for call in calls for key in SELECTORS)
                tensors["selectors"] = from_codes("u32", (len(calls), 4), selectors)
            if "metadata" in first:
                case["sparsity_selector"] = first["sparsity_selector"]
            yield Recording(name, case, tensors, provenance)


def read_matrices(folder: Path) -> Iterator[Recording]:
    """Registers never reach the tuned path, and matrices do."""
    for name, arch, calls, provenance in forms(folder / "integer.jsonl"):
        yield pantheonsim.matrix_recording(name, arch, calls, provenance)
