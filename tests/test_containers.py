"""PTX out of what NVIDIA's tools build. Every input is built here, and what comes out is run."""

import contextlib
import ctypes
import functools
import random
import shutil
import struct
import subprocess
import warnings

import numpy as np
import pytest
from kernels import text

import ptxlab
from ptxlab._containers import DamagedImage, NoPtx, WrongGpu, extract_ptx, is_text, read_image
from ptxlab._ptx.linker import link, undefined

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="nvcc needs a host compiler")

MAIN = """
#ifdef __CUDA_ARCH__
#define ARCH __CUDA_ARCH__
#else
#define ARCH 0
#endif
__device__ int table[4] = {1, 2, 3, 4};
__device__ int *third = &table[2];
__constant__ float halves[2] = {1.5f, 2.5f};
extern __device__ int seven;
extern __device__ int twice(int);
static __device__ __noinline__ int helper(int x) { return x + table[1]; }
extern "C" __global__ void k(int *out) { out[0] = twice(helper(*third)) + seven + halves[1]; out[1] = ARCH; }
"""
OTHER = """
__device__ int seven = 7;
static __device__ __noinline__ int doubled(int x) { return 2 * x; }
__device__ int twice(int x) { return doubled(x); }
"""
ANSWER = 2 * (3 + 2) + 7 + 2
RUNTIME = """
void *registered;
void **__cudaRegisterFatBinary(void *wrapper) { registered = wrapper; return &registered; }
""" + "".join(
    f"void __cuda{name}(void) {{}}\n"
    for name in "RegisterFatBinaryEnd UnregisterFatBinary RegisterFunction RegisterVar InitModule "
    "PopCallConfiguration GetKernel LaunchKernel".split()
)
SOURCES = {
    "main.cu": MAIN,
    "other.cu": OTHER,
    "whole.cu": OTHER + MAIN.replace("extern __device__ int seven;", ""),
    "extra.cu": 'extern "C" __global__ void extra() {}',
    "nested.cu": '__global__ void child() {}\nextern "C" __global__ void parent() { child<<<1, 1>>>(); }',
    "runtime.c": RUNTIME,
    "split.ptx": ".version 7.0\n.target sm_80\n.address_size 64\n.global\n.b32 x;\n.entry k() { ret; }\n",
}
SEVERAL = (
    "-gencode arch=compute_80,code=[sm_80,compute_80] -gencode arch=compute_90a,code=[sm_90a,compute_90a] "
    "-gencode arch=compute_100f,code=compute_100f"
)
CUBIN = "-arch=sm_80 -cubin -lineinfo whole.cu"
MACHINE_CODE = "-gencode arch=compute_80,code=sm_80"


@pytest.fixture(scope="module")
def nvcc(ptxas, tmp_path_factory):
    """Runs nvcc once for each command line, and gives the path of its output."""
    folder = tmp_path_factory.mktemp("containers")
    for name, source in SOURCES.items():
        (folder / name).write_text(source)

    @functools.cache
    def build(options, suffix=".bin"):
        output = folder / f"{build.cache_info().misses}{suffix}"
        command = [ptxas.with_name("nvcc"), *options.split(), f"-L{ptxas.parents[1] / 'lib'}", "-o", output]
        subprocess.run(command, cwd=folder, check=True)
        return output

    return build


def run(image, sm=80):
    """The kernel's answer, and the architecture that it was compiled for."""
    out = np.zeros(2, np.int32)
    with warnings.catch_warnings(action="ignore", category=ptxlab.InvalidPtxWarning):  # Linked text is out of order.
        ptxlab.load(link(extract_ptx(image, sm)), gpu=f"sm_{sm}").get_function("k")(1, 1, (out,))
    return out.tolist()


def through_memory(image):
    buffer = ctypes.create_string_buffer(image + b"whatever follows")
    return read_image(ctypes.addressof(buffer))


