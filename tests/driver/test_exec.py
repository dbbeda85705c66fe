"""The command, and the driver inside a Python program."""

import json
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import kernels
import pytest
from programs import PTXLAB, execute, succeed

ENDLESS = "AGAIN: add.u32 %r1, %r1, 1; st.volatile.global.u32 [%mine], %r1; bra AGAIN;"
PREAMBLE = """
import ctypes, os, sys, threading, time
from ctypes import byref, c_size_t, c_void_p
cuda = ctypes.CDLL("libcuda.so.1")
context, out = c_void_p(), c_void_p()
assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(byref(context), 0) and not cuda.cuCtxSetCurrent(context)
assert not cuda.cuMemAlloc_v2(byref(out), c_size_t(4))

def launch(ptx, threads=1, pointer=out):
    module, function = c_void_p(), c_void_p()
    assert not cuda.cuModuleLoadData(byref(module), ptx.encode())
    assert not cuda.cuModuleGetFunction(byref(function), module, b"k")
    pointers = (c_void_p * 1)(ctypes.addressof(pointer))
    return cuda.cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, None, pointers, None) or cuda.cuCtxSynchronize()
"""
IMAGE = ".global .texref image;"
BODIES = {"FINE": "mov.u32 %r0, 7;", "ENDLESS": ENDLESS, "REFUSED": "mov.u64 %rd1, image;"}
PREAMBLE += "".join(f"{name} = {kernels.text(body, target='sm_75', top=IMAGE)!r}\n" for name, body in BODIES.items())


def python(script):
    return sys.executable, "-c", PREAMBLE + textwrap.dedent(script)


def ptxlab(*arguments, **options):
    return subprocess.run([*PTXLAB, *arguments], capture_output=True, text=True, **options)


def test_the_summary_counts_all_processes_and_a_fault_spoils_the_status():
    command = python("launch(FINE); launch(FINE, int(sys.argv[1])); print('printed')")
    done = ptxlab("exec", "--", "sh", "-c", '"$@" 1; "$@" 2; true', "sh", *command)
    assert (done.returncode, done.stdout) == (1, "printed\n" * 2)
    summary = done.stderr[done.stderr.index("ptxlab: 4 launches on a100; 1 fault\n") :]
    assert "st.global.u32 [%mine], %r0" in summary and "status was 0" in summary


@pytest.mark.parametrize(
    ("script", "status"),
    [("sys.exit(7)", 7), ("launch(FINE, 2); sys.exit(7)", 7), ("launch(REFUSED, 32)", 2), ("os.abort()", 134)],
)
def test_the_status(script, status):
    assert execute(*python(script)).status == status


def test_a_fault_outlives_a_killed_process():
    outcome = execute("sh", "-c", '"$@"; true', "sh", *python("launch(FINE, 2); os.kill(os.getpid(), 9)"))
    assert (outcome.status, outcome.summary["launches"], outcome.summary["faults"]) == (1, 1, 1)


def test_arguments_input_and_the_environment_reach_the_command(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os; os.environ['OWN'] = 'kept'")
    script = "import os, sys; print(sys.argv[1:], input(), os.environ['OWN'], os.environ['NVCC_APPEND_FLAGS'])"
    variables = {"PYTHONPATH": str(tmp_path), "NVCC_APPEND_FLAGS": "-DX"}
    done = ptxlab("exec", sys.executable, "-c", script, "--json", "$HOME *", input="typed", env=variables)
    assert done.stdout == "['--json', '$HOME *'] typed kept -DX -cudart shared -lineinfo\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--gpu", "h10", "true"], "did you mean 'h100'"),
        (["--gpu", "t4,", "true"], "unknown GPU ''"),
        (["--suppress", "absent", "true"], "cannot read"),
        (["--check", "rase", "true"], "did you mean 'race'"),
        (["--threads", "0", "true"], "--threads"),
        (["--timeout", "nan", "true"], "--timeout"),
        (["no such program"], "cannot run 'no such program'"),
        ([""], "cannot run ''"),
        ([], "Missing argument"),
    ],
)
def test_bad_calls(arguments, complaint):
    done = ptxlab("exec", *arguments)
    assert done.returncode == 2 and complaint in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("gpu", "expected"),
    [
        ("T4", [7, 5, 40, 65536]),
        ("orin", [8, 7, 16, 166912]),
        ("H100", [9, 0, 132, 232448]),
        ("RTX 5090", [12, 0, 170, 101376]),
        ("sm_103a", [10, 3, 148, 232448]),
    ],
)
def test_the_chosen_gpu_is_the_visible_one(gpu, expected):
    script = """
    value = ctypes.c_int()
    print([cuda.cuDeviceGetAttribute(byref(value), number, 0) or value.value for number in (75, 76, 16, 97)])
    assert not cuda.cuDeviceGetCount(byref(value)) and value.value == 1
    """
    outcome = succeed(*python(script), options=["--gpu", "l4", "--gpu", gpu], CUDA_VISIBLE_DEVICES="1")
    assert json.loads(outcome.output) == expected


