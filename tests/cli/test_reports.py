"""The HTML page, JUnit, reproducers and the comparison of architectures, from the command line."""

import re
import shlex
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

CHECK = "check gemm a.npy b.npy --arch a100"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.source = Path(path).read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def shaded(self, label, lightest=1):
        """The row and column of every cell that has a shade in one map."""
        svg = self.source.split(f'aria-label="{label}"')[1].split("</svg>")[0]
        paths = "".join(re.findall(rf'<path class="s[{lightest}-8]" d="(.*?)"', svg))
        runs = re.findall(r"M(\d+) (\d+)h(\d+)v1", paths)
        return {(int(y), int(x) + i) for x, y, count in runs for i in range(int(count))}


def normal(shape, dtype=np.float16, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@pytest.fixture
def golden(lastbit):
    np.save("a.npy", normal((40, 256)))
    np.save("b.npy", normal((256, 24), seed=1))
    lastbit.run("gemm a.npy b.npy --arch a100 -o d.npy")
    return np.load("d.npy")


def test_a_file_name_stays_text_and_the_page_needs_nothing_else(lastbit, golden):
    name = "<script>alert(1)<\x01&\"'.npy"
    np.save(name, golden + 1)
    lastbit.run([*CHECK.split(), "--got", name, "--html", "r.html", "--junit", "r.xml"], 1)
    shown = name.replace("\x01", "\ufffd")
    page = Page("r.html")
    assert shown in page.text
    assert not {tag for tag, _ in page.tags} & {"script", "link", "img", "iframe", "a"}
    assert not re.search(r"url\(|@import|://", page.source)
    for words in (
        "wrong",
        "Worst elements",
        "Error against the true value",
        "sm80.mma.f32.f16.f16",
        "recorded",
    ):
        assert words in page.text
    assert shown in ElementTree.parse("r.xml").find(".//testcase").get("name")


def test_the_maps_show_where_the_bits_differ(lastbit):
    want = np.zeros((1000, 512), np.float32)
    got = want.copy()
    got[5::128, 256:260] = got[999, 511] = 1
    np.save("want.npy", want)
    np.save("got.npy", got)
    lastbit.run("compare got.npy want.npy --html r.html", 1)
    page = Page("r.html")
    assert "8 by 4 elements" in page.text
    assert page.shaded("Mismatch map") == {(row // 8, column // 4) for row, column in np.argwhere(got)}
    assert page.shaded("Folded map") == {(row % 128, column % 128) for row, column in np.argwhere(got)}


def test_a_bad_tile_stands_out_where_every_element_differs_a_little(lastbit):
    want = normal((64, 64), np.float32)
    got = np.nextafter(want, np.float32(np.inf))
    got[16:32, 48:] += 1
    np.save("want.npy", want)
    np.save("got.npy", got)
    lastbit.run("compare got.npy want.npy --html r.html", 1)
    assert Page("r.html").shaded("Size map", lightest=2) == {
        (i, j) for i in range(16, 32) for j in range(48, 64)
    }


@pytest.mark.parametrize("shape", [(), (1,), (70000,), (1, 5000), (3, 50, 7), (2, 3, 9, 9), (1024, 1024)])
def test_any_shape_gives_a_small_page(lastbit, shape):
    np.save("got.npy", normal(shape) > 0.1)
    np.save("want.npy", np.zeros(shape, bool))
    lastbit.run("compare got.npy want.npy --html r.html", 1)
    assert Page("r.html").shaded("Mismatch map")
    assert Path("r.html").stat().st_size < 600_000


def test_junit_fails_when_the_exit_status_does(lastbit, golden):
    np.save("near.npy", np.nextafter(golden, np.float32(np.inf)))
    for flags, status in (("d.npy", 0), ("near.npy", 1), ("near.npy --accept plausible", 0)):
        root = ElementTree.fromstring(lastbit.run(f"{CHECK} --got {flags} --junit -", status).stdout)
        assert int(root.get("failures")) == len(root.findall(".//failure")) == status


@pytest.mark.parametrize(
    "command", ["check cast a.npy --to f16 --got a.npy", "check op neg a.npy --got a.npy"]
)
def test_every_check_has_every_form(lastbit, golden, command):
    status = int("neg" in command)
    verdict = lastbit.json(f"{command} --html r.html --junit r.xml", status)["verdict"]
    assert f"<b>{verdict}</b>" in Page("r.html").source
    assert ElementTree.parse("r.xml").getroot().get("failures") == str(status)


def test_no_form_is_written_unless_all_can_be(lastbit, golden):
    lastbit.refuses(f"{CHECK} --got d.npy --json r.json --html missing/r.html", "missing/r.html")
    lastbit.refuses(f"{CHECK} --got d.npy --json - --junit -", "its own file")
    lastbit.refuses(f"{CHECK} --got d.npy --json r.json --html r.html", "r.html", file_size_limit=4000)
    lastbit.refuses(f"{CHECK} --got d.npy --repro r.npy", ".safetensors")


@pytest.mark.parametrize(
    "product",
    [
        "gemm a.npy b.npy --arch a100 --instruction mma.m16n8k8 --out-format f16 --out-round rz",
        "gemm a.npy b.npy --arch h100 --split-k 2 --alpha 0.3 --beta 1.7 --c d.npy --bias v.npy --relu",
        "gemm a.npy b.npy --arch h100 --scale-a 0.7 --scale-b v.npy --acc-init d.npy --window 3:40,9:",
        "gemm a8.npy b8.npy --format e4m3 --arch h100  --scale-a sa.npy --scale-b sb.npy",
        "gemm a8.npy b8.npy --format e4m3 --arch sm120 --scale-a ea.npy --scale-b eb.npy --scale-format e8m0",
        "conv x.npy w.npy --arch a100 --pad 1 --stride 2,1 --bias v.npy --scale-b v.npy",
        "conv x2.npy w.npy --arch a100 --groups 2 --k-order crs",
    ],
)
def test_a_reproducer_has_the_same_fault_and_no_other(lastbit, golden, product):
    for name, shape in {"v": 24, "sa": (40, 2), "sb": (2, 24)}.items():
        np.save(name, normal(shape, np.float32, 2))
    for name, shape in {"x": (2, 5, 9, 9), "x2": (1, 10, 5, 5), "w": (24, 5, 3, 3)}.items():
        np.save(name, normal(shape, seed=3))
    for name, shape, low in (
        ("a8", (40, 256), 40),
        ("b8", (256, 24), 40),
        ("ea", (40, 8), 120),
        ("eb", (8, 24), 120),
    ):
        np.save(name, np.random.default_rng(4).integers(low, low + 16, shape, np.uint8))
    lastbit.run(f"{product} -o got.npy")
    got = np.load("got.npy")
    got.flat[-2] = 1000 - got.flat[-2] * 3
    np.save("got.npy", got)
    arguments = [*f"check {product} --got got.npy --repro".split(), "my case.safetensors"]
    whole = lastbit.json(arguments, 1)
    command = shlex.split(lastbit.run(arguments, 1).stdout.splitlines()[-1])
    small = lastbit.json(command[1:], 1)
    assert (small["verdict"], small["mismatches"]) == ("wrong", 1)
    assert small["elements"] <= 81
    for field in ("got", "golden", "exact"):
        assert small["worst"][0][field] == whole["worst"][0][field]


def test_two_architectures_are_compared_on_the_same_inputs(lastbit, golden):
    lastbit.run("gemm a.npy b.npy --arch h100 -o other.npy")
    report = lastbit.json("compare-archs a.npy b.npy --arch a100 --against h100", 1)
    assert report["mismatches"] == (np.load("other.npy") != golden).sum() > 0
    assert (report["unit"]["arch"], report["got_unit"]["arch"]) == ("sm80", "sm90")
    assert lastbit.json("compare-archs a.npy b.npy --arch a100 --against sm86")["verdict"] == "exact"
