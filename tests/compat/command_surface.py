"""What scripts see of the program: its flags, and the files that its commands write."""

import itertools
import json
import re
import shutil
import subprocess
import zlib

import numpy as np
import safetensors


def flags_of(program, command=()):
    """By command: each flag or positional argument, with the values that its help lists."""
    text = subprocess.run([program, *command, "--help"], capture_output=True, text=True, check=True).stdout
    own, _, below = text.partition("Subcommands:")
    flags = {}
    for names, kind in re.findall(r"^  (-[\w,-]+|[A-Z]+) ?(\S*)", own, re.MULTILINE):
        flags |= {name: kind.partition("=")[0].split("|") if "|" in kind else [] for name in names.split(",")}
    found = {" ".join(command): {name: flags[name] for name in flags if name not in ("-h", "--help")}}
    for name in re.findall(r"^  (\S+)", below, re.MULTILINE):
        found |= flags_of(program, (*command, name))
    return found


def read_calls(path):
    """For each line of a calls.txt, the lists of words that it stands for."""
    lines = [line for line in path.read_text().splitlines() if line and not line.startswith("#")]
    shorthands = dict(line.split(" = ") for line in lines if line.startswith("$"))
    calls = {}
    for line in lines:
        if not line.startswith("$"):
            pieces = re.split(r"[{}]", re.sub(r"\$\w+", lambda name: shorthands[name[0]], line))
            choices = itertools.product(*(piece.split("|") for piece in pieces))
            calls[line] = ["".join(choice).split() for choice in choices]
    return calls


def digest(*parts):
    return f"{zlib.crc32(repr(parts).encode()):08x}"


def json_types(value):
    """The same tree, with the name of its type for each value and one item for each list."""
    if isinstance(value, dict):
        return {key: json_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [json_types(item) for item in value[:1]]
    return {bool: "bool", int: "number", float: "number", str: "text"}.get(type(value))


def contents(path):
    """What a later release must write again. None for a file that is made of wording."""
    if path.suffix == ".json":
        return json_types(json.loads(path.read_text())) | {"schema": json.loads(path.read_text())["schema"]}
    if path.suffix == ".npy":
        array = np.load(path)
        return digest(array.dtype.str, array.shape, array.tobytes())
    if path.suffix == ".safetensors" and "repro" not in path.name:
        tensors = sorted(safetensors.deserialize(path.read_bytes()))
        return {key: digest(one["dtype"], one["shape"], bytes(one["data"])) for key, one in tensors}
    return digest(path.read_bytes()) if path.suffix == ".bin" else None


def outputs_of(program, words, folder):
    """Runs one call, and takes away what it wrote."""
    result = subprocess.run([program, *words], cwd=folder, capture_output=True, text=True, timeout=300)
    # A later release may judge the same output differently.
    allowed = (0, 1) if words[0] in ("check", "compare", "compare-archs") else (0,)
    assert result.returncode in allowed, f"lastbit {' '.join(words)}\n{result.stderr}{result.stdout}"
    written = {}
    for path in sorted([*folder.glob("out*.*"), *folder.glob("out/*")]):
        # What a library's kernel does is corrected as evidence comes in.
        is_preset = "--kernel" in words and path.suffix != ".json"
        written[str(path.relative_to(folder))] = None if is_preset else contents(path)
        path.unlink()
    shutil.rmtree(folder / "out", ignore_errors=True)
    return written


def lost_from(pinned, now, *, types_only=False, where=""):
    """What `now` lacks or has changed. Additions are no loss.

    With `types_only`, a field may be null and a list empty, as another verdict could leave them.
    """
    if types_only and (pinned is None or now in (None, [])):
        return []
    if isinstance(pinned, dict) and isinstance(now, dict):
        places = [(f"{where}.{key}", pinned[key], now[key]) for key in pinned if key in now]
        lost = [f"{where}.{key} is gone" for key in pinned if key not in now]
    elif isinstance(pinned, list) and isinstance(now, list) and (types_only or len(pinned) == len(now)):
        places = [(f"{where}[{i}]", *pair) for i, pair in enumerate(zip(pinned, now, strict=False))]
        lost = []
    else:
        return [] if pinned == now else [f"{where} was {pinned!r}, and is {now!r}"]
    for place, old, new in places:
        lost += lost_from(old, new, types_only=types_only, where=place)
    return lost
