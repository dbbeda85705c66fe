// ptxlab exec -- sh -c 'nvcc examples/program.cu && ./a.out'
#include <cstdio>

#include "saxpy.cu"

int main() {
    const int n = 1000;
    float *x, *y;
    cudaMallocManaged(&x, n * sizeof(float));
    cudaMallocManaged(&y, n * sizeof(float));
    for (int i = 0; i < n; i++) x[i] = i, y[i] = 1;
    saxpy<<<4, 256>>>(n, 2, x, y);
    cudaError_t error = cudaDeviceSynchronize();
    printf("y[999] = %g (%s)\n", y[999], cudaGetErrorString(error));
    return error || y[999] != 1999;
}
