"""The C libraries: what they export, and where they are. setup.py runs this file alone, to build them."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent.parent / "lib"
STREAM_SUFFIXES = ("_ptsz", "_ptds")


class Export(NamedTuple):
    numbers: list[int]
    """See the head of each table."""
    suffix: str


def rows(table: str) -> list[list[str]]:
    lines = (Path(__file__).parent / f"{table}.txt").read_text().splitlines()
    return [line.split() for line in lines if not line.startswith("#")]


@functools.cache
def exports(library: str) -> dict[str, Export]:
    return {
        name: Export([int(word) for word in rest if word.isdigit()], "".join(f"_{w}" for w in rest if w.isalpha()))
        for name, *rest in rows(library)
    }


def versioned(name: str, count: int) -> str:
    return f"{name}_v{count}" if count > 1 else name


def driver_symbols() -> Iterator[str]:
    for name, (releases, suffix) in exports("cuda").items():
        for count in range(1, len(releases) + 1):
            yield from {versioned(name, count), versioned(name, count) + suffix}


def runtime_symbols(major: int) -> Iterator[str]:
    for name, (majors, suffix) in exports("cudart").items():
        if majors in ([], [major]):
            yield from {name, name + suffix}