def registered_by(library):
    """The image that a shared library built by nvcc hands to `__cudaRegisterFatBinary`."""
    return read_image(ctypes.c_void_p.in_dll(ctypes.CDLL(str(library)), "registered").value)


def test_text_gives_itself():
    source = "// é\n" + text("")
    assert through_memory(source.encode() + b"\0") == source.encode()
    assert is_text(source.encode())
    assert extract_ptx(source.encode() + b"\0\0", 75) == [source]


@pytest.mark.parametrize(
    "options",
    [
        CUBIN,
        "-arch=sm_80 -cubin -G whole.cu",
        *(f"-arch=sm_80 -fatbin --compress-mode={mode} whole.cu" for mode in ("none", "speed", "balance", "size")),
        f"{MACHINE_CODE} -fatbin -lineinfo -Xfatbin -compress-all whole.cu",
    ],
)
def test_cubins_and_fatbins(nvcc, options):
    image = nvcc(options).read_bytes()
    assert not is_text(image)
    assert through_memory(image) == image
    assert run(image) == run(image, 86) == [ANSWER, 800]


@pytest.mark.parametrize("options", ["", "--concat", "--concat -lineinfo -rdc=true -Xfatbin -ident=whole.cu"])
def test_each_gpu_gets_its_best_entry(nvcc, options):
    image = nvcc(f"{SEVERAL} -fatbin {options} whole.cu").read_bytes()
    assert [run(image, sm)[1] for sm in (80, 89, 90, 100, 103, 120)] == [800, 800, 900, 1000, 1000, 800]
    with pytest.raises(WrongGpu, match=r"sm_80, sm_90a, sm_100f, .* on sm_75: use `ptxlab exec --gpu sm_80`"):
        extract_ptx(image, 75)


def test_a_cubin_runs_only_in_its_family(nvcc):
    for sm in (75, 90):
        with pytest.raises(WrongGpu, match="--gpu sm_80"):
            extract_ptx(nvcc(CUBIN).read_bytes(), sm)
    specific = nvcc("-arch=sm_100a -cubin -lineinfo whole.cu").read_bytes()
    assert run(specific, 100) == [ANSWER, 1000]
    with pytest.raises(WrongGpu, match="sm_100a"):
        extract_ptx(specific, 103)


def test_embedded_ptx_keeps_its_line_numbers(nvcc):
    original = nvcc("-arch=sm_80 -ptx -lineinfo whole.cu").read_text()
    [embedded] = extract_ptx(nvcc(CUBIN).read_bytes(), 80)
    assert embedded.split("\n").index(".visible .entry k(") == original.split("\n").index(".visible .entry k(")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-arch=sm_80 -cubin whole.cu", "machine code for sm_80 .* `-lineinfo`"),
        (f"{MACHINE_CODE} -fatbin whole.cu", "arch=compute_80,code=compute_80"),
        ("-gencode arch=compute_80,code=lto_80 -rdc=true -fatbin whole.cu", "LTO-IR"),
        ("-arch=sm_80 -cubin -lineinfo split.ptx", "write each declaration on one line"),
    ],
)
def test_code_without_its_ptx_is_refused(nvcc, options, message):
    with pytest.raises(NoPtx, match=message):
        extract_ptx(nvcc(options).read_bytes(), 80)


def test_objects_libraries_and_linked_cubins(nvcc):
    main, other = (nvcc(f"-arch=sm_80 -dc -lineinfo {name}.cu", ".o") for name in ("main", "other"))
    assert undefined(*extract_ptx(main.read_bytes(), 80)) == ["_Z5twicei", "seven"]
    assert run(nvcc(f"-lib {main} {other}", ".a").read_bytes()) == [ANSWER, 800]
    assert run(nvcc(f"-arch=sm_80 -dlink -cubin {main} {other}").read_bytes()) == [ANSWER, 800]
    extra = nvcc("-arch=sm_80 -dc extra.cu", ".o")
    with pytest.raises(NoPtx, match="not for the kernel 'extra'"):
        extract_ptx(nvcc(f"-arch=sm_80 -dlink -cubin {main} {other} {extra}").read_bytes(), 80)


