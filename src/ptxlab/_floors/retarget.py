"""Gives a file a header that a toolkit takes, and changes no other byte."""

import re

from ptxlab._errors import SetupError
from ptxlab._floors import headers
from ptxlab._floors.verdict import Ceilings, Verdict
from ptxlab._isa.floors import TARGETS, VERSIONS
from ptxlab._ptx.target import Target, Version
from ptxlab._validate.findings import Problem

_GAP = rb"(?:\s|//[^\n\r]*|/\*.*?\*/|#[^\n\r]*)*+"
_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?%b\.version%b([\d.]+?)%b\.target(?:%b[\w,]+?)*?%b((?:sm|compute)_\w+)" % ((_GAP,) * 5),
    re.DOTALL,
)


def choose(verdict: Verdict, ceilings: Ceilings, wanted: Target | None) -> tuple[Version, Target] | list[Problem]:
    """The header nearest to the file's own, or else the lines that prevent the nearest."""
    named = ceilings.record.targets if ceilings.record else [*TARGETS, *ceilings.archs]
    if wanted and wanted not in ceilings.archs:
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
        if arch.runs_on(own.sm) and arch.suffix in ("", own.suffix, "f" if own.suffix else "")
    ]
    older.sort(key=lambda arch: (arch.suffix == own.suffix == "a", arch), reverse=True)
    candidates = [wanted] if wanted else [own, *older] if own in named else older
    spans = {
        target: span
        for target, span in headers.common(verdict.needs, ceilings.record).items()
        if span[0] <= ceilings.max_ptx
    }
    if target := next((each for each in candidates if each in spans), None):
        if headers.admits(spans, version, target) and not ceilings.record:
            return version, target
        known = ceilings.record.versions if ceilings.record else VERSIONS
        return max(
            (each for each in known if each <= version and headers.admits(spans, each, target)),
            default=spans[target][0],
        ), target
    nearest, others = (candidates or ceilings.archs)[0], [str(each) for each in ceilings.archs if each in spans]
    tried = f"the nearest header is .version {ceilings.max_ptx}, .target {nearest}"
    advice = f"{tried}; --target {others[0]} would do" if others else tried
    return [*sorted(verdict.unmet(ceilings.max_ptx, nearest)), Problem(None, advice)]


def rewrite(data: bytes, version: Version, target: Target) -> bytes:
    if not (found := _HEADER.match(data)):
        raise SetupError("the header cannot be rewritten: save the file as UTF-8")
    parts = data[: found.start(1)], str(version).encode(), data[found.end(1) : found.start(2)], str(target).encode()
    return b"".join(parts) + data[found.end(2) :]
