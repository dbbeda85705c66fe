"""Copies small functions into their callers, so that tier 2 can fuse them. Arguments then travel in registers.

A copy goes after the caller's last step, and the call and each `ret` become branches.
"""

import collections
import copy
import functools
from collections.abc import Callable, Iterator

from ptxlab._engine.code import JUMP
from ptxlab._engine.reductions import with_reductions
from ptxlab._errors import UnsupportedError
from ptxlab._isa.symbols import AddressOf, Field, Mark, Placed, Site
from ptxlab._isa.variants import Kind, Variant, find_forms
from ptxlab._ptx.module import Function
from ptxlab._validate.binder import Bound, Step
from ptxlab._validate.module import JudgedModule

_LONGEST_CALLEE, _MOST_ADDED, _DEEPEST = 400, 4000, 8
_NEED_A_FRAME = {"call", "alloca", "stacksave", "stackrestore"}
Cell = tuple[Placed, int]
"""An offset in an argument or a result."""


@functools.cache
def _variant(opcode: str, guard: Kind | None, *operands: Kind) -> Variant:
    return Variant(find_forms(opcode)[0], guard, [*operands])


def _leaves(variant: Variant) -> Iterator[Kind]:
    """One for each field."""
    kinds = (variant.guard, *(kind for _, kind in variant.flat_operands()))
    return (leaf for kind in kinds if kind for leaf in kind.leaves() if leaf.fields)


def _slot_in(step: Step) -> Placed | None:
    found = (each.target for each in step[1] if isinstance(each, AddressOf)) if step[0].is_linked else ()
    return next((each for each in found if isinstance(each, Placed) and each.space == "local"), None)


def _elements(step: Step) -> list[tuple[Cell, Kind, Field]] | None:
    """If it loads or stores a slot plainly: each cell, with the operand that it goes to or comes from."""
    variant, fields, _ = step
    if variant.form.name not in ("ld", "st") or variant.form.types[0].bits > 64:
        return None
    own, size = fields[variant.guard is not None :], variant.form.types[0].bits // 8
    kinds = [kind for kind in variant.operands if kind]
    (values, place), numbers = (kinds, own[:-1]) if variant.form.name == "ld" else (kinds[::-1], own[1:])
    address, leaves = own[-1 if variant.form.name == "ld" else 0], [*values.leaves()]
    if not isinstance(address, AddressOf) or not isinstance(address.target, Placed) or place.fields != 1:
        return None
    if address.offset % (size * len(leaves)) or not 0 <= address.offset <= address.target.size - size * len(leaves):
        return None
    if any(leaf.what not in ("register", "integer", "real") for leaf in leaves):
        return None
    pairs = enumerate(zip(leaves, numbers, strict=True))
    return [((address.target, address.offset + size * at), leaf, number) for at, (leaf, number) in pairs]


