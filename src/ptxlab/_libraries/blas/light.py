"""cuBLASLt's product, with its common epilogues and the scales of fp8."""

import ctypes
import math
import struct
from typing import ClassVar

import numpy as np

from ptxlab._device.handles import Handle
from ptxlab._device.status import Status, require, unsupported
from ptxlab._driver import threads
from ptxlab._driver.abi import I32, I64, U32, Int, Word, export, put, write_bytes
from ptxlab._libraries import elements
from ptxlab._libraries.blas.calls import CONJUGATED, PLAIN, TRANSPOSED, operated
from ptxlab._libraries.blas.handles import BlasHandle
from ptxlab._libraries.blas.products import check_combination, product, scale_type
from ptxlab._libraries.elements import BF16, E4M3, E5M2, F16, F32, I8, Element
from ptxlab._libraries.operations import Argument, Array, DeviceArray, LibraryCall, host_value

_BY_COLUMNS, _BY_ROWS = range(2)
_ON_HOST, _ON_DEVICE = range(2)
_NO_EPILOGUE, _RELU, _BIAS, _GELU, _KEEPS_INPUT = 1, 2, 4, 32, 128
_EPILOGUES = (
    _NO_EPILOGUE,
    _RELU,
    _BIAS,
    _RELU | _BIAS,
    *(_GELU | bias | aux for bias in (0, _BIAS) for aux in (0, _KEEPS_INPUT)),
)
_FP8 = (E4M3, E5M2)
_LARGEST = {E4M3: 448, E5M2: 57344}
_FP8_ALIGNMENT, _FIRST_WITH_FP8, _FIRST_WITH_ANY_LAYOUT = 16, 89, 100
_HEURISTIC = struct.Struct("64xQif16x")


class AttributeSet(Handle):
    """A set of attributes."""

    ATTRIBUTES: ClassVar[dict[int, tuple[str, str, float]]]
    """By number: the name, the format for `struct`, and the default."""

    def __init__(self, **given: int) -> None:
        super().__init__()
        self.values = {name: default for name, _, default in self.ATTRIBUTES.values()} | given

    def __getitem__(self, name: str) -> int:
        return int(self.values[name])

    def attribute(self, number: int, size: int) -> tuple[str, struct.Struct]:
        if number not in self.ATTRIBUTES:
            raise unsupported(f"the attribute {number}")
        name, layout = self.ATTRIBUTES[number][0], struct.Struct(self.ATTRIBUTES[number][1])
        require(size in (0, layout.size), note=f"the attribute '{name}' has {layout.size} bytes, not {size}")
        return name, layout


class MatrixLayout(AttributeSet):
    ATTRIBUTES: ClassVar = {
        0: ("type", "I", 0),
        1: ("order", "i", _BY_COLUMNS),
        2: ("rows", "Q", 0),
        3: ("columns", "Q", 0),
        4: ("ld", "q", 0),
        5: ("batch", "i", 1),
        6: ("batch stride", "q", 0),
        8: ("has pointers", "I", 0),
    }

    @property
    def element(self) -> Element:
        return elements.numbered(self["type"])

    def shape(self, operation: int = PLAIN) -> tuple[int, int]:
        return (self["rows"], self["columns"]) if operation == PLAIN else (self["columns"], self["rows"])

    def check_as(self, name: str) -> None:
        if self["order"] not in (_BY_COLUMNS, _BY_ROWS):
            raise unsupported(f"the order {self['order']}")
        least = self.shape()[self["order"]]
        require(
            self["ld"] >= least, note=f"the leading dimension of {name} is {self['ld']}, and must be {least} or more"
        )

    def at(self, name: str, address: int) -> DeviceArray:
        strides = (1, self["ld"]) if self["order"] == _BY_COLUMNS else (self["ld"], 1)
        batching = self["batch stride"], bool(self["has pointers"])
        return DeviceArray(name, address, self.element, self.shape(), strides, name == "D", *batching)


class ProductOptions(AttributeSet):
    ATTRIBUTES: ClassVar = {
        0: ("compute type", "i", 0),
        1: ("scale type", "i", 0),
        2: ("pointer mode", "i", _ON_HOST),
        3: ("transa", "i", PLAIN),
        4: ("transb", "i", PLAIN),
        7: ("epilogue", "I", _NO_EPILOGUE),
        8: ("bias", "Q", 0),
        10: ("bias stride", "q", 0),
        11: ("aux", "Q", 0),
        12: ("aux ld", "q", 0),
        13: ("aux stride", "q", 0),
        15: ("multiprocessors", "i", 0),
        17: ("scale of A", "Q", 0),
        18: ("scale of B", "Q", 0),
        19: ("scale of C", "Q", 0),
        20: ("scale of D", "Q", 0),
        21: ("amax of D", "Q", 0),
        25: ("fast sums", "b", 0),
        26: ("bias type", "i", -1),
        **{number: (f"scale mode of {name}", "i", 0) for number, name in enumerate("ABCD", 31)},
    }


