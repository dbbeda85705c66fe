"""libgpuocelot, from C and from Python."""

import shutil
import subprocess
import sys

import kernels
import pytest

from ptxlab._driver.native import FOLDER

LIBRARY = FOLDER / "libgpuocelot.so"
CALLER = r"""
#include <stdio.h>
void ptx_run(const char *, int, void **, int, int, int, int, int, int, int);
int main(int count, char **text) {
    int out[6] = {0};
    void *arguments[] = {out, (void *)-5L};
    for (int round = 0; round < 2; round++) ptx_run(text[1], 2, arguments, 3, 1, 1, 2, 1, 1, 16);
    printf("%d %d", out[0], out[5]);
}
"""
WORKS = """
ld.param.s32 %r1, [n]; atom.global.add.u32 %r2, [calls], 1; st.shared.u32 [dynamic + 12], %r2;
mad.lo.s32 %r0, %r1, %size, %t; setp.ge.u32 %p0, %r2, 6; @%p0 trap;
"""


def text(body):
    top = ".global .u32 calls; .extern .shared .align 4 .b8 dynamic[];"
    return kernels.text(body, parameters=", .param .s32 n", top=top, target="sm_35", version="7.5")


@pytest.fixture(scope="module")
def from_c(tmp_path_factory):
    """With a copy of the library that lies outside the package."""
    folder = tmp_path_factory.mktemp("caller")
    (folder / "caller.c").write_text(CALLER)
    subprocess.run(["cc", "caller.c", shutil.copy(LIBRARY, folder), f"-Wl,-rpath,{folder}"], cwd=folder, check=True)
    return lambda ptx: subprocess.run([folder / "a.out", ptx], capture_output=True, text=True)


def test_blocks_come_first_and_each_call_has_fresh_variables(from_c):
    done = from_c(text(WORKS))
    assert (done.returncode, done.stdout, done.stderr) == (0, "-15 -10", "")


def test_what_ptxas_refuses_runs_with_one_warning(from_c):
    done = from_c(text(WORKS.replace("%size", "%ntid.x")))
    assert (done.returncode, done.stdout, done.stderr.count("ptxas would refuse")) == (0, "-15 -10", 1)


@pytest.mark.parametrize(
    ("ptx", "report"),
    [
        (text("ld.global.u32 %r0, [%out + 0x400000000000];"), "a wild pointer"),
        (text("mov.u64 %rd0, 0; st.global.u32 [%rd0], %r0;"), "a null pointer"),
        (text("ld.global.u32 %r0, [%out + 2];"), "which is not a multiple of 4\n"),
        (text("frob;"), "frob"),
        (kernels.text("", target="sm_35"), "takes 1 arguments"),
    ],
)
def test_a_failure_ends_a_c_program_with_a_report(from_c, ptx, report):
    done = from_c(ptx)
    assert (done.returncode, done.stdout) == (1, "") and report in done.stderr


def test_a_caller_that_swallows_a_fault_carries_on_but_fails_at_the_end():
    script = """if True:
        import ctypes, sys
        out = (ctypes.c_int * 6)()
        for pointer in (8, ctypes.addressof(out)):
            arguments = (ctypes.c_void_p * 2)(pointer, 1)
            try:
                ctypes.CDLL(sys.argv[1]).ptx_run(sys.argv[2].encode(), 2, arguments, 3, 1, 1, 2, 1, 1, 16)
            except Exception as error:
                print(error)
        print(list(out))
    """
    done = subprocess.run([sys.executable, "-c", script, LIBRARY, text(WORKS)], capture_output=True, text=True)
    assert "st.global.u32 [%mine]" in done.stdout and done.stdout.endswith("[3, 4, 5, 6, 7, 8]\n")
    assert done.returncode == 1 and "1 of this process's calls of ptx_run failed" in done.stderr
