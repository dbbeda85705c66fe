"""Which instructions are fused, and which are left to their handlers."""

from ptxlab._engine.hot.exits import NotFused
from ptxlab._engine.hot.instruction import Segment
from ptxlab._engine.hot.listing import ListedRecord
from ptxlab._engine.hot.machine import Machine
from ptxlab._engine.hot.registers import State
from ptxlab._engine.native import C
from ptxlab._isa.effects import effects_of
from ptxlab._isa.variants import Variant
from ptxlab._lanes import control

_LONGEST_DEFINITION = 256
"""Lines of IR beyond which fusing would gain little, and compile slowly."""
_verdicts: dict[tuple[Variant, int], bool] = {}


def is_plain_barrier(record: ListedRecord) -> bool:
    """One that waits for the whole block, and whose number is its only operand, a constant."""
    if record.variant.guard or effects_of(record.variant.form).asks != {"barrier sync"}:
        return False
    return not record.reads and len(record.fields) == 1 and record.fields[0] in range(C.BARRIERS)


def is_control(record: ListedRecord) -> bool:
    return effects_of(record.variant.form).asks in ({"branch"}, {"end"}) or is_plain_barrier(record)


def _can_fuse(machine: Machine, record: ListedRecord) -> bool:
    """By trying, since only its definition knows what it needs of the warp."""
    form, bits = record.variant.form, machine.job.listing.bits
    if any(bits[each] > 64 for each in record.reads + record.writes) or any(type.bits > 64 for type in form.types):
        return False
    if any("@" in each.flags for each in form.parameters):
        return False
    # Most of an atomic is its loop over lanes, which regular addresses do without.
    longest = _LONGEST_DEFINITION * (2 if effects_of(form).access == "update" else 1)
    try:
        with control.aside():
            return Segment(machine, State(0, {}, frozenset(), False)).run(record, True) <= longest
    except NotFused:
        return False


class Selection:
    def __init__(self, machine: Machine) -> None:
        self._records, sm = machine.job.listing.records, machine.job.sm
        for record in self._records:
            if (record.variant, sm) not in _verdicts and not is_control(record):
                _verdicts[record.variant, sm] = _can_fuse(machine, record)
        self.is_handled = [not is_control(each) and not _verdicts[each.variant, sm] for each in self._records]

    def handled_run(self, first: int) -> range:
        """Handlers go from one to the next by themselves."""
        end = first
        while self.is_handled[end] and (end == first or self._records[end - 1].goes_on):
            end += 1
        return range(first, end)
