#include <csetjmp>
#include <csignal>
#include <fcntl.h>
#include <sys/mman.h>
#include <thread>

#include "pair.h"

__global__ void put(int *x, int step = 1) { x[step * threadIdx.x] = 7; }
__global__ void pass_on(const int *x, int *y) { y[threadIdx.x] = x[threadIdx.x]; }
__global__ void count(int *x) { atomicAdd(x, 1); }
__global__ void follow(int **x) { (*x)[threadIdx.x] = 1; }
__constant__ int factor;
__global__ void scale(int *x) { x[threadIdx.x] *= factor; }
__global__ void publish(int *x, volatile int *flag) { *x = 5, __threadfence_system(), *flag = 1; }
__global__ void consume(int *x, volatile int *flag) {
    while (!*flag) {}
    __threadfence();
    *x += 1;
}
__global__ void dependent(const int *x, int *y, bool is_early) {
    int early = is_early ? x[0] : y[0];
    cudaGridDependencySynchronize();
    y[0] = early + x[1];
}

static cudaStream_t stream(unsigned flags = cudaStreamNonBlocking) {
    cudaStream_t made;
    OK(cudaStreamCreateWithFlags(&made, flags));
    return made;
}
static cudaEvent_t after(cudaStream_t s) {
    cudaEvent_t made;
    OK(cudaEventCreate(&made));
    OK(cudaEventRecord(made, s));
    return made;
}
static volatile int *pinned(int count = 64) {
    int *memory;
    OK(cudaMallocHost(&memory, 4 * count));
    return memory;
}
#define COPY(to, from, count, s) OK(cudaMemcpyAsync((int *)(to), (int *)(from), 4 * (count), cudaMemcpyDefault, s))

// hazard: the read by kernel pass_on in non-blocking stream 3 is not ordered with the write by kernel put
CASE(waits_are_transitive) {
    cudaStream_t a = stream(), b = stream(), c = stream();
    int *x = on_device(), *y = on_device();
    put<<<1, 32, 0, a>>>(x); // <-
    if (!bug) OK(cudaStreamWaitEvent(b, after(a)));
    OK(cudaStreamWaitEvent(c, after(b)));
    pass_on<<<1, 32, 0, c>>>(x, y); // <-
}

// hazard: missing a wait in non-blocking stream 2 for non-blocking stream 1
CASE(an_event_covers_only_what_came_before_it) {
    cudaStream_t a = stream(), b = stream();
    int *x = on_device(), *y = on_device();
    cudaEvent_t early = after(a);
    pass_on<<<1, 32, 0, a>>>(x, y); // <-
    OK(cudaStreamWaitEvent(b, bug ? early : after(a)));
    OK(cudaMemsetAsync(x, 0, 4, b)); // <-
}

// hazard: offset 0 of device memory (256 bytes, allocated at
CASE(only_the_bytes_that_were_touched_count) {
    int *x = on_device();
    put<<<1, 16, 0, stream()>>>(x, 2);
    put<<<1, 16, 0, stream()>>>(x + !bug, 2);
    OK(cudaMemset2DAsync(x + 32, 16, 0, 8, 8, stream()));
    OK(cudaMemset2DAsync(x + 34, 16, 0, 8, 8, stream()));
}

// hazard: the write by kernel follow
CASE(memory_behind_a_pointer_counts) {
    int *x = on_device(), *table = on_device();
    OK(cudaMemcpy(table, &x, 8, cudaMemcpyHostToDevice));
    OK(cudaDeviceSynchronize());
    cudaStream_t a = stream();
    put<<<1, 32, 0, a>>>(x);
    if (!bug) while (cudaStreamQuery(a)) {}
    follow<<<1, 32, 0, stream()>>>((int **)table);
}

