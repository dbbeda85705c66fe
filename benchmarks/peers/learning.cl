// The jobs of learning.cu, with the same grids. OpenCL has no shuffles, bf16 or float atomics in its core.

kernel void rmsnorm(global half *y, global const half *x, global const half *gains, int pairs) {
  local float parts[128], factor;
  int t = get_local_id(0), first = get_group_id(0) * pairs;
  float squares = 0;
  for (int j = t; j < pairs; j += 128) {
    float2 pair = vload_half2(first + j, x);
    squares += pair.x * pair.x + pair.y * pair.y;
  }
  parts[t] = squares;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (t == 0) {
    for (int other = 1; other < 128; other++) squares += parts[other];
    factor = rsqrt(squares / (2 * pairs) + 1e-6f);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int j = t; j < pairs; j += 128) vstore_half2(factor * vload_half2(first + j, x) * vload_half2(j, gains), first + j, y);
}

kernel void swiglu(global ushort *y, global const ushort *gates, global const ushort *x, int n) {
  int i = get_global_id(0);
  if (i < n) {
    float gate = as_float((uint)gates[i] << 16);
    uint bits = as_uint(as_float((uint)x[i] << 16) * gate / (1 + native_exp(-gate)));
    y[i] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
}

kernel void q8_matvec(global float *y, global const char8 *matrix, global const half *scales, global const char8 *x, int words) {
  local float parts[128];
  int t = get_local_id(0), row = get_group_id(0) * 4 + t / 32;
  float total = 0;
  for (int j = 2 * (t % 32); j < words; j += 64) {
    int at = row * words + j;
    int8 p = convert_int8(matrix[at / 2]) * convert_int8(x[j / 2]);
    total += vload_half(at / 8, scales) * (p.s0 + p.s1 + p.s2 + p.s3 + p.s4 + p.s5 + p.s6 + p.s7);
  }
  parts[t] = total;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (t % 32 == 0) {
    for (int other = 1; other < 32; other++) total += parts[t + other];
    y[row] = total;
  }
}

kernel void scatter_rows(global uint *sums, global const float *x, global const int *targets, int width) {
  int row = get_group_id(0);
  for (int j = get_local_id(0); j < width; j += get_local_size(0)) {
    volatile global uint *target = sums + targets[row] * width + j;
    uint old;
    do old = *target;
    while (atomic_cmpxchg(target, old, as_uint(as_float(old) + x[row * width + j])) != old);
  }
}

uint random_bits(uint counter, uint key) {
  uint other = 0;
  for (int round = 0; round < 5; round++) {
    ulong product = (ulong)counter * 0xd256d193u;
    counter = (uint)(product >> 32) ^ other ^ (key + round * 0x9e3779b9u);
    other = product;
  }
  return counter;
}

kernel void dropout(global float *y, global const float *x, int n) {
  int i = get_global_id(0);
  if (i < n) y[i] = random_bits(i, 42) < 0x80000000u ? 2 * x[i] : 0;
}

kernel void eighth_largest(global float *y, global const float *x, int columns, int rows) {
  int column = get_global_id(0);
  float top[8] = {0};
  for (int row = 0; row < rows; row++) {
    float next = x[row * columns + column];
    if (next > top[0]) {
      int place = 0;
      while (place < 7 && top[place + 1] < next) top[place] = top[place + 1], place++;
      top[place] = next;
    }
  }
  y[column] = top[0];
}
