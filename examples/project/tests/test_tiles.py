import numpy as np
import pytest
from kernels import tiles

from ptxlab.testing import assert_bits_equal, filecheck

pytestmark = pytest.mark.ptxlab(tileiras=True)


@pytest.fixture
def bytecode(toolkit):
    return tiles.bytecode(toolkit.bytecode, toolkit.target)


def test_it_compiles(toolkit, bytecode):
    assert toolkit.compile_tile(bytecode).resources[0].spills == 0


@pytest.mark.ptxlab(target="==sm_90", bytecode="13.2")
def test_it_compiles_for_hopper(toolkit, bytecode):
    assert ".target sm_90" in toolkit.tile_ptx(bytecode)


@pytest.mark.ptxlab(disassembler=True)
def test_its_tile_ir(toolkit, bytecode):
    filecheck(toolkit.disassemble(bytecode), "CHECK: load_view\nCHECK: mulf\nCHECK: store_view")


def test_it_doubles(gpu, toolkit, bytecode):
    ptx = toolkit.tile_ptx(bytecode)
    source, result = np.arange(2 * tiles.TILE, dtype=np.float32), np.zeros(2 * tiles.TILE, np.float32)
    # Each array is a pointer, its extent and its stride.
    gpu.load(ptx).get_function("double")(2, 128, (source, source.size, 1, result, result.size, 1))
    assert_bits_equal(result, 2 * source)
