"""What a test's `ptxlab` markers ask for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ptxlab._errors import SetupError, ValidationError, did_you_mean
from ptxlab._floors import lookup
from ptxlab._floors.entries import Entry
from ptxlab._isa.floors import NEWEST_VERSION, TARGETS, VERSIONS
from ptxlab._ptx.target import Target, Version

_NAMES = ("ptx", "target", "form", "nvrtc", "tileiras", "bytecode", "disassembler", "hardware")
ANY = Version(0, 0)


class TargetNeed(NamedTuple):
    target: Target
    is_exact: bool

    def allows(self, target: Target) -> bool:
        if self.target.suffix:
            return target.includes(self.target)
        return target.sm == self.target.sm if self.is_exact else target.sm >= self.target.sm

    def __str__(self) -> str:
        return str(self.target) if self.is_exact or self.target.suffix else f"{self.target} or higher"


@dataclass
class Needs:
    versions: dict[str, Version] = field(default_factory=dict)
    """The lowest of ptx, tileiras, bytecode and disassembler, as far as they are needed."""
    targets: list[list[TargetNeed]] = field(default_factory=list)
    """One of each list must hold."""
    forms: dict[str, Entry] = field(default_factory=dict)
    nvrtc: bool = False
    hardware: bool = False

    @property
    def tiles(self) -> bool:
        return "tileiras" in self.versions or "bytecode" in self.versions

    @property
    def tools(self) -> bool:
        """Whether it needs what only a toolkit has."""
        return self.nvrtc or bool(self.versions.keys() - {"ptx"})

    def add(self, given: Mapping[str, object]) -> None:
        """Raises `SetupError` if it is malformed."""
        if not given:
            raise SetupError(f"it names none of {', '.join(_NAMES)}")
        for name, value in given.items():
            if name not in _NAMES:
                raise SetupError(f"{name!r} is none of {', '.join(_NAMES)}{did_you_mean(name, _NAMES)}")
            if name in ("nvrtc", "hardware"):
                if not isinstance(value, bool):
                    raise SetupError(f"{name} must be True or False, not {value!r}")
                setattr(self, name, getattr(self, name) or value)
            elif name == "target":
                self.targets.append([*map(_target, _strings(name, value))])
            elif name == "form":
                self.forms |= {text: _entry(text) for text in _strings(name, value)}
            elif value is not False or name in ("ptx", "bytecode"):
                self.versions[name] = max(self.versions.get(name, ANY), _version(name, value))
        if not any(map(self.allows, [*TARGETS, *(each.target for choices in self.targets for each in choices)])):
            raise SetupError("no target meets all of its needs")

    def allows(self, target: Target) -> bool:
        has_forms = all(entry.need.span(target) for entry in self.forms.values())
        return has_forms and all(any(each.allows(target) for each in choices) for choices in self.targets)

    def wanted_targets(self) -> str:
        """In words."""
        wanted = [" or ".join(map(str, choices)) for choices in self.targets]
        return " and ".join([*wanted, *self.forms])


def _strings(name: str, value: object) -> list[str]:
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)
    if not items or not all(isinstance(each, str) for each in items):
        raise SetupError(f"{name} must be a string or a list of them, not {value!r}")
    return [*map(str, items)]


def _version(name: str, value: object) -> Version:
    if value is True and name in ("tileiras", "disassembler"):
        return ANY
    if not isinstance(value, str | Version):
        raise SetupError(
            f"{name} must be a version in quotes, such as {'8.0' if name == 'ptx' else '13.2'!r}, not {value!r}"
        )
    version = Version.of(str(value))
    # Otherwise a toolkit's release, given for its PTX, would skip for ever.
    if name == "ptx" and version not in VERSIONS and not NEWEST_VERSION < version < (NEWEST_VERSION.major + 2, 0):
        raise SetupError(f"there is no PTX {version}")
    if name != "ptx" and version.major < 13:
        raise SetupError(f"there is no {name} {version}: the first is 13.1")
    return version


def _target(text: str) -> TargetNeed:
    target, newest = Target.of(text.removeprefix("==").strip()), max(TARGETS).sm
    if target not in TARGETS and not newest < target.sm < 2 * newest:
        raise SetupError(f"there is no target {target}")
    return TargetNeed(target, text.startswith("=="))


def _entry(text: str) -> Entry:
    try:
        return lookup.Answer(text).entry
    except ValidationError as error:
        raise SetupError(error.message) from None
