"""ptxas's rules for operands."""

import functools

from ptxlab._isa.chapters.video import is_selector
from ptxlab._isa.definition import REFERENCES, Form, Parameter
from ptxlab._isa.variants import Invalid
from ptxlab._ptx.declarations import TYPE_BITS
from ptxlab._validate import laxities
from ptxlab._validate.opcodes import strict_forms_of
from ptxlab._validate.registers import family, fits
from ptxlab._validate.scopes import Typed

_SPACES = ("global", "shared", "local", "const", "param")
_DISCARDS = ("atom|setp|elect|lop3|arrive|arrive_drop", "match all")
_DISCARDS_SECOND = ("setp|shfl|mbarrier", "match all")
_ALWAYS_BRACED = ("mma", "wmma", "ldmatrix", "stmatrix", "tcgen05", "spcompress", "spdecompress", "cp", "applypriority")
_NEVER_BRACED = ("atom", "red", "multimem")
"""Of a vector with one element."""
_PLAIN_ACCESSES = "ld ldu st atom red discard applypriority prefetch prefetchu mbarrier multimem".split()
_NARROWED_SPECIALS = ("%tid", "%ntid", "%ctaid", "%nctaid", "%gridid")
"""These were narrower in early versions, and can still be read that way."""


@functools.lru_cache(maxsize=1 << 14)
def form_for(opcode: str, operands: tuple[Typed, ...]) -> Form:
    forms, problems, lists = strict_forms_of(opcode), [], []
    for form in forms:
        parameters = [each for each in form.parameters if each.name != "_policy" or "L2::cache_hint" in form]
        optional = [each for each in parameters if "?" in each.flags and each.name != "_policy"]
        lists.append(", ".join(each.name.strip("_") + "?" * (each in optional) for each in parameters))
        if 0 <= (absent := len(parameters) - len(operands)) <= len(optional):
            given = [each for each in parameters if each not in optional[len(optional) - absent :]]
            try:
                (rules := _Rules(form)).apply(given, operands)
                return form
            except Invalid as problem:
                problems.append((rules.passed, "not be a vector" not in str(problem), problem))
    if problems:
        # The form that fitted longest is likely the one that was meant.
        raise max(problems, key=lambda each: each[:2])[2]
    wanted = " or ".join(f"({names})" for names in list(dict.fromkeys(lists))[:3])
    raise Invalid(f"'{opcode}' takes the operands {wanted}, but has {len(operands)}")


