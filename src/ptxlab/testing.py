"""Assertions for tests of GPU code, and the types of the pytest plugin's fixtures. The assertions need no pytest."""

from collections.abc import Sequence
from typing import Any

from ptxlab._testing import arrays as _arrays
from ptxlab._testing import baseline as _baseline
from ptxlab._testing import patterns as _patterns
from ptxlab._testing.compilers import ActiveToolkit
from ptxlab._testing.devices import Gpu
from ptxlab._testing.goldens import Golden

__all__ = ["ActiveToolkit", "Golden", "Gpu", "assert_bits_equal", "assert_ulp", "filecheck"]
__tracebackhide__ = True


def assert_bits_equal(actual: Any, expected: Any) -> None:
    """The same type, shape and bits, so -0 is not 0, and NaNs differ by their payloads."""
    _arrays.compare(actual, expected, None)


def assert_ulp(actual: Any, expected: Any, ulps: float = 1) -> None:
    """At most `ulps` values of `actual`'s type from `expected`, which is first rounded to it. All NaNs are equal."""
    _arrays.compare(actual, expected, ulps)


def filecheck(text: str | bytes, patterns: str, prefixes: str | Sequence[str] = "CHECK") -> None:
    """Holds a text, such as PTX or Tile IR, to lines in the language of LLVM's FileCheck."""
    _patterns.check(
        _baseline.text_of(text), patterns, prefixes.split(",") if isinstance(prefixes, str) else [*prefixes]
    )
