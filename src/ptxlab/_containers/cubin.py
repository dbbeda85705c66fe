"""The PTX that ptxas copies into a cubin under `-lineinfo` or `-G`.

There is a section for each translation unit. Its lines end in NUL, and those that start with `//`, `#`, `.loc`,
`.file`, `.b8`, `.b32` or `.b64` are left empty.
"""

import re

from ptxlab._containers import errors
from ptxlab._containers.elf import Elf
from ptxlab._ptx.cursor import IDENTIFIER
from ptxlab._ptx.target import Target

MACHINE = 190

_PTX_SECTION = ".nv_debug_ptx_txt"
_CODE_AND_DATA = (".text.", ".nv.global", ".nv.constant")
_IS_KERNEL = 0x10
_DEVICE_RUNTIME = "_cuda_device_runtime_cu_"
"""In the names of libcudadevrt's kernels. It is passed over, so that only the kernels that call it are refused."""
_VERSION = re.compile(r"^\.version\b", re.MULTILINE)
_TARGET = re.compile(r"\.target\s[\w\s,]*?\b(sm_\w+)")
_KERNEL = re.compile(rf"\.entry\s+({IDENTIFIER})")
# A declaration that went on in an emptied line: what follows its state space or alignment is not its type.
_CUT_DECLARATION = re.compile(
    r"\.(?<!\w\.)(?:reg|param|local|shared|global|const|v[248]|align[ \t]+\d+)[ \t]*\n\n"
    r"\s*+(?!\.(?:[usfv]\d|b16|pred|align))"
)


class Assembled(str):
    """PTX that comes out of a cubin. ptxas has taken it, though this copy has lost lines that it would insist on."""


def is_empty(cubin: Elf) -> bool:
    """Whether it has none of the user's code: it is nvcc's stub for a link of nothing, or libcudadevrt alone."""
    if has_ptx(cubin):
        return False
    if kernels := list(cubin.defined_symbols(_IS_KERNEL)):
        return all(_DEVICE_RUNTIME in name for name in kernels)
    return not any(name.startswith(_CODE_AND_DATA) for name in cubin.names)


def has_ptx(cubin: Elf) -> bool:
    return any(name.startswith(_PTX_SECTION) for name in cubin.names)


def runs_on(target: Target, sm: int) -> bool:
    """Machine code, unlike PTX, never runs outside its family."""
    return Target(target.sm, target.suffix or "f").runs_on(sm)


def ptx_for(cubin: Elf, sm: int) -> list[str]:
    if is_empty(cubin):
        return []
    units = [unit for section in cubin.contents(_PTX_SECTION) for unit in _units(section)]
    target = _target(cubin, units)
    if not units:
        raise errors.machine_code_only(target)
    if not runs_on(target, sm):
        raise errors.wrong_gpu(sm, [target], target)
    _check_whole(cubin, units, target)
    return units


def _units(section: memoryview) -> list[str]:
    text = bytes(section).replace(b"\0", b"\n").decode(errors="replace")
    starts = [found.start() for found in _VERSION.finditer(text)]
    if not starts and ".version" not in text:
        raise errors.damaged("a cubin's PTX section holds no PTX")
    # The first unit keeps its leading lines, so that line numbers are those of the original text.
    return [Assembled(text[start:end]) for start, end in zip([0, *starts[1:]], [*starts[1:], len(text)], strict=True)]


def _target(cubin: Elf, units: list[str]) -> Target:
    """The architecture is in the header. Only the PTX tells whether features of that one alone are used."""
    sm = (cubin.header.flags >> 8 if cubin.header.abi_version >= 8 else cubin.header.flags) & 0xFF
    targets = (Target.parse(found[1]) for unit in units if (found := _TARGET.search(unit)))
    return Target(sm, "a" if any(target and target.suffix == "a" for target in targets) else "")


def _check_whole(cubin: Elf, units: list[str], target: Target) -> None:
    kernels = {name for unit in units for name in _KERNEL.findall(unit)}
    for name in cubin.defined_symbols(_IS_KERNEL):
        if name not in kernels and _DEVICE_RUNTIME not in name:
            raise errors.NoPtx(
                f"the cubin has PTX for some of its code, but not for the kernel '{name}': "
                "build every file that is linked into it with `-lineinfo`"
            )
    if any(_CUT_DECLARATION.search(unit) for unit in units):
        raise errors.NoPtx(
            "the PTX in the cubin has lost part of a declaration, since ptxas leaves out lines that start with `.b8`, "
            f"`.b32` or `.b64`: write each declaration on one line, or build with {errors.ptx_option(target.sm)}"
        )
