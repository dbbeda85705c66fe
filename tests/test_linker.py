"""Linking PTX units. Linked kernels are run, and compared with values worked out by hand."""

import itertools
import time

import numpy as np
import pytest
from kernels import text

import ptxlab
from ptxlab import UnsupportedError, ValidationError
from ptxlab._ptx.linker import link, undefined

# The driver judges the units, and not the text that they make, where a name may come before its declaration.
pytestmark = pytest.mark.filterwarnings("ignore:.*not declared before this line:ptxlab.InvalidPtxWarning")
DECLARE_F = ".extern .func (.reg .b32 r) f();"
CALL_F = "call (%r0), f;"


def unit(top, target="sm_80", version="7.0"):
    return f".version {version}\n.target {target}\n.address_size 64\n{top}\n"


def function(body, name="f", linkage=".visible"):
    return f"{linkage} .func (.reg .b32 r) {name}() {{\n{body}\nret;\n}}\n"


def run(*units, shared_mem=0):
    out = np.zeros(1, np.uint32)
    ptxlab.load(link(units)).get_function("k")(1, 1, (out,), shared_mem)
    return int(out[0])


def in_every_order(*units):
    return {run(*order) for order in itertools.permutations(units)}


def test_one_unit_is_unchanged_and_none_is_an_empty_module():
    assert link(["// anything"]) == "// anything"
    ptxlab.load(link([]))


def test_declarations_resolve_in_any_order():
    main = text(
        CALL_F + "ld.const.u32 %r1, [c+4]; add.u32 %r0, %r0, %r1;", top=DECLARE_F + ".extern .const .align 4 .u32 c[];"
    )
    code = unit(".extern .global .u64 p;" + function(".reg .b64 a; ld.global.u64 a, [p]; ld.u32 r, [a];"))
    data = unit(".global .u32 g = 40; .visible .global .u64 p = generic(g); .visible .const .u32 c[2] = {1, 2};")
    assert in_every_order(main, code, data) == {42}
    assert undefined(link([main, code, data])) == []


def test_strong_beats_weak_and_the_first_weak_beats_the_rest():
    main = text(CALL_F, top=DECLARE_F)
    one, two = (unit(function(f"mov.u32 r, {value};", linkage=".weak")) for value in (1, 2))
    assert (run(main, one, two), run(main, two, one)) == (1, 2)
    assert in_every_order(main, one, unit(function("mov.u32 r, 3;"))) == {3}


def test_one_of_several_variables_in_a_declaration_loses():
    body = "ld.global.u32 %r0, [a]; ld.global.u32 %r1, [b]; add.u32 %r0, %r0, %r1;"
    main = text(body, top=".weak .global .u32 a = 1, b = 2;")
    assert in_every_order(main, unit(".visible .global .u32 a = 10;")) == {12}


def test_the_largest_common_variable_wins_unless_one_is_strong():
    main = text("ld.global.u32 %r0, [v+12];", top=".common .global .u32 v[1];")
    assert in_every_order(main, unit(".common .global .u32 v[4];")) == {0}
    assert in_every_order(main, unit(".visible .global .u32 v[4] = {1, 2, 3, 4};")) == {4}


@pytest.mark.parametrize("name", ["x", "$str", "add", "global", "u32"])
def test_private_variables_stay_apart(name):
    main = text(
        CALL_F + f"ld.global.u32 %r1, [{name}]; add.u32 %r0, %r0, %r1;",
        top=f"{DECLARE_F} .global .u32 {name} = 100; .global .u32 {name}$1 = 7;",
    )
    body = f".reg .b64 a; ld.global.u64 a, [p]; ld.u32 r, [a]; add.u32 r, r, 1; st.global.u32 [{name}], 0;"
    other = unit(f".global .u32 {name} = 20; .global .u64 p = generic({name});" + function(body))
    assert in_every_order(main, other) == {121}
    assert f" {name} = 100;" in link([main, other])


