"""Judges each call of a trace on its own recorded inputs."""

import dataclasses
import json
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from itertools import starmap
from typing import Any, TypeAlias

from ._errors import InputError
from ._report import Report
from ._torch_calls import Patterns, Progress, counted, counting, notes_of, printable, selects
from ._torch_judge import judge
from ._torch_page import check_page
from ._torch_tasks import Keywords, architecture
from ._torch_trace import RecordedCall, Trace, stored_tensors, task_of
from ._types import Verdict

_VERDICTS: tuple[Verdict, ...] = ("wrong", "plausible", "exact")
_MOST_LISTED = 10
# CUDA's settings excuse nothing on a CPU, and emulation never narrows partial sums.
_UNUSED = {"cpu": ("tf32", "f16-accumulator", "narrow-partials"), "emulated": ("narrow-partials",)}
#: A report with the shortcut that it allows, or none with the reason.
_Outcome: TypeAlias = tuple[Report | None, str]


class ModelReport(list[tuple[str, Report]]):
    """A `(module, report)` for each judged call, in order. `print` leads with the first that is wrong."""

    __module__ = "lastbit.torch"

    def __init__(self, arch: str, left_out: int) -> None:
        super().__init__()
        self.arch = arch
        #: The call behind each item. Its `note` names a shortcut that was allowed.
        self.calls: list[RecordedCall] = []
        #: The calls that could not be judged, each with the reason as its `note`.
        self.unjudged: list[RecordedCall] = []
        #: How many calls the filters of `record` and `check` left out.
        self.left_out = left_out

    @property
    def verdict(self) -> Verdict:
        """The worst of the calls' verdicts."""
        return min((report.verdict for _, report in self), key=_VERDICTS.index)

    @property
    def first_wrong(self) -> tuple[str, Report] | None:
        return next((item for item in self if item[1].verdict == "wrong"), None)

    def _wrong(self) -> list[tuple[RecordedCall, Report]]:
        return [(call, r) for call, (_, r) in zip(self.calls, self, strict=True) if r.verdict == "wrong"]

    def _headline(self) -> str:
        if wrong := self._wrong():
            call, report = wrong[0]
            return f"the first wrong call is in {call.label}: {_cause(report)}"
        return f"nothing is wrong in {counted(len(self), 'judged call')}"

    def _facts(self) -> list[str]:
        counts = Counter(report.verdict for _, report in self)
        verdicts = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in _VERDICTS)
        devices = printable(", ".join(sorted({call.device for call in self.calls})))
        lines = [f"judged as {self.arch}: {verdicts}", f"recorded on: {devices}"]
        lines += [f"allowed: {line}" for line in notes_of(call for call in self.calls if call.note)]
        lines += [f"not judged: {line}" for line in notes_of(self.unjudged)]
        if self.left_out:
            lines.append(f"left out by filters: {counted(self.left_out, 'call')}")
        return [*lines, "not recorded: norms, activations and whatever else lies between these calls"]

    def __str__(self) -> str:
        wrong = self._wrong()
        lines = [f"also wrong: {call.label}: {_cause(report)}" for call, report in wrong[1:_MOST_LISTED]]
        if len(wrong) > _MOST_LISTED:
            lines.append(f"also wrong: {counted(len(wrong) - _MOST_LISTED, 'more call')}")
        text = "\n  ".join([f"{self.verdict}: {self._headline()}", *lines, *self._facts()])
        return f"{text}\n\n{wrong[0][1]}" if wrong else text

    def __repr__(self) -> str:
        return f"<ModelReport {self.verdict}: {self._headline()}>"

    def to_dict(self) -> dict[str, Any]:
        def site(call: RecordedCall) -> dict[str, Any]:
            return {name: getattr(call, name) for name in ("module", "op", "backward", "device")}

        return {
            "schema": "lastbit.model-report/1",
            "verdict": self.verdict,
            "first_wrong": self.first_wrong and self.first_wrong[0],
            "arch": self.arch,
            "calls": [
                site(call) | {"allowed": call.note, "report": r.to_dict()}
                for call, (_, r) in zip(self.calls, self, strict=True)
            ],
            "unjudged": [site(call) | {"reason": call.note} for call in self.unjudged],
            "left_out": self.left_out,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2) + "\n"

    def to_html(self) -> str:
        """A page that needs no other file."""
        rows = [(call.label, report) for call, (_, report) in zip(self.calls, self, strict=True)]
        return check_page(self.verdict, self._headline(), self._facts(), rows)


def _cause(report: Report) -> str:
    if not report.causes:
        return report.reason
    cause = report.causes[0]
    fault = cause.message.partition(". ")[0]  # Advice follows, which the call's own report prints.
    return f"{cause.id}: {fault} ({'confirmed' if cause.confirmed else 'not confirmed'})"


def _outcome(call: RecordedCall, stored: dict[str, Any], arch: str, stated: dict[str, Keywords]) -> _Outcome:
    """A worker runs this."""
    unused = _UNUSED.get(call.device.partition(" ")[0], ())
    allows = [each for each in call.allows if each not in unused]
    task, got = task_of(dataclasses.replace(call, allows=allows), stored)
    try:
        return judge(task, got, arch, stated[task.kind])
    except InputError as refusal:
        return None, str(refusal)


def _in_order(jobs: Iterator[Any], executor: Executor, pending: int) -> Iterator[_Outcome]:
    futures: deque[Future[_Outcome]] = deque()
    try:
        for job in jobs:
            futures.append(executor.submit(_outcome, *job))
            if len(futures) >= pending:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()


def check_trace(
    trace: Trace,
    arch: str,
    modules: Patterns,
    stated: dict[str, Keywords],
    executor: Executor | None,
    pending: int,
    progress: Progress,
) -> ModelReport:
    chosen = [index for index, call in enumerate(trace.calls) if selects(modules, call.module)]
    result = ModelReport(architecture(arch), trace.left_out + len(trace) - len(chosen))
    result.unjudged = [trace.calls[index] for index in chosen if trace.calls[index].kind is None]
    chosen = [index for index in chosen if trace.calls[index].kind is not None]
    jobs = ((trace.calls[index], stored_tensors(trace, index), arch, stated) for index in chosen)
    outcomes = starmap(_outcome, jobs) if executor is None else _in_order(jobs, executor, pending)
    with counting(progress, "checking", len(chosen)) as step:
        for index, (report, note) in zip(chosen, outcomes, strict=True):
            call = dataclasses.replace(trace.calls[index], note=note)
            if report is None:
                result.unjudged.append(call)
            else:
                report._compress()
                result.append((call.module, report))
                result.calls.append(call)
            step()
    if not result:
        reasons = notes_of(sorted(result.unjudged, key=lambda call: call.kind is None)) or [
            "the model made none, or the filters left them all out"
        ]
        raise InputError(f"no call could be judged: {reasons[0]}")
    return result
