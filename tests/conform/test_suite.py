"""The suite's kernels and inputs."""

import collections
import re
import subprocess

import numpy as np
import pytest

from ptxlab._conform import suite
from ptxlab._conform.operation import from_table


@pytest.fixture(scope="module")
def operations():
    pairs = [(case, case.operation()) for case in suite.cases()]
    named = {operation.name: (case, operation) for case, operation in pairs}
    assert len(named) == len(pairs)
    return named


def inputs(operations, name):
    case, operation = operations[name]
    table = case.inputs(operation)
    assert table.shape[1] == 1024 and np.array_equal(table, case.inputs(operation))
    return dict(zip((column.name for column in operation.inputs), from_table(operation.inputs, table), strict=True))


def test_what_it_covers(operations):
    assert len({str(case.form) for case, _ in operations.values()}) > 1500
    wanted = ["bfi.b64 d,a,b,20,24", "cvt.rn.f16x2.f32", "cvt.rn.satfinite.e4m3x2.f32", "shfl.sync.up.b32"]
    wanted += [f"cvt.{mode}.f16.{source}" for mode in ("rz", "rm", "rp") for source in ("f32", "f64")]
    assert set(wanted) <= set(operations)


@pytest.mark.parametrize("part", range(4))
def test_ptxas_assembles_every_kernel(operations, ptxas, tmp_path, part):
    """Kernels with one header go in one file, each under a name of its own."""
    files = collections.defaultdict(list)
    for index, (_, operation) in enumerate(list(operations.values())[part::4]):
        header, _, kernel = operation.ptx.partition(".visible .entry op(")
        files[header].append(f".visible .entry op{index}({kernel}")
    for header, kernels in files.items():
        (tmp_path / "suite.ptx").write_text(header + "".join(kernels))
        target = re.search(r"sm_(\d+)\w?", header)
        command = [ptxas, "-arch", target[0] if int(target[1]) >= 75 else "sm_75", "suite.ptx"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, header + result.stderr[:2000]


def test_a_name_shows_a_negated_operand(operations):
    assert "vmad.s32.u32.u32.shr15 d,-a,b,c" in operations


def test_rows_have_special_values_and_ties(operations):
    x = inputs(operations, "cvt.rn.f16.f32")["a"].astype(np.uint32).view(np.float32)
    assert np.isnan(x).any() and np.isinf(x).any() and (np.signbit(x) & (x == 0)).any()
    normal = x[(np.abs(x) > 2**-14) & (np.abs(x) < 65504)]
    assert np.count_nonzero(normal.view(np.uint32) % 8192 == 4096) > 20
    assert np.count_nonzero((np.abs(x) > 2**-25) & (np.abs(x) < 2**-14)) > 20
    with np.errstate(all="ignore"):
        a, b = (
            bits.astype(np.uint32).view(np.float32).astype(float) for bits in inputs(operations, "add.f32").values()
        )
        for exact in (a + b, a * b):
            assert np.count_nonzero(exact.view(np.uint64) % 2**29 == 2**28) > 10


def test_shuffles_diverge_and_have_clamps_and_segments_but_read_only_members(operations):
    rows = {name: bits.astype(np.int64) for name, bits in inputs(operations, "shfl.sync.up.b32").items()}
    members, lane, segment = rows["members"], np.arange(1024) % 32, rows["c"] >> 8
    assert {0, 2**32 - 1} < set(members) and len(set(segment)) > 3 and len(set(rows["c"] & 31)) > 20
    source = lane - rows["b"] % 32
    reads = (members != 0) & (source >= (lane & segment | rows["c"] & 31 & ~segment))
    assert (members[reads] >> source[reads] & 1).all() and np.count_nonzero(reads & (source != lane)) > 100
    assert (members >> lane & 1)[members != 0].all()


def test_a_gpu_gets_its_own_target_for_special_forms(operations):
    case, _ = operations["cvt.rn.satfinite.e2m1x2.f32"]
    assert ".target sm_103a" in case.operation(103).ptx and case.runs_on(121) and not case.runs_on(90)