def test_a_private_function_gives_way_to_a_linked_name():
    main = text(
        CALL_F + "call (%r1), g; add.u32 %r0, %r0, %r1;",
        top=DECLARE_F.replace(" f(", " g(") + function("mov.u32 r, 1;", linkage=""),
    )
    other = unit(function("mov.u32 r, 20;") + function("call (r), f;", "g"))
    assert in_every_order(main, other) == {21}


def test_a_private_definition_resolves_nothing():
    assert undefined(link([text(CALL_F, top=DECLARE_F), unit(function("", linkage=""))])) == ["f"]


def test_an_alias_is_a_definition():
    other = unit(function("mov.u32 r, 5;", "g") + ".visible .func (.reg .b32 r) f();\n.alias f, g;")
    assert in_every_order(text(CALL_F, top=DECLARE_F), other) == {5}


def test_dynamic_shared_memory_is_one_array_with_the_largest_alignment():
    main = text("st.shared.u32 [s], 9;" + CALL_F, top=DECLARE_F + ".extern .shared .align 4 .b8 s[];")
    other = unit(".extern .shared .align 64 .b8 s[];" + function("ld.shared.u32 r, [s];"))
    assert run(main, other, shared_mem=4) == 9
    assert ".align 64 .b8 s[]" in link([main, other])


def test_faults_name_the_right_source_file():
    main = text(".loc 1 5 0\n" + CALL_F, top='.file 1 "main.cu"\n' + DECLARE_F)
    debug = ".section .debug_str {\n$L__info_string0:\n.b8 0\n}"
    other = unit(function(".loc 1 77 0\ntrap;") + '.file 1 "a .loc 1.cu"\n' + debug)
    with pytest.raises(ptxlab.Trap) as caught:
        run(main, other)
    assert (caught.value.source_file, caught.value.source_line) == ("a .loc 1.cu", 77)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ("sm_75 sm_90", "sm_90"),
        ("sm_90a sm_80", "sm_90a"),
        ("sm_100f sm_100a", "sm_100a"),
        ("sm_100f sm_103", "sm_103f"),
    ],
)
def test_the_header_is_the_highest(targets, expected):
    first, second = targets.split()
    linked = link([unit("", first, "8.8"), unit("", second, "9.0")])
    assert linked.startswith(f".version 9.0\n.target {expected}\n")


@pytest.mark.parametrize(
    ("first", "second", "error", "message"),
    [
        (unit(function("")), unit(function("")), ValidationError, "'f' is defined twice, in <unit 1> and in <unit 2>"),
        (unit(DECLARE_F), unit(".visible .global .u32 f;"), ValidationError, "'f' is a function in <unit 1>"),
        (unit(".extern .const .u32 v;"), unit(".visible .global .u32 v;"), ValidationError, "'v' is a .const"),
        (unit("", "sm_90a"), unit("", "sm_100"), ValidationError, "sm_90a cannot be linked"),
        (unit(".global .u32 v<2>;"), unit(".global .u32 v<2>;"), UnsupportedError, "'v0'"),
    ],
    ids=["twice", "kind", "space", "target", "numbered"],
)
def test_conflicts_are_named(first, second, error, message):
    with pytest.raises(error, match=message):
        link([first, second])


def test_undefined_lists_only_what_is_used_and_nothing_provides():
    top = """
    .extern .func unused(); .extern .func free(.param .b64 p); .extern .shared .b8 dynamic[];
    .extern .global .u32 g, pointed_at; .extern .const .u32 c; .global .u64 p = pointed_at;
    """
    body = CALL_F + "ld.global.u32 %r1, [g]; ld.const.u32 %r1, [c]; mov.u32 %r1, dynamic; call free, (%rd0); // unused"
    assert undefined(text(body, top=DECLARE_F + top)) == ["f", "g", "pointed_at", "c"]


def test_time_is_linear_in_size():
    def seconds(count):
        private = unit("".join(function(".loc 1 1 1\nmov.u32 r, 1;\n" * 8, f"f{n}", "") for n in range(count)))
        start = time.process_time()
        undefined(link([private, private]))
        return time.process_time() - start

    assert seconds(4000) < 30 * seconds(400)
