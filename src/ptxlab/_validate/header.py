"""ptxas's rules for the `.version` and `.target` of a module, and for the debug data that a target can promise."""

import re
from collections.abc import Iterator, Mapping

from ptxlab._isa.floors import NEWEST_VERSION, TARGETS, VERSIONS
from ptxlab._ptx.cursor import Cursor
from ptxlab._ptx.module import ParsedModule
from ptxlab._ptx.target import Target, Version

NO_SUCH_VERSION = "there is no .version"
_NUMBER = r"-?\d\w*+"
_LABEL = r"[A-Za-z_$%.][\w$.]*+"
_DATA = (
    rf"\{{(?:\s*+(?:{_LABEL}\s*:|\.b(?:8|16|32|64)\s++{_NUMBER}(?:\s*+,\s*+{_NUMBER})*+"
    rf"|\.b(?:32|64)\s++{_LABEL}(?:\s*+[-+]\s*+(?:{_NUMBER}|{_LABEL}))?))*+\s*+"
)
_SECTION_FEATURES = {".section(.b16)": ".b16", ".section(label)": ":"}


def as_ptxas_reads(version: Version) -> Version:
    """It counts in tenths, so 8.10 is 9.0. It also takes 5.1, which the manual never had."""
    if version == Version(5, 1):
        return Version(6, 0)
    carried = Version(*divmod(10 * version.major + version.minor, 10))
    return carried if carried in VERSIONS else version


def is_upcoming(version: Version) -> bool:
    """Later than ptxlab knows, so that a newer toolkit may write it. Beyond the next major version, it is a mistake."""
    return version > NEWEST_VERSION and version.major <= NEWEST_VERSION.major + 1


def of_version(version: Version) -> str | None:
    return None if version in VERSIONS or is_upcoming(version) else f"{NO_SUCH_VERSION} {version}"


def of_target(
    version: Version, target: Target, known: Mapping[Target, Version] = TARGETS, who: str = "the newest toolkit"
) -> str | None:
    if target not in known:
        return f"{who} has no .target {target}"
    if version < known[target]:
        return f".target {target} needs .version {known[target]} or later, but the module's is {version}"
    return None


def of_options(module: ParsedModule) -> Iterator[str]:
    options = module.target_options
    if "map_f64_to_f32" in options and module.target.sm >= 13:
        yield "'map_f64_to_f32' is for targets before sm_13"
    if "debug" in options and not (module.sections and module.version >= Version(3, 0)):
        yield "a 'debug' target needs .version 3.0 or later, and sections of debug information"
    if {"texmode_unified", "texmode_independent"} <= options:
        yield "the two modes of textures exclude each other"


def judge_sections(module: ParsedModule) -> None:
    code = module.source.code
    for place in module.sections:
        found, cursor = re.compile(_DATA).match(code, place.position), Cursor(module.source, *place)
        assert found
        for feature, sign in _SECTION_FEATURES.items():
            if (position := code.find(sign, *found.span())) >= 0:
                module.source.note(cursor.line_at(position), feature)
        cursor.seek(found.end())
        if cursor.token != "}":
            cursor.tolerate("a section holds only labels, and numbers after .b8, .b16, .b32 or .b64")