def _widths(steps: list[Step]) -> dict[Cell, int] | None:
    """Of the registers that can stand for the slots of these steps, unless some value is stored or loaded in parts."""
    stored: dict[Cell, int] = {}
    loaded: list[tuple[Cell, int]] = []
    for step in steps:
        if (elements := _elements(step)) is None:
            return None
        bits = step[0].form.types[0].bits
        for cell, *_ in elements:
            if step[0].form.name == "ld":
                loaded.append((cell, bits))
            elif stored.setdefault(cell, bits) != bits:
                return None
    covered = [(slot, at + byte) for (slot, at), bits in stored.items() for byte in range(bits // 8)]
    is_plain = len(set(covered)) == len(covered) and all(bits <= stored.get(cell, 0) for cell, bits in loaded)
    return stored if is_plain else None


def _as_moves(step: Step, registers: dict[Cell, tuple[Kind, int]]) -> Iterator[Step]:
    variant, fields, line = step
    type = variant.form.types[0]
    name, guard = f"{'s' if type.name[0] == 's' else 'u'}{type.bits}", fields[: variant.guard is not None]
    for cell, leaf, number in _elements(step) or ():
        operand: tuple[Kind, Field] = leaf, number
        to, source = (operand, registers[cell]) if variant.form.name == "ld" else (registers[cell], operand)
        move = _variant(f"cvt.{name}.{name}", variant.guard, to[0], source[0])
        yield move, [*guard, to[1], source[1]], line


def _branch(step: Step, to: int) -> Step:
    variant, fields, line = step
    return _variant("bra", variant.guard, *JUMP.operands), [*fields[: variant.guard is not None], Mark(to)], line


def _relabelled(field: Field, moved: Callable[[int], int]) -> Field:
    if isinstance(field, list):
        return [Mark(moved(each.step)) for each in field]
    return Mark(moved(field.step)) if isinstance(field, Mark) else field


def _copied(callee: Bound, site: Site, first: int, back: int, first_register: int) -> list[Step]:
    slots = dict(zip(callee.parameters, site.results + site.arguments, strict=True))

    def changed(leaf: Kind, field: Field) -> Field:
        if leaf.what == "register" and isinstance(field, int):
            return field + first_register
        if isinstance(field, AddressOf) and isinstance(field.target, Placed):
            return field._replace(target=slots[field.target])
        return _relabelled(field, lambda step: step + first)

    steps = [(variant, [*map(changed, _leaves(variant), fields)], line) for variant, fields, line in callee.steps]
    return [_branch(step, back) if step[0].form.name == "ret" else step for step in steps]


def _can_be_copied(callee: Bound) -> bool:
    if callee.unsupported or len(callee.steps) > _LONGEST_CALLEE:
        return False
    needs_frame = any(step[0].form.name in _NEED_A_FRAME for step in callee.steps)
    uses = [(slot, step) for step in callee.steps if (slot := _slot_in(step))]
    changes_input = any(slot.role == "input" and step[0].form.name != "ld" for slot, step in uses)
    return not needs_frame and not changes_input and all(slot in callee.parameters for slot, _ in uses)


class Inliner:
    def __init__(self, module: JudgedModule) -> None:
        self._module, self._depth = module, 0
        self._bounds: dict[Function, Bound] = {}

    def bind(self, function: Function) -> Bound:
        if function not in self._bounds:
            # While it is in hand, a recursion finds it with its calls.
            bound = self._bounds[function] = with_reductions(self._module.bind(function))
            self._depth += 1
            try:
                if bound.calls and not bound.unsupported and self._depth < _DEEPEST:
                    self._bounds[function] = self._expanded(bound)
            finally:
                self._depth -= 1
        return self._bounds[function]

    def _callee(self, site: Site) -> Bound | None:
        function = site.callee
        if not function or not function.is_defined or function.source is not self._module.source:
            return None
        try:
            callee = self.bind(function)
        except UnsupportedError:
            # Linking says so, if the kernel is ever launched.
            return None
        sizes = [each.size for each in site.results + site.arguments]
        return callee if sizes == [each.size for each in callee.parameters] and _can_be_copied(callee) else None

    def _expanded(self, bound: Bound) -> Bound:
        usage, steps = copy.copy(bound.usage), [*bound.steps]
        locations, used_bytes, copies = [*bound.locations], [*bound.used_bytes], list[tuple[int, int, int]]()
        uses: dict[Placed | None, list[Step]] = collections.defaultdict(list)
        for step in steps:
            uses[_slot_in(step)].append(step)
        sharing = collections.Counter(slot for site, _ in bound.calls for slot in site.results + site.arguments)
        # Its own parameters and results are its caller's too.
        sharing.update(bound.parameters)
        registers: dict[Cell, tuple[Kind, int]] = {}
        replaced: set[Placed] = set()
        calls = []
        for index, call in enumerate(bound.steps):
            if not (site := next((each for each in call[1] if isinstance(each, Site)), None)):
                continue
            slots = site.results + site.arguments
            is_private = all(sharing[slot] == 1 for slot in slots) and len(steps) < len(bound.steps) + _MOST_ADDED
            callee = self._callee(site) if is_private else None
            body = _copied(callee, site, len(steps), index + 1, usage.register_bytes) if callee else []
            widths = _widths([*(step for slot in slots for step in uses[slot]), *filter(_slot_in, body)])
            if not callee or widths is None:
                calls.append((site, call[2]))
                continue
            first, steps[index] = len(steps), _branch(call, len(steps))
            steps += body
            copies += [(first + start, first + end, first + at) for start, end, at in callee.copies]
            copies.append((first, len(steps), index))
            locations += [(first, None), *((first + step, location) for step, location in callee.locations)]
            used_bytes += [(first + step, mask) for step, mask in callee.used_bytes]
            usage.absorb(callee.usage)
            registers |= {cell: (Kind("register", max(bits, 16)), usage.allocate(64)) for cell, bits in widths.items()}
            replaced.update(slots)
        if not copies:
            return bound
        places, final = [], list[Step]()
        for step in steps:
            places.append(len(final))
            final += _as_moves(step, registers) if _slot_in(step) in replaced else [step]
        places.append(len(final))
        return bound._replace(
            steps=[
                (variant, [_relabelled(f, places.__getitem__) for f in fields], line) for variant, fields, line in final
            ],
            usage=usage,
            has_labels=True,
            calls=calls,
            locations=[(places[step], location) for step, location in locations],
            used_bytes=[(places[step], mask) for step, mask in used_bytes],
            copies=tuple((places[start], places[end], places[at]) for start, end, at in copies),
        )
