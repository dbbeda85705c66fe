// Programs whose output depends on the order of their operations. test_order.py runs them.
#include <atomic>
#include <cuda_runtime.h>
#include <mutex>
#include <thread>

#include "scenario.h"

__global__ void append(int *digits, int digit) { *digits = *digits * 10 + digit; }
__global__ void set(volatile int *place, int value) { *place = value; }
__global__ void look(const int *from, int *to) { *to = *from; }
__global__ void await(volatile int *flag, int *tries) {
    while (!*flag) ++*tries;
}
__global__ void answer(volatile int *question, volatile int *reply, int times) {
    for (int time = 1; time <= times; time++) {
        while (*question != time) {}
        *reply = time;
    }
}
__global__ void count(int *places, int rounds) {
    for (int round = 1; round <= rounds; round++) asm volatile("st.u32 [%0], %1;" ::"l"(places + blockIdx.x), "r"(round));
}

static int *on_device(int count = 4) {
    int *values;
    OK(cudaMalloc(&values, count * sizeof(int)));
    OK(cudaMemset(values, 0, count * sizeof(int)));
    OK(cudaDeviceSynchronize());
    return values;
}

static int *pinned() {
    int *values;
    OK(cudaMallocHost(&values, 4 * sizeof(int)));
    return (int *)memset(values, 0, 4 * sizeof(int));
}

static cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

static int finally(const int *place) {
    int value;
    OK(cudaDeviceSynchronize());
    OK(cudaMemcpy(&value, place, sizeof value, cudaMemcpyDefault));
    return value;
}

// How far a long kernel, a short one and a spin had got when another stream looked.
SCENARIO(looks_at_running_kernels) {
    int *places = on_device(), *seen = on_device(), *flag = on_device(), *tries;
    OK(cudaMallocManaged(&tries, sizeof(int)));
    cudaStream_t one = new_stream(), other = new_stream();
    count<<<2, 1, 0, one>>>(places, 1000000);
    look<<<1, 1, 0, other>>>(places + 1, seen);
    count<<<2, 1, 0, one>>>(places, 40000000);
    look<<<1, 1, 0, other>>>(places, seen + 1);
    look<<<1, 1, 0, other>>>(places + 1, seen + 2);
    OK(cudaDeviceSynchronize());
    await<<<1, 1, 0, one>>>(flag, tries);
    set<<<1, 1, 0, other>>>(flag, 1);
    printf("%d %d %d %d\n", finally(seen), finally(seen + 1), finally(seen + 2), finally(tries));
}

static void append_in_streams(int *digits, cudaStream_t one, cudaStream_t other) {
    append<<<1, 1, 0, one>>>(digits, 1);
    append<<<1, 1, 0, one>>>(digits, 2);
    append<<<1, 1, 0, other>>>(digits, 3);
}

static void order(cudaStream_t first, cudaStream_t then) {
    cudaEvent_t event;
    OK(cudaEventCreate(&event));
    OK(cudaEventRecord(event, first));
    OK(cudaStreamWaitEvent(then, event));
    OK(cudaEventDestroy(event));
}

static void two_streams() {
    int *digits = on_device();
    append_in_streams(digits, new_stream(0), new_stream(0));
    printf("two_streams %d\n", finally(digits));
}

static void an_event() {
    int *digits = on_device();
    cudaStream_t one = new_stream(), other = new_stream();
    append<<<1, 1, 0, one>>>(digits, 1);
    order(one, other);
    append<<<1, 1, 0, one>>>(digits, 2);
    append<<<1, 1, 0, other>>>(digits, 3);
    printf("an_event %d\n", finally(digits));
}

static void the_legacy_stream(const char *name, unsigned flags) {
    int *digits = on_device();
    cudaStream_t stream = new_stream(flags);
    append<<<1, 1, 0, stream>>>(digits, 1);
    OK(cudaStreamDestroy(stream));
    append<<<1, 1>>>(digits, 2);
    append<<<1, 1, 0, new_stream(flags)>>>(digits, 3);
    printf("%s %d\n", name, finally(digits));
}

static void a_graph() {
    int *digits = on_device();
    cudaStream_t one = new_stream(), other = new_stream();
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal));
    order(one, other);
    append_in_streams(digits, one, other);
    order(other, one);
    OK(cudaStreamEndCapture(one, &graph));
    OK(cudaGraphInstantiate(&executable, graph));
    append<<<1, 1, 0, one>>>(digits, 8);
    OK(cudaGraphLaunch(executable, one));
    append<<<1, 1, 0, one>>>(digits, 9);
    printf("a_graph %d\n", finally(digits));
}

// What a stream that need not wait for the call sees after it. The call writes 1.
template <class Call> static void after(const char *name, Call call) {
    int *target = on_device(), *seen = on_device();
    call(target);
    look<<<1, 1, 0, new_stream()>>>(target, seen);
    printf("%s %d\n", name, finally(seen));
}

