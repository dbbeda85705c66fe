"""An instruction that is defined here, and nowhere else, is known to every part of ptxlab."""

import zlib
from pathlib import Path

import numpy as np
import pytest
from kernels import assert_points_at, run, warps_of

import ptxlab
from ptxlab._conform import suite
from ptxlab._engine.handlers.store import loader
from ptxlab._engine.hot import instruction as fusing
from ptxlab._isa.chapters.movement import LANE
from ptxlab._isa.definition import DEFINITIONS, instruction
from ptxlab._isa.warp import exchange

# The cache of handlers knows only ptxlab's own sources, so the name changes with this file.
NAME = f"rotate{zlib.crc32(Path(__file__).read_bytes())}"
ROTATE = f"{NAME}.b32"
CHECKS = {"checks": ["race", "init", "sync"]}


@pytest.fixture(scope="module", autouse=True)
def defined():
    # Its operands have other names and another order than those of any real collective.
    @instruction(f"{NAME}.b32 d, crowd^, distance, cargo", "8.4 sm_89")
    def rotate(op, crowd, distance, cargo):
        return exchange(op.warp, crowd, cargo, LANE + distance & 31)

    yield
    del DEFINITIONS[NAME]


def hazard_of(body, block=32, **parts):
    with pytest.raises(ptxlab.Hazard) as caught:
        run(body, block, device=CHECKS, **parts)
    return caught.value


def test_its_operands_are_checked():
    with pytest.raises(ptxlab.Error, match=r"takes the operands \(d, crowd, distance, cargo\)"):
        run(f"{ROTATE} %r0, -1, 3;")


@pytest.mark.parametrize(("header", "lack"), [({"target": "sm_86"}, "sm_89"), ({"version": "8.3"}, r"8\.4")])
def test_its_floor_is_enforced(header, lack):
    with pytest.raises(ptxlab.Error, match=lack):
        run(f"{ROTATE} %r0, -1, 3, %t;", **header)


@pytest.mark.parametrize("tier", [1, 2])
def test_it_runs(tier):
    assert run(f"{ROTATE} %r0, -1, 3, %t;", device={"tier": tier}) == [*range(3, 32), 0, 1, 2]


@pytest.mark.parametrize("tier", [1, 2])
def test_it_waits_for_lanes_in_another_branch(tier):
    body = f"""setp.lt.u32 %p0, %t, 16; @%p0 bra LOW; add.u32 %r1, %t, 100; {ROTATE} %r0, -1, 16, %r1; bra DONE;
    LOW: {ROTATE} %r0, -1, 16, %t; DONE:"""
    assert run(body, device={"tier": tier}) == [*range(116, 132), *range(16)]


def test_tier_2_fuses_it(monkeypatch):
    fused, run_record = [], fusing.Segment.run

    def noting(segment, record, is_careful):
        lines = run_record(segment, record, is_careful)
        fused.append(record.variant.form.name)
        return lines

    monkeypatch.setattr(fusing.Segment, "run", noting)
    monkeypatch.setattr(loader().cache, "get", lambda key: None)
    assert run(f"{ROTATE} %r0, -1, 1, %t;", device={"tier": 2}) == [*range(1, 32), 0]
    assert NAME in fused


def test_it_blocks_packing():
    assert warps_of("mov.u32 %r0, %t;", (4, 1, 1), (2, 1, 1)) == 1
    body = f"and.b32 %r1, %t, 1; mad.lo.u32 %r1, %r1, 30, 1; {ROTATE} %r0, 3, %r1, %t;"
    assert warps_of(body, (4, 1, 1), (2, 1, 1)) == 4
    assert run(body, 2, 4) == [1, 0, 3, 2, 5, 4, 7, 6]


def undefined_bits(lane, mask):
    """Only the second byte of lane 7's value is undefined. One lane stores some of the bits that it gets."""
    return f"""mov.u32 %r1, %t; setp.eq.u32 %p0, %t, 7; @%p0 bfi.b32 %r1, %r9, %r1, 8, 8;
    {ROTATE} %r2, -1, 3, %r1;
    setp.eq.u32 %p0, %t, {lane}; @%p0 and.b32 %r3, %r2, {mask}; @%p0 add.u32 %r0, %r3, 1;"""


def test_undefined_bits_go_to_the_lane_that_reads_them():
    hazard = hazard_of(undefined_bits(4, 0xFF00))
    assert (hazard.kind, hazard.variable, hazard.thread) == ("init", "%r9", (4, 0, 0))


@pytest.mark.parametrize(("lane", "mask", "value"), [(7, 0xFFFF, 11), (10, 0xFFFF, 14), (4, 0xFF, 8)])
def test_other_lanes_and_bits_stay_defined(lane, mask, value):
    assert run(undefined_bits(lane, mask), device=CHECKS)[lane] == value


def test_reading_a_lane_that_takes_no_part():
    hazard = hazard_of(f"setp.lt.u32 %p0, %t, 16;\n@%p0 {ROTATE} %r0, 0xffff, 1, %t;")
    assert hazard.kind == "sync" and "reads lane 16" in str(hazard)
    assert_points_at(hazard, NAME)


def test_a_lane_that_is_no_member():
    assert "0xfffffffe omits the lane" in str(hazard_of(f"{ROTATE} %r1, 0xfffffffe, 0, %t;"))


def handed_over(collective):
    """Thread 32 writes a word and releases a flag. Lane 0 alone acquires it, and its whole warp reads the word."""
    return f""".shared .u32 word, flag; setp.eq.u32 %p0, %t, 0; @%p0 st.shared.u32 [flag], 0; bar.sync 0;
    setp.eq.u32 %p1, %t, 32; @%p1 st.shared.u32 [word], 5; @%p1 st.release.cta.shared.u32 [flag], 1;
    setp.ge.u32 %p1, %t, 32; @%p1 bra DONE; @!%p0 bra MET;
    SPIN: ld.acquire.cta.shared.u32 %r1, [flag]; setp.eq.u32 %p2, %r1, 0; @%p2 bra SPIN;
    MET: {collective} ld.shared.u32 %r0, [word]; DONE:"""


def test_it_passes_on_what_one_lane_has_acquired():
    assert run(handed_over(f"{ROTATE} %r2, -1, 1, %t;"), 64, device=CHECKS)[:32] == [5] * 32
    assert hazard_of(handed_over(""), 64).kind == "race"


def test_it_is_no_barrier_for_memory():
    body = f""".shared .u32 word; setp.eq.u32 %p0, %t, 0; @%p0 st.shared.u32 [word], 5;
    {ROTATE} %r1, -1, 1, %t; ld.shared.u32 %r0, [word];"""
    assert hazard_of(body).kind == "race"


def test_the_conformance_suite_gets_it():
    (form,) = suite.value_forms(*DEFINITIONS[NAME])
    case = suite.Case(form, {})
    operation = case.operation()
    table, out = case.inputs(operation), np.zeros(case.rows, np.uint32)
    ptxlab.load(operation.ptx, **CHECKS).get_function("op")(case.rows // 128, 128, (table, out))
    _, distance, cargo = table
    row = np.arange(case.rows, dtype=np.uint32)
    assert out.tolist() == cargo[row & ~np.uint32(31) | row + distance & 31].tolist()