class _Rules:
    def __init__(self, form: Form) -> None:
        self.form, self.passed = form, 0

    def apply(self, parameters: list[Parameter], operands: tuple[Typed, ...]) -> None:
        for number, (parameter, operand) in enumerate(zip(parameters, operands, strict=True), 1):
            try:
                self._operand(parameter, operand)
            except Invalid as problem:
                raise Invalid(f"operand {number} of '{self.form}' {problem}") from None
            self.passed = number
        constants = {
            each.name.strip("_"): item.note
            for each, item in zip(parameters, operands, strict=True)
            if item.what == "integer"
        }
        if "filled" in constants and int(constants["filled"]) > int(constants["size"]):
            raise Invalid(f"'{self.form}' cannot read more bytes than it copies")
        negated = [number for number, operand in enumerate(operands) if operand.prefix == "-"]
        if len(negated) == 2 and negated[1] == len(operands) - 1:
            raise Invalid(f"'{self.form}' can negate its product or its addend, but not both")

    def _operand(self, parameter: Parameter, operand: Typed) -> None:
        if parameter.role == "address":
            self._address(parameter, operand)
        elif parameter.role in REFERENCES:
            if operand.what != parameter.role:
                raise Invalid("must be a label" if parameter.role == "label" else "must name a .branchtargets list")
        elif parameter.second and (operand.what == "pair" or "?" not in parameter.second.flags):
            if operand.what != "pair":
                raise Invalid("must be two registers, as in d|p")
            if self.form.satisfies("setp f16|bf16"):
                raise Invalid("must be one predicate")
            self._operand(parameter._replace(second=None), operand.items[0])
            if operand.items[1].what != "sink":
                self._leaf(parameter.second, operand.items[1])
            elif not any(map(self.form.satisfies, _DISCARDS_SECOND)):
                raise Invalid("cannot discard its predicate")
        elif self.form.satisfies("setp f16x2|bf16x2") and parameter.second:
            raise Invalid("must be two predicates, as in p|q")
        elif self.form.name == "tld4" and parameter.name == "offsets" and operand.what == "register":
            self._leaf(parameter, operand)
        elif operand.what == "vector" or (parameter.length or 0) > (self.form.name not in _ALWAYS_BRACED):
            self._vector(parameter, operand)
        else:
            self._leaf(parameter, operand)

    def _vector(self, parameter: Parameter, operand: Typed) -> None:
        if len(operand.items) != parameter.length or operand.what != "vector":
            raise Invalid(
                f"must be a vector of {parameter.length} elements" if parameter.length else "must not be a vector"
            )
        if parameter.length == 1 and self.form.name in _NEVER_BRACED:
            raise Invalid("must not be a vector")
        if all(item.what == "sink" for item in operand.items):
            raise Invalid("must have a register")
        if (
            self.form.name == "mma"
            and parameter.type.name == "f32"
            and {item[:2] for item in operand.items} == {("real", "f64")}
        ):
            raise Invalid("needs its constants written as in 0f00000000")
        items = laxities.in_vector(self.form, parameter, operand.items)
        if len({TYPE_BITS[item.type] for item in items if item.what == "register"}) > 1:
            raise Invalid("mixes registers of different sizes")
        may_discard = parameter.role == "destination" or "-" in parameter.flags
        for item in items:
            if item.what != "sink" or not may_discard or self.form.name in ("wgmma", "spcompress", "spdecompress"):
                self._leaf(parameter, item)

    def _address(self, parameter: Parameter, operand: Typed) -> None:
        if operand.what == "symbol" and operand.prefix == "[":
            operand = Typed("address", items=(operand,))
        if operand.what != "address":
            raise Invalid("must be an address in brackets")
        base, *rest = laxities.address_base(self.form, parameter, operand.items[0]), *operand.items[1:]
        if "&" in parameter.flags and len(rest) == len(parameter.items) + 1 and self.form.name in ("tex", "tld4"):
            del rest[0]  # The sampler, in the independent mode.
        if len(rest) != len(parameter.items):
            raise Invalid(f"must have {len(parameter.items) + 1} parts in its brackets")
        for each, item in zip(parameter.items, rest, strict=True):
            # Old compilers gave every texture four coordinates.
            self._operand(each._replace(length=4) if self.form.name == "tex" and len(item.items) == 4 else each, item)
        if base.what != "symbol" and "param::func" in self.form:
            raise Invalid("must name a parameter")
        if base.what == "register":
            if family(base.type) not in ("bits", "integer") or base.note or base.prefix:
                raise Invalid(f"needs an integer register for its address, not a .{base.type}")
            if (parameter.type.bits == 32 or "&" in parameter.flags) and TYPE_BITS[base.type] != parameter.type.bits:
                raise Invalid(f"needs a {parameter.type.bits}-bit register for its address")
            if self.form.satisfies("tcgen05 mma") and base.type != "b32":
                raise Invalid(f"needs a .b32 register for its address, not a .{base.type}")
            if TYPE_BITS[base.type] < (least := self._narrowest_address(TYPE_BITS[base.type])):
                raise Invalid(f"needs a register of {least} bits for a {self.form.space} address")
        elif base.what == "integer":
            if self.form.space != "local":
                raise Invalid("can be a plain number only in the .local space")
        elif base.what == "symbol":
            if base.type not in self._spaces(parameter):
                raise Invalid(f"cannot be a variable in .{base.type}")
        elif base.what != "image" or "&" not in parameter.flags:
            raise Invalid("must have a register or a variable in its brackets")

    def _narrowest_address(self, given: int) -> int:
        is_plain = self.form.name in _PLAIN_ACCESSES and self.form.satisfies("!async|bulk|tensormap")
        if given == 32:
            # It would make the module 32-bit code, which ptxas no longer assembles.
            return 64 if is_plain and self.form.space in ("generic", "global") else 32
        is_widened = self.form.name in ("fence", "clusterlaunchcontrol") or self.form.satisfies("cp|cp_fenceproxy")
        is_widened |= self.form.satisfies("ldmatrix|stmatrix shared|shared::cta")
        return 8 if (is_plain and not self.form.satisfies("multimem red")) or is_widened else 32

    def _spaces(self, parameter: Parameter) -> list[str]:
        """Those whose variables an address may name."""
        named = [space for word in self.form.words if (space := word.partition("::")[0]) in _SPACES]
        if parameter.type.bits == 32 or "&" in parameter.flags:
            return []
        if parameter.name == "barrier" and self.form.name == "mbarrier":
            return ["shared"]
        if parameter.name == "map" and "tensor" in self.form:
            return ["global"]
        if len(named) == 2 and parameter.name != "barrier":
            return [named[parameter.name == "from_"]]
        if parameter.name == "barrier":
            named = ["shared"] * (self.form.name in ("cp", "fabric"))
        return named or (["global"] if self.form.name == "prefetchu" else ["global", "shared", "local"])

    def _leaf(self, parameter: Parameter, operand: Typed) -> None:
        wanted, operand = parameter.type, laxities.lone(self.form, parameter, operand)
        if parameter.role == "destination":
            if operand.what == "sink" and any(map(self.form.satisfies, _DISCARDS)):
                return
            if operand.what != "register" or operand.prefix or parameter.name == "d_":
                raise Invalid("must be '_'" if parameter.name == "d_" else "must be a register")
        if "#" in parameter.flags and operand.what != "integer":
            raise Invalid("must be a constant integer")
        if operand.what == "register":
            self._register(parameter, operand)
        elif "!" in parameter.flags:
            raise Invalid("must be a register")
        elif operand.what == "integer":
            if wanted.is_float or family(wanted.name) == "other":
                raise Invalid(f"must be a .{wanted.name} value, not an integer")
            if not parameter.admits(int(operand.note)):
                raise Invalid(f"cannot be {operand.note}: the values are {_in_words(parameter.values)}")
        elif operand.what == "real":
            is_bits = wanted.name == f"b{TYPE_BITS[operand.type]}" and "^" not in parameter.flags
            if wanted.name not in ("f32", "f64") and not is_bits:
                raise Invalid(f"must be a .{wanted.name} value, not a floating-point constant")
            if parameter.name == "_fraction" and not 0 < float(operand.note) <= 1:
                raise Invalid("must be above 0 and at most 1")
        elif operand.what == "special":
            self._special(parameter, operand)
        elif operand.what not in ("symbol", "image") or not self._takes_address_of(parameter, operand):
            raise Invalid(f"must be a .{wanted.name} register or constant")

    def _register(self, parameter: Parameter, operand: Typed) -> None:
        if self.form.satisfies("cvt bf16|bf16x2|tf32|scaled::n1::ue8m0"):
            parameter = parameter._replace(flags=parameter.flags.replace("+", ""))
        if not fits(operand.type, parameter):
            raise Invalid(f"must be .{parameter.type.name}, but the register is .{operand.type}")
        is_negatable = self.form.name == "vmad" and "-" in parameter.flags
        if (operand.prefix == "!" and operand.type != "pred") or (operand.prefix == "-" and not is_negatable):
            raise Invalid(f"cannot take '{operand.prefix}'")
        if operand.note and not (
            "~" in parameter.flags and is_selector(self.form, str(operand.note), parameter.name == "d")
        ):
            raise Invalid(f"cannot take the selector '.{operand.note}'")

    def _special(self, parameter: Parameter, operand: Typed) -> None:
        if not self.form.satisfies("mov|cvt !pack") or any(type.is_float for type in self.form.types):
            raise Invalid("is a special register, which only an integer 'mov' or 'cvt' can read")
        is_narrowed = (
            str(operand.note).startswith(_NARROWED_SPECIALS) and 16 <= parameter.type.bits < TYPE_BITS[operand.type]
        )
        if not is_narrowed and not fits(operand.type, parameter):
            raise Invalid(f"must be .{parameter.type.name}, but {operand.note} is .{operand.type}")

    def _takes_address_of(self, parameter: Parameter, operand: Typed) -> bool:
        if self.form.name == "cvta":
            return "to" not in self.form and operand.type == self.form.space
        if self.form.name == "mov":
            return not parameter.length and family(parameter.type.name) in ("bits", "integer")
        return "&" in parameter.flags and (operand.what == "image") == (self.form.name == "istypep")


def _in_words(values: str) -> str:
    if "/" in values or values.isdigit():
        return values.replace("/", ", ")
    span, _, step = values.partition("%")
    low, _, high = span.partition("-")
    return f"from {low}" + f" to {high}" * bool(high) + f" in steps of {step}" * bool(step)
