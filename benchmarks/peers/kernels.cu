// Plain enough for runners.py to make OpenCL of it by replacing words.

extern "C" __global__ void triad(float *a, const float *b, const float *c, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) a[i] = b[i] + 3.0f * c[i];
}

extern "C" __global__ void stencil(float *out, const float *in, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, i = y * n + x;
  if (x > 0 && y > 0 && x < n - 1 && y < n - 1) out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

extern "C" __global__ void transpose(float *out, const float *in, int n) {
  __shared__ float tile[32][33];
  int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int j = 0; j < 32; j += 8) tile[ty + j][tx] = in[(top + ty + j) * n + left + tx];
  __syncthreads();
  for (int j = 0; j < 32; j += 8) out[(left + ty + j) * n + top + tx] = tile[tx][ty + j];
}

extern "C" __global__ void reduction(float *sums, const float *in, int n) {
  __shared__ float part[256];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  part[t] = i < n ? in[i] : 0;
  __syncthreads();
  for (int step = blockDim.x / 2; step > 0; step /= 2) {
    if (t < step) part[t] += part[t + step];
    __syncthreads();
  }
  if (t == 0) sums[blockIdx.x] = part[0];
}

// Within each block, as Hillis and Steele's.
extern "C" __global__ void scan(int *out, const int *in, int n) {
  __shared__ int sums[256];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  sums[t] = in[i];
  __syncthreads();
  for (int step = 1; step < blockDim.x; step *= 2) {
    int before = t >= step ? sums[t - step] : 0;
    __syncthreads();
    sums[t] += before;
    __syncthreads();
  }
  out[i] = sums[t];
}

extern "C" __global__ void histogram(int *bins, const unsigned char *in, int n) {
  __shared__ int own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[in[i]], 1);
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

// Compressed rows, one for each thread.
extern "C" __global__ void spmv(float *y, const int *starts, const int *columns, const float *values,
                                const float *x, int n) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= n) return;
  float sum = 0;
  for (int j = starts[row]; j < starts[row + 1]; j++) sum += values[j] * x[columns[j]];
  y[row] = sum;
}

extern "C" __global__ void nbody(float4 *pulls, const float4 *bodies, int n) {
  __shared__ float4 tile[128];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 own = bodies[i], pull = {0, 0, 0, 0};
  for (int first = 0; first < n; first += 128) {
    tile[threadIdx.x] = bodies[first + threadIdx.x];
    __syncthreads();
#pragma unroll 4
    for (int j = 0; j < 128; j++) {
      float x = tile[j].x - own.x, y = tile[j].y - own.y, z = tile[j].z - own.z;
      float closeness = rsqrtf(x * x + y * y + z * z + 0.01f), scale = tile[j].w * closeness * closeness * closeness;
      pull.x += x * scale, pull.y += y * scale, pull.z += z * scale;
    }
    __syncthreads();
  }
  pulls[i] = pull;
}

// Bitonic, of 256 keys in each block.
extern "C" __global__ void sort(int *out, const int *in, int n) {
  __shared__ int keys[256];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  keys[t] = in[i];
  __syncthreads();
  for (int size = 2; size <= blockDim.x; size *= 2)
    for (int step = size / 2; step > 0; step /= 2) {
      int other = t ^ step;
      if (other > t) {
        int a = keys[t], b = keys[other];
        if ((a > b) == ((t & size) == 0)) keys[t] = b, keys[other] = a;
      }
      __syncthreads();
    }
  out[i] = keys[t];
}

extern "C" __global__ void sgemm(float *c, const float *a, const float *b, int n) {
  __shared__ float rows[16][16], columns[16][16];
  int tx = threadIdx.x, ty = threadIdx.y, y = blockIdx.y * 16 + ty, x = blockIdx.x * 16 + tx;
  float total = 0;
  for (int first = 0; first < n; first += 16) {
    rows[ty][tx] = a[y * n + first + tx];
    columns[ty][tx] = b[(first + ty) * n + x];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; k++) total += rows[ty][k] * columns[k][tx];
    __syncthreads();
  }
  c[y * n + x] = total;
}

// A loop whose length differs from lane to lane.
extern "C" __global__ void collatz(int *lengths, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, length = 0;
  for (unsigned long x = i + 1; x != 1; length++) x = x % 2 ? 3 * x + 1 : x / 2;
  lengths[i] = length;
}
