"""What the `toolkit` fixture gives."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

from ptxlab._errors import SetupError
from ptxlab._ptx.target import Version
from ptxlab._testing import baseline
from ptxlab._testing.lanes import Lane
from ptxlab._toolkit.kit import Assembly, Toolkit

__tracebackhide__ = True


class Refusal(AssertionError):
    def __init__(self, toolkit: str, log: str) -> None:
        super().__init__(f"toolkit {toolkit} refuses it:\n{log.rstrip()}")
        self.log = log


class ActiveToolkit:
    """A `Toolkit` with the target and ceilings of one test. A refusal fails the test, unless `check` is false."""

    __module__ = "ptxlab.testing"

    def __init__(self, toolkit: Toolkit, lane: Lane) -> None:
        self._toolkit = toolkit
        self.target = str(lane.target)
        """One that meets the test's needs, and that its GPU runs."""
        self.max_ptx: Version = lane.ptx or toolkit.max_ptx
        """The newest that the toolkit, and the test's device, take."""
        self.bytecode: Version | None = lane.bytecode
        """The Tile IR to emit."""

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_toolkit"), name)

    def __repr__(self) -> str:
        return f"<toolkit {self._toolkit.name} for {self.target}>"

    def _checked(self, result: Assembly, check: bool) -> Assembly:
        if check and not result.ok:
            raise Refusal(self._toolkit.name, result.log)
        return result

    def stamp(self, ptx: str) -> str:
        """With its `.version` set to `max_ptx`."""
        if baseline.version_of(ptx) is None:
            raise SetupError("this text does not start with .version")
        return baseline.stamp(ptx, self.max_ptx)

    def assemble(
        self, ptx: str | bytes, target: str | None = None, options: Sequence[str] = (), *, check: bool = True
    ) -> Assembly:
        return self._checked(self._toolkit.assemble(ptx, target, options), check)

    def compile(self, source: str | os.PathLike[str], target: str | None = None, options: Sequence[str] = ()) -> str:
        return self._toolkit.compile(source, target or self.target, options)

    def _for_tiles(self, target: str | None) -> str:
        return target or self.target.rstrip("af")

    def compile_tile(
        self, bytecode: bytes, target: str | None = None, options: Sequence[str] = (), *, check: bool = True
    ) -> Assembly:
        return self._checked(self._toolkit.compile_tile(bytecode, self._for_tiles(target), options), check)

    def tile_ptx(self, bytecode: bytes, target: str | None = None, options: Sequence[str] = ()) -> str:
        return self._toolkit.tile_ptx(bytecode, self._for_tiles(target), options)

    @contextlib.contextmanager
    def known_refusal(self, message: str, *, since: str | None = None, before: str | None = None) -> Iterator[None]:
        """The block must be refused with this text, by the releases from `since` and before `before`."""
        import pytest

        if not message.strip():
            raise SetupError("a known refusal needs its message")
        name, release = self._toolkit.name, Version.of(self._toolkit.name)
        is_older, is_newer = since and release < Version.of(since), before and release >= Version.of(before)
        if is_older or is_newer:
            yield
            return
        try:
            yield
        except Refusal as refusal:
            if message not in refusal.log:
                raise AssertionError(f"the known refusal is {message!r}, but {refusal}") from None
            pytest.xfail(f"toolkit {name} is known to refuse it: {message}")
        raise AssertionError(
            f"toolkit {name} no longer refuses it with {message!r}: remove the pin, or give it before={name!r}"
        )
