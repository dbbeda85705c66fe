"""Keeps the garbage collector from looking where there is nothing to find."""

import gc
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


@contextmanager
def uncollected() -> Iterator[None]:
    """For work that makes many objects and little garbage, so that collecting meanwhile only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def import_for_good(name: str) -> ModuleType:
    """What an import makes never becomes garbage, so it goes to the oldest generation without being examined."""
    with uncollected():
        module = importlib.import_module(name)
        if not gc.get_freeze_count():  # Else the program has frozen objects, which must stay so.
            gc.freeze()
            gc.unfreeze()
    return module
