"""Splits the checks into chunks for an executor, and merges what the chunks find."""

import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from typing import Any, NamedTuple

import numpy as np

from ptxlab._conform import numbers, suite
from ptxlab._conform.backends.base import Backend, BackendFailure, Spec
from ptxlab._conform.backends.isolated import open_isolated
from ptxlab._conform.backends.libraries import open_here
from ptxlab._conform.bounds import approximate, rounded
from ptxlab._conform.bounds.claims import Measured, operands_by_element
from ptxlab._conform.differences import describe_row
from ptxlab._conform.journal import ResumeJournal
from ptxlab._conform.operation import BLOCK, SuiteOperation, Table, from_table, to_table
from ptxlab._errors import SetupError
from ptxlab._isa.definition import Form
from ptxlab._isa.variants import find_forms

CHUNKS = 256
"""Of all 2^32 inputs."""
_LAUNCH_ROWS = 1 << 20
_CACHED_ROWS = 1 << 15
"""As many as NumPy can work on without leaving the processor's cache."""
_APPROXIMATE_ROWS, _ROUNDED_ROWS = 1 << 18, 1 << 11
_POINTS = 256
_IN_FLIGHT = 256


class Task(NamedTuple):
    form: str
    chunk: int | None
    """None for the seeded sample."""


class SweepResult(NamedTuple):
    form: str
    scope: str
    unit: str
    bound: float
    inputs: int
    violations: int
    worst: float
    worst_input: str
    """A violation's, if there is one."""
    points: list[tuple[float, float]]
    """Some first operands, each with its error."""
    failure: str = ""

    @property
    def title(self) -> str:
        return f"{self.form} ({self.scope})" if self.scope else self.form

    @property
    def summary(self) -> str:
        def amount(error: float) -> str:
            return (
                f"{error:.4g} ulp" if self.unit == "ulp" else f"2^{math.log2(error):.2f} {self.unit}" if error else "0"
            )

        if self.failure:
            return self.failure
        worst = "a wrong special or clamped value" if math.isinf(self.worst) else f"worst {amount(self.worst)}"
        if self.violations and self.worst <= self.bound:
            worst += ", but in the wrong direction" if self.worst else ", but a wrong sign of zero"
        return f"{worst}, bound {amount(self.bound)}" + (f", {self.violations:,} wrong" if self.violations else "")

    def merge(self, other: "SweepResult") -> "SweepResult":
        worse = max(self, other, key=lambda finding: (bool(finding.failure), finding.violations > 0, finding.worst))
        violations, points = self.violations + other.violations, self.points + other.points
        return worse._replace(inputs=self.inputs + other.inputs, violations=violations, points=points)


def checked_forms() -> Iterator[Form]:
    for form in itertools.chain.from_iterable(map(suite.value_forms, suite.definitions())):
        if approximate.is_approximate(form) or rounded.is_rounded(form):
            yield form


def plan(sm: int | None, chosen: suite.Filter, exhaustive: bool) -> list[Task]:
    """An exhaustive run takes the forms whose one input has 32 bits."""
    forms = {str(form): form for form in checked_forms()}
    chosen.check(forms, "rounded or approximate form")
    cases = [suite.Case(form, {}) for name, form in forms.items() if name in chosen]
    cases = [case for case in cases if case.runs_on(sm)]
    if exhaustive:
        cases = [case for case in cases if [column.type.bits for column in case.operation().inputs] == [32]]
    if not cases:
        raise SetupError("the target and the filters leave no form" + (" with one 32-bit input" if exhaustive else ""))
    chunks: Sequence[int | None] = range(CHUNKS) if exhaustive else [None]
    return [Task(str(case.form), chunk) for case in cases for chunk in chunks]


def sweep(
    tasks: list[Task],
    spec: Spec,
    sm: int | None,
    executor: Executor,
    journal: ResumeJournal | None,
    progress: Callable[[int, int], None],
) -> list[SweepResult]:
    done = {Task(*task): [SweepResult(*each) for each in found] for task, found in (journal.records if journal else [])}
    waiting = iter([task for task in tasks if task not in done])
    running: dict[Future[list[SweepResult]], Task] = {}
    try:
        while True:
            for task in itertools.islice(waiting, _IN_FLIGHT - len(running)):
                running[executor.submit(run_task, task, spec, sm)] = task
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(future)
                done[task] = future.result()
                if journal and not done[task][0].failure:
                    journal.append([task, done[task]])
            progress(len(done), len(tasks))
    finally:
        for future in running:
            future.cancel()
    return _merged([finding for task in tasks for finding in done[task]])


def _merged(findings: list[SweepResult]) -> list[SweepResult]:
    merged: dict[str, SweepResult] = {}
    for finding in findings:
        merged[finding.title] = merged[finding.title].merge(finding) if finding.title in merged else finding
    return list(merged.values())


@functools.cache
def _backend(spec: Spec, thread: int) -> Backend:
    # Copying billions of rows to another process would take as long as checking them.
    return open_here(spec) if spec.kind == "ptxlab" else open_isolated(spec)


