"""IR to object code, and object code into this process. Importing this module loads LLVM."""

import functools
import itertools
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding

from ptxlab._errors import SetupError
from ptxlab._lanes.control import ENTRY

VERSION: str = llvmlite.__version__
_PLAIN_X86_MODELS = ("x86-64", "x86-64-v2")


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
    allowed = _PLAIN_X86_MODELS + ("x86-64-v3",) * has_avx2 if is_x86 else ("generic",)
    if model not in allowed:
        raise SetupError(f"PTXLAB_CPU is {model!r}, but must be unset or one of: {', '.join(allowed)}")
    # 128-bit atomics need cmpxchg16b, which only the very first x86-64 processors lack.
    return Processor(triple, model, "+cx16" if is_x86 else "")


@functools.cache
def _machine(processor: Processor) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.model, processor.features, opt=2, reloc="pic", codemodel="small")


def compile_object(ir: str, processor: Processor) -> bytes:
    machine = _machine(processor)
    with binding.create_context() as context, binding.parse_assembly(ir, context) as module:
        module.triple, module.data_layout = processor.triple, str(machine.target_data)
        module.verify()
        passes = binding.create_new_function_pass_manager()
        passes.add_simplify_cfg_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options())
        passes.run(module.get_function(ENTRY), builder)
        code: bytes = machine.emit_object(module)
        return code


class Linker:
    """Code stays loaded for as long as its linker lives."""

    def __init__(self, symbols: Mapping[str, int]) -> None:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        self._symbols = symbols
        # The older linker maps each section on its own, and aborts if two land over 2 GiB apart.
        self._jit = binding.create_lljit_compiler(use_jit_link=True)
        self._names = itertools.count()
        self._loaded: list[object] = []

    def link(self, code: bytes, routines: Mapping[str, int]) -> int:
        """The function's address. It can call nothing but the linker's symbols and these routines."""
        library = binding.JITLibraryBuilder().add_object_img(code).export_symbol(ENTRY)
        for name, address in (*self._symbols.items(), *routines.items()):
            if name.encode() in code:
                library.import_symbol(name, address)
        tracker = library.link(self._jit, f"library{next(self._names)}")
        self._loaded.append(tracker)
        return int(tracker[ENTRY])


def compile_to_ptx(ir: str, target: str) -> str:
    machine = _machine(Processor("nvptx64-nvidia-cuda", target))
    with binding.create_context() as context, binding.parse_assembly(ir, context) as module:
        text: str = machine.emit_assembly(module)
        return text


def llvm_release() -> str:
    return ".".join(map(str, binding.llvm_version_info))
