"""Floating-point bits as text."""

_TYPES = {"f16": "float16", "f32": "float32", "f64": "float64"}
_NARROW = {"bf16": "bfloat16", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}


def floats_in(data: bytes, format: str) -> list[float]:
    import numpy as np

    if format in _TYPES:
        # Through text, each is the shortest that stands for it.
        return [float(str(each)) for each in np.frombuffer(data, _TYPES[format])]
    import ml_dtypes

    return [float(each) for each in np.frombuffer(data, getattr(ml_dtypes, _NARROW[format]))]


def shown_floats(value: int, bits: int, format: str) -> str:
    numbers = floats_in((value & (1 << bits) - 1).to_bytes(bits // 8, "little"), format)
    return str(numbers[0] if len(numbers) == 1 else tuple(numbers))
