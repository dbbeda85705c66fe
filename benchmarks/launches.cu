// The CPU time of a trivial launch through the runtime. Build and run it under `ptxlab exec`.
#include <algorithm>
#include <cstdio>
#include <ctime>

__global__ void put(int *where, int what) { *where = what; }

int main() {
  const int rounds = 9, launches = 20000;
  int *where, found;
  double best = 1;
  cudaMalloc(&where, sizeof(int));
  for (int round = 0; round < rounds; round++) {
    clock_t start = clock();
    for (int i = 1; i <= launches; i++) put<<<1, 1>>>(where, i);
    best = std::min(best, double(clock() - start) / CLOCKS_PER_SEC / launches);
  }
  cudaMemcpy(&found, where, sizeof found, cudaMemcpyDeviceToHost);
  printf("%.1f us for each launch (target 10)\n", best * 1e6);
  return found != launches || best > 10e-6;
}
