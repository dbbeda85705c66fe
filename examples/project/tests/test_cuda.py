import numpy as np
import pytest
from kernels import SCALE

from ptxlab.testing import assert_bits_equal, assert_ulp, filecheck

pytestmark = pytest.mark.ptxlab(nvrtc=True)


def test_the_code(toolkit, golden):
    ptx = toolkit.compile(SCALE, "sm_80")
    toolkit.assemble(ptx)
    golden(ptx, canonical=True)


def test_one_load_and_one_store(toolkit):
    filecheck(
        toolkit.compile(SCALE),
        """
        CHECK-LABEL: .entry scale
        CHECK: ld.global.{{.32}} [[VALUE:%[a-z]+[0-9]+]]
        CHECK-NOT: ld.global
        CHECK: mul.f32 {{.*}}[[VALUE]]
        CHECK: st.global
        CHECK-LABEL: .entry soften
        """,
    )


def test_scale(gpu, toolkit):
    x = np.arange(32, dtype=np.float32)
    gpu.load(toolkit.compile(SCALE)).get_function("scale")(1, 32, (x, 0.1))
    assert_bits_equal(x, np.arange(32, dtype=np.float32) * np.float32(0.1))


def test_soften(gpu, toolkit):
    x = np.linspace(-1, 1, 32, dtype=np.float32)
    expected = np.exp(x.astype(np.float64))
    with gpu.tolerance(ulps=2):
        gpu.load(toolkit.compile(SCALE)).get_function("soften")(1, 32, (x,))
    assert_ulp(x, expected, 3)
