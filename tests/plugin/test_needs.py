import subprocess
import sys

import pytest


def one_test(marker, fixtures, body="pass"):
    return f"@pytest.mark.ptxlab({marker})\ndef test({fixtures}): {body}"


@pytest.mark.parametrize(
    ("marker", "outcomes"),
    [
        ("ptx='9.0'", ["needs PTX 9.0, and toolkit 12.4 has 8.4", "passed", "passed"]),
        (
            "ptx='10.0'",
            ["needs PTX 10.0, and toolkit 12.4 has 8.4", "needs PTX 10.0, and toolkit 13.3 has 9.3", "passed"],
        ),
        ("target='sm_100'", ["needs sm_100 or higher, which toolkit 12.4 lacks", "passed", "passed"]),
        (
            "target='==sm_70'",
            ["passed", "needs sm_70, which toolkit 13.3 lacks", "needs sm_70, which toolkit 14.0 lacks"],
        ),
        (
            "target='sm_100f'",
            ["needs sm_100f, which toolkit 12.4 lacks", "passed", "needs sm_100f, which toolkit 14.0 lacks"],
        ),
        ("target=['sm_90a', 'sm_100a']", ["passed"] * 3),
        (
            "form='red.add.noftz.f32'",
            [
                *(
                    f"needs red.add.noftz.f32 from PTX 9.4, and toolkit {each}"
                    for each in ("12.4 has 8.4", "13.3 has 9.3")
                ),
                "passed",
            ],
        ),
        *(
            (f"{name}=True", [f"needs {tool}, which toolkit {each} lacks" for each in ("12.4", "13.3", "14.0")])
            for name, tool in (("tileiras", "tileiras"), ("disassembler", "tileirdisasm"), ("nvrtc", "nvrtc"))
        ),
        ("hardware=True", ["needs real hardware: use --ptxlab-device=cuda"] * 3),
    ],
)
def test_a_need_lifts_when_the_toolkit_has_it(run, marker, outcomes):
    result = run("--ptxlab-toolkit=12.4,13.3,14.0", one_test(marker, "toolkit"))
    assert (list(result.tests.values()), result.ret) == (outcomes, 0)


@pytest.mark.parametrize(
    ("marker", "outcomes"),
    [
        ("target='sm_80'", ["needs sm_80 or higher, and the GPU is sm_75", "sm_90", "sm_103"]),
        ("target='sm_90a'", ["needs sm_90a, and the GPU is sm_75", "sm_90a", "needs sm_90a, and the GPU is sm_103"]),
        ("target='sm_100f'", ["needs sm_100f, and the GPU is sm_75", "needs sm_100f, and the GPU is sm_90", "sm_103f"]),
        ("form='redux.sync.add.u32'", ["needs redux.sync.add.u32, and the GPU is sm_75", "sm_90", "sm_103"]),
        ("form='multimem.st.b32'", ["needs multimem.st.b32, which the emulator does not run yet"] * 3),
    ],
)
def test_needs_of_the_gpu(run, marker, outcomes):
    result = run("--ptxlab-gpu=sm_75,h100,sm_103", one_test(marker, "gpu", "pytest.xfail(gpu.target)"))
    assert [result.tests[f"test[{gpu}]"] for gpu in ("sm_75", "h100", "sm_103")] == outcomes


def test_by_default_the_gpu_is_one_that_meets_the_needs(run):
    source = """
@pytest.fixture(scope="module")
def target(gpu, toolkit):
    return gpu.target, toolkit.target

TARGETS = [pytest.param(each, marks=pytest.mark.ptxlab(target=each)) for each in ("sm_90a", "sm_120", "sm_80")]

@pytest.mark.parametrize("wanted", TARGETS)
def test(target, wanted, gpu):
    assert target == (wanted, wanted)
    gpu.load(f".version 9.0 .target {wanted}")
"""
    run("--ptxlab-toolkit=13.3", source).assert_outcomes(passed=3)


def test_host_side_tests_run_where_the_device_cannot(run):
    source = (
        "pytestmark = pytest.mark.ptxlab(target='sm_90')\ndef test_a(toolkit): pass\ndef test_b(toolkit, gpu): pass"
    )
    assert run("--ptxlab-gpu=t4", source).tests == {
        "test_a": "passed",
        "test_b[t4]": "needs sm_90 or higher, and the GPU is sm_75",
    }


