"""Races that cannot change a result are notes. Each has look-alikes that can, and those stay hazards."""

import warnings

import numpy as np
import pytest

import ptxlab

KERNEL = """
.version 8.0
.target sm_90
.address_size 64
.entry k(.param .u64 data, .param .f32 scale) {{
    .reg .b32 %t, %i, %a, %b, %c, %w, %v; .reg .b16 %h, %g; .reg .b64 %data, %at, %other; .reg .pred %owns, %p, %q;
    .shared .align 8 .b32 word[2];
    ld.param.u64 %data, [data]; mov.u32 %t, %tid.x;
    and.b32 %i, %t, {elements} - 1; mad.wide.u32 %at, %i, 4, %data; setp.lt.u32 %owns, %t, {elements};
    ld.global.b32 %v, [%at];
    {body}
    END: ret;
}}"""
STORE = "@%owns st.global.b32 [%at], %a;"
DOUBLE = "add.f32 %a, %v, %v;"
SHARE = "st.shared.b32 [word], %a;"


def launch(body, elements, threads, blocks=1, checks=("race",), seed=None):
    """Returns the kinds of its notes."""
    data = np.random.default_rng(0).standard_normal(256, np.float32) / 2**20
    # The first's square lies halfway between two floats, and the second's tips it unless it was rounded before.
    data[[0, 16]] = 1 + 2**-12, 2**-13
    module = ptxlab.load(KERNEL.format(body=body, elements=elements), gpu="h100", checks=checks, seed=seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ptxlab.HazardWarning)
        module.get_function("k")(blocks, threads, (data, np.float32(3)))
    return {note.message.args[0].kind for note in caught}


def butterfly(distances, combine="add.f32 %a, %a, %b;"):
    return "".join(f"shfl.sync.bfly.b32 %b, %a, {distance}, 31, -1; {combine}" for distance in distances)


def squares(distances=(8, 4, 2, 1), combine="add.f32 %a, %a, %b;"):
    """A lane's own square is not rounded before the first sum, but its partner's is."""
    return "mul.f32 %a, %v, %v;" + butterfly([16], "fma.rn.f32 %a, %v, %v, %b;") + butterfly(distances, combine)


def weighted_mean():
    combine = """shfl.sync.bfly.b32 %c, %w, {}, 31, -1; add.f32 %w, %w, %c; div.full.f32 %c, %c, %w;
        setp.eq.f32 %p, %w, 0f00000000; selp.f32 %c, 0f00000000, %c, %p;
        sub.f32 %b, %b, %a; fma.rn.f32 %a, %b, %c, %a;"""
    return "mov.b32 %a, %v; cvt.rn.f32.u32 %w, %t;" + "".join(
        butterfly([n], combine.format(n)) for n in (16, 8, 4, 2, 1)
    )


def second_stage(mask):
    """Lanes load one of a few partial results each, by the low bits of their index."""
    load = f"and.b32 %c, %t, {mask}; mad.wide.u32 %other, %c, 64, %data; ld.global.b32 %v, [%other];"
    return load + "mul.f32 %a, %v, %v;" + butterfly([1], "fma.rn.f32 %a, %v, %v, %b;") + SHARE


def halves(one):
    """17^2 lies halfway between two values of bf16."""
    start = """setp.eq.u32 %p, %t, 0; selp.b16 %h, 0x4188, 0, %p; setp.eq.u32 %p, %t, 16; selp.b16 %h, 0x3f00, %h, %p;
        fma.rn.bf16 %g, %h, %h, %zero; cvt.u32.u16 %a, %g;"""
    add = "cvt.u16.u32 %g, %b; fma.rn.bf16 %h, %h, {}, %g; cvt.u32.u16 %a, %h;"
    constants = f".reg .b16 %zero, %one; mov.b16 %zero, 0x8000; mov.b16 %one, {one};"
    return constants + start + butterfly([16], add.format("%h")) + butterfly([8, 4, 2, 1], add.format("%one")) + SHARE


