"""The arguments of one cuBLAS routine, by the names in NVIDIA's header.

The names say how each is read and checked, and what belongs together: `A` has `Atype`, `lda` and `strideA`, or is
`Aarray` in a batch of pointers.
"""

import re
from collections.abc import Callable
from typing import Any

from ptxlab._device.memory import SPACE
from ptxlab._device.status import require
from ptxlab._driver import abi
from ptxlab._libraries import elements
from ptxlab._libraries.blas.handles import BlasHandle, SpreadBlasHandle
from ptxlab._libraries.elements import BF16, C32, C64, F16, F32, F64, Element
from ptxlab._libraries.operations import Argument, Array, DeviceArray, host_value
from ptxlab._libraries.symbols import documented, expanded

PLAIN, TRANSPOSED, CONJUGATED = range(3)
LEFT = 0
CHOICES = {**dict.fromkeys(("trans", "transa", "transb"), "NTC"), "uplo": "LU", "diag": "NU", "side": "LR"}
"""Each enumeration's values, as the letters of the reference BLAS."""
_LETTERS = {"S": F32, "D": F64, "C": C32, "Z": C64, "H": F16, "T": BF16}
_COUNTS = ("m", "n", "k", "kl", "ku", "nrhs", "batchCount")
_STEPS = re.compile(r"ld\w+|inc\w")
_DOCUMENTED = frozenset(documented("cublas"))


class BlasCall:
    def __init__(self, handle: BlasHandle, element: Element | None, given: dict[str, int], is_wide: bool) -> None:
        """element: that of the letter in the routine's name. is_wide: its integers have 64 bits."""
        self.handle, self._element, self.given, self.is_wide = handle, element, given, is_wide
        self._is_spread = isinstance(handle, SpreadBlasHandle)
        for name, letters in CHOICES.items():
            require(0 <= given.get(name, 0) < len(letters), note=f"{name} is {given.get(name)}, which is not allowed")

    def __getitem__(self, name: str) -> int:
        return self.given[name]

    def check_counts(self) -> None:
        for name in _COUNTS:
            require(self.given.get(name, 0) >= 0, note=f"{name} is {self.given.get(name)}, and may not be negative")

    def element(self, name: str) -> Element:
        if (number := self.given.get(f"{name}type")) is not None:
            return elements.numbered(number)
        assert self._element is not None
        return self._element

    def array(
        self, name: str, shape: tuple[int, ...], strides: tuple[int, ...], is_written: bool, element: Element | None
    ) -> DeviceArray:
        is_indirect = f"{name}array" in self.given
        address, stride = self[f"{name}array" if is_indirect else name], self.given.get(f"stride{name}", 0)
        element = self.element(name) if element is None else element
        return DeviceArray(name, address, element, shape, strides, is_written, stride, is_indirect, self._is_spread)

    def matrix(self, name: str, rows: int, columns: int, *, by: str = "", is_written: bool = False) -> DeviceArray:
        """As it is stored. `rows` and `columns` are those after the operation that `by` names."""
        if by and self[by] != PLAIN:
            rows, columns = columns, rows
        leading = f"ld{name.lower()}"
        note = (
            f"{leading} is {self[leading]}, but {name} is stored with {rows} rows, so it must be {max(1, rows)} or more"
        )
        require(self[leading] >= max(1, rows), note=note)
        return self.array(name, (rows, columns), (1, self[leading]), is_written, None)

    def packed(self, order: int, *, is_written: bool = False) -> DeviceArray:
        return self.array("AP", (order * (order + 1) // 2,), (1,), is_written, None)

    def vector(self, name: str, count: int, *, is_written: bool = False, element: Element | None = None) -> DeviceArray:
        return self.array(name, (count,), (self[f"inc{name}"],), is_written, element)

    def check_increments(self) -> None:
        for name in ("incx", "incy"):
            require(self.given.get(name) != 0, note=f"{name} may not be 0")

    def scalar(self, name: str, element: Element | None = None, *shape: int) -> Argument:
        """One that is on the host is read now."""
        found = self.result(name, element, *shape, is_written=False)
        return found if isinstance(found, DeviceArray) else found.copy()

    def result(self, name: str, element: Element | None, *shape: int, is_written: bool = True) -> DeviceArray | Array:
        element = self.element(name) if element is None else element
        require(self[name], note=f"{name} is null")
        block = SPACE.find(self[name]) if self._is_spread else None
        if self.handle.has_scalars_on_device or (block and not block.is_seen_by_host):
            return DeviceArray(name, self[name], element, shape, (1,) * len(shape), is_written)
        return host_value(name, self[name], element, *shape)

    def submit(self, compute: Callable[..., object], *arguments: Argument, has_result: bool = False) -> None:
        """The caller waits for a result in its own memory."""
        waits = self._is_spread or (has_result and not self.handle.has_scalars_on_device)
        self.handle.submit(compute, *arguments, batch=self.given.get("batchCount", 1), waits=waits)


def operated(matrix: Array, operation: int) -> Array:
    return matrix if operation == PLAIN else matrix.T if operation == TRANSPOSED else matrix.conj().T


Routine = Callable[[BlasCall], None]


def routine(names: str, signature: str) -> Callable[[Routine], Routine]:
    """Implements the functions, with `_v2` where they have it, and their forms for 64-bit integers and cuBLASXt.

    names: without `cublas`, and with braces for choices. A letter at the start gives the type, as in `{S,D}axpy`.
    signature: the parameters after the handle.
    """

    def register(function: Routine) -> Routine:
        for name in expanded(names):
            letter = re.match(r"I([sdcz])a|[SD]([cz])(?:asum|nrm2)|([SDCZHT])", name)
            element = _LETTERS["".join(filter(None, letter.groups())).upper()] if letter else None
            symbol = f"cublas{name}_v2" if f"cublas{name}_v2" in _DOCUMENTED else f"cublas{name}"
            abi.export(symbol)(_exported(function, element, signature.split(), is_wide=False))
            for wide in {f"{symbol}_64", f"cublasXt{name}"} & _DOCUMENTED:
                abi.export(wide)(_exported(function, element, signature.split(), is_wide=True))
        return function

    return register


def _exported(function: Routine, element: Element | None, names: list[str], is_wide: bool) -> Callable[..., None]:
    def call(handle: BlasHandle, *values: int) -> None:
        function(BlasCall(handle, element, dict(zip(names, values, strict=True)), is_wide))

    call.__annotations__ = {"handle": BlasHandle} | {name: _annotation(name, is_wide) for name in names}
    return call


def _annotation(name: str, is_wide: bool) -> Any:
    if name in _COUNTS or _STEPS.fullmatch(name):
        return abi.I64 if is_wide else abi.I32
    if name in CHOICES or name.endswith("type") or name == "algo":
        return abi.I32
    return abi.I64 if name.startswith("stride") else int
