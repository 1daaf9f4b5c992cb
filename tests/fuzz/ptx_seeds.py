"""ptx_seeds.py CORPUS FOLDER...: seeds for the fuzzers of PTX, from the .ptx files under the folders.

A small file is a seed as it is. Compilers write large ones, so each of their spellings gets a small kernel.
"""

import hashlib
import re
import sys
from pathlib import Path

INSTRUCTION = re.compile(r"^\s*(?:@!?%\w+\s+)?([a-z][\w.:]*)\s+[^;]*;", re.MULTILINE)
KERNEL = """.version 8.8
.target {target}
.address_size 64
.extern .shared .align 16 .b8 global_smem[];
.file 1 "k.py"
.visible .entry k(.param .u64 .ptr .global .align 1 p) .reqntid 128 {{
.reg .pred %p<9>; .reg .b16 %rs<300>; .reg .b32 %r<300>, %f<300>; .reg .b64 %rd<300>, %fd<300>;
.loc 1 2 3
L: {line}
ret;
}}
"""


def with_low_registers(line):
    numbers = {}
    return re.sub(
        r"(%[a-z]+)\d+",
        lambda m: f"{m[1]}{numbers.setdefault(m[0], len(numbers) % (9 if m[1] == '%p' else 300))}",
        line,
    )


def seeds(text):
    if len(text) <= 4096:
        yield text, text
    if target := re.search(r"\.target (\w+)", text):
        for found in INSTRUCTION.finditer(text):
            line = re.sub(r"\$L\w+", "L", re.sub(r"\w+_param_\d+", "p", found[0].strip()))
            yield found[1], KERNEL.format(target=target[1], line=with_low_registers(line))


if __name__ == "__main__":
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    paths = sorted(path for folder in sys.argv[2:] for path in Path(folder).rglob("*.ptx"))
    for key, seed in {key: seed for path in paths for key, seed in seeds(path.read_text())}.items():
        (corpus / hashlib.sha1(key.encode()).hexdigest()).write_text(seed)
