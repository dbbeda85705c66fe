"""Gives a file a header that a toolkit takes, and changes no other byte."""

import re

from ptxlab._catalog import headers
from ptxlab._catalog.verdict import Ceilings, Verdict
from ptxlab._check.findings import Problem
from ptxlab._errors import SetupError
from ptxlab._isa.floors import TARGETS
from ptxlab._ptx.target import Target, Version

_GAP = rb"(?:\s|//[^\n\r]*|/\*.*?\*/|#[^\n\r]*)*+"
_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?%b\.version%b([\d.]+?)%b\.target(?:%b[\w,]+?)*?%b((?:sm|compute)_\w+)" % ((_GAP,) * 5),
    re.DOTALL,
)


def choose(verdict: Verdict, ceilings: Ceilings, wanted: Target | None) -> tuple[Version, Target] | list[Problem]:
    """The header nearest to the file's own, or else the lines that prevent the nearest."""
    if wanted and wanted not in (ceilings.record.targets if ceilings.record else [*TARGETS, *ceilings.archs]):
        raise SetupError(
            f"toolkit {ceilings.name} has no {wanted}: its targets are {', '.join(map(str, ceilings.archs))}"
        )
    if not verdict.reading or verdict.flaws:
        return verdict.flaws
    version, own = min(verdict.reading.version, ceilings.max_ptx), verdict.reading.target
    # The code must still run on the GPU that it was for, so the target never rises.
    older = [
        arch
        for arch in ceilings.archs
        if arch.runs_on(own.sm) and arch.suffix in ("", own.suffix, "f" * bool(own.suffix))
    ]
    candidates = [wanted] if wanted else [own] * (own in ceilings.archs or own < ceilings.archs[0]) + older[::-1]
    spans = headers.common(verdict.needs, ceilings.record)
    for target in candidates:
        if target in spans and spans[target][0] <= ceilings.max_ptx:
            first, end = spans[target]
            known = ceilings.record.versions if ceilings.record else [first]
            fitting = [each for each in known if first <= each <= version and (not end or each < end)]
            return (
                version
                if headers.admits(spans, version, target) and not ceilings.record
                else max(fitting, default=first)
            ), target
    nearest = candidates[0] if candidates else ceilings.archs[0]
    problems = verdict.unmet(max(ceilings.max_ptx, TARGETS.get(nearest, version)), nearest)
    return sorted(problems) or [
        Problem(verdict.reading.target_line, f"no header of toolkit {ceilings.name} suits all of its lines")
    ]


def rewrite(data: bytes, version: Version, target: Target) -> bytes:
    if not (found := _HEADER.match(data)):
        raise SetupError("the header cannot be rewritten: save the file as UTF-8")
    parts = data[: found.start(1)], str(version).encode(), data[found.end(1) : found.start(2)], str(target).encode()
    return b"".join(parts) + data[found.end(2) :]
