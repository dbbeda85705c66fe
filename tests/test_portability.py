"""Nothing assumes this machine's processor."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from forms import ALL_DEFINITIONS, has_plain_operands, kernel, sample
from test_bad_input import SEED_KERNEL
from tiers.random_kernels import RandomKernel

import ptxlab
from ptxlab._engine import native
from ptxlab._engine.handlers.generator import entry_code, handler_code
from ptxlab._engine.handlers.store import loader
from ptxlab._engine.hot.fused import Fused
from ptxlab._engine.hot.fuser import fuse
from ptxlab._engine.hot.layout import Layout
from ptxlab._engine.hot.machine import Caution
from ptxlab._floors.spelling import statement
from ptxlab._lanes import host
from ptxlab._lanes.llvm import Processor, compile_object
from ptxlab._ptx.source import Source
from ptxlab._validate.module import JudgedModule, overlook

PROCESSORS = {
    "EM_AARCH64": Processor("aarch64-unknown-linux-gnu"),
    "EM_X86_64": Processor("x86_64-unknown-linux-gnu", "x86-64", "+cx16"),
}


@pytest.fixture(autouse=True)
def plain_halves(monkeypatch):
    loader()
    monkeypatch.setattr(host, "features", frozenset())


def variants(source):
    module = JudgedModule(Source(source, "k"), overlook)
    return [variant for variant, _, _ in module.bind(module.functions["k"]).steps]


def one_variant_of_each_definition():
    found = variants(SEED_KERNEL)
    for form in (form for definition in ALL_DEFINITIONS for form in sample(definition, 1)):
        if has_plain_operands(form) and not form.refusal:
            oldest = ("6.1", "sm_70") if form.name == "wmma" else ("3.1", "sm_30")
            header = oldest if form.definition.withdrawn else ("9.5", (*form.floor.only, "sm_100")[0])
            found += variants(kernel([statement(form)], *header))[:1]
    return found


def run_tests(arguments, **variables):
    command, environment = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"], os.environ | variables
    done = subprocess.run(
        command + arguments, cwd=Path(__file__).parent, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:]


def assert_only_provided_symbols_are_called(pending, machine):
    called, routines = set(), set()
    for code in pending:
        pending += [generate() for symbol, generate in code.routines.items() if symbol not in routines]
        routines |= set(code.routines)
        elf = ELFFile(io.BytesIO(compile_object(code.ir, PROCESSORS[machine])))
        assert elf["e_machine"] == machine
        symbols = elf.get_section_by_name(".symtab").iter_symbols()
        called |= {symbol.name for symbol in symbols if symbol.name and symbol["st_shndx"] == "SHN_UNDEF"} - routines
    assert "ptxlab_translate" in called and called <= set(native.symbols())


@pytest.mark.parametrize("machine", PROCESSORS)
def test_handlers_compile_and_call_only_what_we_provide(machine):
    handlers = (handler_code(variant, 90) for variant in one_variant_of_each_definition())
    assert_only_provided_symbols_are_called([entry_code(), *handlers], machine)


@pytest.mark.parametrize("machine", PROCESSORS)
def test_fused_kernels_compile_and_call_only_what_we_provide(machine):
    pending = []
    for random in map(RandomKernel, range(10)):
        program = ptxlab.load(random.text).get_function("k")._program
        layout = Layout.of((*random.grid, 1, 1)[:3], (*random.block, 1, 1)[:3], (1, 1, 1), False)
        pending.append(fuse(Fused(program, layout, Caution())._job._replace(has_avx512=False)))
    assert_only_provided_symbols_are_called(pending, machine)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names an x86 processor")
@pytest.mark.parametrize("model", ["x86-64", "x86-64-v3"])
def test_the_tiers_agree_on_plainer_processors(model):
    if model.endswith("v3") and "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no AVX2")
    run_tests(["tiers/test_random_kernels.py", "-k", "agree"], PTXLAB_CPU=model, PTXLAB_RANDOM_KERNELS="200:230")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names an x86 processor")
def test_the_engines_tests_pass_on_a_generic_x86_64():
    files = [f"test_{name}.py" for name in ("control_flow", "faults", "language", "memory", "synchronisation")]
    run_tests(files, PTXLAB_CPU="x86-64")
