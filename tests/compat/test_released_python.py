"""Python programs that were written for a release still run, and what they pickled still loads."""

import importlib
import json
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from command_surface import lost_from
from python_surface import callers, refusal, signatures, state_of


@pytest.fixture(autouse=True)
def lb(lastbit, monkeypatch):
    monkeypatch.syspath_prepend(lastbit.path.parents[1] / "python")
    return importlib.import_module("lastbit")


def breaks(old, new):
    """Why a call that fitted the old signature might not fit the new one."""

    def fits(default, now):
        return now is not None and default in ("required", now)

    by_name = dict(new["positional"]) | new["named"]
    if [name for name, _ in new["positional"]][: len(old["positional"])] != [n for n, _ in old["positional"]]:
        yield "its positional parameters changed"
    known = dict(old["positional"]) | old["named"]
    yield from (f"{name} changed" for name in known if not fits(known[name], by_name.get(name)))
    yield from (
        f"{name} is required" for name in by_name.keys() - known.keys() if by_name[name] == "required"
    )
    if old["rest"] and (not new["rest"] or len(new["positional"]) > len(old["positional"])):
        yield "it takes other *arguments"
    for name, values in old["keywords"].items():
        if name not in by_name and name not in new["keywords"]:
            yield f"the keyword {name} is gone"
        elif (listed := new["keywords"].get(name)) and not set(values) <= set(listed):
            yield f"the type of {name} lost a value"


def test_names_and_signatures(pinned, lb):
    now = signatures()
    released = json.loads((pinned / "signatures.json").read_text())
    assert [name for name in released if name not in now] == []
    assert [(name, why) for name, old in released.items() if old for why in breaks(old, now[name])] == []
    assert isinstance(lb.__version__, str)


def test_every_keyword_and_listed_value_is_taken(pinned):
    calls = callers()
    for name, keywords in json.loads((pinned / "keywords.json").read_text()).items():
        for keyword, values in keywords.items():
            for value in values:
                assert refusal(calls[name], keyword, value) is None, f"{name}({keyword}={value!r})"


def test_instructions_keep_their_attributes(lb):
    assert lb.warp.Mma("sm80", "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32").unit.arch == "sm80"
    assert lb.warp.Move("sm80", "ldmatrix.sync.aligned.m8n8.x4.shared.b16").layout.registers == 4


def test_pickles_load_with_equal_contents(pinned):
    objects = pickle.loads(Path("objects.pickle").read_bytes())
    wanted = json.loads((pinned / "objects.json").read_text())
    assert lost_from(wanted, state_of(objects)) == []
    assert state_of(pickle.loads(pickle.dumps(objects))) == state_of(objects)


def test_what_was_pickled_still_works(pinned, lb):
    objects = pickle.loads(Path("objects.pickle").read_bytes())
    lb.testing.assert_same_bits(objects["case"].run(), objects["case_output"])
    assert objects["case"].check(objects["case_output"]).mismatches == 0
    lb.testing.assert_same_bits(lb.dequantize(objects["quantized"]), objects["dequantized"])
    merged, wanted = lb.merge(objects["windows"]).to_dict(), objects["merged"].to_dict()
    for field in ("elements", "mismatches", "histogram", "accuracy"):
        assert merged[field] == wanted[field]
    faulty = objects["faulty"]
    assert (
        faulty.causes[0].id in str(faulty)
        and "<svg" in faulty.to_html()
        and "<failure" in faulty.to_junit("x")
    )


def test_a_case_of_pytorch_tensors_loads(pinned, monkeypatch):
    stand_in = SimpleNamespace(from_numpy=np.asarray, bfloat16=ml_dtypes.bfloat16)
    monkeypatch.setitem(sys.modules, "torch", stand_in)
    (tensor,) = pickle.loads(Path("torch_case.pickle").read_bytes()).inputs
    assert (tensor.dtype, tensor.tolist()) == (ml_dtypes.bfloat16, [1, 2])
