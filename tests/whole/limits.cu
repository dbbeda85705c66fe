#include <mma.h>
#include <nvtx3/nvToolsExtMem.h>
#include <thrust/execution_policy.h>
#include <thrust/set_operations.h>

#include "pair.h"

__global__ void hungry(int *x, int rounds) {
    int kept[100];
#pragma unroll
    for (int i = 0; i < 100; i++) kept[i] = x[i];
#pragma unroll 1
    while (rounds--)
#pragma unroll
        for (int i = 0; i < 100; i++) kept[i] *= kept[(i + 7) % 100];
#pragma unroll
    for (int i = 0; i < 100; i++) x[100 + 100 * threadIdx.x + i] = kept[i];
}
// fault: too many resources
CASE(registers_bound_a_block) {
    cudaFuncAttributes known;
    int blocks;
    OK(cudaFuncGetAttributes(&known, hungry));
    OK(known.numRegs < 100 || known.maxThreadsPerBlock * known.numRegs > 65536);
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, hungry, known.maxThreadsPerBlock, 0) || blocks != 1);
    hungry<<<1, known.maxThreadsPerBlock + bug>>>(on_device(1 << 17), 1);
    OK(cudaGetLastError());
}

__global__ void meet(volatile int *arrived) {
    if (threadIdx.x) return;
    atomicAdd((int *)arrived, 1);
    while (*arrived < gridDim.x) {}
}
// fault: 132 of these can be resident, and the grid has 133
CASE(shared_memory_bounds_residency) {
    OK(cudaFuncSetAttribute(meet, cudaFuncAttributeMaxDynamicSharedMemorySize, 120 << 10));
    meet<<<132 + bug, 32, 120 << 10>>>(on_device());
}

__global__ void await(volatile int *flag) { while (!*flag) {} }
// clean
CASE(a_crowded_grid_may_wait_for_the_host) {
    int *flag;
    OK(cudaMallocHost(&flag, 4));
    OK(cudaFuncSetAttribute(await, cudaFuncAttributeMaxDynamicSharedMemorySize, 120 << 10));
    await<<<140, 1, 120 << 10>>>(flag);
    *flag = 1;
}

__device__ __noinline__ int dig(int depth) {
    volatile int frame[16];
    frame[depth % 16] = depth;
    return depth ? dig(depth - 1) + frame[depth % 16] : 0;
}
__global__ void recurse(int *x, int depth) { *x = dig(depth); }
// fault: stack overflow: a recursion
CASE(recursion_has_the_stack_limit) {
    OK(cudaDeviceSetLimit(cudaLimitStackSize, bug ? 2048 : 32768));
    recurse<<<1, 1>>>(on_device(), 100);
}

template <int MORE> __global__ void __launch_bounds__(512, 1) trade() {
    if (threadIdx.x < 256) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(MORE));
    else asm volatile("setmaxnreg.dec.sync.aligned.u32 56;");
    asm volatile("barrier.sync 0;");
}
// fault: `setmaxnreg` asks for more
CASE(warpgroups_share_their_registers) { (bug ? trade<208> : trade<200>)<<<1, 512>>>(); }

__global__ void two_tiles(int *x, int back) {
    __shared__ int low[32], high[32];
    low[threadIdx.x] = high[threadIdx.x] = 1;
    __syncthreads();
    x[threadIdx.x] = (x[0 * back + 32] ? low : high)[threadIdx.x] + high[(int)threadIdx.x - back];
}
// hazard: 4 bytes before the start of shared 'high'
CASE(a_shared_array_has_bounds) { two_tiles<<<1, 32>>>(on_device(), bug); }

__global__ void two_lists(int *x, int count, int last) {
    int first[8], second[8], third[8];
    for (int i = 0; i < count; i++) first[i] = second[i] = third[i] = x[i];
    x[0] = first[x[1]] + second[last] + third[x[2]];
}
// hazard: past the end of a local array (32 bytes)
CASE(so_has_a_local_one) { two_lists<<<1, 1>>>(on_device(), 8, 7 + bug); }

__global__ void set(int *x, int index) { x[index] = 1; }
// fault: a region of the program's own pool (64 bytes
CASE(so_has_a_region_of_a_pool) {
    int *pool = on_device();
    nvtxMemVirtualRangeDesc_t whole = {256, pool}, part = {128, pool + 16};
    nvtxMemHeapDesc_t heap = {NVTX_EXT_COMPATID_MEM, sizeof heap, 0, NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
                              NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof whole, &whole};
    nvtxMemRegionsRegisterBatch_t added = {NVTX_EXT_COMPATID_MEM, sizeof added, NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
                                           nvtxMemHeapRegister(0, &heap), 1, sizeof part, &part};
    nvtxMemRegionsRegister(0, &added);
    set<<<1, 1>>>(pool + 16, 31);
    part.size = 64;
    nvtxMemRegionsResizeBatch_t cut = {NVTX_EXT_COMPATID_MEM, sizeof cut, added.regionType, 1, sizeof part, &part};
    nvtxMemRegionsResize(0, &cut);
    set<<<1, 1>>>(pool + 16, 15 + bug);
    nvtxMemHeapUnregister(0, added.heap);
    set<<<1, 1>>>(pool, 63);
}

// fault: A 32-bit overflow explains it: the index 2,147,483,648 of 4-byte elements
CASE(an_overflow_is_named) {
    int *large;
    OK(cudaMalloc(&large, 9ull << 30));
    set<<<1, 1>>>(large, 0x7fffffffu + bug);
}

