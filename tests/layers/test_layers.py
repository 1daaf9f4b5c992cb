"""The code includes only what the table of layers in docs/architecture.md allows."""

import re

import pytest

EVERY_LAYER_MAY_USE = {"support", "format", "tensor", "lastbit"}


def layers_of(page):
    """For each layer, all that it may use, directly or through another."""
    allowed = {}
    for name, uses in re.findall(r"^\| `(\w+)` \|[^|]+\|([^|]*)\|$", page, re.MULTILINE):
        direct = set(re.findall(r"\w+", uses))
        # A layer can name only those above it, so the table has no cycle.
        allowed[name] = direct.union(*(allowed[other] for other in direct))
    return allowed


def forbidden(layer, source, allowed):
    used = set(re.findall(r'^#(?:include|define HWY_TARGET_INCLUDE) "(\w+|\.\.)/', source, re.MULTILINE))
    basics = {"lastbit"} if layer in EVERY_LAYER_MAY_USE else EVERY_LAYER_MAY_USE
    return used - allowed[layer] - basics - {layer}


@pytest.fixture
def allowed(root):
    return layers_of((root / "docs/architecture.md").read_text())


def test_the_table_lists_every_folder(root, allowed):
    assert set(allowed) == {folder.name for folder in (root / "emu").iterdir() if any(folder.glob("*.cpp"))}


def test_no_file_includes_a_layer_that_the_table_forbids(root, allowed):
    faults = {
        str(path): layers
        for layer in allowed
        for path in (root / "emu" / layer).rglob("*.*")
        if (layers := forbidden(layer, path.read_text(), allowed))
    }
    assert faults == {}


def test_an_include_of_a_higher_layer_is_found(allowed):
    source = '#include "report/wording.hpp"\n#include "kernel/plan.hpp"\n'
    assert forbidden("check", source, allowed) == {"report"}


def test_public_headers_include_nothing_internal(root):
    for path in (root / "include").rglob("*.*"):
        assert set(re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE)) <= {"lastbit"}, path
