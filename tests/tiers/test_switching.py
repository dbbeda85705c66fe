"""When a kernel is fused, and what a launch sees of that."""

import gc
import subprocess
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from kernels import assert_points_at, kernel, run, text

import ptxlab
from ptxlab._engine.hot import fuser, tiering
from ptxlab._engine.hot.layout import Layout

# Rounds of a divergent loop, a barrier and an exchange with the next thread.
_LONG = """.shared .b32 s[64]; mov.u32 %r0, %t; mov.u32 %r1, 0;
mov.u32 %r5, s; mad.lo.u32 %r6, %thread, 4, %r5; xor.b32 %r7, %r6, 132;
ROUND: and.b32 %r2, %t, 3;
INNER: mad.lo.u32 %r0, %r0, 5, %r1; sub.s32 %r2, %r2, 1; setp.ge.s32 %p0, %r2, 0; @%p0 bra INNER;
st.shared.u32 [%r6], %r0; bar.sync 0; ld.shared.u32 %r0, [%r7]; bar.sync 0;
add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, {rounds}; @%p0 bra ROUND;"""


@pytest.fixture(autouse=True)
def no_forced_tier(monkeypatch):
    monkeypatch.delenv("PTXLAB_TIER", raising=False)


def versions(launched):
    return sum(len(each._linked) for each in launched._program.tierings.values())


def fresh_tiering(launched):
    return tiering.Tiering(launched._program, Layout((32, 1, 1), (1, 1, 1), False, False), False)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_launch_is_fused_while_it_runs(monkeypatch, threads):
    # The first turn ends with every warp somewhere in its loops.
    monkeypatch.setattr(
        tiering.Tiering, "_gain", lambda self, elapsed, finished: 1e9 * bool(elapsed and not self.address)
    )
    launched, out, rounds = (
        kernel(_LONG.format(rounds=100_000), device={"threads": threads}),
        np.zeros(128, "u4"),
        100_000,
    )
    launched(2, 64, (out,))
    expected = np.arange(128, dtype="u4")
    factors, sums = 5 ** (expected % 4 + 1), (5 ** (expected % 4 + 1) - 1) // 4
    for number in range(rounds):
        expected = (expected * factors + sums * np.uint32(number))[np.arange(128) ^ 33]
    assert versions(launched) == 1
    np.testing.assert_array_equal(out, expected)


def test_fusing_waits_until_it_pays(monkeypatch):
    monkeypatch.setattr("ptxlab._engine.hot.fused.Fused.is_cached", lambda self: False)
    launched = kernel("add.u32 %r0, %t, 1;")
    assert not fresh_tiering(launched).update(0.01, 0.9), "the launch is nearly over"
    assert fresh_tiering(launched).update(0.01, 0.001), "it has seconds to go"
    assert fresh_tiering(launched).update(1, 0), "its first block is long"
    repeated = fresh_tiering(launched)
    repeated.add_launch(0.001)
    assert not repeated.update()
    for _ in range(100):
        repeated.add_launch(0.001)
    assert repeated.update()


def test_what_is_in_the_cache_is_taken_sooner(monkeypatch, tmp_path):
    launched = kernel(f"add.u32 %r0, %t, {hash(tmp_path) % 2**32};")
    assert not fresh_tiering(launched).update(0.01, 0.5)
    assert fresh_tiering(launched).update(1, 0)
    assert fresh_tiering(launched).update(0.01, 0.5)


@pytest.mark.parametrize(("tier", "variable", "fused"), [(1, "2", 0), (2, "1", 1), (None, "1", 0), (None, "2", 1)])
def test_a_tier_can_be_forced(monkeypatch, tier, variable, fused):
    monkeypatch.setenv("PTXLAB_TIER", variable)
    launched = kernel(_LONG.format(rounds=1 if fused else 300_000), device={"tier": tier})
    launched(1, 64, (np.zeros(64, "u4"),))
    assert versions(launched) == fused


@pytest.mark.parametrize("tier", [0, 3, "2", True, 1.0])
def test_a_wrong_tier_is_refused(tier):
    with pytest.raises(ptxlab.SetupError, match="tier must be 1, 2 or None"):
        ptxlab.Device(tier=tier)


