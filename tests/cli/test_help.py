"""Every command's help starts with an example that works, and groups a long list of flags."""

import re
from shutil import copy

import numpy as np
from test_norm_commands import write_norm_files
from test_probe_files import answer
from test_replay import write_recording
from test_run import KERNELS


def helps(lastbit, command=""):
    text = lastbit.run(f"{command} --help").stdout
    yield command.strip(), text
    for name in re.findall(r"^  (\S+)", text.partition("Subcommands:")[2], re.MULTILINE):
        yield from helps(lastbit, f"{command} {name}")


def test_each_help_starts_with_an_example_that_runs(lastbit, release_build):
    examples = {}
    for command, text in helps(lastbit):
        examples[command] = re.match(r".*\n\nExample:\n  lastbit (.*)\n", text)[1]
        assert examples[command].startswith(command)

    random = np.random.default_rng(1)
    for name, shape in {"a": (8, 64), "b": (64, 8), "x": (1, 8, 5, 5), "w": (4, 8, 3, 3)}.items():
        np.save(name, random.integers(-99, 99, shape).astype("f4") / 16)
    write_norm_files()
    for name in "qkv":
        np.save(name, random.standard_normal((1, 2, 8, 16)).astype("f2"))
    copy(KERNELS / "scale.ptx", ".")
    (lastbit.folder / "recordings").mkdir()
    write_recording("recordings/one.lbrec")
    for writer in ("gemm", "conv", "attention", "cast", "op", "quantize"):
        lastbit.run(examples.pop(writer))
    copy("d.npy", "golden.npy")
    lastbit.run("probe gemm -o answered --shape 4x4x8 --format f16")
    answer(np.matmul, "answered")
    # test_golden.py runs these two, which take a while.
    for example in sorted(
        set(examples.values()) - {examples["golden verify"], examples["golden regenerate"]}
    ):
        lastbit.run(example)


def test_no_section_of_a_help_has_more_than_32_flags(lastbit):
    for command, text in helps(lastbit):
        for section in text.split("\n\n"):
            assert len(re.findall(r"^  -", section, re.MULTILINE)) <= 32, command
