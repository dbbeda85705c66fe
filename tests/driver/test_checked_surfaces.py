"""The init check on surfaces, which only a driver makes."""

from programs import execute, succeed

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