def test_a_timeout():
    outcome = execute(*python("assert launch(ENDLESS) == 702"), options=["--timeout", "0.3"])
    assert (outcome.summary["command_status"], outcome.status) == (0, 1) and "Timeout" in outcome.reports[0]


@pytest.mark.parametrize("has_begun", [0.03, 0.5], ids=["in the launch", "in the wait"])
def test_ctrl_c_raises_in_the_program(has_begun):
    script = f"""
    launch(FINE)
    threading.Timer({has_begun}, os.kill, (os.getpid(), 2)).start()
    try:
        launch(ENDLESS)
    except KeyboardInterrupt:
        print("interrupted")
    """
    assert succeed(*python(script)).output == "interrupted\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_command_and_the_summary_still_comes(number):
    command = [
        *PTXLAB,
        "exec",
        "--",
        *python("import signal; signal.signal(2, signal.SIG_DFL); launch(FINE); print(flush=True); launch(ENDLESS)"),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert f"ended by signal {number.value}" in process.stderr.read()
    assert process.returncode == 128 + number


def test_calls_during_and_after_the_end_of_python():
    script = """
    class Holder:
        def __del__(self, free=cuda.cuMemFree_v2, out=out, write=os.write):
            write(1, b"freed %d" % free(out))
    sys.holder = Holder()
    ctypes.CDLL(None).__cxa_atexit(cuda.cuCtxDestroy_v2, context, None)
    threading.Thread(target=lambda: cuda.cuCtxSetCurrent(context) or launch(ENDLESS), daemon=True).start()
    time.sleep(0.3)
    """
    outcome = succeed(*python(script))
    assert outcome.output == "freed 0" and outcome.summary["unfinished_launches"] == 1


def test_host_memory_is_open_only_to_a_program_that_asked_for_it():
    script = """
    word = ctypes.c_uint32()
    pointer = c_void_p(ctypes.addressof(word))
    if sys.argv[1:]:
        assert not cuda.cuPointerGetAttribute(byref(c_void_p()), 3, pointer)
    print(launch(FINE, 1, pointer), word.value)
    """
    assert execute(*python(script)).output.endswith("700 0\n")
    outcome = succeed(*python(script), "ask")
    assert outcome.output == "0 7\n" and outcome.summary["weakly_checked_launches"] == 1


def test_a_fault_fails_one_test_of_a_suite(tmp_path):
    tests = "def test_a(): assert not launch(FINE, 2)\ndef test_b(): assert not launch(FINE)"
    (tmp_path / "test_it.py").write_text(PREAMBLE + tests)
    outcome = execute(sys.executable, "-m", "pytest", "-q", cwd=tmp_path)
    assert "1 failed, 1 passed" in outcome.output
    assert [event["test"] for event in outcome.summary["events"]] == ["test_it.py::test_a"]


def test_a_recording_made_under_exec_replays(tmp_path):
    only = [word for pattern in ("add.*f32", "shfl.*", "popc.*", "cvt.rn.f16*") for word in ("--only", pattern)]
    outcome = succeed(*PTXLAB, "conform", "record", "a.ptxrec", *only, cwd=tmp_path)
    assert outcome.summary["launches"] > 10
    assert ptxlab("conform", "replay", "a.ptxrec", cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("name", ["gpuocelot", "cuda", "cudart"])
def test_lib(name):
    path = Path(ptxlab("lib", name).stdout.rstrip("\n"))
    assert path.is_absolute() and path.is_file() and path.name.startswith(f"lib{name}.so")
    assert json.loads(ptxlab("lib", name, "--json").stdout)["path"] == str(path)
