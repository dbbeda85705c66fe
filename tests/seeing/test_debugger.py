import sys
from pathlib import Path

import kernels
from debuggers import converse, editor
from programs import PTXLAB

SCAN = Path(__file__).with_name("scan.cu")
CHOSEN = "blockIdx.x == 1 && threadIdx.x == 5"


def test_variables_of_every_kind(build):
    script = f"""
        break scan.cu:17 if {CHOSEN}
        run => [block (1, 0, 0), thread (5, 0, 0)] scan(int const*, int*, Range, float)
        info locals => tile = {{8, 9, 10, 11, 12, 13, 14, 15}}
        print tile[2] + range.high => 70
        print range => {{low = 0, high = 60}}
        print pair[1] * scale => 4.0
        print *in@3 => {{0, 1, 2}}
        print bias => 3
        print *(const int2 *)in => {{x = 0, y = 1}}
        print sizeof(range) + sizeof(size_t) * (uint)t => 48
        print nothing => Error: there is no 'nothing' here
        print in[16] => Error: the 4 bytes at
        continue
        print sum => 8
        lanes t > 3 => 4-7: true
        cuda thread 7
        print t => 7
        delete
        break clamp
        continue
        backtrace => #1 scan(int const*, int*, Range, float) at {SCAN}:20
        print v => 8
        finish => scan.cu:20
        delete
        continue => out[13] is 67
    """
    converse(script, build("scan", "-G"))


def test_a_step_into_a_function_finds_its_arguments(build):
    script = f"""
        break scan.cu:20 if {CHOSEN}
        run
        step => scan.cu:5
        print v => 63
        print tile => Error: 'tile' is not in scope here
    """
    converse(script, build("scan", "-G"))


def test_going_back_repeats_no_effect(build):
    script = f"""
        break scan.cu:17 if {CHOSEN} && i == 2
        run
        print sum => 17
        reverse-next => scan.cu:16
        reverse-next => scan.cu:17
        print sum => 8
        who tile[3] => last written by block (1, 0, 0), thread (3, 0, 0) at {SCAN}:11
        who out[12] => Nothing in this launch has written
        watch out[13]
        delete 1
        continue => out[13] was 0, and is 67
        reverse-continue => scan.cu:20
        print out[13] => 0
        delete
        cuda block 0 thread 1 => [block (0, 0, 0), thread (1, 0, 0)]
        print out[1] => 0
        continue => out[13] is 67
    """
    text = "".join(converse(script, build("scan", "-G")))
    assert (text.count("block 0\n"), text.count("block 1\n")) == (1, 1)


def test_it_stops_at_a_fault_and_at_a_hazard(build):
    overrun = "run => past the end\nprint blockIdx.x => 2\nreverse-next => scan.cu:10\ncontinue => past the end\nc"
    converse(overrun, build("scan", "-G"), "overrun", status=1)
    race = "run => scan.cu:27\nprint mine == threadIdx.x => true"
    converse(race, build("scan", "-G"), "race", options=["--check", "race"])


def test_line_information_alone(build):
    script = """
        break scan.cu:5
        break scan.cu:99
        run => inlined into scan
        backtrace => scan.cu:20
        print sum => Error: there is no 'sum' here; source names need `-G`
        print ((int *)param_0)[9] => 9
        delete 1
        continue => No kernel that ran has code at breakpoint 2
    """
    converse(script, build("scan", "-lineinfo"))


def test_ptx_under_run_and_under_the_api(tmp_path):
    (path := tmp_path / "k.ptx").write_text(kernels.text("mul.lo.u32 %r0, %t, 3;\nbar.sync 0;"))
    script = """
        break *9 if threadIdx.x == 33
        run
        info cuda warps => waiting for barrier 0
        stepi
        print %r0 => 99
        reverse-stepi
        print %r0 => 0
        continue => status 0
    """
    converse(script, *PTXLAB, "run", path, "--block", "64", "u32x64")
    launch = f"import numpy, ptxlab; ptxlab.load(open({str(path)!r}).read()).get_function('k')(1, 64, [numpy.ones(64)])"
    converse(script, sys.executable, "-c", launch)


def test_an_editor(build):
    with editor() as client:
        assert client.start(SCAN, 17, f"{CHOSEN} && i == 2", build("scan", "-G")) == 17
        assert [each["id"] for each in client.ask("threads")["threads"]] == [client.thread]
        scope = client.ask("scopes", frameId=client.frame["id"])["scopes"][0]["variablesReference"]
        found = {each["name"]: each for each in client.ask("variables", variablesReference=scope)["variables"]}
        members = client.ask("variables", variablesReference=found["range"]["variablesReference"])["variables"]
        assert [(each["name"], each["value"]) for each in members] == [("low", "0"), ("high", "60")]
        assert (client.go("next"), client.value("sum")) == (16, "27")
        assert (client.go("stepBack"), client.value("sum")) == (17, "17")
        assert "no 'nothing'" in client.ask("evaluate", succeeds=False, expression="nothing")
        assert "does not support" in client.ask("restartFrame", succeeds=False)
        place = client.ask("dataBreakpointInfo", name="tile[6]", frameId=client.frame["id"])
        client.ask("setDataBreakpoints", breakpoints=[{"dataId": place["dataId"]}])
        assert (client.go("reverseContinue"), client.value("t")) == (11, "6")
        client.ask("setDataBreakpoints", breakpoints=[])
        assert client.finish(SCAN) == 0 and "out[13] is 67" in client.output