def run_task(task: Task, spec: Spec, sm: int | None) -> list[SweepResult]:
    case = suite.Case(find_forms(task.form)[0], {})
    operation, findings = case.operation(sm), list[SweepResult]()
    try:
        for inputs in _inputs(case, operation, task.chunk):
            outputs = _backend(spec, threading.get_ident()).run(operation, inputs, None).outputs
            with np.errstate(all="ignore"):
                findings += _judge(case.form, operation, inputs, outputs, _POINTS if task.chunk is None else 1)
    except BackendFailure as failure:
        return [SweepResult(task.form, "", "ulp", 1, 0, 1, math.inf, "", [], f"{failure.status}: {failure.note}")]
    merged = _merged(findings)
    if task.chunk is None:
        return merged
    return [each._replace(points=sorted(each.points, key=lambda point: point[1])[-1:]) for each in merged]


def _inputs(case: suite.Case, operation: SuiteOperation, chunk: int | None) -> Iterator[Table]:
    if chunk is not None:
        size = 2**32 // CHUNKS
        for start in range(chunk * size, (chunk + 1) * size, _LAUNCH_ROWS):
            yield np.arange(_LAUNCH_ROWS, dtype=np.uint32)[None] + np.uint32(start)
        return
    first, *others = (column.type for column in operation.inputs)
    if not others and first.bits <= 16 and first.length == 1:
        yield to_table(operation.inputs, [np.arange(max(1 << first.bits, BLOCK), dtype=np.uint64)])
    else:
        yield case.inputs(operation, _APPROXIMATE_ROWS if approximate.is_approximate(case.form) else _ROUNDED_ROWS)


def _measure(form: Form, operation: SuiteOperation, inputs: Table, outputs: Table) -> Iterator[Measured]:
    values = from_table(operation.inputs, inputs)
    results = numbers.elements(operation.outputs[0].type, from_table(operation.outputs, outputs)[0])
    for index, (sources, result) in enumerate(
        zip(operands_by_element(form, operation.inputs, values), results, strict=True)
    ):
        if approximate.is_approximate(form):
            yield from approximate.measure(form, sources, result)
        else:
            last = operation.inputs[-1]
            scale = values[-1] >> (8 * index if last.type.bits == 16 else 0) & 0xFF if last.name == "scale" else None
            yield rounded.measure(form, sources, scale, result)


def _judge(form: Form, operation: SuiteOperation, inputs: Table, outputs: Table, points: int) -> Iterator[SweepResult]:
    rows = inputs.shape[1]
    parts = [
        list(
            _measure(form, operation, inputs[:, start : start + _CACHED_ROWS], outputs[:, start : start + _CACHED_ROWS])
        )
        for start in range(0, rows, _CACHED_ROWS)
    ]
    counted = set()
    for measured in zip(*parts, strict=True):
        claim, errors = measured[0].claim, np.concatenate([each.errors for each in measured])
        violations = np.concatenate([each.violations for each in measured])
        row = int(np.argmax(np.where(violations, errors, -1) if violations.any() else errors))
        result = operation.outputs[0]
        got = numbers.describe(result.type, int(from_table(operation.outputs, outputs[:, row : row + 1])[0][0]))
        described = f"{describe_row(operation, inputs, row)}: {result.name} is {got}"
        expected = measured[row // _CACHED_ROWS].expected[row % _CACHED_ROWS]
        described += f", expected {expected:.17g}" if expected.dtype.kind == "f" else f", expected {expected}"
        sample = (
            _worst_points(operation, inputs, errors, points)
            if points > 1
            else _points(operation, inputs, errors, [row])
        )
        # The elements of a packed form share their rows.
        yield SweepResult(
            str(form),
            claim.scope,
            claim.unit,
            claim.bound,
            rows if claim not in counted else 0,
            int(violations.sum()),
            float(errors[row]),
            described,
            sample,
        )
        counted.add(claim)


def _first_operand(operation: SuiteOperation, inputs: Table) -> Any:
    type = operation.inputs[0].type
    codes = numbers.elements(type, from_table(operation.inputs, inputs)[0])[0]
    if type.is_float:
        return numbers.decode(type.format, codes)
    return (numbers.signed(codes, type.bits // type.length) if type.name[0] == "s" else codes).astype(np.float64)


def _points(operation: SuiteOperation, inputs: Table, errors: Any, rows: Any) -> list[tuple[float, float]]:
    pairs = zip(_first_operand(operation, inputs[:, rows]).tolist(), errors[rows].tolist(), strict=True)
    return [(x, error) for x, error in pairs if error]


def _worst_points(operation: SuiteOperation, inputs: Table, errors: Any, count: int) -> list[tuple[float, float]]:
    """The worst of each run of neighbouring inputs."""
    groups = np.argsort(_first_operand(operation, inputs)).reshape(count, -1)
    return _points(operation, inputs, errors, groups[np.arange(count), errors[groups].argmax(1)])