def test_a_toolkit_and_a_gpu_of_different_ages(run):
    result = run(
        "--ptxlab-toolkit=12.4,13.3 --ptxlab-gpu=sm_70,sm_120", "def test(gpu, toolkit): pytest.xfail(toolkit.target)"
    )
    assert result.tests == {
        "test[12.4-sm_70]": "sm_70",
        "test[12.4-sm_120]": "sm_90",
        "test[13.3-sm_70]": "needs a toolkit for sm_70, which 13.3 is not",
        "test[13.3-sm_120]": "sm_120",
    }


def test_with_no_toolkit_at_all(run):
    run.tools.clear()
    result = run("", "def test_a(toolkit): pass\ndef test_b(gpu): pass")
    assert result.tests == {"test_a": "needs a toolkit: run `ptxlab toolkit install`", "test_b": "passed"}


@pytest.mark.parametrize(
    ("marker", "complaint"),
    [
        ("", "names none of"),
        ("'sm_80'", "keywords only"),
        ("tagret='sm_80'", "did you mean 'target'"),
        ("target='80'", "not a target"),
        *((f"target={each!r}", "there is no target") for each in ("sm_80a", "sm_91", "sm_900")),
        ("target=[]", "a string or a list"),
        ("ptx=8.0", "in quotes"),
        ("ptx='12.8'", "there is no PTX 12.8"),
        ("form='tanh.aprox.f32'", "did you mean '.approx'"),
        ("bytecode='9.4'", "there is no bytecode 9.4"),
        ("hardware='yes'", "True or False"),
        ("target='==sm_80', form='wgmma.fence.sync.aligned'", "no target meets"),
    ],
)
def test_a_malformed_need_is_an_error(run, marker, complaint):
    result = run("", "@pytest.mark.skip\n" + one_test(marker, ""))
    result.assert_outcomes(errors=1)
    assert complaint in result.text


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--ptxlab-toolkit=12.8", "toolkit install 12.8"),
        ("--ptxlab-toolkit=", "not a toolkit's release"),
        ("--ptxlab-gpu=h1000", "did you mean 'h100'"),
        ("--ptxlab-bytecode=new", "not a version"),
        ("--ptxlab-require=gpu", "takes host, assembler, device"),
        ("-o ptxlab_skips=12.9=3", "for each PTX ceiling"),
    ],
)
def test_a_wrong_selection_stops_the_run(run, line, complaint):
    result = run(line, "def test(): pass")
    assert (result.ret, complaint in result.text) == (pytest.ExitCode.USAGE_ERROR, True)


def test_a_projects_own_fixtures_are_left_alone(run):
    source = "@pytest.fixture\ndef gpu(): return 1\n@pytest.fixture\ndef toolkit(): return 2\n"
    source += "def test(gpu, toolkit): assert gpu + toolkit == 3"
    result = run("--ptxlab-gpu=t4,a100", source)
    assert (result.tests, result.report["tiers"]["host"]["ran"]) == ({"test": "passed"}, 1)


def test_a_suite_that_does_not_use_it_loads_and_prints_nothing(pytester, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    pytester.makepyfile("import sys\ndef test(): print(*sorted(name for name in sys.modules if 'ptxlab' in name))")
    lines = subprocess.run([sys.executable, "-m", "pytest", "-qs"], capture_output=True, text=True).stdout.splitlines()
    loaded = {name.rpartition(".")[2] for name in lines[0].split()}
    assert loaded == {
        "ptxlab",
        "_errors",
        "_files",
        "_reading",
        "_testing",
        "plugin",
        "options",
        "ledger",
        "golden_files",
        "summary",
    }
    assert not any("ptxlab" in line for line in lines[1:])


def test_a_parameter_for_our_fixture_is_an_error(run):
    result = run("", "@pytest.mark.parametrize('gpu', ['h100'], indirect=True)\ndef test(gpu): pass")
    result.assert_outcomes(errors=1)
    assert "gpu takes no parameter" in result.text


def test_repeated_options_add_up(run):
    result = run(
        "--ptxlab-gpu=t4 --ptxlab-gpu=h100 --ptxlab-require=host --ptxlab-require=device", "def test(gpu): pass"
    )
    assert (list(result.tests), result.report["problems"]) == (
        ["test[h100]", "test[t4]"],
        ["no test of the host tier ran"],
    )
