"""The same results however operands are passed: as constants, under a guard, in place, or in wider registers."""

import random

import pytest

from arithmetic import inputs
from arithmetic.harness import assert_same, check, launch, run
from arithmetic.oracles import expected_of
from arithmetic.oracles.registry import signed
from arithmetic.uses import DEFINITIONS, Use, covering, few, label

_ROWS = 160
_HEAD = ".version 8.5 .target sm_90 .address_size 64"

# Every kind of operand is tried wherever a lenient load takes it, which is in more places than ptxas does.
pytestmark = pytest.mark.filterwarnings("ignore::ptxlab.InvalidPtxWarning")


def _may_be_constant(operand):
    is_required = "#" in operand.flags
    return operand.element not in ("f16", "bf16", "b128") and operand.name != "carry" and not is_required


def _forms_with_constants(definition):
    forms = [form for form in covering(definition) if any(map(_may_be_constant, Use(form).sources))]
    return forms[: len(few(definition))]


@pytest.mark.parametrize("definition", list(filter(_forms_with_constants, DEFINITIONS)), ids=label)
def test_constants(definition):
    """All sources that can be constants, and then one of them among registers."""
    for form in _forms_with_constants(definition):
        rng = random.Random(str(form))
        places = [index for index, operand in enumerate(Use(form).sources) if _may_be_constant(operand)]
        for chosen in [places] + [[rng.choice(places)]] * (len(places) > 1):
            for row in range(6):
                use = Use.decorated(form)
                columns = inputs.seeded(use, _ROWS)
                for index in chosen:
                    operand = use.sources[index]
                    operand.constant, operand.selector, operand.is_negated = columns[index][row], "", False
                if use.name == "vmad":
                    use["a"].is_negated = use["b"].is_negated = False
                check(use, [column[:40] for column in inputs.seeded(use, _ROWS)])


@pytest.mark.parametrize("definition", DEFINITIONS, ids=label)
def test_a_guard_leaves_other_lanes_alone(definition):
    for form in few(definition):
        use, rng = Use.decorated(form), random.Random(str(form))
        columns = inputs.seeded(use, _ROWS)
        guard = [0] * 32 + [1] * 32 + [0] * 31 + [1] + [rng.getrandbits(1) for _ in range(_ROWS - 96)]
        initial = [[rng.getrandbits(operand.bits) for _ in guard] for operand in use.results]
        if use.has_carry:
            initial[-1] = columns[-1]
        wanted = [
            [new if runs else old for runs, new, old in zip(guard, news, olds, strict=True)]
            for news, olds in zip(expected_of(use, columns), initial, strict=True)
        ]
        assert_same(use, columns, run(use, columns, guard=guard, initial=initial), wanted)


def _sources_like_the_result(form):
    use = Use(form)
    return [i for i, o in enumerate(use.sources) if o.bits == use.results[0].bits and "#" not in o.flags]


@pytest.mark.parametrize(
    "definition", [each for each in DEFINITIONS if any(map(_sources_like_the_result, few(each)))], ids=label
)
def test_the_result_may_overwrite_a_source(definition):
    for form in few(definition):
        use = Use.decorated(form)
        for index in _sources_like_the_result(form):
            check(use, inputs.seeded(use, _ROWS), in_place=index)


@pytest.mark.parametrize("definition", [each for each in DEFINITIONS if "+" in each.operands], ids=label)
@pytest.mark.parametrize("bits", [32, 64])
def test_wider_registers(definition, bits):
    """A source's upper bits are ignored. A signed integer result is extended with its sign, any other with zeros."""
    for form in covering(definition) if "d+, a:2+" in definition.operands else few(definition):
        use, rng = Use(form), random.Random(str(form))
        columns = inputs.seeded(use, _ROWS)
        (wanted,), (result,) = expected_of(use, columns), use.results
        for operand in use.operands:
            if "+" in operand.flags and operand.element != "bf16":
                operand.register_bits = max(bits, operand.bits)
        if use.types[0] in ("s8", "s16", "s32"):
            wanted = [signed(value, result.bits) % (1 << result.register_bits) for value in wanted]
        padded = [
            [rng.getrandbits(operand.register_bits - operand.bits) << operand.bits | value for value in column]
            for operand, column in zip(use.sources, columns, strict=True)
        ]
        ones = [(1 << result.register_bits) - 1] * _ROWS
        assert_same(use, padded, run(use, padded, initial=[ones]), [wanted])


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("mov.b64 {_, %y0}, %x0;", 0x01234567),
        ("mov.b64 {%y0, _}, %x0;", 0x89ABCDEF),
        (".reg .pred p; setp.eq.b64 _|p, %x0, 0; selp.b32 %y0, 5, 6, p;", 5),
        (".reg .pred p; setp.eq.b64 p, %x0, 0; selp.b32 %y0, 5, 6, p;", 6),
        (".reg .pred p; mov.pred p, 1; lop3.and.b32 _|p, 1, 1, 2, 0x80, p; selp.b32 %y0, 5, 6, p;", 6),
        (".reg .b32 a, b; mov.b64 {a, b}, %x0; mov.v2.b32 {a, b}, {b, a}; sub.u32 %y0, b, a;", 0x88888888),
    ],
)
def test_sinks_and_swaps(body, wanted):
    assert launch(_HEAD, body, [(64, [0x0123456789ABCDEF])], [(32, [0])]) == [[wanted]]