class Preference(AttributeSet):
    """There is one algorithm, so none has an effect."""

    ATTRIBUTES: ClassVar = {
        0: ("search mode", "I", 0),
        1: ("workspace", "Q", 0),
        3: ("reductions", "I", 7),
        **{number: (f"alignment of {name}", "I", 256) for number, name in enumerate("ABCD", 5)},
        9: ("waves", "f", 0),
        12: ("implementations", "Q", 2**64 - 1),
    }


@export("cublasLtCreate")
def create(result: Word) -> None:
    result.value = BlasHandle().handle


@export("cublasLtMatrixLayoutCreate")
def create_layout(result: Word, type: U32, rows: int, columns: int, ld: I64) -> None:
    result.value = MatrixLayout(type=type, rows=rows, columns=columns, ld=ld).handle


@export("cublasLtMatmulDescCreate")
def create_options(result: Word, compute_type: I32, scale: I32) -> None:
    result.value = ProductOptions(**{"compute type": compute_type, "scale type": scale}).handle


@export("cublasLtMatmulPreferenceCreate")
def create_preference(result: Word) -> None:
    result.value = Preference().handle


@export("cublasLtDestroy cublasLtMatrixLayoutDestroy cublasLtMatmulDescDestroy cublasLtMatmulPreferenceDestroy")
def destroy(handle: Handle | None) -> None:
    if handle:
        handle.close()


@export("cublasLtMatrixLayoutSetAttribute cublasLtMatmulDescSetAttribute cublasLtMatmulPreferenceSetAttribute")
def set_attribute(described: AttributeSet, number: U32, address: int, size: int) -> None:
    name, layout = described.attribute(number, size)
    require(address and size)
    [described.values[name]] = layout.unpack(ctypes.string_at(address, size))


@export("cublasLtMatrixLayoutGetAttribute cublasLtMatmulDescGetAttribute cublasLtMatmulPreferenceGetAttribute")
def get_attribute(described: AttributeSet, number: U32, address: int, size: int, written: Word | None) -> None:
    name, layout = described.attribute(number, size)
    put(written, layout.size)
    if size:
        write_bytes(address, layout.pack(described.values[name]))


def _check(options: ProductOptions, a: MatrixLayout, b: MatrixLayout, c: MatrixLayout, d: MatrixLayout) -> None:
    for name, layout in zip("ABCD", (a, b, c, d), strict=True):
        layout.check_as(name)
        require(
            layout["batch"] == d["batch"] > 0, note=f"{name} has a batch of {layout['batch']}, and D of {d['batch']}"
        )
        if options[f"scale mode of {name}"]:
            raise unsupported("scales for blocks or rows")
    require({options["transa"], options["transb"]} <= {PLAIN, TRANSPOSED, CONJUGATED})
    (m, k), (other_k, n) = a.shape(options["transa"]), b.shape(options["transb"])
    note = f"op(A) is {m} by {k}, op(B) is {other_k} by {n}, and C and D are {c.shape()} and {d.shape()}"
    require(k == other_k and c.shape() == d.shape() == (m, n), note=note)
    for name, known in (("epilogue", _EPILOGUES), ("pointer mode", (_ON_HOST, _ON_DEVICE))):
        if options[name] not in known:
            raise unsupported(f"the {name} {options[name]}")
    scale = scale_type(options["compute type"])
    if a.element in _FP8:
        _check_fp8(options, a, b, c, d)
        return
    if d.element == I8:
        raise unsupported("products into int8")
    check_combination(scale, a.element, b.element, d.element)
    wanted = d.element if d.element.kind == "c" else scale
    is_right = c.element == d.element and elements.numbered(options["scale type"]) == wanted
    require(is_right, Status.NOT_SUPPORTED, f"C must be of the type of D, and the scale type must be {wanted}")


def _check_fp8(options: ProductOptions, a: MatrixLayout, b: MatrixLayout, c: MatrixLayout, d: MatrixLayout) -> None:
    sm = threads.current_device().gpu.sm
    # Both factors must have k as their fast dimension.
    is_along_k = (options["transa"] != PLAIN) != a["order"] and (options["transb"] == PLAIN) != b["order"]
    rules = {
        f"need sm_{_FIRST_WITH_FP8}": sm >= _FIRST_WITH_FP8,
        "need A transposed and B not": is_along_k or sm // 10 == _FIRST_WITH_ANY_LAYOUT // 10,
        "need one factor in e4m3": b.element in _FP8 and E4M3 in (a.element, b.element),
        "are computed and scaled in f32": scale_type(options["compute type"]) == F32 and not options["scale type"],
        "need C in f16, bf16 or f32, and D in that or in fp8": c.element in (F16, BF16, F32)
        and d.element in (c.element, *_FP8),
        f"need leading dimensions that are multiples of {_FP8_ALIGNMENT} bytes": all(
            each["ld"] * each.element.itemsize % _FP8_ALIGNMENT == 0 for each in (a, b, c, d)
        ),
    }
    for rule, holds in rules.items():
        require(holds, Status.NOT_SUPPORTED, f"products of fp8 {rule}")


