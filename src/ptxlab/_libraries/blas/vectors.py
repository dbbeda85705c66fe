"""Level 1. As in the reference BLAS, a count that is not positive is no error, and does nothing."""

from collections.abc import Callable

import numpy as np

from ptxlab._device.status import Status, require
from ptxlab._libraries import elements
from ptxlab._libraries.blas import reference
from ptxlab._libraries.blas.calls import BlasCall, routine
from ptxlab._libraries.elements import I32, I64, Element, for_sums, real_part
from ptxlab._libraries.operations import Array, DeviceArray


def _vector(call: BlasCall, name: str, is_written: bool = False) -> DeviceArray:
    if "executiontype" in call.given:
        wanted, given = for_sums(call.element(name)), elements.numbered(call["executiontype"])
        is_right = real_part(given) == real_part(wanted) and call.element(name) == call.element("x")
        require(is_right, Status.NOT_SUPPORTED, f"vectors must be of one type, and {name} is computed in {wanted}")
    return call.vector(name, max(call["n"], 0), is_written=is_written)


def _forwards(call: BlasCall, is_written: bool = False) -> DeviceArray:
    """A routine of one vector takes it as empty unless its increment is positive."""
    return _vector(call, "x", is_written) if call["incx"] > 0 else call.vector("x", 0)


def _wide(array: Array) -> Array:
    return array.astype(for_sums(array.dtype), copy=False)


def _magnitudes(vector: Array) -> Array:
    magnitudes: Array = abs(_wide(vector).real) + abs(_wide(vector).imag)
    return magnitudes


def _reduce(call: BlasCall, element: Element, formula: Callable[..., object], *vectors: DeviceArray) -> None:
    def compute(result: Array, *arrays: Array) -> None:
        result[...] = formula(*arrays)

    result = call.result("result", None if "resulttype" in call.given else element)
    call.submit(compute, result, *vectors, has_result=True)


def _place_of(name: str, choose: Callable[[Array], object]) -> None:
    @routine(f"I{{s,d,c,z}}a{name}", "n x incx result")
    @routine(f"Ia{name}Ex", "n x xtype incx result")
    def place(call: BlasCall) -> None:
        def counted_from_one(x: Array) -> object:
            return np.add(choose(_magnitudes(x)), 1) if x.size else 0  # type: ignore[call-overload]

        _reduce(call, I64 if call.is_wide else I32, counted_from_one, _forwards(call))


_place_of("max", np.argmax)
_place_of("min", np.argmin)


@routine("{S,D,Sc,Dz}asum", "n x incx result")
@routine("AsumEx", "n x xtype incx result resulttype executiontype")
def _sum(call: BlasCall) -> None:
    _reduce(call, real_part(call.element("x")), lambda x: _magnitudes(x).sum(), _forwards(call))


@routine("{S,D,Sc,Dz}nrm2", "n x incx result")
@routine("Nrm2Ex", "n x xtype incx result resulttype executiontype")
def _norm(call: BlasCall) -> None:
    def without_overflow(x: Array) -> object:
        sizes = abs(_wide(x))
        largest = sizes.max(initial=0)
        return largest * np.sqrt(np.square(sizes / largest).sum()) if 0 < largest < np.inf else largest

    _reduce(call, real_part(call.element("x")), without_overflow, _forwards(call))


_TYPED_DOT = "n x xtype incx y ytype incy result resulttype executiontype"


@routine("{S,D}dot {C,Z}dotu", "n x incx y incy result")
@routine("DotEx", _TYPED_DOT)
def _dot(call: BlasCall) -> None:
    _reduce(call, call.element("x"), lambda x, y: (_wide(x) * y).sum(), _vector(call, "x"), _vector(call, "y"))


@routine("{C,Z}dotc", "n x incx y incy result")
@routine("DotcEx", _TYPED_DOT)
def _conjugated_dot(call: BlasCall) -> None:
    _reduce(call, call.element("x"), lambda x, y: (_wide(x).conj() * y).sum(), _vector(call, "x"), _vector(call, "y"))


