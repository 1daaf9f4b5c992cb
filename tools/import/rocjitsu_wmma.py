"""AMD's captures of some words of RDNA's WMMA with fp8, 16-bit results and `clamp`: calls.jsonl."""

import json
from collections.abc import Iterator
from pathlib import Path

import rocjitsu
from lbrec import Recording, from_codes, from_registers, register_case


def recognises(folder: Path) -> bool:
    return (folder / "calls.jsonl").is_file()


def read(folder: Path) -> Iterator[Recording]:
    for number, line in enumerate((folder / "calls.jsonl").read_text(encoding="utf-8").splitlines(), 1):
        call = json.loads(line)
        device, instruction, words = call["device"], call["instruction"], call["d"]
        tensors = {key: from_registers([call[key]]) for key in ("a", "b", "c", "d_before") if key in call}
        places = (index for word in words for index in (0, word["lane"], word["register"]))
        tensors["places"] = from_codes("u32", (len(words), 3), places)
        tensors["d"] = from_codes("u32", (len(words),), (int(word["bits"], 16) for word in words))
        yield Recording(
            name=f"{number:02}-{device}-{instruction.split()[0]}",
            case=register_case(rocjitsu.ARCHS[device], instruction) | {"wave": call["wave"]},
            tensors=tensors,
            provenance=rocjitsu.provenance(device, "calls.jsonl"),
        )