@export("cublasLtMatmulAlgoGetHeuristic")
def choose_algorithms(
    handle: BlasHandle,
    options: ProductOptions,
    a: MatrixLayout,
    b: MatrixLayout,
    c: MatrixLayout,
    d: MatrixLayout,
    preference: Preference,
    wanted: I32,
    results: int,
    found: Int,
) -> None:
    require(wanted > 0)
    found.value = 0
    check_algorithm(handle, options, a, b, c, d, 0, results)
    found.value = 1


@export("cublasLtMatmulAlgoCheck")
def check_algorithm(
    handle: BlasHandle,
    options: ProductOptions,
    a: MatrixLayout,
    b: MatrixLayout,
    c: MatrixLayout,
    d: MatrixLayout,
    algorithm: int,
    result: int,
) -> None:
    _check(options, a, b, c, d)
    write_bytes(result, _HEURISTIC.pack(0, 0, 1))


def _epilogue_arrays(options: ProductOptions, c: MatrixLayout, d: MatrixLayout) -> tuple[Argument, Argument]:
    """The bias, and the place for the activation's input."""
    (m, n), bias, aux = d.shape(), None, None
    usual = c.element if d.element in _FP8 else d.element
    if options["epilogue"] & _BIAS:
        require(options["bias"], note="the epilogue has a bias, whose pointer is null")
        element = usual if options["bias type"] < 0 else elements.numbered(options["bias type"])
        bias = DeviceArray("the bias", options["bias"], element, (m, 1), (1, 0), False, options["bias stride"])
    if options["epilogue"] & _KEEPS_INPUT:
        is_right = options["aux"] and options["aux ld"] >= m and options["aux ld"] % 8 == 0
        require(is_right, note=f"the auxiliary matrix needs a pointer, and a multiple of 8 from {m} as its ld")
        aux = DeviceArray("aux", options["aux"], usual, (m, n), (1, options["aux ld"]), True, options["aux stride"])
    return bias, aux


@export("cublasLtMatmul")
def multiply(
    handle: BlasHandle,
    options: ProductOptions,
    alpha: int,
    a: int,
    a_layout: MatrixLayout,
    b: int,
    b_layout: MatrixLayout,
    beta: int,
    c: int,
    c_layout: MatrixLayout | None,
    d: int,
    d_layout: MatrixLayout,
    algorithm: int,
    workspace: int,
    workspace_size: int,
    stream: int,
) -> None:
    c_layout = c_layout or d_layout
    _check(options, a_layout, b_layout, c_layout, d_layout)
    element = elements.numbered(options["scale type"])
    factors: list[Argument] = [
        DeviceArray(name, address, element) if options["pointer mode"] else host_value(name, address, element).copy()
        for name, address in (("alpha", alpha), ("beta", beta))
    ]
    is_c_ignored = isinstance(factors[1], np.ndarray) and factors[1] == 0
    matrices = a_layout.at("A", a), b_layout.at("B", b), None if is_c_ignored else c_layout.at("C", c)
    scales = [
        DeviceArray(f"the {name}", options[name], F32) if options[name] else np.ones((), element)
        for name in ("scale of A", "scale of B", "scale of C", "scale of D")
    ]
    largest = DeviceArray("amax", options["amax of D"], F32, is_written=True) if options["amax of D"] else None
    arguments = *factors, *matrices, d_layout.at("D", d), *_epilogue_arrays(options, c_layout, d_layout), largest
    steps = _Steps(options["transa"], options["transb"], options["epilogue"])
    threads.find_stream(stream).enqueue(LibraryCall(steps.compute, (*arguments, *scales), d_layout["batch"]))


class _Steps:
    def __init__(self, transa: int, transb: int, epilogue: int) -> None:
        self._transa, self._transb, self._epilogue = transa, transb, epilogue

    def compute(
        self,
        alpha: Array,
        beta: Array,
        a: Array,
        b: Array,
        c: Array | None,
        d: Array,
        bias: Array | None,
        aux: Array | None,
        largest: Array | None,
        *scales: Array,
    ) -> None:
        of_a, of_b, of_c, of_d = scales
        a, b = operated(a, self._transa), operated(b, self._transb)
        result = product(alpha * of_a * of_b, a, b, beta * of_c, d if c is None else c)
        if bias is not None:
            result += bias.astype(result.dtype)
        if aux is not None:
            aux[...] = result
        if self._epilogue & _RELU:
            result = np.maximum(result, 0)
        if self._epilogue & _GELU:
            result *= (1 + np.tanh(math.sqrt(2 / math.pi) * (result + 0.044715 * result**3))) / 2
        if largest is not None:
            largest[...] = abs(result).max(initial=0)
        if d.dtype in _FP8:
            limit = _LARGEST[d.dtype]
            result = np.clip(result * of_d, -limit, limit)
        d[...] = result
