"""Case i of each kind is a function of the seed and i alone."""

from dataclasses import dataclass, replace
from random import Random

import numpy as np
from faults import FAULTS, Fault
from inputs import Inputs, draw_inputs
from kernel import before_cast, store
from machine import unit_options
from plans import Plan, draw_plan


@dataclass(frozen=True)
class Case:
    plan: Plan
    inputs: Inputs
    truth: np.ndarray
    result: np.ndarray  # Without the fault, and before the cast.
    got: np.ndarray
    description: str
    fault: Fault | None = None

    @property
    def fault_free(self):
        return store(self.plan, self.result)

    @property
    def options(self):
        """All that the check is told, besides A, B and the output."""
        given = {name: value for name, value in vars(self.inputs).items() if name not in ("a", "b")}
        options = unit_options(self.plan.unit) | given | self.plan.stated | {"out_format": self.plan.out}
        return {name: value for name, value in options.items() if value is not None}


def correct_case(plan, random):
    inputs, truth = draw_inputs(plan, random)
    result, order = before_cast(plan, inputs)
    return Case(plan, inputs, truth, result, store(plan, result), f"{plan}, {order}")


# Results overflow and underflow on purpose.
@np.errstate(all="ignore")
def make_case(kind, seed, index):
    random = Random(f"{kind} {seed} {index}")
    fault = random.choices(FAULTS, [fault.weight for fault in FAULTS])[0] if kind == "faulty" else None
    plan = draw_plan(random)
    while fault and not fault.applies(plan):
        plan = draw_plan(random)
    case = correct_case(plan, random)
    if not fault:
        return case
    got, words = fault.make(plan, case.inputs, case.result, random)
    return replace(case, got=got, fault=fault, description=f"{words}: {case.description}")
