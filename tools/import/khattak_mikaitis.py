"""The dot products of Khattak and Mikaitis: model_validation/DEVICE/FORMAT/ in MATLAB-tensor-core."""

import struct
from collections.abc import Iterator
from pathlib import Path

from lbrec import DataError, Provenance, Recording, Tensor, from_codes, product_case

DEVICES = {
    "V100": "sm70",
    "A100": "sm80",
    "A2": "sm86",
    "Ada": "sm89",
    "L40S": "sm89",
    "H100": "sm90",
    "H200": "sm90",
    "B200": "sm100",
}
FORMATS = {"fp16": "f16", "bf16": "bf16", "tf32": "tf32", "e4m3": "e4m3", "e5m2": "e5m2", "fp32": "f32"}


def result_files(folder: Path) -> list[Path]:
    root = folder / "model_validation" if (folder / "model_validation").is_dir() else folder
    return sorted(root.glob("*/*/d_*.txt"))


def recognises(folder: Path) -> bool:
    return bool(result_files(folder))


def read_words(path: Path, base: int) -> list[list[int]]:
    rows = []
    digits = 8 if base == 16 else 32
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        words = line.split()
        if any(len(word) != digits or word.lower().strip("0123456789abcdef"[:base]) for word in words):
            raise DataError(f"{path}, line {number}: expected words of {digits} digits in base {base}")
        if words:
            rows.append([int(word, base) for word in words])
    if not rows or any(len(row) != len(rows[0]) for row in rows):
        raise DataError(f"{path}: is empty, or its lines differ in length")
    return rows


def read_sibling(result_file: Path, operand: str, base: int) -> list[list[int]]:
    found = sorted(result_file.parent.glob(f"{operand}_*.txt"))
    if len(found) != 1:
        raise DataError(f"{result_file.parent}: expected one {operand}_*.txt, found {len(found)}")
    return read_words(found[0], base)


def as_f32(rows: list[list[int]], shape: tuple[int, ...]) -> Tensor:
    return from_codes("f32", shape, (word for row in rows for word in row))


def rounded_to_f16(tensor: Tensor) -> Tensor:
    values = [value for (value,) in struct.iter_unpack("<f", tensor.data)]
    return Tensor("f16", tensor.shape, struct.pack(f"<{len(values)}e", *values))


def read_set(result_file: Path) -> Recording:
    device, input_name = result_file.parts[-3:-1]
    output_name = result_file.stem.rsplit("_", 1)[-1]
    if device not in DEVICES or input_name.lower() not in FORMATS or output_name not in FORMATS:
        raise DataError(f"{result_file}: unknown device or format; the devices are {', '.join(DEVICES)}")
    arch, inputs, output = DEVICES[device], FORMATS[input_name.lower()], FORMATS[output_name]

    # The files do not name their instruction; the authors' programs and notes do.
    instruction = "wmma"
    if inputs in ("e4m3", "e5m2"):
        instruction = "wgmma" if (arch, output) == ("sm90", "f32") else "mma.m16n8k32"

    a = read_sibling(result_file, "a", 16)
    count, depth = len(a), len(a[0])
    # Operands stay the published f32 words: lastbit refuses any that is not exact in its format.
    tensors = {
        "a": as_f32(a, (count, 1, depth)),
        "b": as_f32(read_sibling(result_file, "b", 16), (count, depth, 1)),
        "d": as_f32(read_words(result_file, 2), (count, 1, 1)),
    }
    if instruction != "wgmma":  # Those runs started from zero, and left their C file unused.
        c = as_f32(read_sibling(result_file, "c", 2), (count, 1, 1))
        tensors["acc_init"] = rounded_to_f16(c) if output == "f16" else c
    return Recording(
        name=f"{device}-{inputs}-{output}",
        case=product_case("mma", arch, instruction, inputs, inputs, output),
        tensors=tensors,
        provenance=Provenance(
            device=device,
            source="Khattak and Mikaitis, github.com/north-numerical-computing/MATLAB-tensor-core",
            method="published words",
            licence="BSD-2-Clause",
            files="/".join(result_file.parts[-3:]),
        ),
    )


def read(folder: Path) -> Iterator[Recording]:
    return map(read_set, result_files(folder))
