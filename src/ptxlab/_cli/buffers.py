"""Arguments as they are typed on a command line, and buffers as they are shown and saved."""

import math
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import NDArray

from ptxlab import _files
from ptxlab._errors import SetupError

_SPEC = re.compile(
    r"(?P<type>[usi](?:8|16|32|64)|f(?:16|32|64)|bf16|e4m3|e5m2)(?P<shape>(?:x[0-9]{1,40})*)(?:=(?P<fill>.*))?"
)
_EXTENSION_TYPES = {"bf16": "bfloat16", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}
_RANDOM_INTEGERS = 100
_MOST_SHOWN = 256


def parse(text: str, position: int) -> object:
    """A `.npy` file, a number, `TYPE=VALUE`, or `TYPExN[xM...][=FILL]`."""
    if text.lower().endswith(".npy"):
        return _read(text)
    if text == "null":
        return None
    match = _SPEC.fullmatch(text)
    try:
        if match is None:
            return _number(text)
    except ValueError:
        raise SetupError(
            f"{text!r} is not an option, a .npy file, a number, or a spec such as f32x1024=rand or i32=7"
        ) from None
    try:
        return _from_spec(match, position)
    except (ValueError, OverflowError, MemoryError) as error:
        raise SetupError(f"cannot make {text!r}: {error}") from None


def _number(text: str) -> float:
    try:
        return int(text, 0 if text.lstrip("+-")[1:2].isalpha() else 10)
    except ValueError:
        return float(text)


def _dtype(name: str) -> np.dtype[Any]:
    if name in _EXTENSION_TYPES:
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _EXTENSION_TYPES[name]))
        return dtype
    return np.dtype(f"{name[0].replace('s', 'i')}{int(name[1:]) // 8}")


def _from_spec(match: re.Match[str], seed: int) -> object:
    dtype, fill = _dtype(match["type"]), match["fill"]
    shape = tuple(map(int, match["shape"].split("x")[1:]))
    is_integer, count = dtype.kind in "iu", math.prod(shape)
    if fill is None and not shape:
        raise ValueError("a scalar needs a value, as in i32=7, and a buffer a size, as in i32x7")
    if fill is None:
        return np.zeros(shape, dtype)
    if shape and fill == "iota":
        return np.arange(count).astype(dtype).reshape(shape)
    if shape and fill == "rand":
        random = np.random.default_rng(seed)
        return (random.integers(_RANDOM_INTEGERS, size=shape) if is_integer else random.random(shape)).astype(dtype)
    numbers = [_number(item.strip()) for item in fill.split(",")]
    if is_integer and not all(isinstance(number, int) for number in numbers):
        raise ValueError("an integer type takes whole numbers")
    if len(numbers) not in (1, count):
        raise ValueError(f"it has {count} elements, but {len(numbers)} values are given")
    with np.errstate(over="ignore"):
        values = np.array(numbers, dtype if is_integer else float).astype(dtype)
    if not is_integer and np.any(np.isfinite(np.array(numbers, float)) & ~np.isfinite(values)):
        raise ValueError("a value is too large for the type")
    return np.resize(values, shape) if shape else values[0]


def _read(name: str) -> NDArray[Any]:
    try:
        with open(name, "rb") as file:
            array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
    except Exception as error:  # NumPy's header parser raises many kinds.
        raise SetupError(f"cannot read {name} as a NumPy array: {getattr(error, 'strerror', None) or error}") from None
    # Kernels index in C order, and read little-endian numbers.
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def destinations(folder: Path, texts: tuple[str, ...], positions: list[int]) -> dict[int, Path]:
    """Where each buffer will be saved. Checked before the launch, so that neither a result nor an input is lost."""
    paths = {position: folder / f"arg{position}.npy" for position in positions}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in filter(Path.exists, paths.values()):
            if any(text.lower().endswith(".npy") and path.samefile(text) for text in texts):
                raise SetupError(f"saving would overwrite the input {path}: choose another folder")
    except FileExistsError:
        raise SetupError(f"cannot save in {folder}: it is a file, and --save takes a folder") from None
    except OSError as error:
        raise SetupError(f"cannot save in {folder}: {error.strerror}") from None
    return paths


def save(path: Path, array: NDArray[Any]) -> None:
    """The format has no bf16 or fp8, so those are saved as their bits."""
    with _files.replacing(path) as file:
        stored = array.view(f"u{array.itemsize}") if array.dtype.name in _EXTENSION_TYPES.values() else array
        # Given a real file, NumPy writes it by C, and cannot say why that failed.
        np.lib.format.write_array(SimpleNamespace(write=file.write), stored)


def is_buffer(value: object) -> TypeGuard[NDArray[Any]]:
    return isinstance(value, np.ndarray)


class ReturnedBuffer(NamedTuple):
    position: int
    array: NDArray[Any]
    path: Path | None
    is_shown: bool

    def as_text(self, everything: bool) -> str:
        array = self.array
        title = f"arg{self.position}: {array.dtype}{list(array.shape)}" + (
            f", saved as {self.path}" if self.path else ""
        )
        if not self.is_shown:
            return title
        # Each number in its own shortest exact form, and not in a form that suits the largest.
        most = array.size if everything else _MOST_SHOWN
        return f"{title}\n{np.array2string(array, 100, threshold=most, edgeitems=4, formatter={'float_kind': str})}"

    def as_json(self) -> dict[str, object]:
        return {
            "argument": self.position,
            "dtype": str(self.array.dtype),
            "shape": self.array.shape,
            "file": self.path and str(self.path),
            "values": _plain(self.array) if self.is_shown else None,
        }


def _plain(value: Any) -> object:
    """JSON has no NaN or infinity, so those become strings."""
    if isinstance(value, np.ndarray):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)) else str(value)
