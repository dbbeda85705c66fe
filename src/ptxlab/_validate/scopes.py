"""What each operand is, with the types that `load` has no use for."""

from typing import NamedTuple

from ptxlab._errors import did_you_mean
from ptxlab._isa.special import SPECIALS
from ptxlab._isa.variants import Invalid
from ptxlab._ptx.declarations import OPAQUE_TYPES
from ptxlab._ptx.expressions import real_value
from ptxlab._ptx.module import Function
from ptxlab._ptx.syntax import Address, Element, Group, Label, Operand, Prefixed, Real, Reference, Targets, Variable

Entity = Variable | Function | Label | Targets
_COMPONENTS = {name: index % 4 for index, name in enumerate("xyzwrgba")}


class Typed(NamedTuple):
    what: str
    """`register`, `integer`, `real`, `special`, `symbol`, `image`, `sink`, `label` or `table`.
    Or, with items: `address`, `vector` or `pair`."""
    type: str = ""
    """Of a register or a constant. A symbol's space."""
    note: str | float = ""
    """A register's selector, a constant's value, or a special register's name."""
    prefix: str = ""
    items: "tuple[Typed, ...]" = ()


def _split(name: str) -> tuple[str, float]:
    """A member of a range such as `x<9>` into its stem and its index. ptxas takes every last digit for the index."""
    stem = name.rstrip("0123456789")
    return stem, float(name[len(stem) :] or "inf")


class Scope:
    def __init__(self, outer: "Scope | None" = None) -> None:
        self.outer = outer
        self.entities: dict[str, Entity] = {}
        self.ranges: dict[str, Variable] = {}
        self._typed: dict[Operand, Typed] = {}

    def declare(self, name: str, entity: Entity) -> None:
        self._typed.clear()
        if isinstance(entity, Variable) and entity.count is not None:
            members = (_split(each) for each in self.entities)
            is_taken = name in self.ranges or any(stem == name and index < entity.count for stem, index in members)
            self.ranges[name] = entity
        else:
            is_taken, self.entities[name] = self._own(name) is not None, entity
        if is_taken:
            raise Invalid(f"'{name}' is declared twice in one scope")

    def _own(self, name: str) -> Entity | None:
        if name in self.entities or not self.ranges:
            return self.entities.get(name)
        stem, index = _split(name)
        return found if (found := self.ranges.get(stem)) and index < (found.count or 0) else None

    def find(self, name: str) -> Entity | None:
        return self._own(name) or (self.outer.find(name) if self.outer else None)

    def require(self, name: str) -> Entity:
        if found := self.find(name):
            return found
        scope: Scope | None = self
        known = [each for each in SPECIALS if not each[-1].isdigit() or len(name) > 5]
        while scope:
            if variable := scope.ranges.get(name.rstrip("0123456789")):
                raise Invalid(f"'{name}' is not among the registers of '{variable.name}<{variable.count}>'")
            known, scope = known + list(scope.entities)[:500], scope.outer
        raise Invalid(f"'{name}' is not declared before this line{did_you_mean(name, known)}")

    def typed(self, operand: Operand) -> Typed:
        if operand not in self._typed:
            self._typed[operand] = self._look_up(operand)
        return self._typed[operand]

    def _look_up(self, operand: Operand) -> Typed:
        if isinstance(operand, str):
            return self._named(operand)
        if isinstance(operand, int):
            return Typed("integer", note=operand - (operand >> 63 << 64) * (operand > 0))
        if isinstance(operand, Real):
            return Typed("real", f"f{operand.width}", real_value(operand))
        if isinstance(operand, Group):
            if operand.mark == "(" or not operand.items:
                raise Invalid("this list is empty or out of place")
            return Typed("vector" if operand.mark == "{" else "pair", items=tuple(map(self.typed, operand.items)))
        if isinstance(operand, Prefixed):
            return self.typed(operand.name)._replace(prefix=operand.prefix)
        if isinstance(operand, Address):
            base = Typed("integer") if operand.base is None else self.typed(operand.base)
            return Typed("address", items=(base, *map(self.typed, operand.coordinates)))
        if isinstance(operand, Reference):
            return self.typed(operand.name)._replace(prefix="+")
        assert isinstance(operand, Element)
        if (array := self.typed(operand.array)).what != "symbol" or (
            operand.index and self.typed(operand.index).what != "register"
        ):
            raise Invalid(f"'{operand.array}' is not an array, or its index is not a register")
        return array._replace(prefix="[")

    def _named(self, name: str) -> Typed:
        stem, _, suffix = name.partition(".")
        if name == "_":
            return Typed("sink")
        if not self.find(stem) and name + ".x" in SPECIALS:
            return Typed("vector", items=tuple(self._named(f"{name}.{axis}") for axis in "xyzw"))
        if not self.find(stem) and name in SPECIALS:
            bits = SPECIALS[name].type.bits
            return Typed("special", "pred" if bits == 1 else f"u{bits}", name)
        entity = self.require(stem)
        if isinstance(entity, Variable) and entity.space == "reg":
            if entity.vector == 1:
                return Typed("register", entity.type, suffix)
            if suffix and _COMPONENTS.get(suffix, 8) >= entity.vector:
                raise Invalid(f"'{stem}' has no component '.{suffix}'")
            element = Typed("register", entity.type)
            return element if suffix else Typed("vector", items=(element,) * entity.vector)
        if suffix:
            raise Invalid(f"'{stem}' has no component '.{suffix}'")
        if isinstance(entity, Variable):
            return Typed("image" if entity.type in OPAQUE_TYPES or entity.space == "tex" else "symbol", entity.space)
        return (
            Typed("symbol", "code")
            if isinstance(entity, Function)
            else Typed("label" if isinstance(entity, Label) else "table")
        )
