import numpy as np
import pytest
from kernels import accumulate, count

from ptxlab.testing import assert_bits_equal

WIDTHS = [pytest.param(width, marks=pytest.mark.ptxlab(form=f"atom.add.noftz.v{width}.f32")) for width in (2, 4)]


def test_the_emitter_needs_no_compiler():
    assert "{%f0, %f1}" in accumulate(2, "9.4", "sm_90")


def test_count_is_as_it_was(toolkit, golden):
    toolkit.assemble(ptx := count(toolkit.max_ptx))
    golden(ptx)


def test_count(gpu):
    total = np.zeros(1, np.uint32)
    gpu.load(count("7.0")).get_function("count")(3, 32, (total,))
    assert_bits_equal(total, [96])


@pytest.mark.parametrize("width", WIDTHS)
def test_noftz_assembles(toolkit, golden, width):
    toolkit.assemble(ptx := accumulate(width, toolkit.max_ptx, "sm_90"))
    golden(ptx)


@pytest.mark.parametrize("width", WIDTHS)
def test_noftz_keeps_subnormals(gpu, toolkit, width):
    sums, tiny = np.zeros(width, np.float32), np.float32(2.0**-149)
    module = gpu.load(accumulate(width, toolkit.max_ptx, gpu.target))
    module.get_function("accumulate")(1, 32, (sums, np.full((32, width), tiny)))
    assert_bits_equal(sums, np.full(width, 32 * tiny))
