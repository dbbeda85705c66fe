// The runtime API, as nvcc's programs use it. There are two T4s.
#include <atomic>
#include <cassert>
#include <csignal>
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <thread>

#include "scenario.h"

__constant__ int addend;
__device__ int counter = 5;
__managed__ int tally = 7;

__global__ void add(int *values, int amount) { values[blockIdx.x * blockDim.x + threadIdx.x] += amount; }
__global__ void twice(int *values) { values[threadIdx.x] *= 2; }
__global__ void use_variables() { counter += addend, atomicAdd(&tally, 1); }
__global__ void await(volatile int *flag) { while (!*flag) {} }
__global__ void fail() { assert(threadIdx.x < 1); }
__global__ void allocate(size_t size, int *succeeded) { *succeeded = malloc(size) != nullptr; }
__global__ void last_shared(int words, int *out) {
    extern __shared__ int dynamic[];
    dynamic[words - 1] = 3, __syncthreads(), *out = dynamic[words - 1];
}
struct Mixed { char small; double wide; short three[3]; };
__global__ void unpack(char first, Mixed mixed, double *out) {
    out[blockIdx.z * blockDim.y + threadIdx.y] = first + mixed.small + mixed.wide + mixed.three[2] + gridDim.y;
}

static int *ints(int count = 32) {
    int *values;
    OK(cudaMalloc(&values, count * sizeof(int)));
    OK(cudaMemset(values, 0, count * sizeof(int)));
    return values;
}