def test_images_without_the_users_code_are_empty(nvcc, ptxas):
    host_only = nvcc("-c runtime.c", ".o")
    stub = nvcc(f"-arch=sm_80 -dlink -fatbin {host_only}")
    for path in (host_only, stub, ptxas.parents[1] / "lib/libcudadevrt.a"):
        assert extract_ptx(path.read_bytes(), 80) == extract_ptx(path.read_bytes(), 90) == []
    assert extract_ptx(struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 0), 80) == []


def test_the_device_runtime_is_left_undefined(nvcc):
    nested = nvcc("-arch=sm_80 -dc -lineinfo nested.cu", ".o")
    [unit] = extract_ptx(nvcc(f"-arch=sm_80 -dlink -cubin {nested} -lcudadevrt").read_bytes(), 80)
    assert any("LaunchDevice" in name for name in undefined(unit))


@pytest.mark.parametrize(
    "options",
    [
        "-arch=sm_80 --no-device-link whole.cu",
        "-arch=sm_80 -rdc=true main.cu other.cu",
        f"{MACHINE_CODE} -rdc=true -lineinfo main.cu other.cu",
    ],
)
def test_what_a_program_registers(nvcc, options):
    library = nvcc(f"-shared -Xcompiler -fPIC -Xlinker -Bsymbolic {options} runtime.c", ".so")
    assert run(registered_by(library)) == [ANSWER, 800]


def test_a_wrapper_gives_its_linked_fatbin_if_an_input_has_no_ptx(nvcc):
    options = (f"{MACHINE_CODE} -fatbin -lineinfo -Xfatbin -compress-all", f"{MACHINE_CODE} -fatbin")
    linked, source = (ctypes.create_string_buffer(nvcc(f"{each} whole.cu").read_bytes()) for each in options)
    inputs = (ctypes.c_void_p * 2)(ctypes.addressof(source), None)
    wrapper = struct.pack("<IIQQ", 0x466243B1, 2, ctypes.addressof(linked), ctypes.addressof(inputs))
    assert run(through_memory(wrapper)) == [ANSWER, 800]


@pytest.mark.parametrize("image", [b"", b"\0", b"\x01\x02\x03", b"\x7fELF", b"!<arch>\nshort", b"\xb1CbF\x01\0\0\0"])
def test_bytes_that_are_no_image(image):
    with pytest.raises(DamagedImage, match="build it again"):
        extract_ptx(image, 80)


def test_pointers_that_lead_to_no_image():
    with pytest.raises(DamagedImage, match="null"):
        through_memory(struct.pack("<IIQQ", 0x466243B1, 1, 0, 0))
    with pytest.raises(DamagedImage, match="claims"):
        through_memory(struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 1 << 60))


@pytest.mark.parametrize(
    "options",
    [
        CUBIN,
        "-arch=sm_80 -fatbin --compress-mode=speed whole.cu",
        f"{MACHINE_CODE} -fatbin -lineinfo -Xfatbin -compress-all whole.cu",
        f"{SEVERAL} -fatbin --concat whole.cu",
        "-arch=sm_80 -lib whole.cu",
    ],
)
def test_damage_gives_only_our_errors(nvcc, options):
    image, generator = nvcc(options).read_bytes(), random.Random(0)
    for size in generator.sample(range(16, len(image) - 256), 100):
        with pytest.raises(DamagedImage):
            extract_ptx(image[:size], 80)
    for _ in range(1000):
        changed = bytearray(image)
        for _ in range(generator.choice([1, 4, 32])):
            # Headers are near the two ends.
            at = generator.randrange(generator.choice([128, 2048, len(image)])) % len(image)
            changed[generator.choice([at, ~at])] = generator.choice([0, 255, generator.randrange(256)])
        with contextlib.suppress(DamagedImage, NoPtx, WrongGpu):
            extract_ptx(bytes(changed), 80)