@routine("{S,D,C,Z}axpy", "n alpha x incx y incy")
@routine("AxpyEx", "n alpha alphatype x xtype incx y ytype incy executiontype")
def _add(call: BlasCall) -> None:
    def compute(alpha: Array, x: Array, y: Array) -> None:
        if alpha != 0:
            y[...] = _wide(alpha) * _wide(x) + _wide(y)

    call.submit(compute, call.scalar("alpha"), _vector(call, "x"), _vector(call, "y", is_written=True))


def _scale_by(call: BlasCall, element: Element | None) -> None:
    def compute(alpha: Array, x: Array) -> None:
        x[...] = _wide(alpha) * _wide(x)

    call.submit(compute, call.scalar("alpha", element), _forwards(call, is_written=True))


@routine("{S,D,C,Z}scal", "n alpha x incx")
@routine("ScalEx", "n alpha alphatype x xtype incx executiontype")
def _scale(call: BlasCall) -> None:
    _scale_by(call, None)


@routine("{Cs,Zd}scal", "n alpha x incx")
def _scale_by_real(call: BlasCall) -> None:
    _scale_by(call, real_part(call.element("x")))


@routine("{S,D,C,Z}copy", "n x incx y incy")
@routine("CopyEx", "n x xtype incx y ytype incy")
def _copy(call: BlasCall) -> None:
    call.submit(np.copyto, _vector(call, "y", is_written=True), _vector(call, "x"))


@routine("{S,D,C,Z}swap", "n x incx y incy")
@routine("SwapEx", "n x xtype incx y ytype incy")
def _swap(call: BlasCall) -> None:
    def compute(x: Array, y: Array) -> None:
        x[...], y[...] = y.copy(), x.copy()

    call.submit(compute, _vector(call, "x", is_written=True), _vector(call, "y", is_written=True))


def _rotate_by(call: BlasCall, cosine: Element, sine: Element) -> None:
    def compute(c: Array, s: Array, x: Array, y: Array) -> None:
        c, s, old_x, old_y = map(_wide, (c.real, s, x, y))
        x[...], y[...] = c * old_x + s * old_y, c * old_y - s.conj() * old_x

    vectors = _vector(call, "x", is_written=True), _vector(call, "y", is_written=True)
    call.submit(compute, call.scalar("c", cosine), call.scalar("s", sine), *vectors)


@routine("{S,D,C,Z}rot", "n x incx y incy c s")
def _rotate(call: BlasCall) -> None:
    _rotate_by(call, real_part(call.element("x")), call.element("x"))


@routine("{Cs,Zd}rot", "n x incx y incy c s")
def _rotate_by_real(call: BlasCall) -> None:
    _rotate_by(call, real_part(call.element("x")), real_part(call.element("x")))


@routine("RotEx", "n x xtype incx y ytype incy c s cstype executiontype")
def _rotate_typed(call: BlasCall) -> None:
    _rotate_by(call, call.element("cs"), call.element("cs"))


@routine("{S,D,C,Z}rotg", "a b c s")
def _make_rotation(call: BlasCall) -> None:
    results = {name: call.result(name, real_part(call.element("a")) if name == "c" else None) for name in "abcs"}
    reference.submit(call, "rotg", True, **results)


@routine("{S,D}rotm", "n x incx y incy param")
def _rotate_modified(call: BlasCall) -> None:
    x, y = _vector(call, "x", is_written=True), _vector(call, "y", is_written=True)
    reference.submit(call, "rotm", x=x, y=y, param=call.scalar("param", None, 5))


@routine("{S,D}rotmg", "d1 d2 x1 y1 param")
def _make_modified_rotation(call: BlasCall) -> None:
    results = {name: call.result(name, None) for name in ("d1", "d2", "x1")}
    reference.submit(call, "rotmg", True, **results, y1=call.scalar("y1"), param=call.result("param", None, 5))
