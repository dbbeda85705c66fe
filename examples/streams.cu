// The second stream forgets to wait for the first.
#include <cstdio>

__global__ void produce(int *value) { *value = 21; }
__global__ void consume(int *value) { *value *= 2; }

int main() {
    int *value;
    cudaStream_t first, second;
    cudaMallocManaged(&value, sizeof(int));
    cudaStreamCreate(&first);
    cudaStreamCreate(&second);
    *value = 0;
    produce<<<1, 1, 0, first>>>(value);
    consume<<<1, 1, 0, second>>>(value);
    cudaDeviceSynchronize();
    printf("%d\n", *value);
}
