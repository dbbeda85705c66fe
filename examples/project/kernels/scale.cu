extern "C" __global__ void scale(float *x, float factor) {
    x[threadIdx.x] *= factor;
}

extern "C" __global__ void soften(float *x) {
    x[threadIdx.x] = __expf(x[threadIdx.x]);
}
