"""A kernel gives way after a count of instructions, which neither the tier nor the host's threads can change."""

import contextlib
import itertools

import numpy as np
import pytest
from kernels import kernel

import ptxlab
from ptxlab._api.kernel import shape_of
from ptxlab._engine import launch

from .random_kernels import RandomKernel

_COUNT = "AGAIN: add.u32 %r0, %r0, 1; st.global.u32 [%mine], %r0; {more} setp.lt.u32 %p0, %r0, 400000; @%p0 bra AGAIN;"
_LOOPS = {
    "plain": _COUNT.format(more=""),
    "barrier": _COUNT.format(more="bar.sync 0;"),
    "divergent": _COUNT.format(
        more="and.b32 %r1, %t, 1; setp.eq.u32 %p1, %r1, 0; @%p1 bra ON; add.u32 %r2, %r2, 1; ON:"
    ),
    "shuffle": _COUNT.format(more="shfl.sync.idx.b32 %r1, %r0, 0, 31, -1;"),
}
_FLAG = ", .param .u64 flag"
_SPIN = """ld.param.u64 %rd0, [flag];
AGAIN: add.u32 %r0, %r0, 1; st.global.u32 [%mine], %r0; {read} setp.eq.u32 %p0, %r1, 0; @%p0 bra AGAIN;"""
_READS = {
    "volatile": "ld.volatile.global.u32 %r1, [%rd0];",
    "atomic": "atom.global.or.b32 %r1, [%rd0], 0;",
    "asleep": "nanosleep.u32 100; ld.global.u32 %r1, [%rd0];",
    "plain": "ld.global.u32 %r1, [%rd0];",
    "two flags": "ld.volatile.global.u32 %r1, [%rd0]; ld.volatile.global.u32 %r2, [%rd0 + 4];",
}


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(launch, "PATIENCE", 1 << 19)


@contextlib.contextmanager
def pauses(launched, grid, block, arguments):
    bound = launched._signature.bind(arguments, ())
    plan = launched._loaded.plan(shape_of("grid", grid), shape_of("block", block), 0)
    with contextlib.closing(plan.turns(bound.parameters, bound.allocations)) as turns:
        yield turns


def states(body, blocks, *flag, **device):
    """Memory at the first three times that the kernel gives way."""
    out = np.zeros(64 * blocks, "u4")
    launched = kernel(body, parameters=_FLAG if flag else "", device=device)
    with pauses(launched, blocks, 64, (out, *flag)) as turns:
        return [out.tolist() for _ in itertools.islice(turns, 3)]


@pytest.mark.parametrize("loop", _LOOPS)
def test_long_blocks_stop_at_the_same_instruction(loop):
    first, *others = (states(_LOOPS[loop], 5, tier=tier, threads=n) for tier in (1, 2) for n in (1, 2, 4))
    assert 0 < min(first[0]) < min(first[1]) < min(first[2]) < 400_000
    assert all(each == first for each in others)


@pytest.mark.parametrize("read", _READS)
def test_a_spin_stops_at_the_same_instruction(read):
    body, flag = _SPIN.format(read=_READS[read]), np.zeros(2, "u4")
    first, *others = (states(body, 1, flag, tier=tier, threads=n) for tier in (1, 2) for n in (1, 2))
    assert len(first) == 3 and all(each == first for each in others)


@pytest.mark.parametrize("device", [{"threads": 1}, {"threads": 4}, {"seed": 1}], ids=str)
@pytest.mark.parametrize("read", _READS)
def test_every_block_has_started_by_then_and_goes_on_afterwards(read, device):
    out, flag = np.zeros(32 * 20, "u4"), np.zeros(2, "u4")
    launched = kernel(_SPIN.format(read=_READS[read]), parameters=_FLAG, device=device)
    with pauses(launched, 20, 32, (out, flag)) as turns:
        next(turns)
        before, flag[0] = out.copy(), 1
        assert before.all()
        assert len([*turns]) == 0
    assert (out - before <= 2).all()


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_blocks_that_only_wait_for_each_other_do_not_give_way(threads):
    body = """ld.param.u64 %rd0, [flag]; not.b32 %r2, %t; add.u32 %r2, %r2, 200;
    AGAIN: ld.volatile.global.u32 %r1, [%rd0]; setp.ne.u32 %p0, %r1, %r2; @%p0 bra AGAIN;
    atom.global.add.u32 %r0, [%rd0], 1;"""
    out = np.zeros(200, "u4")
    launched = kernel(body, parameters=_FLAG, device={"threads": threads})
    with pauses(launched, 200, 1, (out, np.zeros(1, "u4"))) as turns:
        assert len([*turns]) == 0
    assert out.tolist() == [*reversed(range(200))]


def test_random_kernels_give_way_alike_in_both_tiers(monkeypatch):
    monkeypatch.setattr(launch, "PATIENCE", 64)
    given_way = 0
    for random in map(RandomKernel, range(50)):
        seen, original = {1: [], 2: []}, random.arguments()
        for tier, snapshots in seen.items():
            arguments = [each.copy() for each in original]
            launched = ptxlab.load(random.text, threads=1, timeout=60, tier=tier).get_function("k")
            with contextlib.suppress(ptxlab.Error), pauses(launched, random.grid, random.block, arguments) as turns:
                snapshots.extend(np.concatenate(arguments[:3]).tobytes() for _ in turns)
        assert seen[1] == seen[2]
        given_way += len(seen[1])
    assert given_way > 40