def in_both_arms(first, second):
    """Of a branch that the thread's index does not decide."""
    start = "ld.param.f32 %c, [scale]; setp.gt.f32 %p, %c, 0.0; @%p bra OTHER;"
    arms = f"and.b32 %b, %t, {first}; bra JOIN; OTHER: and.b32 %b, %t, {second}; JOIN:"
    return DOUBLE + start + arms + "setp.eq.u32 %q, %b, 0; @%q st.global.b32 [%at], %a;"


def by_its_sign(when_negative):
    return f"setp.lt.f32 %p, %v, 0.0; @%p bra BELOW; mov.b32 %a, 1; bra JOIN; BELOW: {when_negative} JOIN:"


OVERWRITE = "setp.eq.u32 %p, %t, 3; @%p st.global.b32 [%data], 7;"
KEEP = "mad.wide.u32 %other, %t, 4, %data; st.global.b32 [%other + 512], %v;"
MEET = "shfl.sync.bfly.b32 %b, %t, 1, 31, -1;"
HALF_MEET = MEET.replace("-1", "0xffff")
UNUSED = {
    "a register that was an index before": (
        "mov.b32 %a, 0; mad.wide.u32 %other, %a, 4, %at;" + DOUBLE + "@%owns st.global.b32 [%at], %a;"
        "ld.global.b32 %c, [%other + 512];",
        8,
        32,
    ),
    "a branch between formulas": (by_its_sign("neg.f32 %a, %v;") + STORE, 8, 32),
    "a guard made in both arms": (in_both_arms(24, 24), 8, 32),
    "spare warps": (DOUBLE + STORE, 32, 128),
    "spare lanes": (DOUBLE + STORE, 8, 32),
    "a branch round the store": (DOUBLE + "@!%owns bra END; st.global.b32 [%at], %a;", 32, 64),
    "a mask of data": (DOUBLE + "setp.ne.f32 %p, %v, 0.0; and.pred %q, %p, %owns; @%q st.b32 [%at], %a;", 32, 64),
    "a selection": ("selp.b32 %a, %v, 0, %owns; redux.sync.add.u32 %a, %a, -1;" + STORE, 8, 32),
    "shuffles among the spare": (DOUBLE + butterfly([8, 4]) + STORE, 16, 32),
}
USED = {
    "a branch that picks a constant": (by_its_sign("mov.b32 %a, 2;") + butterfly([16]) + STORE, 16, 32),
    "a branch with a store in one arm": (by_its_sign("st.global.b32 [%data + 512], 0; mov.b32 %a, 2;") + STORE, 8, 32),
    "one word, with no meeting": (OVERWRITE + KEEP, 1, 32),
    "one word, with a meeting too late": (OVERWRITE + MEET + KEEP, 1, 32),
    "one word, with half of a meeting": ("setp.lt.u32 %q, %t, 16; @%q " + HALF_MEET + OVERWRITE + KEEP, 1, 32),
    "one word, and another warp": (MEET + OVERWRITE + KEEP, 1, 64),
    "a word that the writer did not read": (MEET + OVERWRITE + KEEP, 32, 32),
    "a guard that the arms make differently": (in_both_arms(16, 24), 8, 32),
    "stored elsewhere": (DOUBLE + STORE + "setp.eq.u32 %p, %t, 100; @%p st.global.b32 [%data + 512], %a;", 32, 128),
    "a branch": (DOUBLE + "setp.gt.f32 %p, %v, 9.0; @%p bra END;" + STORE, 32, 64),
    "a guard": (DOUBLE + STORE + "setp.gt.f32 %p, %v, 99.0; @%p st.global.b32 [%data + 512], 1;", 32, 64),
    "an address": (
        DOUBLE + "and.b32 %b, %v, 4; mad.wide.u32 %other, %b, 1, %data; ld.b32 %c, [%other+512];" + STORE,
        32,
        64,
    ),
    "shuffled to an owner": (DOUBLE + butterfly([16]) + STORE, 16, 32),
    "the other selection": ("selp.b32 %a, 0, %v, %owns; redux.sync.add.u32 %a, %a, -1;" + STORE, 8, 32),
    "a vote": ("setp.gt.f32 %p, %v, 0.0; vote.sync.ballot.b32 %a, %p, -1;" + STORE, 16, 32),
    "a guard that changes": (DOUBLE + STORE + "setp.eq.u32 %owns, %t, 40; @%owns st.b32 [%data + 512], %a;", 32, 64),
    "a later turn of a loop": (
        "mov.b32 %b, 0; mov.b32 %c, 0; mad.wide.u32 %other, %t, 4, %data; AGAIN: st.b32 [%other + 512], %b;"
        "mov.b32 %b, %v; add.u32 %c, %c, 1; setp.lt.u32 %p, %c, 2; @%p bra AGAIN;" + DOUBLE + STORE,
        32,
        64,
    ),
    "another block's output": (DOUBLE + STORE, 32, 64, 2),
}
ROUNDED = {
    "a sum of squares": (squares() + SHARE, 32, 32),
    "warps that repeat it": (squares() + SHARE, 32, 128),
    "scaled": (squares() + "ld.param.f32 %c, [scale]; mul.f32 %a, %a, %c;" + SHARE, 32, 32),
    "bf16, which adds by multiplying by one": (halves("0x3f80"), 32, 32),
    "a second stage": (second_stage(1), 32, 64),
    "a weighted mean": (weighted_mean() + SHARE, 32, 32),
}
DIFFERENT = {
    "a step is missing": (squares((8, 4, 2)) + SHARE, 32, 32),
    "differences": (squares(combine="sub.f32 %a, %a, %b;") + SHARE, 32, 32),
    "bf16, multiplied by f16's one": (halves("0x3c00"), 32, 32),
    "a second stage that is too short": (second_stage(3), 32, 32),
    "shuffles down": (squares().replace("bfly", "down") + SHARE, 32, 32),
    "a little of its own": (squares() + "fma.rn.f32 %a, %v, 0f36000000, %a;" + SHARE, 32, 32),
    "one lane has another": (squares() + "setp.eq.u32 %p, %t, 7; selp.b32 %a, 0, %a, %p;" + SHARE, 32, 32),
    "one lane changes it": (squares() + "setp.ne.u32 %p, %t, 7; @%p bra ON; neg.f32 %a, %a; ON:" + SHARE, 32, 32),
    "half of a vector": (squares() + "st.shared.v2.b32 [word], {%a, %v};", 32, 32),
    "each warp has its own sum": (squares() + SHARE, 64, 64),
}


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize(
    ("kind", "case"),
    [pytest.param("unused", case, id=name) for name, case in UNUSED.items()]
    + [pytest.param("rounding", case, id=name) for name, case in ROUNDED.items()]
    + [pytest.param("lockstep", (MEET + OVERWRITE + KEEP, 1, 32), id="one word, overwritten after a meeting")],
)
def test_a_harmless_race_is_a_note(kind, case, seed):
    assert launch(*case, seed=seed) - {"same-value"} == {kind}


@pytest.mark.parametrize("name", USED | DIFFERENT)
def test_its_lookalike_is_a_hazard(name):
    with pytest.raises(ptxlab.Hazard) as raised:
        launch(*(USED | DIFFERENT)[name])
    assert raised.value.kind == "race"
    assert any(access.role == "read" for each in (raised.value, *raised.value.others) for access in each.accesses) == (
        name in USED
    )


@pytest.mark.parametrize(("kind", "case"), [("unused", UNUSED["spare warps"]), ("rounding", ROUNDED["scaled"])])
def test_a_note_fails_on_request(kind, case):
    with pytest.raises(ptxlab.Hazard, match=kind) as raised:
        launch(*case, checks=[kind])
    assert raised.value.kind == kind
