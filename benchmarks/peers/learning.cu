// Kernels of the kinds that machine learning has. learning.cl has the same jobs in OpenCL.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ float across_warp(float part) {
  for (int distance = 1; distance < 32; distance *= 2) part += __shfl_xor_sync(0xffffffff, part, distance);
  return part;
}

// A block of four warps for each row.
extern "C" __global__ void rmsnorm(__half2 *y, const __half2 *x, const __half2 *gains, int pairs) {
  __shared__ float of_warp[4];
  int first = blockIdx.x * pairs;
  float squares = 0;
  for (int j = threadIdx.x; j < pairs; j += blockDim.x) {
    float2 pair = __half22float2(x[first + j]);
    squares += pair.x * pair.x + pair.y * pair.y;
  }
  of_warp[threadIdx.x / 32] = across_warp(squares);
  __syncthreads();
  float factor = rsqrtf((of_warp[0] + of_warp[1] + of_warp[2] + of_warp[3]) / (2 * pairs) + 1e-6f);
  for (int j = threadIdx.x; j < pairs; j += blockDim.x) {
    float2 pair = __half22float2(x[first + j]);
    y[first + j] = __floats2half2_rn(factor * pair.x, factor * pair.y) * gains[j];
  }
}

extern "C" __global__ void swiglu(__nv_bfloat16 *y, const __nv_bfloat16 *gates, const __nv_bfloat16 *x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    float gate = __bfloat162float(gates[i]);
    y[i] = __float2bfloat16(__bfloat162float(x[i]) * gate / (1 + __expf(-gate)));
  }
}

// A warp for each row of bytes. Each eight words share a scale, and each lane takes two of them.
extern "C" __global__ void q8_matvec(float *y, const int *matrix, const __half *scales, const int *x, int words) {
  int row = blockIdx.x * 4 + threadIdx.x / 32, lane = threadIdx.x % 32;
  float total = 0;
  for (int j = 2 * lane; j < words; j += 64) {
    int at = row * words + j;
    total += __half2float(scales[at / 8]) * __dp4a(matrix[at + 1], x[j + 1], __dp4a(matrix[at], x[j], 0));
  }
  total = across_warp(total);
  if (lane == 0) y[row] = total;
}

// The gradient of an embedding.
extern "C" __global__ void scatter_rows(float *sums, const float *x, const int *targets, int width) {
  float *target = sums + targets[blockIdx.x] * width;
  for (int j = threadIdx.x; j < width; j += blockDim.x) atomicAdd(target + j, x[blockIdx.x * width + j]);
}

// Two words of Philox.
__device__ __noinline__ unsigned random_bits(unsigned counter, unsigned key) {
  unsigned other = 0;
  for (int round = 0; round < 5; round++) {
    unsigned low = counter * 0xd256d193u;
    counter = __umulhi(counter, 0xd256d193u) ^ other ^ (key + round * 0x9e3779b9u);
    other = low;
  }
  return counter;
}

extern "C" __global__ void dropout(float *y, const float *x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = random_bits(i, 42) < 0x80000000u ? 2 * x[i] : 0;
}

// Of each column, by insertion into an array in local memory.
extern "C" __global__ void eighth_largest(float *y, const float *x, int columns, int rows) {
  int column = blockIdx.x * blockDim.x + threadIdx.x;
  float top[8] = {0};
  for (int row = 0; row < rows; row++) {
    float next = x[row * columns + column];
    if (next > top[0]) {
      int place = 0;
#pragma unroll 1
      while (place < 7 && top[place + 1] < next) top[place] = top[place + 1], place++;
      top[place] = next;
    }
  }
  y[column] = top[0];
}
