// With an argument, that kernel has its bug. `// <- NAME` marks the line at which its NaN is born.
#include <cstring>
#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda::wmma;

__device__ float warp_sum(float v) {
    for (int step = 16; step; step /= 2) v += __shfl_xor_sync(~0u, v, step);
    return v;
}

__global__ void softmax(float *out, bool bug) {
    float x = threadIdx.x < 20 ? 5.f * threadIdx.x : -INFINITY, top = x;
    for (int step = 16; step; step /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, step));
    float power = __expf(bug ? x : x - top);
    float sum = warp_sum(power);
    out[threadIdx.x] = power / sum; // <- softmax
}

__global__ void layer_norm(float *out, float x, bool bug) {
    __shared__ float scale;
    float mean = warp_sum(x) / 32;
    float variance = bug ? warp_sum(x * x) / 32 - mean * mean - 1 : warp_sum((x - mean) * (x - mean)) / 32;
    if (!threadIdx.x) scale = rsqrtf(variance + 1e-5f); // <- layer_norm
    __syncthreads();
    out[threadIdx.x] = (x - mean) * scale;
}

__global__ void attention(float *out, bool bug) {
    __shared__ __align__(32) half q[256], p[256];
    __shared__ __align__(32) float scores[256];
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, float> c;
    for (int i = threadIdx.x; i < 256; i += 32) q[i] = 100;
    __syncwarp();
    load_matrix_sync(a, q, 16), load_matrix_sync(b, q, 16), fill_fragment(c, 0), mma_sync(c, a, b, c);
    store_matrix_sync(scores, c, 16, mem_row_major);
    __syncwarp();
    for (int i = threadIdx.x; i < 256; i += 32) {
        half score = __float2half(scores[i] * (bug ? 1 : .25f)), top = __float2half(scores[0] * (bug ? 1 : .25f));
        p[i] = hexp(score - top); // <- attention
    }
    __syncwarp();
    load_matrix_sync(a, p, 16), fill_fragment(c, 0), mma_sync(c, a, b, c);
    store_matrix_sync(out, c, 16, mem_row_major);
}

__global__ void on_purpose(float *out, float zero, float given) {
    float ratio = zero / (threadIdx.x * zero);
    out[0] = ratio == ratio ? ratio : 0, out[1] = NAN, out[2] = given * 2, out[3] = fmaxf(ratio, 1), out[4] = 1 / zero;
}

int main(int count, char **arguments) {
    auto has_bug = [&](const char *name) { return count > 1 && !strcmp(arguments[1], name); };
    float *out;
    cudaMalloc(&out, 1024);
    softmax<<<1, 32>>>(out, has_bug("softmax"));
    layer_norm<<<1, 32>>>(out, 3, has_bug("layer_norm"));
    attention<<<1, 32>>>(out, has_bug("attention"));
    on_purpose<<<1, 1>>>(out, 0, NAN);
    return cudaFree(out);
}