// hazard: the read by cudaMemcpyAsync
CASE(atomics_commute_but_are_writes) {
    int *x = on_device(), *y = on_device();
    count<<<1, 32, 0, stream(0)>>>(x);
    count<<<1, 32, 0, stream(0)>>>(x);
    COPY(y, x, 1, bug ? stream(0) : 0);
}

// hazard: offset 0 of constant 'factor'
CASE(constants_count) {
    cudaStream_t a = stream();
    OK(cudaMemcpyToSymbolAsync(factor, on_device(), 4, 0, cudaMemcpyDeviceToDevice, a));
    int *x;
    OK(cudaMalloc(&x, 4));
    OK(cudaMemsetAsync(x, 0, 4, bug ? 0 : a));
    scale<<<1, 1, 0, bug ? 0 : a>>>(x);
}

// hazard: race between operations
CASE(each_thread_has_its_own_stream) {
    int *x = on_device();
    std::thread([=] {
        put<<<1, 32, 0, cudaStreamPerThread>>>(x);
        if (!bug) OK(cudaStreamSynchronize(cudaStreamPerThread));
    }).join();
    put<<<1, 32, 0, cudaStreamPerThread>>>(x);
}

// hazard: missing an edge between the two nodes
CASE(only_edges_order_a_graph) {
    cudaStream_t a = stream(), b = stream();
    int *x = on_device(), *y = on_device();
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    OK(cudaStreamBeginCapture(a, cudaStreamCaptureModeRelaxed));
    OK(cudaStreamWaitEvent(b, after(a)));
    put<<<1, 32, 0, a>>>(x);
    if (!bug) OK(cudaStreamWaitEvent(b, after(a)));
    pass_on<<<1, 32, 0, b>>>(x, y);
    OK(cudaStreamWaitEvent(a, after(b)));
    OK(cudaStreamEndCapture(a, &graph));
    OK(cudaGraphInstantiate(&ready, graph));
    for (int i = 0; i < 3; i++) OK(cudaGraphLaunch(ready, a));
}

// hazard: not ordered with the allocation by cudaMallocAsync
CASE(an_allocation_is_in_its_stream) {
    cudaStream_t a = stream(), b = stream();
    int *x;
    OK(cudaMallocAsync(&x, 128, a));
    if (!bug) OK(cudaStreamWaitEvent(b, after(a)));
    put<<<1, 32, 0, b>>>(x);
}

// hazard: the free by cudaFreeAsync
CASE(so_is_a_free) {
    cudaStream_t a = stream(), b = stream();
    int *x;
    OK(cudaMallocAsync(&x, 128, a));
    put<<<1, 32, 0, a>>>(x);
    OK(cudaFreeAsync(x, bug ? b : a));
}

// hazard: can return before its data has arrived
CASE(a_copy_from_pageable_memory_does_not_block) {
    int *x = on_device(), *y = on_device(), plain[32] = {};
    OK(cudaMemcpy(x, bug ? plain : (int *)pinned(), 128, cudaMemcpyHostToDevice));
    pass_on<<<1, 32, 0, stream()>>>(x, y);
}

// hazard: `griddepcontrol.wait`
CASE(a_programmatic_launch_starts_early) {
    int *x = on_device(), *y = on_device();
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {1, 1, 0, stream(), &early, 1};
    put<<<1, 32, 0, config.stream>>>(y);
    put<<<1, 32, 0, config.stream>>>(x);
    OK(cudaLaunchKernelEx(&config, dependent, x, y, bug));
}

// clean
CASE(kernels_can_hand_over_by_a_flag) {
    int *x = on_device(), *flag = on_device();
    consume<<<1, 1, 0, stream()>>>(x, flag);
    publish<<<1, 1, 0, stream()>>>(x, flag);
}

// clean
CASE(so_can_a_kernel_and_the_host) {
    volatile int *x = pinned(), *flag = pinned();
    publish<<<1, 1>>>((int *)x, flag);
    while (!*flag) {}
    OK(*x != 5);
}

