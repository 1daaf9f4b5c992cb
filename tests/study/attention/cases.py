"""Case i of each kind is a function of the seed and i alone. Faults take turns, so each is planted."""

from dataclasses import dataclass, replace
from random import Random

import lastbit
import numpy as np
from numerics import cast, f32

from . import kernel, loop_faults, operand_faults, problems, row_faults, rows
from .planting import Fault, Trial

OPS = ("attention", "softmax", "rms-norm", "layer-norm")
FAULTS = {"attention": operand_faults.faults + loop_faults.faults} | row_faults.FAULTS


class AttentionTrial(Trial):
    def __init__(self, plan, order, random):
        super().__init__(plan, order, random)
        self.problem = problems.draw_problem(plan, self.rng)
        self.work = self.problem.work()
        self.truth, self.bound = problems.answer(self.problem)
        self.lse = None

    def run(self, work=None, kind=kernel.Kernel, **changes):
        return kind(self.plan, self.order, replace(work or self.work, **changes)).run()[0]

    def run_correctly(self, with_lse):
        o, lse = kernel.Kernel(self.plan, self.order, self.work).run()
        if with_lse:
            self.lse = np.where(lse == -np.inf, f32(self.pick("with LSE, if empty", [np.inf, -np.inf])), lse)
        return o

    def run_torch(self, with_torch):
        back_ends = ["math", "flash"] if self.plan.d == self.plan.dv else ["math"]
        return with_torch.attention(self.problem, self.pick("back end", back_ends))

    def stored(self, o):
        return cast(np.where(self.problem.live, o.astype(f32), 0), self.plan.out)

    def check(self, got):
        problem = self.problem
        arrays = map(problem.laid_out, (problem.q, problem.k, problem.v, got))
        return lastbit.check_attention(*arrays, lse=self.lse, **problem.keywords())


class RowTrial(Trial):
    def __init__(self, plan, order, random):
        super().__init__(plan, order, random)
        self.inputs = rows.draw_inputs(plan, self.rng)
        self.x, *self.parameters = (x.astype(f32) for x in self.inputs)
        self.truth, self.bound = rows.answer(plan, self.inputs)

    def run(self, x=None, parameters=None, **members):
        kind = type("Kernel", (rows.Softmax if self.plan.op == "softmax" else rows.Norm,), members)
        return kind(self.plan, self.order).run(self.x if x is None else x, *(parameters or self.parameters))

    def run_correctly(self, with_lse):
        return self.run()

    def run_torch(self, with_torch):
        return with_torch.rows(self.plan, self.inputs)

    def stored(self, y):
        return cast(y.astype(f32), self.plan.out)

    def check(self, got):
        check = getattr(lastbit, "check_" + self.plan.op.replace("-", "_"))
        return check(*self.inputs, got, **({} if self.plan.op == "softmax" else {"eps": self.plan.eps}))


@dataclass(frozen=True)
class Case:
    trial: Trial
    got: np.ndarray
    fault_free: np.ndarray
    description: str
    fault: Fault | None


def split_kind(kind):
    """The operation, and "correct", "torch" or "faulty"."""
    op, _, group = kind.rpartition("-")
    return (op, group) if op in OPS else (kind, "correct")


def fault_of(kind, index):
    op, group = split_kind(kind)
    return FAULTS[op][index % len(FAULTS[op])] if group == "faulty" else None


def draw(op, random):
    if op == "attention":
        plan = problems.draw_plan(random)
        return plan, kernel.draw_order(plan, random)
    plan = rows.draw_plan(op, random)
    return plan, rows.draw_order(plan, random)


# Faulty results overflow on purpose, and masks subtract infinities.
@np.errstate(all="ignore")
def make_case(kind, seed, index):
    random, (op, group), fault = Random(f"{kind} {seed} {index}"), split_kind(kind), fault_of(kind, index)
    plan, order = draw(op, random)
    while fault and not fault.applies(plan, order):
        plan, order = draw(op, random)
    if group == "torch":
        one_format = {"out": plan.format} | ({} if op == "attention" else {"weight_format": plan.format})
        plan, order = replace(plan, **one_format), "PyTorch"
    trial = (AttentionTrial if op == "attention" else RowTrial)(plan, order, random)
    if group == "torch":
        from . import with_torch

        trial.result = trial.run_torch(with_torch)
    else:
        trial.result = trial.run_correctly(with_lse=not fault and random.random() < 0.2)
    fault_free = trial.stored(trial.result)
    got = trial.stored(fault.make(trial)) if fault else fault_free
    parts = [" ".join(([fault.name] if fault else []) + trial.words), str(plan), str(order)]
    return Case(trial, got, fault_free, "; ".join(filter(None, parts)), fault)
