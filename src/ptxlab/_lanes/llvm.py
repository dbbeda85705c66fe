"""IR to object code, and object code into this process. Importing this module loads LLVM."""

import functools
import itertools
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding

from ptxlab._errors import SetupError
from ptxlab._lanes.control import ENTRY

VERSION: str = llvmlite.__version__
_LIBRARIES_OF_A_JIT = 128
_PLAIN_X86_MODELS = ("x86-64", "x86-64-v2")
_THIRD_MAP, _MERGES = bytes(range(3, 256, 8)), bytes(byte for byte in range(128) if byte & 7)
_MASKED_TERNARY_LOGIC = re.compile(rb"(?s)\x62[%s].[%s]\x25[\0-\xbf]" % (re.escape(_THIRD_MAP), re.escape(_MERGES)))
"""AVX-512's `vpternlog` with a mask and an operand in memory, whose truth table LLVM 22 can get wrong (#157929)."""
_VECTOR_AND = re.compile(r"(%v\d+) = (and (<(4|8|16|32|64) x i(32|64)>) .*)")


class Processor(NamedTuple):
    triple: str
    model: str = "generic"
    features: str = ""


def host() -> Processor:
    """This machine's processor, or the plainer model that PTXLAB_CPU names."""
    triple, model = binding.get_process_triple(), os.environ.get("PTXLAB_CPU")
    is_x86 = triple.startswith("x86_64")
    if not model:
        return Processor(triple, binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten())
    has_avx2 = all(binding.get_host_cpu_features().get(name) for name in ("avx2", "fma", "bmi2"))
    allowed = _PLAIN_X86_MODELS + (("x86-64-v3",) if has_avx2 else ()) if is_x86 else ("generic",)
    if model not in allowed:
        raise SetupError(f"PTXLAB_CPU is {model!r}, but must be unset or one of: {', '.join(allowed)}")
    # 128-bit atomics need cmpxchg16b, which only the very first x86-64 processors lack.
    return Processor(triple, model, "+cx16" if is_x86 else "")


@functools.cache
def _machine(processor: Processor, level: int = 2) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.model, processor.features, opt=level, reloc="pic", codemodel="small")


def _optimise(module: Any, machine: Any) -> None:
    passes = binding.create_new_function_pass_manager()
    passes.add_simplify_cfg_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(
        module.get_function(ENTRY), binding.create_pass_builder(machine, binding.create_pipeline_tuning_options())
    )
    # llvmlite's own clean-up of a pass manager frees nothing.
    binding.ffi.lib.LLVMPY_DisposeNewFunctionPassManger(passes)
    passes.detach()


def _compile(ir: str, machine: Any, triple: str) -> bytes:
    with binding.create_context() as context, binding.parse_assembly(ir, context) as module:
        module.triple, module.data_layout = triple, str(machine.target_data)
        module.verify()
        _optimise(module, machine)
        code: bytes = machine.emit_object(module)
        return code


def _with_ands_fenced(ir: str) -> str:
    """So that they cannot become part of a ternary operation. A fence takes only floats, and costs nothing."""
    declarations = set()

    def fenced(match: re.Match[str]) -> str:
        name, operation, type = match.group(1, 2, 3)
        floats = f"<{int(match[4]) * int(match[5]) // 32} x float>"
        fence = f"@llvm.arithmetic.fence.v{floats[1:].split()[0]}f32"
        declarations.add(f"declare {floats} {fence}({floats})")
        return (
            f"{name}.0 = {operation}\n{name}.1 = bitcast {type} {name}.0 to {floats}\n"
            f"{name}.2 = call {floats} {fence}({floats} {name}.1)\n{name} = bitcast {floats} {name}.2 to {type}"
        )

    body = _VECTOR_AND.sub(fenced, ir)
    return "\n".join([body, *(each for each in sorted(declarations) if each not in body)])


def compile_object(ir: str, processor: Processor) -> bytes:
    code = _compile(ir, _machine(processor), processor.triple)
    # Unoptimised, no load is folded into an instruction.
    for level in (2, 0) if "+avx512f" in processor.features else ():
        if _MASKED_TERNARY_LOGIC.search(code):
            code = _compile(_with_ands_fenced(ir), _machine(processor, level), processor.triple)
    return code


class LoadedCode:
    """It is unloaded when nothing refers to this."""

    def __init__(self, tracker: Any) -> None:
        self._tracker, self.address = tracker, int(tracker[ENTRY])
        self.note = b""


class Linker:
    def __init__(self, symbols: Mapping[str, int]) -> None:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        self._symbols = symbols
        self._names = itertools.count()

    def link(self, code: bytes, routines: Mapping[str, int]) -> LoadedCode:
        """The function can call nothing but the linker's symbols and these routines."""
        library = binding.JITLibraryBuilder().add_object_img(code).export_symbol(ENTRY)
        for name, address in (*self._symbols.items(), *routines.items()):
            if name.encode() in code:
                library.import_symbol(name, address)
        # A JIT keeps 9 KB for each library that it ever had, and goes with the last of them.
        if (number := next(self._names)) % _LIBRARIES_OF_A_JIT == 0:
            # The older linker maps each section on its own, and aborts if two land over 2 GiB apart.
            self._jit = binding.create_lljit_compiler(use_jit_link=True)
        return LoadedCode(library.link(self._jit, f"library{number}"))


def compile_to_ptx(ir: str, target: str) -> str:
    machine = _machine(Processor("nvptx64-nvidia-cuda", target))
    with binding.create_context() as context, binding.parse_assembly(ir, context) as module:
        text: str = machine.emit_assembly(module)
        return text


def llvm_release() -> str:
    return ".".join(map(str, binding.llvm_version_info))
