#include <cstdio>
struct Range { int low, high; };
__device__ int bias = 3;
__device__ int clamp(int v, Range range) {
    return v > range.high ? range.high : v;
}
__global__ void scan(const int *in, int *out, Range range, float scale) {
    __shared__ int tile[8];
    int pair[2] = {1, 2};
    int t = threadIdx.x;
    tile[t] = in[blockIdx.x * 8 + t];
    __syncthreads();
    if (t == 0)
        printf("block %d\n", blockIdx.x);
    int sum = 0;
    for (int i = 0; i <= t; i++)
        sum += tile[i];
    if (sum < 0)
        sum = 0;
    atomicAdd(&out[blockIdx.x * 8 + t], clamp(sum, range) + int(pair[t & 1] * scale) + bias);
}
__global__ void unused(int *out) {
    *out = 1;
}
__global__ void clash(int *out) {
    int mine = threadIdx.x;
    *out = mine;
}
int main(int count, char **arguments) {
    int *in, *out;
    cudaMallocManaged(&in, 64), cudaMallocManaged(&out, 64);
    for (int i = 0; i < 16; i++) in[i] = i, out[i] = 0;
    char bug = count > 1 ? *arguments[1] : 0;
    if (bug == 'r') clash<<<1, 64>>>(out);
    scan<<<bug == 'o' ? 3 : 2, 8>>>(in, out, Range{0, 60}, 2.f);
    cudaDeviceSynchronize();
    printf("out[13] is %d\n", out[13]);
}