__global__ void locked(int *lock, int *x, int omitted) {
    if (!threadIdx.x) {
        while (atomicCAS(lock, 0, 1)) {}
        __threadfence();
    }
    if (omitted != 1) __syncthreads();
    x[threadIdx.x]++;
    if (omitted != 2) __syncthreads();
    if (!threadIdx.x) __threadfence(), atomicExch(lock, 0);
}
// hazard: `__syncthreads()` in this block, after the one thread that acquires
CASE(a_lock_needs_a_barrier_after_it_is_taken) { locked<<<3, 64>>>(on_device(), on_device(), bug); }
// hazard: `__syncthreads()` in that block, before the one thread that releases
CASE(and_one_before_it_is_given_up) { locked<<<3, 64>>>(on_device(), on_device(), 2 * bug); }

__global__ void reread(int *x, int *y) {
    x[threadIdx.x] = __ldg(x + threadIdx.x) + 1;
    __syncthreads();
    x[32 + threadIdx.x] = __ldg(y + (threadIdx.x ^ 1));
}
// hazard: non-coherent cache
CASE(the_read_only_cache_misses_writes) {
    int *x = on_device();
    reread<<<1, 32>>>(x, bug ? x : on_device());
}

__global__ void product(float *y, int kept) {
    using namespace nvcuda::wmma;
    __shared__ __align__(32) half a[256], b[256];
    __shared__ __align__(32) float c[256];
    for (int i = threadIdx.x; i < 256; i += 32) b[i] = 1.f;
    for (int i = threadIdx.x; i < 160; i += 32) a[i] = 2.f;
    __syncwarp();
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0.f);
    load_matrix_sync(left, a, 16);
    load_matrix_sync(right, b, 16);
    mma_sync(sum, left, right, sum);
    store_matrix_sync(c, sum, 16, mem_row_major);
    for (int i = threadIdx.x; i < 16 * kept; i += 32) y[i] = c[i];
}
// hazard: it comes from offset 320 of shared 'a'
CASE(an_undefined_row_spoils_only_its_own_results) { product<<<1, 32>>>((float *)on_device(256), 10 + bug); }

template <class T> static T *fresh(int count) {
    T *memory;
    OK(cudaMalloc(&memory, count * sizeof(T)));
    return memory;
}
__global__ void flip(unsigned *bits) { threadIdx.x % 2 ? atomicOr(bits, 1 << threadIdx.x) : atomicAnd(bits, ~(1 << threadIdx.x)); }
__global__ void test_bits(const unsigned *bits, unsigned mask, int *y) { if (*bits & mask) *y = 1; }
// hazard: an uninitialised value decides a branch
CASE(atomics_define_bit_by_bit) {
    unsigned *bits = fresh<unsigned>(1);
    flip<<<1, 11>>>(bits);
    test_bits<<<1, 1>>>(bits, 1 << (10 + bug), on_device());
}

struct Padded { long long key; int value; };
__global__ void make(Padded *x) { x[threadIdx.x].key = x[threadIdx.x].value = 1; }
__global__ void move(const volatile int *x, volatile int *y) { for (int i = 0; i < 4; i++) y[i] = x[i]; }
// hazard: an uninitialised value decides a branch
CASE(padding_may_be_copied_and_stays_undefined) {
    Padded *x = fresh<Padded>(1), *y = fresh<Padded>(1);
    make<<<1, 1>>>(x);
    move<<<1, 1>>>((int *)x, (int *)y);
    test_bits<<<1, 1>>>((unsigned *)y + 2 + bug, 1, on_device());
}

__global__ void raise_byte(unsigned char *byte, bool is_first) {
    if (is_first) return void(*byte = 0);
    unsigned *word = (unsigned *)byte, seen = *word, expected;
    do seen = atomicCAS(word, expected = seen, (seen & ~0xffu) | ((seen + 1) & 0xff));
    while (seen != expected);
}
// clean
CASE(a_swap_may_start_from_a_plain_read_of_a_partly_written_word) {
    unsigned char *byte = fresh<unsigned char>(4);
    raise_byte<<<1, 1>>>(byte, true);
    raise_byte<<<2, 64>>>(byte, false);
}

// clean
CASE(thrusts_habits_are_known) {
    int *x = on_device(700), *y = fresh<int>(700);
    thrust::set_intersection(thrust::device, x, x + 300, x + 300, x + 700, y);
    thrust::set_union(thrust::device, x, x + 300, x + 300, x + 700, y);
    thrust::set_difference(thrust::device, x, x + 300, x + 300, x + 700, y);
    thrust::set_symmetric_difference(thrust::device, x, x + 300, x + 300, x + 700, y);
}

__global__ void accumulate(float *y, bool is_fenced) {
    __shared__ __align__(128) int tile[1024];
    for (int i = threadIdx.x; i < 1024; i += 128) tile[i] = 0;
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    unsigned long long where = __cvta_generic_to_shared(tile) >> 4 | 8ull << 16 | 16ull << 32;
    float a = y[0], b = a, c = a, d = a;
    asm volatile("wgmma.fence.sync.aligned;" : "+f"(a));
#define PRODUCT(before)                                                                                         \
    asm volatile("add.f32 %0, %0, %0; " before " wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}," \
                 "%4, %4, 1, 1, 1, 0, 0; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"      \
                 : "+f"(a), "+f"(b), "+f"(c), "+f"(d) : "l"(where) : "memory")
    if (is_fenced) PRODUCT("wgmma.fence.sync.aligned;");
    else PRODUCT("");
    y[1 + threadIdx.x] = a + b + c + d;
}
// note: no `wgmma.fence`
CASE(a_product_needs_a_fence_after_arithmetic) { accumulate<<<1, 128>>>((float *)on_device(129), !bug); }
