"""The handler cache, as separate processes meet it."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from kernels import text

SCRIPT = f"""import os, pathlib, numpy, ptxlab
from ptxlab._lanes import llvm
compiled, compile_object = [], llvm.compile_object
llvm.compile_object = lambda *args, **options: compiled.append(1) or compile_object(*args, **options)
if os.environ.get("DIE_IN_MID_WRITE"):
    write = pathlib.Path.write_bytes
    pathlib.Path.write_bytes = lambda path, data: (write(path, data[:100]), os.kill(os.getpid(), 9))
out = numpy.zeros(4, "u4")
ptxlab.load({text("mul.lo.u32 %r0, %t, %t;")!r}).get_function("k")(1, 4, (out,))
assert out.tolist() == [0, 1, 4, 9]
print(len(compiled))
"""


def start(folder, **variables):
    own = "PTXLAB_CACHE_DIR", "XDG_CACHE_HOME", "PTXLAB_TIER"
    environment = {name: value for name, value in os.environ.items() if name not in own}
    environment |= {"PTXLAB_CACHE_DIR": str(folder)} if folder else {}
    return subprocess.Popen([sys.executable, "-c", SCRIPT], env=environment | variables, stdout=subprocess.PIPE)


def compilations(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return int(output)


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_concurrent_processes_fill_it_for_the_next(tmp_path):
    assert max(map(compilations, [start(tmp_path) for _ in range(4)])) > 0
    assert compilations(start(tmp_path)) == 0
    assert not any(path.suffix for path in entries(tmp_path))


def test_damaged_entries_are_made_again(tmp_path):
    compilations(start(tmp_path))
    empty, cut, flipped, swapped, intact, *_ = entries(tmp_path)
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-9])
    data = bytearray(flipped.read_bytes())
    data[len(data) // 2] ^= 1
    flipped.write_bytes(data)
    swapped.write_bytes(intact.read_bytes())
    assert compilations(start(tmp_path)) == 4
    assert compilations(start(tmp_path)) == 0


def test_a_fused_kernel_is_kept(tmp_path):
    compilations(start(tmp_path))
    assert compilations(start(tmp_path, PTXLAB_TIER="2")) > 0
    assert compilations(start(tmp_path, PTXLAB_TIER="2")) == 0
    kept = max(tmp_path.glob("*/*/kernels/*"), key=lambda path: path.stat().st_size)
    kept.write_bytes(kept.read_bytes()[:-9])
    assert compilations(start(tmp_path, PTXLAB_TIER="2")) == 1


def test_the_kernels_that_were_last_used_longest_ago_make_room(tmp_path):
    compilations(start(tmp_path))
    (folder := entries(tmp_path)[0].parent / "kernels").mkdir()
    for name, age in (("old", 200), ("recent", 100)):
        with (folder / name).open("wb") as file:
            file.truncate(200 << 20)
        os.utime(folder / name, (0, time.time() - age))
    compilations(start(tmp_path, PTXLAB_TIER="2"))
    assert not (folder / "old").exists() and (folder / "recent").exists()


def test_a_kill_in_mid_write(tmp_path):
    victim = start(tmp_path, DIE_IN_MID_WRITE="1")
    victim.communicate()
    assert victim.returncode == -9 and len(entries(tmp_path)) == 1
    assert compilations(start(tmp_path)) > 0
    assert compilations(start(tmp_path)) == 0


def test_a_home_that_cannot_be_written(tmp_path):
    # Permissions do not stop root, but a file in place of a folder stops everyone.
    (tmp_path / "home").touch()
    assert compilations(start(None, HOME=str(tmp_path / "home"))) > 0


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names an x86 processor")
def test_another_processor_gets_its_own_entries_and_long_unused_ones_go(tmp_path):
    stale = tmp_path / "handlers" / ("0" * 24)
    stale.mkdir(parents=True)
    os.utime(stale, (0, time.time() - 40 * 86400))
    count = compilations(start(tmp_path, PTXLAB_CPU="x86-64-v2"))
    assert not stale.exists()
    assert compilations(start(tmp_path, PTXLAB_CPU="x86-64")) == count
    assert compilations(start(tmp_path, PTXLAB_CPU="x86-64-v2")) == 0


def test_handlers_load_when_free_pages_are_far_apart():
    """In a process that has run for long, two sections of one handler may otherwise land beyond each other's reach."""
    script = """if True:
        import ctypes, mmap
        from kernels import run
        run("")
        libc, gap = ctypes.CDLL(None), 3 << 30
        libc.mmap.restype = ctypes.c_size_t
        def reserve(size):
            return libc.mmap(None, ctypes.c_size_t(size), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, None)
        start = reserve(64 * gap)
        while reserve(mmap.PAGESIZE) > start:
            pass
        for index in range(64):
            libc.munmap(ctypes.c_size_t(start + index * gap), ctypes.c_size_t(mmap.PAGESIZE))
        assert run("mov.u32 %r0, %laneid; brev.b32 %r0, %r0; popc.b32 %r0, %r0;") == [n.bit_count() for n in range(32)]
    """
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, check=True)


def test_a_bound_function_is_kept_by_the_text_of_its_module(tmp_path):
    script = """if True:
        import sys
        from kernels import run
        from ptxlab._validate.binder import Binder
        bound, bind = [], Binder.bind
        Binder.bind = lambda self: bound.append(1) or bind(self)
        top = f'''.global .u32 table[2] = {{5, {sys.argv[1]}}};
        .func (.param .u32 r) second() {{ .reg .u32 x; ld.global.u32 x, [table + 4]; st.param.u32 [r], x; }}'''
        body = ".param .u32 r; call (r), second; ld.param.u32 %r0, [r];" + "add.u32 %r0, %r0, 1;" * 20
        print(*run(body, 1, top=top), len(bound))
    """

    def outcome(value):
        command, variables = [sys.executable, "-c", script, value], os.environ | {"PTXLAB_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output(command, cwd=Path(__file__).parent, env=variables, text=True).split()

    assert [outcome("7"), outcome("7"), outcome("8")] == [["27", "2"], ["27", "0"], ["28", "2"]]
