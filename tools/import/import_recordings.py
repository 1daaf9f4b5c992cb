#!/usr/bin/env python3
"""Converts published GPU results into recordings that `lastbit replay` reads."""

import argparse
import sys
from pathlib import Path

import khattak_mikaitis
import mmaemu_calls
import observations
import pantheonsim
import pantheonsim_forms
import rocjitsu
import rocjitsu_wmma
import scale_registers
import tensor_mirror
import zluda
from lbrec import DataError, Recording

IMPORTERS = {
    "khattak-mikaitis": (khattak_mikaitis.recognises, khattak_mikaitis.read),
    "tensor-mirror": (tensor_mirror.recognises, tensor_mirror.read),
    "tensor-mirror-registers": (tensor_mirror.recognises, scale_registers.read),
    "mmaemu": (mmaemu_calls.recognises, mmaemu_calls.read),
    "observations": (observations.recognises, observations.read),
    "pantheonsim": (pantheonsim.recognises, pantheonsim.read),
    "pantheonsim-registers": (pantheonsim.recognises, pantheonsim.read_registers),
    "pantheonsim-forms": (pantheonsim_forms.recognises, pantheonsim_forms.read),
    "pantheonsim-forms-matrices": (pantheonsim_forms.recognises, pantheonsim_forms.read_matrices),
    "rocjitsu": (rocjitsu.recognises, rocjitsu.read),
    "rocjitsu-registers": (rocjitsu.recognises, rocjitsu.read_registers),
    "rocjitsu-wmma": (rocjitsu_wmma.recognises, rocjitsu_wmma.read),
    "zluda": (zluda.recognises, zluda.read),
}


def read_sets(source: Path) -> dict[str, list[Recording]]:
    """Of the folder itself, or else of the folders in it."""
    for folders in ([source], sorted(path for path in source.iterdir() if path.is_dir())):
        sets = {
            name: list(read(folder))
            for folder in folders
            for name, (recognises, read) in IMPORTERS.items()
            if recognises(folder)
        }
        if sets:
            return sets
    raise DataError(f"{source} holds none of the known sets: {', '.join(IMPORTERS)}; see docs/recordings.md")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a published set, or a folder of them")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the folder to write to")
    arguments = parser.parse_args()
    try:
        for name, recordings in read_sets(arguments.source).items():
            for recording in recordings:
                recording.write(arguments.output / name)
            print(f"{name}: {len(recordings)} recordings in {arguments.output / name}")
    except (DataError, OSError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    except (ValueError, KeyError, IndexError, TypeError, OverflowError) as error:
        print(f"{parser.prog}: {arguments.source} is damaged ({error!r}); fetch it again", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
