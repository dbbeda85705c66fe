"""Which registers a thread may read before it has written them. No other needs watching until something taints it."""

from collections.abc import Sequence

from ptxlab._engine.code import branch_targets, falls_through
from ptxlab._tools.native import W
from ptxlab._tools.sites import Template
from ptxlab._validate.binder import Bound, Step


def registers_of(step: Step, template: Template) -> tuple[list[int], list[int]]:
    """Those that it reads, and those that it writes."""
    found: tuple[list[int], list[int]] = [], []
    for index, leaf in enumerate(template.leaves):
        if leaf.kind <= W.OPERAND_NEGATED:
            found[index >= template.inputs].append(step[1][leaf.field] + leaf.offset)  # type: ignore[operator]
    return found


def maybe_unset(bound: Bound, uses: Sequence[tuple[list[int], list[int]]]) -> list[int]:
    """They are those that are live at the function's start."""
    targets = branch_targets(bound)
    heads = sorted({0, *(step for steps in targets.values() for step in steps), *(step + 1 for step in targets)})
    bits, blocks = dict[int, int](), []
    for head, end in zip(heads, [*heads[1:], len(uses)], strict=True):
        exposed, written = 0, set[int]()
        for step in range(head, end):
            for register in uses[step][0]:
                if register not in written:
                    exposed |= bits.setdefault(register, 1 << len(bits))
            if not bound.steps[step][0].guard:
                written.update(uses[step][1])
        goes_on = head < end and falls_through(bound.steps[end - 1][0])
        blocks.append((head, exposed, written, [*targets.get(end - 1, ()), *[end] * goes_on]))
    kept = {head: ~sum(bits.get(register, 0) for register in written) for head, _, written, _ in blocks}
    live, before = dict.fromkeys(heads, 0), None
    while live != before:
        before = dict(live)
        for head, exposed, _, successors in reversed(blocks):
            live[head] |= exposed
            for successor in successors:
                live[head] |= live.get(successor, 0) & kept[head]
    return [register for register, bit in bits.items() if live[0] & bit]
