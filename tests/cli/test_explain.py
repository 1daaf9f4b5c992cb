import re
from fractions import Fraction

import numpy as np
import pytest


@pytest.fixture
def operands(lastbit):
    random = np.random.default_rng(1)
    a, b = (random.normal(size=shape).astype("f2") for shape in ((20, 200), (200, 24)))
    np.save("a.npy", a)
    np.save("b.npy", b)
    return a, b


def test_the_bits_that_alignment_drops_are_shown(lastbit):
    np.save("a.npy", np.array([[1, 1.5 * 2**-12]], "f2"))
    np.save("b.npy", np.array([[1], [1.5 * 2**-13]], "f2"))
    text = lastbit.run("explain gemm a.npy b.npy --arch h100 --at 0,0").stdout
    assert text.startswith("[0,0] is 3f800000 = 1\n")
    assert "0x1.0000012p+0" in text
    assert "in units of 2^-25" in text
    assert re.search(r"k = 0 .* 10{25}\n", text)
    assert re.search(r"k = 1 .* 10 +01\n", text)  # 2.25 units


@pytest.mark.parametrize(
    "flags",
    [
        "--arch h100",
        "--arch mi300x",
        "--arch gfx90a --out-format bf16",
        "--arch a100 --split-k 2 --promote-every 32 --alpha 0.3 --partial-tile first",
    ],
)
def test_the_steps_end_in_the_bits_that_gemm_gives(lastbit, operands, flags):
    lastbit.run(f"gemm a.npy b.npy {flags} -o d.npy")
    result = np.load("d.npy")
    code = f"{result.view(f'u{result.itemsize}')[3, 5]:0{2 * result.itemsize}x}"
    text = lastbit.run(f"explain gemm a.npy b.npy {flags} --at 3,5 --terms 0:").stdout
    assert code in text.splitlines()[0] and code in text.splitlines()[-1]
    assert {int(k) for k in re.findall(r"^  k = (\d+) ", text, re.MULTILINE)} == set(range(200))


def test_the_errors_of_the_instructions_add_up_to_that_of_the_result(lastbit, operands):
    a, b = operands
    text = lastbit.run("explain gemm a.npy b.npy --arch a100 --at 3,5").stdout
    steps = re.findall(r"^  \d+ to \d+ +([0-9a-f]{8}) = \S+ +(\S+)$", text, re.MULTILINE)
    assert len(steps) == 13
    result = Fraction(float(np.array(int(steps[-1][0], 16), "u4").view("f4")))
    truth = sum(Fraction(float(x)) * Fraction(float(y)) for x, y in zip(a[3], b[:, 5], strict=True))
    errors = [float(error) for _, error in steps]
    assert abs(sum(errors) - float(result - truth)) < 0.01 * sum(map(abs, errors))


def test_an_element_of_a_convolution(lastbit):
    np.save("x.npy", np.ones((1, 2, 4, 4), "f2"))
    np.save("w.npy", np.ones((3, 2, 3, 3), "f2"))
    text = lastbit.run("explain conv x.npy w.npy --arch h100 --pad 1 --at 0,2,0,1").stdout
    assert text.startswith("[0,2,0,1] is 41400000 = 12\n")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--at 20,0", "which is [20,24]"),
        ("--at 1", "one index for each axis"),
        ("--at 1,x", "--at"),
        ("--at 1,1 --terms 200:", "no range among the 200 terms"),
        ("--at 1,1 --window 0:2,:", "leave out --window"),
    ],
)
def test_a_place_outside_the_product_is_refused(lastbit, operands, flags, cause):
    lastbit.refuses(f"explain gemm a.npy b.npy --arch h100 {flags}", cause)


def test_check_finds_the_architecture_and_gemm_cannot(lastbit, operands):
    lastbit.run("gemm a.npy b.npy --arch v100 --split-k 2 -o d.npy")
    report = lastbit.json("check gemm a.npy b.npy --arch auto --format f16 --got d.npy")
    assert report["schedule"]["split_k"] == 2
    lastbit.run(f"check gemm a.npy b.npy {report['schedule']['flags']} --got d.npy")
    assert report["schedule"]["flags"].startswith("--arch sm70")
    lastbit.refuses("gemm a.npy b.npy --arch auto -o e.npy", "only check")
