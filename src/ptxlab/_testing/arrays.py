"""Compares arrays by their bits, or in units in the last place."""

import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ptxlab._errors import SetupError

__tracebackhide__ = True
_MOST_SHOWN = 10
_UNSIGNED = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}


def _as_array(value: Any) -> NDArray[Any]:
    if not hasattr(value, "untyped_storage"):
        return np.asarray(value)
    import torch  # type: ignore[import-not-found,unused-ignore]

    # A tensor of bfloat16 or float8 has no way to NumPy but through its bits.
    bits = value.detach().cpu().view(getattr(torch, f"int{8 * value.element_size()}")).numpy()
    name = str(value.dtype).removeprefix("torch.")
    return np.asarray(bits).view(getattr(ml_dtypes, name, name))


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def _pair(actual: Any, expected: Any, rounds: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    """Python's own numbers have no type, and take the array's."""
    ours, theirs = _as_array(actual), _as_array(expected)
    if theirs.dtype.kind in "cSUM" or (theirs.dtype.kind == "O" and None in theirs.ravel().tolist()):
        raise SetupError(f"the expected values must be real numbers, not {expected!r:.60}")
    if ours.dtype.itemsize not in _UNSIGNED or not (ours.dtype.kind in "biu" or is_float(ours.dtype)):
        raise SetupError(f"cannot compare {ours.dtype}: view it as integers or floats")
    if theirs.ndim and theirs.shape != ours.shape:
        raise AssertionError(f"the shape is {ours.shape}, and {theirs.shape} was expected")
    if theirs.dtype != ours.dtype:
        if hasattr(expected, "dtype") and not rounds:
            raise AssertionError(f"the type is {ours.dtype}, and {theirs.dtype} was expected")
        with np.errstate(all="ignore"):
            converted = theirs.astype(ours.dtype)
        if not is_float(ours.dtype) and converted.tolist() != theirs.tolist():
            raise AssertionError(f"not every expected value is a {ours.dtype}")
        theirs = converted
    native = ours.dtype.newbyteorder("=")
    return ours.astype(native), np.broadcast_to(theirs.astype(native), ours.shape)


def _bits(array: NDArray[Any]) -> NDArray[np.uint64]:
    return array.view(_UNSIGNED[array.dtype.itemsize]).astype(np.uint64)


def _distances(actual: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.uint64]:
    """How many values of the type lie from one to the other. The two zeros are one."""

    def ranks(array: NDArray[Any]) -> NDArray[np.uint64]:
        info = ml_dtypes.finfo(array.dtype)  # type: ignore[no-untyped-call,unused-ignore]
        bits, middle = _bits(array), np.uint64(1 << 63)
        sign = np.uint64(1 << info.bits - 1 if info.min < 0 else 0)
        return np.where(bits & sign, middle - (bits & ~sign), middle + (bits & ~sign))

    first, second = ranks(actual), ranks(expected)
    return np.asarray(np.maximum(first, second) - np.minimum(first, second))


def _fail(
    what: str, wrong: NDArray[np.bool_], pair: tuple[NDArray[Any], NDArray[Any]], labels: tuple[str, str]
) -> None:
    actual = pair[0]
    distances = _distances(*pair) if is_float(actual.dtype) else None
    lines = [f"{int(wrong.sum()):,} of {wrong.size:,} {actual.dtype} values {what}"]
    places = np.argwhere(wrong)
    for index in map(tuple, places[:_MOST_SHOWN].tolist()):
        values = [np.asarray(array[index]) for array in pair]
        shown = (
            f"{label} {int(_bits(each)):#0{2 + 2 * each.itemsize}x} ({each[()]!s})"
            for label, each in zip(labels, values, strict=True)
        )
        apart = f", {distances[index]:,} ulp apart" if distances is not None and np.isfinite(values).all() else ""
        lines.append(f"  {list(index)}: {', '.join(shown)}{apart}")
    if len(places) > _MOST_SHOWN:
        lines.append(f"  and {len(places) - _MOST_SHOWN:,} more")
    raise AssertionError("\n".join(lines))


def compare(actual: Any, expected: Any, ulps: float | None, labels: tuple[str, str] = ("got", "expected")) -> None:
    """By bits, if `ulps` is None."""
    pair = ours, theirs = _pair(actual, expected, rounds=ulps is not None)
    if ulps is None:
        wrong, what = _bits(ours) != _bits(theirs), "differ in their bits"
    elif not is_float(ours.dtype) or not 0 <= ulps < math.inf:
        raise SetupError(f"ulps are for floats, and are 0 or more; this is {ulps!r} for {ours.dtype}")
    else:
        with np.errstate(all="ignore"):
            is_special = ~(np.isfinite(ours) & np.isfinite(theirs))
            is_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
            wrong, what = np.where(is_special, ~is_same, _distances(*pair) > ulps), f"are more than {ulps} ulp off"
    if np.any(wrong):
        with np.errstate(all="ignore"):
            _fail(what, np.asarray(wrong), pair, labels)
