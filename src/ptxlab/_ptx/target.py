"""PTX versions and GPU targets. Targets are parsed, never listed, so that future ones work."""

import re
from typing import NamedTuple

from ptxlab._errors import SetupError

_TARGET = re.compile(r"(?:sm|compute)_([1-9][0-9]{1,3})([af]?)")
_VERSION = re.compile(r"([0-9]{1,3})\.([0-9]{1,3})")
_RENAMED = {101: 110}


class Version(NamedTuple):
    major: int
    minor: int

    @staticmethod
    def parse(text: str) -> "Version | None":
        match = _VERSION.fullmatch(text)
        return Version(int(match[1]), int(match[2])) if match else None

    @staticmethod
    def of(text: str) -> "Version":
        if (version := Version.parse(text)) is None:
            raise SetupError(f"{text!r} is not a version, such as 8.0")
        return version

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


class Target(NamedTuple):
    sm: int
    suffix: str = ""
    """`a` for one architecture's own features, `f` for its family's."""

    @staticmethod
    def parse(text: str) -> "Target | None":
        match = _TARGET.fullmatch(text)
        return Target(int(match[1]), match[2]) if match else None

    @staticmethod
    def of(text: str) -> "Target":
        if (target := Target.parse(text)) is None:
            raise SetupError(f"{text!r} is not a target, such as sm_80 or sm_90a")
        return target

    def runs_on(self, sm: int) -> bool:
        own, sm = _RENAMED.get(self.sm, self.sm), _RENAMED.get(sm, sm)
        if self.suffix == "a":
            return sm == own
        return sm >= own and (not self.suffix or sm // 10 == own // 10)

    def assembles_for(self, arch: "Target") -> bool:
        """Whether ptxas takes code with this `.target` when it is given `-arch`."""
        return self.runs_on(arch.sm) and (self.suffix != "a" or arch.suffix == "a")

    def includes(self, other: "Target") -> bool:
        """Whether code for this target may use the features of an `a` or `f` target."""
        return self.suffix in ("a", other.suffix) and other.runs_on(self.sm)

    def __str__(self) -> str:
        return f"sm_{self.sm}{self.suffix}"
