"""Builds the IR of a handler: reads the operands, runs the instruction's definition on them, writes the results."""

import zlib

from ptxlab._engine.handlers.context import Context
from ptxlab._engine.handlers.observed import ObservedWarp
from ptxlab._engine.handlers.operands import FrameOperands, run_definition
from ptxlab._engine.handlers.warp import HandlerWarp
from ptxlab._engine.native import C
from ptxlab._isa.variants import Variant
from ptxlab._isa.warp import Warp
from ptxlab._lanes import control
from ptxlab._lanes.builder import FunctionCode
from ptxlab._lanes.control import counting, leave, when
from ptxlab._lanes.memory import load
from ptxlab._lanes.values import U32, U64, Value, ballot, constant

_PARAMETERS = (U64, U64, U32, U64)
"""The record, the frame, the lanes that are here, and the warp."""
_PART = 8
_LONG = 90
"""Lines of IR from which a handler loops over parts of the warp. It then compiles faster, and spills less."""


def has_second_edge(variant: Variant) -> bool:
    """Whether the record ends with one more field: the edge for lanes that do not take the branch."""
    return variant.guard is not None and any(each.role == "label" for each in variant.form.parameters)


def entry_code() -> FunctionCode:
    """Lets C call the handler of a record."""
    return control.function(lambda pc, *rest: control.enter(load(pc, U64), pc, *rest), _PARAMETERS, threaded=False)


def observer_code(is_calm: bool = False) -> FunctionCode:
    """Of the record before each that is watched. Its field is the watcher's number for the site."""

    def body(pc: Value, frame: Value, lanes: Value, state: Value) -> None:
        context = Context(pc, frame, lanes, state, 1)
        if is_calm:
            with when(context.warp.is_eventful.get() == 0, likely=True):
                context.go_on()
        with when(control.result_at(context.listener.step.get(), U32, state, pc, lanes) != 0, likely=True):
            context.go_on()

    return control.function(body, _PARAMETERS, threaded=True)


def skip_code() -> FunctionCode:
    """Takes the place of an observer that is not needed for now."""
    return control.function(lambda *arguments: Context(*arguments, 1).go_on(), _PARAMETERS, threaded=True)  # type: ignore[call-arg]


def stop_code() -> FunctionCode:
    """After copies of records, it lets a watcher or a fused function run those alone."""
    return control.function(lambda *_: None, _PARAMETERS, threaded=True)


def handler_code(variant: Variant, sm: int, is_observed: bool = False) -> FunctionCode:
    whole = _Generator(variant, sm, C.LANES, ObservedWarp if is_observed else HandlerWarp)
    code = whole.build()
    is_long = whole.definition_lines > _LONG or variant.form.traits.is_long
    return _Generator(variant, sm, _PART, HandlerWarp).build() if is_long and not whole.uses_warp else code


class _Generator:
    def __init__(self, variant: Variant, sm: int, width: int, make_warp: type[HandlerWarp]) -> None:
        self.variant, self.sm, self.width, self.make_warp = variant, sm, width, make_warp
        self.uses_warp = False
        self.definition_lines = 0

    def build(self) -> FunctionCode:
        # Each handler is loaded at the start of its own page. Unpadded, all would compete for the same cache sets.
        padding = zlib.crc32(self.variant.key.encode()) % 56 * 64
        return control.function(self._body, _PARAMETERS, threaded=True, padding=padding)

    def _body(self, pc: Value, frame: Value, lanes: Value, state: Value) -> None:
        variant, zero = self.variant, constant(U32, 0)
        fields = sum(kind.fields for kind in (variant.guard, *variant.operands) if kind)
        context = Context(pc, frame, lanes, state, fields + has_second_edge(variant))
        warp = self.make_warp(context, variant.form, context.field(fields) if has_second_edge(variant) else None)

        def use_warp() -> Warp:
            self.uses_warp = True
            return warp

        def run(first: Value) -> None:
            operands = FrameOperands(context, self.width, first, use_warp)
            self.definition_lines = run_definition(variant, operands, self.sm)

        if variant.guard:
            context.active = lanes & ballot(FrameOperands(context, C.LANES, zero, use_warp).register(variant.guard, 0))
            if not has_second_edge(variant):
                with when(context.active == 0):
                    context.go_on()
        if self.width == C.LANES:
            run(zero)
        else:
            with counting(C.LANES, _PART) as first, when((context.active >> first & (1 << _PART) - 1) != 0):
                run(first)
        if warp.may_complete:
            with when(context.warp.completing.get() != 0, likely=False):
                leave()
        context.go_on()