// hazard: race with the host on offset 128 of pinned host memory
CASE(the_rest_of_a_page_is_the_hosts) {
    volatile int *both = pinned();
    COPY(both + 32, on_device(), 32, stream()); // <-
    for (int i = 0; i < 32 + bug; i++) both[i] += i; // <-
}

// hazard: the write by the host is not ordered with the read by cudaMemcpyAsync
CASE(a_source_may_be_read_but_not_written) {
    volatile int *source = pinned();
    COPY(on_device(), source, 64, stream());
    OK(source[3]);
    if (bug) memset((int *)source, 1, 256);
}

// hazard: race with the host on offset 0 of managed memory
CASE(managed_memory_counts) {
    int *total;
    OK(cudaMallocManaged(&total, 1 << 20));
    for (int i = 0; i < 2; i++) count<<<1, 32>>>(total);
    if (!bug) OK(cudaEventSynchronize(after(0)));
    OK(*total != 64);
}

// hazard: registered host memory
CASE(so_do_registered_pages) {
    volatile int *own = (int *)aligned_alloc(4096, 8192);
    OK(cudaHostRegister((int *)own, 8192, 0));
    COPY(own, on_device(), 64, 0);
    if (!bug) OK(cudaStreamSynchronize(0));
    OK(*own);
}

// hazard: the read by the host
CASE(system_calls_work_and_count) {
    int *both = (int *)pinned(), ends[2];
    OK(pipe(ends));
    COPY(both + 32, on_device(), 32, stream());
    OK(write(ends[1], both, 128 + bug) != 128 + bug);
    OK(read(ends[0], both, 128) != 128);
}

static sigjmp_buf back;
// hazard: the read by the host
CASE(the_program_keeps_its_handler) {
    volatile int *result = pinned(), *closed = (int *)mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    COPY(result, on_device(), 1, stream());
    signal(SIGSEGV, [](int) { siglongjmp(back, 1); });
    if (!sigsetjmp(back, 1)) OK(*closed + 1);
    OK(result[!bug]);
}

// clean
CASE(a_callback_follows_its_stream) {
    volatile int *result = pinned();
    cudaStream_t a = stream();
    COPY(result, on_device(), 1, a);
    OK(cudaLaunchHostFunc(a, [](void *seen) { OK(*(int *)seen); }, (int *)result));
}

// clean
CASE(a_thread_that_blocks_signals_may_use_a_busy_page) {
    volatile int *page = pinned();
    put<<<1, 32>>>((int *)page);
    std::thread([page] {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
        page[40] = 1;
    }).join();
}

// clean
CASE(a_path_may_lie_in_a_busy_page) {
    char *path = strcpy((char *)pinned() + 128, "/dev/null");
    put<<<1, 32>>>((int *)(path - 128));
    OK(!fopen(path, "r") || open(path, O_RDONLY) < 0);
}

// hazard: the read by kernel pass_on
CASE(a_graph_is_blamed_where_it_was_captured) {
    cudaStream_t a = stream(), b = stream();
    int *x = on_device(), *y = on_device();
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    OK(cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal));
    OK(cudaStreamWaitEvent(b, after(a)));
    put<<<1, 32, 0, a>>>(x); // <-
    if (!bug) OK(cudaStreamWaitEvent(b, after(a)));
    pass_on<<<1, 32, 0, b>>>(x, y); // <-
    OK(cudaStreamWaitEvent(a, after(b)));
    OK(cudaStreamEndCapture(a, &graph));
    OK(cudaGraphInstantiate(&ready, graph));
    OK(cudaGraphLaunch(ready, a));
}

// misuse: nothing has waited for the event
CASE(a_time_needs_a_wait) {
    cudaEvent_t start = after(0);
    put<<<1, 32>>>(on_device());
    cudaEvent_t end = after(0);
    float time;
    if (!bug) OK(cudaEventSynchronize(end));
    OK(cudaEventElapsedTime(&time, start, end));
}