static void copies() {
    int *on_host = pinned(), *source = on_device();
    set<<<1, 1>>>(source, *on_host = 1);
    after("from_pinned", [=](int *to) { OK(cudaMemcpy(to, on_host, 4, cudaMemcpyDefault)); });
    after("from_device", [=](int *to) { OK(cudaMemcpy(to, source, 4, cudaMemcpyDefault)); });
    after("fill", [=](int *to) { OK(cudaMemset(to, 1, 1)); });
    after("from_pageable", [=](int *to) {
        volatile int value = 1;
        OK(cudaMemcpy(to, (int *)&value, 4, cudaMemcpyDefault));
        value = 2;
    });
}

static void between_gpus() {
    OK(cudaSetDevice(1));
    int *target = on_device(), *seen = on_device();
    cudaStream_t there = new_stream();
    OK(cudaSetDevice(0));
    int *source = on_device();
    set<<<1, 1, 0, new_stream()>>>(source, 1);
    OK(cudaMemcpyPeer(target, 1, source, 0, 4));
    OK(cudaSetDevice(1));
    look<<<1, 1, 0, there>>>(target, seen);
    printf("between_gpus %d\n", finally(seen));
    OK(cudaSetDevice(0));
}

static void the_host() {
    int *results = pinned(), *source = on_device(), pageable = 0;
    cudaStream_t one = new_stream(), other = new_stream();
    set<<<1, 1, 0, one>>>(source, 1);
    OK(cudaMemcpyAsync(results, source, 4, cudaMemcpyDefault, one));
    printf("no_wait %d\n", *(volatile int *)results);
    set<<<1, 1, 0, other>>>(results + 1, 1);
    OK(cudaStreamSynchronize(other));
    printf("wrong_wait %d\n", *(volatile int *)results);
    OK(cudaMemcpyAsync(&pageable, source, 4, cudaMemcpyDefault, one));
    printf("to_pageable %d\n", pageable);
}

// Many times over, so that one seed shows several orders.
SCENARIO(unordered) {
    for (int time = 0; time < 40; time++) {
        two_streams(), an_event(), a_graph(), copies(), between_gpus(), the_host();
        the_legacy_stream("blocking", 0), the_legacy_stream("non_blocking", cudaStreamNonBlocking);
    }
}

static void raise_flag(void *flag) { ((std::atomic<bool> *)flag)->store(true); }
static void pass_through(void *lock) { std::lock_guard<std::mutex> held(*(std::mutex *)lock); }

// Each of these is a correct program, which would hang if what it waits for were put off for ever.
SCENARIO(waits_without_a_call) {
    volatile int *words = pinned();
    cudaStream_t stream = new_stream();
    answer<<<1, 1, 0, stream>>>(words, words + 1, 20);
    for (int time = 1; time <= 20; time++) {
        for (words[0] = time; words[1] != time;) std::this_thread::yield();
        set<<<1, 1>>>(words + 2, time);
    }
    std::atomic<bool> is_raised{false};
    OK(cudaLaunchHostFunc(stream, raise_flag, &is_raised));
    while (!is_raised) std::this_thread::yield();
    std::mutex lock;
    lock.lock();
    OK(cudaLaunchHostFunc(stream, pass_through, &lock));
    set<<<1, 1, 0, stream>>>(words + 3, 1);
    IS(cudaStreamQuery(stream), cudaErrorNotReady);
    lock.unlock();
    while (cudaStreamQuery(stream) == cudaErrorNotReady) continue;
    IS(words[3], 1);
}

SCENARIO(waits_while_it_submits) {
    volatile int *flag = pinned();
    int *ticks = on_device(), count = 0;
    set<<<1, 1, 0, new_stream()>>>(flag, 1);
    for (cudaStream_t other = new_stream(); !*flag; count++) set<<<1, 1, 0, other>>>(ticks, count);
    CHECK(count < 200);
}

SCENARIO(waits_for_other_streams_and_threads) {
    int *flags = on_device(), *tries = on_device();
    cudaStream_t one = new_stream(), other = new_stream();
    await<<<3, 64, 0, one>>>(flags, tries);
    std::thread waiter([=] { OK(cudaStreamSynchronize(one)); });
    for (int time = 0; time < 20; time++) set<<<1, 1, 0, time % 2 ? one : other>>>(flags + 1, time);
    set<<<1, 1, 0, other>>>(flags, 1);
    waiter.join();
    OK(cudaDeviceSynchronize());
}

SCENARIO(frees_more_than_the_gpu_has) {
    for (int time = 0; time < 5; time++) {
        int *large;
        OK(cudaMallocAsync(&large, 6ull << 30, 0));
        set<<<1, 1>>>(large, 1);
        OK(cudaFreeAsync(large, 0));
    }
    OK(cudaDeviceSynchronize());
}

SCENARIO(faults_and_never_waits) { set<<<1, 1>>>(on_device() + 4, 1); }
