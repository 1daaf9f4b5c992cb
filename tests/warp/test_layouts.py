"""`lastbit layout`, against tables that were made from the vendors' sources."""

import csv
import re
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest

F16 = "--arch sm80 --instruction mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def tables(published):
    folder = published.parent / "layouts"
    if not folder.is_dir():
        pytest.skip(f"NOT CHECKED AGAINST THE VENDORS' LAYOUTS: {folder} is missing")
    return folder


def by_first_column(text):
    header, *lines = text.splitlines()
    rows = defaultdict(set)
    for line in lines:
        name, rest = line.split(",", 1)
        rows[name].add(rest)
    assert sum(map(len, rows.values())) == len(lines)
    return header, rows


def test_every_entry_of_the_index_is_offered_and_equal(lastbit, tables, release_build):
    entries = list(csv.DictReader((tables / "index.csv").read_text().splitlines()))
    files = {name: by_first_column((tables / name).read_text()) for name in {row["file"] for row in entries}}
    forms = defaultdict(list)
    for entry in entries:
        forms[entry["arch"], entry["instruction"], entry["variant"]].append(entry)
    for (arch, name, variant), operands in forms.items():
        wave = ["--wave", variant[4:6]] if variant else []
        name += " op_sel:[0,0,1]" if "opsel" in variant else ""
        for spelling in {name.replace("*.*", pair) for pair in ("e4m3.e5m2", "e3m2.e2m1", "e2m1.e2m3")}:
            printed = lastbit.run(["layout", "--arch", arch, "--instruction", spelling, "--csv", *wave])
            header, ours = by_first_column(printed.stdout)
            for entry in operands:
                assert header == files[entry["file"]][0]
                assert ours[entry["operand"]] == files[entry["file"]][1][entry["layout"]], entry
    assert len(entries) == 727


def test_every_amd_instruction_that_is_offered_has_a_table(lastbit, tables):
    entries = list(csv.DictReader((tables / "index.csv").read_text().splitlines()))
    for arch in ("cdna1", "cdna2", "cdna3", "rdna3", "rdna4"):
        tabulated = {entry["instruction"] for entry in entries if entry["arch"] == arch}
        assert set(lastbit.run(f"layout --arch {arch}").stdout.split()) == tabulated


def test_ldmatrix_stmatrix_and_swizzles_equal_their_tables(lastbit, tables):
    for file, command, count in (
        ("nvidia_ldmatrix.csv", "--arch sm90 --instruction", 12),
        ("nvidia_wgmma_swizzle.csv", "--swizzle", 4),
    ):
        header, rows = by_first_column((tables / file).read_text())
        assert len(rows) == count
        for name, wanted in rows.items():
            printed = lastbit.run(f"layout {command} {name} --csv").stdout
            assert by_first_column(printed) == (header, {name: wanted})


def answers(lastbit, arguments):
    lines = lastbit.run(f"layout {arguments}").stdout.splitlines()
    return [" ".join(line.split()) for line in lines if re.match(r"\w+\[", line)]


def test_who_holds_an_element(lastbit):
    assert answers(lastbit, f"{F16} --operand A --at 3,5") == [
        "A[3,5] lane 14 element 1 register 0, bits 31:16"
    ]
    copies = answers(lastbit, "--arch rdna3 --instruction v_wmma_f32_16x16x16_f16 --operand B --at 3,5")
    assert copies == [f"B[3,5] lane {lane} element 3 register 1, bits 31:16" for lane in (5, 21)]
    sparse = "--arch sm80 --instruction mma.sp.m16n8k32.row.col.f32.f16.f16.f32 --operand A --at 8,7"
    assert [line[:25] for line in answers(lastbit, sparse)] == [
        f"A[8,4-7] lane 1 element {i}" for i in (2, 3)
    ]


def test_what_a_lane_holds(lastbit):
    held = [line.split()[0] for line in answers(lastbit, f"{F16} --lane 7")]
    assert held[8:] == ["B[6,1]", "B[7,1]", "B[14,1]", "B[15,1]", "D[1,6]", "D[1,7]", "D[9,6]", "D[9,7]"]
    idle = "layout --arch rdna4 --instruction v_wmma_i32_16x16x16_iu4 --wave 64 --operand A --lane 40"
    assert "Lane 40 holds none" in lastbit.run(idle).stdout


def span(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


@pytest.mark.parametrize("form", [F16, "--arch gfx942 --instruction v_mfma_f32_32x32x8_f16"])
@pytest.mark.parametrize("operand", "ABD")
def test_the_grid_and_the_picture_say_what_the_csv_says(lastbit, form, operand):
    command = f"layout {form} --operand {operand}"
    rows = csv.DictReader(lastbit.run(f"{command} --csv --svg picture.svg").stdout.splitlines())
    wanted = {tuple(int(row[key]) for key in ("row", "col", "lane", "elem")) for row in rows}
    header, *lines = (line.split() for line in lastbit.run(command).stdout.split("\n\n")[1].splitlines()[1:])
    shown = set()
    for label, *cells in lines:
        for columns, cell in zip(header, cells, strict=True):
            lane, elements = cell[1:].split(":")
            places = [(row, column) for row in span(label) for column in span(columns)]
            shown |= {(*place, int(lane), i) for place, i in zip(places, span(elements), strict=True)}
    assert shown == wanted

    groups = ElementTree.parse("picture.svg").findall(f"{SVG}g")
    labels = [group.find(f"{SVG}text").text for group in groups]
    assert labels == [cell for line in lines for cell in line[1:]]
    colours = {(group.find(f"{SVG}text").text.split(":")[0], group[1].get("fill")) for group in groups}
    assert len(colours) == len(dict(colours)) == len({colour for _, colour in colours})


def test_a_picture_fades_what_was_not_asked_for(lastbit):
    groups = ElementTree.fromstring(lastbit.run(f"layout {F16} --lane 7 --svg -").stdout).findall(f"{SVG}g")
    assert {group.find(f"{SVG}text").text[:3] for group in groups if "opacity" not in group.attrib} == {"L7:"}


def test_layouts_state_their_evidence(lastbit):
    dpas = lastbit.run("layout --arch pvc --instruction dpas.8x8.f32.f16.f16").stdout
    assert "arithmetic of DPAS is unknown" in dpas
    sparse = lastbit.run("layout --arch sm80 --instruction mma.sp.m16n8k16.row.col.f32.f16.f16.f32").stdout
    assert "E is assumed" in sparse


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (F16.replace("sm80", "sm75"), "needs sm80 or later"),
        (F16.replace("sm80", "gfx942"), "not one of gfx942's"),
        ("--arch sm80 --instruction mma.m16n8k16", "spell them out"),
        ("--arch sm90 --instruction wgmma.m64n8k16.f32.f16.f16 --operand B", "shared memory"),
        ("--arch sm80 --instruction mma.m16n8k16.<b>.f32.f16.f16.f32", "is unknown"),
        (f"{F16} --operand E", "choose from A, B, C, D"),
        (f"{F16} --at 3,5", "needs an operand"),
        (f"{F16} --operand B --at 3,8", "from 0 to 7"),
        (f"{F16} --lane 32", "from 0 to 31"),
        (f"{F16} --wave 64", "no wave of 64"),
        ("--arch sm80", "name an --instruction"),
        ("--swizzle 128B", "goes only with --csv"),
    ],
)
def test_refusals_leave_the_old_picture(lastbit, arguments, cause):
    Path("picture.svg").write_text("old")
    lastbit.refuses(f"layout {arguments} --svg picture.svg", cause)
