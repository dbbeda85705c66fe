"""Whether compilers reach each form of scalar math: LLVM's NVPTX back end, and libNVVM followed by nvJitLink.

Both abort on some inputs, so they run in a process of their own, which is this module.
"""

import ctypes
import re
import subprocess
import sys
from collections.abc import Callable
from ctypes import byref, c_char_p, c_size_t, c_void_p
from pathlib import Path

from ptxlab._errors import Error, SetupError
from ptxlab._floors import entries
from ptxlab._isa.definition import Form
from ptxlab._toolkit.kit import Toolkit

LLVM, NVVM = "LLVM", "libNVVM and nvJitLink"
_MATH = "sin|cos|ex2|lg2|tanh|rcp|rsqrt|sqrt|div|add|mul|fma rn|rz|rm|rp|approx f32|f64 !sat|2pi"
_PTX_INPUT = 2
_KERNEL = """
target datalayout = "e-i64:64-i128:128-v16:16-v32:32-n16:32:64"
target triple = "nvptx64-nvidia-cuda"
declare {type} @{intrinsic}({types})
define void @k({type}* %out, {arguments}) {{
  %result = call {type} @{intrinsic}({arguments})
  store {type} %result, {type}* %out
  ret void
}}
!nvvm.annotations = !{{!0}}
!0 = !{{void ({type}*, {types})* @k, !"kernel", i32 1}}
!nvvmir.version = !{{!1}}
!1 = !{{i32 2, i32 0}}
"""


def _forms() -> list[Form]:
    runnable = (each for each in entries.definitions() if each.names[0] in _MATH.split()[0].split("|"))
    return [form for each in runnable for form in each.forms() if form.satisfies(_MATH) and len(form.types) == 1]


def _intrinsic(form: Form) -> str:
    return ".".join(["llvm.nvvm", form.name, *form.words[:-1], "f" if "f32" in form else "d"])


def _ir(form: Form) -> str:
    type, count = "float" if "f32" in form else "double", len(form.parameters) - 1
    arguments = ", ".join(f"{type} %a{index}" for index in range(count))
    return _KERNEL.format(type=type, intrinsic=_intrinsic(form), types=", ".join([type] * count), arguments=arguments)


def attest(toolkit: Toolkit, target: str) -> list[dict[str, str]]:
    from ptxlab._lanes import llvm

    if target not in toolkit.archs:
        raise SetupError(f"toolkit {toolkit.name} has no {target}")
    toolkit.tool("nvvm"), toolkit.tool("nvjitlink")
    forms, rows = _forms(), []
    for route, release in ((LLVM, llvm.llvm_release()), (NVVM, toolkit.name)):
        outcomes: list[str] = []
        while len(outcomes) < len(forms):
            command = [sys.executable, "-P", "-m", __name__, route, str(toolkit.ptxas), target, str(len(outcomes))]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if "Traceback" in done.stderr:
                raise SetupError(f"the route through {route} cannot be tried:\n{done.stderr}")
            outcomes += done.stdout.splitlines() + (["the compiler aborts"] if done.returncode else [])
        labels = {"route": f"{route} {release}", "target": target}
        rows += [
            labels | {"form": str(form), "outcome": f"{_intrinsic(form)}: {outcome}"}
            for form, outcome in zip(forms, outcomes, strict=True)
        ]
    return rows


def _by_nvvm(toolkit: Toolkit, target: str) -> tuple[Callable[[str], str], Callable[[str], bool]]:
    nvvm, linker = ctypes.CDLL(str(toolkit.tool("nvvm"))), ctypes.CDLL(str(toolkit.tool("nvjitlink")))

    def compile(ir: str) -> str:
        program, size = c_void_p(), c_size_t()
        nvvm.nvvmCreateProgram(byref(program))
        nvvm.nvvmAddModuleToProgram(program, ir.encode(), c_size_t(len(ir)), b"form")
        if nvvm.nvvmCompileProgram(program, 1, (c_char_p * 1)(f"-arch=compute_{target[3:]}".encode())):
            raise RuntimeError
        nvvm.nvvmGetCompiledResultSize(program, byref(size))
        nvvm.nvvmGetCompiledResult(program, text := ctypes.create_string_buffer(size.value))
        return text.value.decode()

    def assembles(ptx: str) -> bool:
        link = c_void_p()
        failed = linker.nvJitLinkCreate(byref(link), 1, (c_char_p * 1)(f"-arch={target}".encode()))
        failed = failed or linker.nvJitLinkAddData(link, _PTX_INPUT, ptx.encode(), c_size_t(len(ptx) + 1), b"form")
        return not (failed or linker.nvJitLinkComplete(link))

    return compile, assembles


def _try_each(route: str, toolkit: Toolkit, target: str, start: int) -> None:
    from ptxlab._lanes import llvm

    by_llvm = lambda ir: llvm.compile_to_ptx(ir, target), lambda ptx: toolkit.assemble(ptx, target).ok
    compile, assembles = by_llvm if route == LLVM else _by_nvvm(toolkit, target)
    for form in _forms()[start:]:
        try:
            ptx = compile(_ir(form))
        except (RuntimeError, Error):
            ptx = ""
        if not ptx or "llvm" in re.sub(r"//.*", "", ptx):
            print("no such intrinsic", flush=True)
        elif not re.search(rf"\s{re.escape(str(form))}\s", ptx):
            print("emits other instructions", flush=True)
        else:
            print("emits it, and it assembles" if assembles(ptx) else "emits it, but it does not assemble", flush=True)


if __name__ == "__main__":
    _try_each(sys.argv[1], Toolkit(Path(sys.argv[2]), "given"), sys.argv[3], int(sys.argv[4]))
