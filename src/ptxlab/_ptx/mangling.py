"""Reads the names that a C++ programmer wrote out of mangled ones."""

import re

_LENGTH = r"L?([1-9][0-9]{0,3})"
_DISCRIMINATOR = r"(_+\d+_?)?"


def plain_name(symbol: str) -> str:
    """`ns::f` for `ns::f<T>(...)`, and `x` for a function's static variable `x`. Other names stay as they are."""
    if symbol.startswith("_ZZ"):
        return _static_name(symbol)
    if not symbol.startswith("_Z"):
        return symbol
    is_nested = symbol.startswith("_ZN")
    position, parts = len("_ZN" if is_nested else "_Z"), list[str]()
    while (is_nested or not parts) and (length := re.compile(_LENGTH).match(symbol, position)):
        position = length.end() + int(length[1])
        parts.append(symbol[length.end() : position])
    return "::".join(part for part in parts if not part.startswith("_GLOBAL__N")) or symbol


def _static_name(symbol: str) -> str:
    """It follows the `E` that ends the function's name, and only a discriminator can follow it."""
    for found in re.finditer(r"E(\d{1,3})", symbol):
        end = found.end() + int(found[1])
        if end <= len(symbol) and re.compile(_DISCRIMINATOR).fullmatch(symbol, end):
            return symbol[found.end() : end]
    return symbol
