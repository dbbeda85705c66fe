"""The host's own conversions between f16 and f32, which round to nearest as the software in `formats` does."""

from ptxlab._lanes.builder import current
from ptxlab._lanes.values import F32, U16, Value, emit

are_native = False
"""Set by whoever compiles for a processor that has them. For any other, LLVM would call a runtime that is not there."""


def _type(lanes: int) -> str:
    return "half" if lanes == 1 else f"<{lanes} x half>"


def widened(bits: Value) -> Value:
    half = current().assign(f"bitcast {bits.typed} to {_type(bits.lanes)}")
    return emit(F32, bits.lanes, f"fpext {_type(bits.lanes)} {half} to {F32.ir(bits.lanes)}")


def narrowed(value: Value) -> Value:
    half = current().assign(f"fptrunc {value.typed} to {_type(value.lanes)}")
    return emit(U16, value.lanes, f"bitcast {_type(value.lanes)} {half} to {U16.ir(value.lanes)}")