def test_a_wrong_variable_is_refused(monkeypatch):
    monkeypatch.setenv("PTXLAB_TIER", "hot")
    with pytest.raises(ptxlab.SetupError, match="PTXLAB_TIER is 'hot'"):
        ptxlab.Device()
    done = subprocess.run([sys.executable, "-m", "ptxlab", "exec", "--", "echo", "ran"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "") and "PTXLAB_TIER is 'hot'" in done.stderr


@pytest.mark.parametrize("option", [{"checks": ["race"]}, {"seed": 0}])
def test_checks_and_seeds_cannot_be_fused(option):
    with pytest.raises(ptxlab.SetupError, match="need tier 1"):
        ptxlab.Device(tier=2, **option)


def test_a_guess_that_keeps_failing_is_given_up():
    """Neighbouring lanes read different arrays."""
    body = """ld.param.u64 %rd0, [a]; ld.param.u64 %rd1, [b]; and.b32 %r1, %t, 1; setp.eq.u32 %p0, %r1, 0;
    selp.b64 %rd2, %rd0, %rd1, %p0; ld.global.u32 %r0, [%rd2];"""
    launched = kernel(body, parameters=", .param .u64 a, .param .u64 b", device={"tier": 2})
    out, a, b = np.zeros(1 << 20, "u4"), np.array([3], "u4"), np.array([4], "u4")
    for _ in range(2):
        launched(len(out) // 256, 256, (out, a, b))
        assert (out.reshape(-1, 2) == [3, 4]).all()
    (only,) = launched._program.tierings.values()
    assert versions(launched) == 2 and only._linked[-1].lost() == 0


def test_a_warp_that_loses_lanes_before_its_barriers_becomes_hot_again():
    body = "setp.ge.u32 %p1, %thread, 40; @%p1 bra END;\n" + _LONG.format(rounds=3000) + "\nEND:"
    outs = np.zeros((2, 64 * 50), "u4")
    kernel(body, device={"tier": 1, "threads": 1})(50, 64, (outs[0],))
    launched = kernel(body, device={"tier": 2, "threads": 1})
    for _ in range(2):
        launched(50, 64, (outs[1],))
    (only,) = launched._program.tierings.values()
    assert (outs[0] == outs[1]).all() and only._linked[0].lost() > 20 * only._linked[-1].lost()


def test_usual_kernels_never_leave_the_fused_function():
    launched = kernel(_LONG.format(rounds=1000), device={"tier": 2})
    launched(3, 64, (np.zeros(192, "u4"),))
    (only,) = launched._program.tierings.values()
    assert only._linked[-1].lost() == 0


def test_a_fault_of_the_fuser_costs_only_speed(monkeypatch, tmp_path):
    monkeypatch.setattr(fuser, "fuse", lambda job: 1 / 0)
    monkeypatch.setattr(tiering.Tiering, "_gain", lambda *_: 1e9)
    monkeypatch.setattr("ptxlab._engine.launch._NEGLIGIBLE_SECONDS", -1)
    number = hash(tmp_path) % 2**32
    with pytest.warns(RuntimeWarning, match="'k' runs slowly.*ZeroDivisionError"):
        assert run(f"mov.u32 %r0, {number};", 2) == [number] * 2
    with pytest.raises(ZeroDivisionError):
        run(f"mov.u32 %r0, {number};", 2, device={"tier": 2})


def test_a_timeout_names_the_line_of_a_fused_loop():
    with pytest.raises(ptxlab.Timeout) as caught:
        run("setp.ne.u32 %p0, %t, 5; @%p0 exit;\nSPIN: bra SPIN;", device={"tier": 2, "timeout": 0.05})
    assert_points_at(caught.value, "SPIN")
    assert caught.value.thread == (5, 0, 0)


def test_a_fused_module_goes_with_its_last_reference():
    launched = ptxlab.load(text(""), tier=2).get_function("k")
    launched(1, 32, (np.zeros(32, "u4"),))
    program = weakref.ref(launched._program)
    gc.disable()
    try:
        del launched
        assert program() is None
    finally:
        gc.enable()


def test_a_branch_that_splits_a_warp_only_after_fusing(monkeypatch):
    """Fused code takes it that a branch which has never split a warp will not."""
    body = """ld.param.u32 %r1, [limit]; mov.u32 %r0, %t; mov.u32 %r2, 0;
    AGAIN: setp.ge.u32 %p0, %t, %r1; @%p0 bra PAST; add.u32 %r0, %r0, 3;
    PAST: add.u32 %r2, %r2, 1; setp.lt.u32 %p1, %r2, 100; @%p1 bra AGAIN;"""

    def gain(self, elapsed, finished):
        return 1e9 * (self._linked[-1].lost() if self._linked else self._launches)

    monkeypatch.setattr(tiering.Tiering, "_gain", gain)
    monkeypatch.setattr("ptxlab._engine.launch._NEGLIGIBLE_SECONDS", -1)
    monkeypatch.setattr(
        tiering, "loader", lambda: SimpleNamespace(cache=SimpleNamespace(get={}.get, put=lambda *_: None))
    )
    launched, counts = kernel(body, parameters=", .param .u32 limit"), []
    for limit in (32, 32, 5, 9):
        launched(1, 32, (out := np.zeros(32, "u4"), np.uint32(limit)))
        assert out.tolist() == [t + 300 * (t < limit) for t in range(32)]
        counts.append(versions(launched))
    assert counts == [0, 1, 1, 2]