static int first(const int *values) {
    int value;
    OK(cudaMemcpy(&value, values, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

static int *pinned_flag() {
    int *flag;
    OK(cudaMallocHost(&flag, sizeof(int)));
    *flag = 0;
    return flag;
}

static cudaStream_t new_stream(unsigned flags = 0) {
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

SCENARIO(arguments_and_shapes) {
    double *out;
    OK(cudaMallocManaged(&out, 6 * sizeof(double)));
    unpack<<<dim3(1, 4, 2), dim3(1, 3)>>>(1, Mixed{2, 0.5, {0, 0, 30}}, out);
    OK(cudaDeviceSynchronize());
    for (int at = 0; at < 6; at++) CHECK(out[at] == 37.5);
}

// reports misuse: do not fit a variable of 4
// reports misuse: is not a __device__ or __constant__ variable
SCENARIO(symbols) {
    int value = 10;
    size_t size;
    OK(cudaMemcpyToSymbol(addend, &value, sizeof value));
    tally += 100;
    use_variables<<<1, 1>>>();
    OK(cudaMemcpyFromSymbol(&value, counter, sizeof value));
    IS(value, 15);
    IS(tally, 108);
    OK(cudaMemcpyFromSymbol(&value, tally, sizeof value));
    IS(value, 108);
    int *address;
    OK(cudaGetSymbolAddress((void **)&address, counter));
    OK(cudaGetSymbolSize(&size, counter));
    add<<<1, 1>>>(address, size);
    IS(first(address), 19);
    IS(cudaMemcpyToSymbol(addend, &value, sizeof value, 1), cudaErrorInvalidValue);
    IS(cudaMemcpyToSymbol(value, &value, sizeof value), cudaErrorInvalidSymbol);
}

SCENARIO(each_device_has_its_variables_but_managed_ones_are_shared) {
    int value = 1;
    OK(cudaMemcpyToSymbol(addend, &value, sizeof value));
    use_variables<<<1, 1>>>();
    OK(cudaDeviceSynchronize());
    OK(cudaSetDevice(1));
    use_variables<<<1, 1>>>();
    OK(cudaMemcpyFromSymbol(&value, counter, sizeof value));
    IS(value, 5);
    IS(tally, 9);
}

// reports fault: 0 bytes past the end of device memory (128 bytes
// reports fault: runtime.cu:15
// status 1
SCENARIO(a_fault_is_sticky_until_a_reset) {
    int *values = ints();
    add<<<1, 33>>>(values, 1);
    OK(cudaGetLastError());
    IS(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    IS(cudaGetLastError(), cudaErrorIllegalAddress);
    IS(cudaGetLastError(), cudaErrorIllegalAddress);
    IS(cudaMalloc(&values, 4), cudaErrorIllegalAddress);
    OK(cudaDeviceReset());
    add<<<1, 32>>>(values = ints(), 4);
    IS(first(values), 4);
}

// reports misuse: the block is (2000, 1, 1)
SCENARIO(a_bad_launch_is_not_sticky) {
    add<<<1, 2000>>>(ints(2000), 1);
    IS(cudaPeekAtLastError(), cudaErrorInvalidConfiguration);
    OK(cudaDeviceSynchronize());
    IS(cudaGetLastError(), cudaErrorInvalidConfiguration);
    OK(cudaGetLastError());
}

// reports fault: assertion `threadIdx.x < 1` failed
// status 1
SCENARIO(an_assertion) {
    fail<<<1, 2>>>();
    IS(cudaDeviceSynchronize(), cudaErrorAssert);
}

// reports fault: misaligned
// status 1
SCENARIO(misalignment) {
    add<<<1, 1>>>((int *)((char *)ints() + 2), 1);
    IS(cudaDeviceSynchronize(), cudaErrorMisalignedAddress);
}

// reports misuse: double free of device memory (128 bytes
// reports misuse: cudaMemcpy: use after free
// reports fault: use after free: 4-byte global read
// status 1
SCENARIO(freed_memory) {
    int *values = ints(), value;
    OK(cudaFree(values));
    IS(cudaFree(values), cudaErrorInvalidValue);
    ints();
    IS(cudaMemcpy(&value, values, 4, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
    add<<<1, 1>>>(values, 1);
    IS(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

// reports misuse: out of bounds: 132 bytes
// reports misuse: is not device memory
// reports misuse: not its start
// reports misuse: which this function does not free
SCENARIO(wrong_pointers) {
    int *values = ints(), host[33];
    IS(cudaMemcpy(values, host, sizeof host, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
    IS(cudaMemcpy(host, values, 4, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
    IS(cudaMemcpy(host, values, 4, (cudaMemcpyKind)9), cudaErrorInvalidMemcpyDirection);
    IS(cudaFree(values + 1), cudaErrorInvalidValue);
    IS(cudaFreeHost(values), cudaErrorInvalidValue);
    IS(cudaMalloc(&values, 17ull << 30), cudaErrorMemoryAllocation);
}

// status 139
SCENARIO(the_host_cannot_read_device_memory) { printf("%d", *(volatile int *)ints()); }

// reports fault: host memory that CUDA has not registered
// status 1
SCENARIO(a_kernel_cannot_read_pageable_memory) {
    std::vector<int> values(32);
    add<<<1, 32>>>(values.data(), 1);
    IS(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

SCENARIO(registered_memory) {
    std::vector<int> values(32);
    cudaPointerAttributes found;
    OK(cudaPointerGetAttributes(&found, values.data()));
    IS(found.type, cudaMemoryTypeUnregistered);
    OK(cudaHostRegister(values.data(), 128, cudaHostRegisterMapped));
    IS(cudaHostRegister(&values[4], 4, 0), cudaErrorHostMemoryAlreadyRegistered);
    OK(cudaPointerGetAttributes(&found, &values[1]));
    CHECK(found.type == cudaMemoryTypeHost && found.hostPointer == &values[1]);
    add<<<1, 31>>>((int *)found.devicePointer, 2);
    OK(cudaDeviceSynchronize());
    CHECK(values[0] == 0 && values[31] == 2);
    OK(cudaHostUnregister(values.data()));
    IS(cudaHostUnregister(values.data()), cudaErrorHostMemoryNotRegistered);
}

// reports fault: to which peer access is not enabled
// status 1
SCENARIO(peers) {
    int *values = ints();
    OK(cudaSetDevice(1));
    OK(cudaDeviceEnablePeerAccess(0, 0));
    IS(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessAlreadyEnabled);
    add<<<1, 1>>>(values, 6);
    int *own = ints();
    OK(cudaMemcpyPeer(own, 1, values, 0, 4));
    IS(first(own), 6);
    OK(cudaDeviceDisablePeerAccess(0));
    add<<<1, 1>>>(values, 6);
    IS(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    OK(cudaSetDevice(0));
    IS(first(values), 6);
    IS(cudaSetDevice(2), cudaErrorInvalidDevice);
}

// reports misuse: its attribute allows 49,152
// reports misuse: can have 65,536 bytes
SCENARIO(large_shared_memory_needs_an_opt_in) {
    int *out = ints();
    last_shared<<<1, 1, 60000>>>(15000, out);
    IS(cudaGetLastError(), cudaErrorInvalidValue);
    IS(cudaFuncSetAttribute(last_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 70000), cudaErrorInvalidValue);
    OK(cudaFuncSetAttribute(last_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
    last_shared<<<1, 1, 60000>>>(15000, out);
    IS(first(out), 3);
    cudaFuncAttributes found;
    OK(cudaFuncGetAttributes(&found, last_shared));
    CHECK(found.maxDynamicSharedSizeBytes == 60000 && found.maxThreadsPerBlock == 1024 && found.binaryVersion == 75);
}

// reports misuse: its size is fixed
SCENARIO(the_heap_has_its_limit) {
    int *succeeded = ints();
    add<<<1, 1>>>(succeeded, 0);
    OK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20));
    allocate<<<1, 1>>>(20 << 20, succeeded);
    IS(first(succeeded), 1);
    allocate<<<1, 1>>>(20 << 20, succeeded);
    IS(first(succeeded), 0);
    IS(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 64 << 20), cudaErrorInvalidValue);
}

SCENARIO(a_kernel_may_wait_for_the_host) {
    int *flag = pinned_flag(), *values = ints();
    cudaStream_t waiting = new_stream(), follower = new_stream(), free = new_stream(cudaStreamNonBlocking);
    cudaEvent_t start, passed;
    OK(cudaEventCreate(&start));
    OK(cudaEventCreate(&passed));
    OK(cudaEventRecord(start, waiting));
    await<<<1, 1, 0, waiting>>>(flag);
    OK(cudaEventRecord(passed, waiting));
    OK(cudaStreamWaitEvent(follower, passed));
    twice<<<1, 1, 0, follower>>>(values);
    IS(cudaStreamQuery(follower), cudaErrorNotReady);
    IS(cudaEventQuery(passed), cudaErrorNotReady);
    OK(cudaGetLastError());
    add<<<1, 1, 0, free>>>(values, 3);
    OK(cudaStreamSynchronize(free));
    *(volatile int *)flag = 1;
    IS(first(values), 6);
    float milliseconds;
    OK(cudaEventElapsedTime(&milliseconds, start, passed));
    CHECK(milliseconds > 0);
}

// reports misuse: a host callback may not call CUDA
SCENARIO(host_functions_run_in_order) {
    static int *value = pinned_flag();
    cudaStream_t stream = new_stream();
    add<<<1, 1, 0, stream>>>(value, 1);
    OK(cudaLaunchHostFunc(stream, [](void *) { usleep(300000), *value += 10; }, nullptr));
    twice<<<1, 1, 0, stream>>>(value);
    auto callback = [](cudaStream_t, cudaError_t error, void *) { *value += 100 + error, CHECK(cudaFree(0) == cudaErrorNotPermitted); };
    OK(cudaStreamAddCallback(stream, callback, nullptr, 0));
    OK(cudaStreamSynchronize(stream));
    IS(*value, 122);
}

// reports fault: use after free
// status 1
SCENARIO(pools) {
    cudaStream_t stream = new_stream();
    cudaMemPool_t pool;
    int *values;
    size_t used;
    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    OK(cudaMallocAsync(&values, 400, stream));
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
    IS(used, 400);
    OK(cudaFreeAsync(values, stream));
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used));
    IS(used, 0);
    add<<<1, 1, 0, stream>>>(values, 1);
    IS(cudaStreamSynchronize(stream), cudaErrorIllegalAddress);
}

SCENARIO(capture_with_a_fork_and_an_update) {
    int *values = ints();
    cudaStream_t origin = new_stream(), side = new_stream();
    cudaEvent_t event;
    OK(cudaEventCreate(&event));
    auto capture = [&](int amount) {
        cudaGraph_t graph;
        OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
        int *scratch;
        OK(cudaMallocAsync(&scratch, 4, origin));
        OK(cudaMemcpyAsync(scratch, values, 4, cudaMemcpyDefault, origin));
        OK(cudaEventRecord(event, origin));
        OK(cudaStreamWaitEvent(side, event));
        add<<<1, 1, 0, side>>>(scratch, amount);
        OK(cudaEventRecord(event, side));
        OK(cudaStreamWaitEvent(origin, event));
        twice<<<1, 1, 0, origin>>>(scratch);
        OK(cudaMemcpyAsync(values, scratch, 4, cudaMemcpyDefault, origin));
        OK(cudaFreeAsync(scratch, origin));
        OK(cudaStreamEndCapture(origin, &graph));
        return graph;
    };
    cudaGraphExec_t executable;
    OK(cudaGraphInstantiate(&executable, capture(1)));
    IS(first(values), 0);
    OK(cudaGraphLaunch(executable, origin));
    OK(cudaGraphLaunch(executable, side));
    IS(first(values), 6);
    cudaGraphExecUpdateResultInfo result;
    OK(cudaGraphExecUpdate(executable, capture(4), &result));
    OK(cudaGraphLaunch(executable, origin));
    IS(first(values), 20);
    cudaGraph_t empty;
    OK(cudaGraphCreate(&empty, 0));
    IS(cudaGraphExecUpdate(executable, empty, &result), cudaErrorGraphExecUpdateFailure);
    IS(result.result, cudaGraphExecUpdateErrorTopologyChanged);
}

// reports misuse: not allowed while a stream is being captured
// reports misuse: the first never waited for
// reports misuse: the legacy stream is used
SCENARIO(what_spoils_a_capture) {
    int *values = ints(), *more;
    cudaStream_t origin = new_stream(), side = new_stream();
    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
    IS(cudaMalloc(&more, 4), cudaErrorStreamCaptureUnsupported);
    IS(cudaStreamEndCapture(origin, &graph), cudaErrorStreamCaptureInvalidated);
    CHECK(!graph);
    cudaEvent_t event;
    OK(cudaEventCreate(&event));
    OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeRelaxed));
    OK(cudaMalloc(&more, 4));
    OK(cudaEventRecord(event, origin));
    OK(cudaStreamWaitEvent(side, event));
    twice<<<1, 1, 0, side>>>(values);
    IS(cudaStreamEndCapture(origin, &graph), cudaErrorStreamCaptureUnjoined);
    OK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
    IS(cudaMemsetAsync(values, 0, 4), cudaErrorStreamCaptureImplicit);
}

SCENARIO(a_graph_built_by_hand) {
    int *values = ints(), amount = 3, result = 0;
    cudaGraph_t graph, outer;
    cudaGraphNode_t fill, kernel, copy, child;
    void *arguments[] = {&values, &amount};
    cudaKernelNodeParams launch = {(void *)add, dim3(1), dim3(1), 0, arguments}, found;
    cudaMemsetParams pattern = {values, 0, 0x10002, 4, 1, 1};
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaGraphAddKernelNode(&kernel, graph, nullptr, 0, &launch));
    OK(cudaGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, &result, values, 4, cudaMemcpyDeviceToHost));
    OK(cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &pattern));
    OK(cudaGraphAddDependencies(graph, &fill, &kernel, nullptr, 1));
    amount = 50;
    OK(cudaGraphKernelNodeGetParams(kernel, &found));
    CHECK(found.func == (void *)add && *(int *)found.kernelParams[1] == 3);
    cudaGraphExec_t executable;
    auto run = [&] { return cudaGraphLaunch(executable, 0) || cudaDeviceSynchronize() ? -1 : result; };
    OK(cudaGraphInstantiate(&executable, graph));
    IS(run(), 0x10002 + 3);
    OK(cudaGraphExecKernelNodeSetParams(executable, kernel, &launch));
    IS(run(), 0x10002 + 50);
    OK(cudaGraphNodeSetEnabled(executable, kernel, 0));
    IS(run(), 0x10002);
    OK(cudaGraphCreate(&outer, 0));
    OK(cudaGraphAddChildGraphNode(&child, outer, nullptr, 0, graph));
    OK(cudaGraphDestroy(graph));
    OK(cudaGraphInstantiate(&executable, outer));
    IS(run(), 0x10002 + 3);
}

SCENARIO(host_threads) {
    std::vector<std::thread> threads;
    for (int number = 0; number < 8; number++)
        threads.emplace_back([number] {
            OK(cudaSetDevice(number % 2));
            cudaStream_t stream = number < 4 ? new_stream() : cudaStreamPerThread;
            for (int round = 0; round < 25; round++) {
                int *values = ints(256), device;
                add<<<8, 32, 0, stream>>>(values, number);
                twice<<<1, 1, 0, stream>>>(values + 255);
                IS(first(values + 255), 2 * number);
                OK(cudaFree(values));
                CHECK(!cudaGetDevice(&device) && device == number % 2);
            }
        });
    for (auto &thread : threads) thread.join();
}

static int status_of_child(void (*work)()) {
    int status;
    pid_t child = fork();
    if (!child) work(), exit(0);
    waitpid(child, &status, 0);
    return status;
}

// reports misuse: before this process was forked
SCENARIO(forks) {
    OK(status_of_child([] { IS(first(ints()), 0); }));
    int *values = ints();
    OK(status_of_child([] { IS(cudaDeviceSynchronize(), cudaErrorInitializationError); }));
    add<<<1, 1>>>(values, 2);
    IS(first(values), 2);
}

SCENARIO(an_event_between_processes) {
    int ends[2], status;
    cudaIpcEventHandle_t handle;
    cudaEvent_t event;
    OK(pipe(ends));
    if (!fork()) {
        IS(read(ends[0], &handle, sizeof handle), sizeof handle);
        OK(cudaIpcOpenEventHandle(&event, handle));
        OK(cudaStreamWaitEvent(0, event));
        OK(cudaEventSynchronize(event));
        exit(0);
    }
    OK(cudaEventCreate(&event, cudaEventInterprocess | cudaEventDisableTiming));
    OK(cudaIpcGetEventHandle(&handle, event));
    OK(cudaEventRecord(event));
    IS(write(ends[1], &handle, sizeof handle), sizeof handle);
    CHECK(wait(&status) > 0 && !status);
}

SCENARIO(memory_between_processes) {
    int ends[2];
    cudaIpcMemHandle_t handle;
    OK(pipe(ends));
    if (!fork()) {
        int *values;
        IS(read(ends[0], &handle, sizeof handle), sizeof handle);
        OK(cudaIpcOpenMemHandle((void **)&values, handle, cudaIpcMemLazyEnablePeerAccess));
        twice<<<1, 1>>>(values);
        OK(cudaIpcCloseMemHandle(values));
        exit(0);
    }
    int *values = ints(), status;
    add<<<1, 1>>>(values, 21);
    OK(cudaIpcGetMemHandle(&handle, values));
    IS(write(ends[1], &handle, sizeof handle), sizeof handle);
    CHECK(wait(&status) > 0 && !status);
    IS(first(values), 42);
}

// status 130
SCENARIO(an_interrupt_ends_an_endless_kernel) {
    signal(SIGINT, SIG_DFL);
    await<<<1, 1>>>(pinned_flag());
    std::thread([] { usleep(100000), kill(getpid(), SIGINT); }).detach();
    cudaDeviceSynchronize();
}

SCENARIO(pageable_memory_is_staged_behind_a_waiting_kernel) {
    int *flag = pinned_flag(), *values = ints(), value = 4;
    await<<<1, 1>>>(flag);
    OK(cudaMemcpyAsync(values, &value, 4, cudaMemcpyHostToDevice));
    value = 5, *(volatile int *)flag = 1;
    IS(first(values), 4);
}

// reports misuse: are not all mapped 'rw'
// reports misuse: cudaMemcpy: 4 bytes at 0x123456000 are not mapped
SCENARIO(host_memory_that_is_not_there) {
    static const int fixed[2000] = {1};
    IS(cudaHostRegister((void *)fixed, sizeof fixed, 0), cudaErrorInvalidValue);
    OK(cudaHostRegister((void *)fixed, sizeof fixed, cudaHostRegisterReadOnly));
    IS(cudaMemcpy((void *)0x123456000, ints(), 4, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
}

// reports not run: after the program has begun to exit
// status 2
SCENARIO(a_first_launch_from_a_destructor) {
    static int *values = ints();
    static struct Late {
        ~Late() {
            twice<<<1, 1>>>(values);
            IS(cudaGetLastError(), cudaErrorCudartUnloading);
            add<<<1, 1>>>(values, 1);
            IS(first(values), 2);
        }
    } late;
    add<<<1, 1>>>(values, 1);
}

SCENARIO(exit_while_a_kernel_runs) { await<<<1, 1>>>(pinned_flag()); }

SCENARIO(calls_from_destructors) {
    static struct Holder {
        int *values = ints();
        ~Holder() { OK(cudaFree(values)); }
    } holder;
}

__global__ void copy_word(const int *from, int *to) { *to = *from; }

// check init,sync
// reports hazard: it comes from offset 8 of device memory (16 bytes), which was never written
// reports leak: device memory of 16 bytes was never freed
// status 1
SCENARIO(what_was_written_follows_copies_and_launches) {
    int *partial, *copied, *out = ints(), one = 1;
    OK(cudaMalloc(&partial, 16) || cudaMalloc(&copied, 16));
    OK(cudaMemset(partial, 0, 4) || cudaMemcpy(partial + 1, &one, 4, cudaMemcpyHostToDevice));
    copy_word<<<1, 1>>>(partial, partial + 3);
    OK(cudaMemcpy(copied, partial, 16, cudaMemcpyDeviceToDevice));
    for (int word : {0, 1, 3, 2, 2}) copy_word<<<1, 1>>>(copied + word, out);
    OK(cudaDeviceSynchronize() || cudaFree(partial) || cudaFree(out));
}

// A launch like an earlier one takes a shortcut, which must notice all that has changed since.
// reports misuse: its attribute allows 50,000
// reports fault: use after free
// status 1
SCENARIO(repeated_launches) {
    int *values = ints();
    cudaStream_t stream = new_stream();
    for (int amount = 1; amount <= 4; amount++) add<<<1, 32, 0, stream>>>(values, amount);
    CHECK(first(values) == 10);

    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    add<<<1, 32, 0, stream>>>(values, 100);
    OK(cudaStreamEndCapture(stream, &graph));
    CHECK(first(values) == 10);

    int *flag = pinned_flag();
    for (int waits : {0, 0, 1}) {
        *flag = !waits;
        await<<<1, 1, 0, stream>>>(flag);
        if (waits) IS(cudaStreamQuery(stream), cudaErrorNotReady);
        *(volatile int *)flag = 1;
        OK(cudaStreamSynchronize(stream));
    }

    for (int allowed : {60000, 60000, 50000}) {
        OK(cudaFuncSetAttribute(last_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, allowed));
        last_shared<<<1, 1, 60000>>>(15000, values);
        IS(cudaGetLastError(), allowed == 60000 ? cudaSuccess : cudaErrorInvalidValue);
    }

    OK(cudaFree(values));
    add<<<1, 32, 0, stream>>>(values, 1);
    IS(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}
