"""A modifier that is spelt like an opcode, such as the `.trap` of a surface access, does not act like one."""

import pytest
from kernels import run
from programs import execute, succeed

import ptxlab

INIT = {"checks": ["init"]}
_ROUND_TRIP = """
__global__ void put(cudaSurfaceObject_t surface) { surf1Dwrite(7, surface, 0); }
__global__ void get(cudaSurfaceObject_t surface, int *out) { *out = surf1Dread<int>(surface, 0); }
int main() {
    cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
    cudaResourceDesc resource = {};
    cudaMallocArray(&resource.res.array.array, &format, 4, 0, cudaArraySurfaceLoadStore);
    cudaSurfaceObject_t surface;
    cudaCreateSurfaceObject(&surface, &resource);
    int *out;
    cudaMallocManaged(&out, sizeof *out);
    put<<<1, 1>>>(surface);
    get<<<1, 1>>>(surface, out);
    return cudaDeviceSynchronize() || *out != 7;
}
"""


def test_what_a_surface_load_gives_is_defined(tmp_path):
    (tmp_path / "trip.cu").write_text(_ROUND_TRIP)
    succeed("nvcc", "trip.cu", cwd=tmp_path)
    outcome = execute("./a.out", options=("--gpu", "t4", "--check", "init"), cwd=tmp_path)
    assert (outcome.status, outcome.reports) == (0, [])


@pytest.mark.parametrize("mode", ["trap", "clamp", "zero"])
@pytest.mark.parametrize("store", ["sust.b.1d.b32.{} {}, {{%r9}};", "sured.b.add.1d.u32.{} {}, %r9;"])
def test_an_undefined_value_that_goes_to_a_surface(store, mode):
    """The hazard goes before the fault for the handle."""
    with pytest.raises(ptxlab.Hazard, match="is stored to global memory: it comes from register %r9"):
        run("mov.u64 %rd1, 7;" + store.format(mode, "[%rd1, {%t}]"), device=INIT)


def test_the_high_bits_of_a_video_comparison_reach_its_low_ones():
    body = "shl.b32 %r1, %r9, 16; vset.u32.u32.ne.add %r2, %r1, %t, %t; and.b32 %r0, %r2, 1;"
    with pytest.raises(ptxlab.Hazard, match="%r9"):
        run(body, device=INIT)
