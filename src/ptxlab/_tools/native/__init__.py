"""The constants and structs of `layouts.h` as Python sees them."""

from pathlib import Path
from types import SimpleNamespace

from ptxlab._engine.native import read_header

_constants, _structs = read_header(Path(__file__).with_name("layouts.h"))
W = SimpleNamespace(**_constants, **_structs)
