"""A slice of the study of verdicts in tests/study, and checks of the study's own kernels and counts."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from random import Random

import lastbit
import numpy as np
import pytest

STUDY = Path(__file__).resolve().parents[1] / "study"
sys.path.insert(0, str(STUDY))

import numerics  # noqa: E402
from cases import correct_case, make_case  # noqa: E402
from inputs import draw_inputs, true_result  # noqa: E402
from judge import refuted  # noqa: E402
from kernel import before_cast  # noqa: E402
from orders import ORDERS  # noqa: E402
from plans import draw_plan  # noqa: E402
from summary import summarize  # noqa: E402


def test_a_slice_of_the_study_meets_every_target(tmp_path):
    log = tmp_path / "log.jsonl"
    command = [sys.executable, "-B", STUDY / "run.py", "--correct", "120", "--faulty", "40", "--log", log]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    records = [json.loads(line) for line in log.read_text().splitlines()]
    assert len(records) == 160
    assert any(record.get("named") for record in records)


def with_small_numbers(inputs, generator):
    """Values for which no sum or product needs rounding."""

    def like(x, *values):
        return None if x is None else generator.choice(np.float32(values), x.shape).astype(x.dtype)

    return replace(
        inputs,
        **{name: like(getattr(inputs, name), -1, 0, 1) for name in ("a", "b")},
        **{name: like(getattr(inputs, name), 0.5, 1) for name in ("scale_a", "scale_b")},
        **{name: like(getattr(inputs, name), -3, 2, 5) for name in ("c", "bias")},
        **{name: getattr(inputs, name) and 2.0 for name in ("alpha", "beta", "out_scale")},
    )


@pytest.mark.parametrize("order", ORDERS)
def test_a_correct_kernel_takes_every_term_once(order):
    random, generator = Random(order), np.random.default_rng(0)
    plans = iter(lambda: draw_plan(random), None)
    suitable = (plan for plan in plans if plan.order == order and plan.k <= 1024)
    for _ in range(25):
        plan = next(suitable)
        inputs = with_small_numbers(draw_inputs(plan, random)[0], generator)
        result, words = before_cast(replace(plan, out="f32"), inputs)
        # A term is at least 1/4. RDNA 3 is a few last places off even on integers.
        assert abs(result - true_result(plan, inputs)).max() < 0.01, f"{plan}, {words}"


def test_the_studys_roundings_agree_with_lastbits():
    generator = np.random.default_rng(0)
    x, y = generator.standard_normal((2, 5000), "f4")
    z = -x * y * generator.choice(np.float32([1, 0.3, 2**-24, 2**24]), 5000)
    lastbit.testing.assert_op("fma", x, y, z, numerics.fma(x, y, z))
    for format in "bf16", "f16", "e4m3":
        lastbit.testing.assert_cast(x, numerics.truncate(x, format), format, round="rz")
        near_ties = x.astype(numerics.DTYPES[format]).astype("f8")
        near_ties = (near_ties + numerics.truncate(x, format).astype("f8")) / 2 * (1 + y * 1e-12)
        lastbit.testing.assert_cast(near_ties, numerics.cast(near_ties, format), format)


def test_a_case_depends_on_its_seed_and_index_alone():
    first, other, again = (make_case("faulty", seed, 7) for seed in (0, 1, 0))
    assert (first.description, first.got.tobytes()) == (again.description, again.got.tobytes())
    assert first.description != other.description


def test_an_f32_output_refutes_only_a_false_schedule():
    random = Random(0)
    plans = iter(lambda: draw_plan(random), None)
    plan = next(plan for plan in plans if plan.unit.group == "nvidia-16")
    plain = {"order": "chain", "form": "fused", "terms": (), "promote_every": None, "stated": {}}
    case = correct_case(replace(plan, k=512, data="normal", out="bf16", **plain), random)
    assert not refuted(case, "--split-k 1")
    assert refuted(case, "--split-k 2")


CORRECT = {"kind": "correct", "verdict": "exact", "confirmed": [], "named": True, "refuted": False}
FAULTY = {"kind": "faulty", "verdict": "wrong", "fault": "noise", "subtle": False, "changed": 256, "ratio": 3}
COMMON = {"index": 0, "seconds": 0, "elements": 9, "ratio_to_fault_free": 3}
COMMON |= dict.fromkeys(["description", "flags", "unit", "data", "promotion", "out"], "")


@pytest.mark.parametrize(
    ("record", "missed"),
    [
        (CORRECT | {"verdict": "plausible"}, 0),
        (CORRECT | {"verdict": "wrong"}, 1),
        (CORRECT | {"confirmed": ["other-arch"]}, 1),
        (CORRECT | {"refuted": True}, 1),
        (FAULTY | {"verdict": "plausible"}, 1),
        (FAULTY | {"verdict": "plausible", "ratio": 2}, 0),
        (FAULTY | {"verdict": "plausible", "ratio": 2, "subtle": True}, 1),
        (FAULTY | {"verdict": "plausible", "ratio": 2, "subtle": True, "changed": 255}, 0),
        (FAULTY | {"verdict": "exact", "changed": 0, "subtle": True}, 0),
    ],
)
def test_each_target_can_be_missed(record, missed):
    assert len(summarize([COMMON | fields for fields in (CORRECT, FAULTY, record)])) == missed
