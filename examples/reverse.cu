__global__ void reverse(int *data) {
    __shared__ int tile[64];
    int i = threadIdx.x;
    tile[i] = data[i];
    data[i] = tile[63 - i];
}
