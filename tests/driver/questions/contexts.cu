#include "ask.h"

static CUcontext context;
static bool has_context() { return cuCtxGetCurrent(&context), context; }

// The call's status, and whether it leaves a new thread with a context.
template <class F> std::string as_first_call(F call) {
    std::string result;
    std::thread([&] { int status = call(); result = both(status, has_context()); }).join();
    return result;
}
#define FIRST(...) answer(#__VA_ARGS__, as_first_call(CALL(__VA_ARGS__)))

TOPIC(new_threads) {
    start();
    cudaDeviceProp properties;
    cudaPointerAttributes attributes;
    cudaGraph_t graph;
    cudaMemPool_t pool;
    cudaStreamCaptureStatus status;
    unsigned flags;
    FIRST(cudaGetDevice(&number));
    FIRST(cudaGetDeviceCount(&number));
    FIRST(cudaGetDeviceProperties(&properties, 0));
    FIRST(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 0));
    FIRST(cudaGetDeviceFlags(&flags));
    FIRST(cudaGetLastError());
    FIRST(cudaSetDevice(0));
    FIRST(cudaInitDevice(0, 0, 0));
    FIRST(cudaPointerGetAttributes(&attributes, device));
    FIRST(cudaDeviceGetDefaultMemPool(&pool, 0));
    FIRST(cudaFree(nullptr));
    FIRST(cudaMemsetAsync(device, 0, 4, s));
    FIRST(cudaMemcpyAsync(device, pinned, 4, cudaMemcpyDefault, s));
    FIRST(cudaMallocAsync(&pointer, 4, s));
    FIRST(launch(s));
    FIRST(cudaEventRecord(e, s));
    FIRST(cudaEventQuery(f));
    FIRST(cudaEventSynchronize(e));
    FIRST(cudaStreamSynchronize(s));
    FIRST(cudaStreamQuery(t));
    FIRST(cudaStreamWaitEvent(s, e));
    FIRST(cudaStreamGetFlags(s, &flags));
    FIRST(cudaStreamIsCapturing(s, &status));
    FIRST(cudaGraphCreate(&graph, 0));
    FIRST(cuMemAlloc((CUdeviceptr *)&pointer, 4));
    FIRST(cuMemsetD8Async((CUdeviceptr)device, 0, 4, s));
    FIRST(cuMemcpyHtoDAsync((CUdeviceptr)device, pinned, 4, s));
    FIRST(cuStreamSynchronize(s));
    FIRST(cuStreamSynchronize(0));
    FIRST(cuEventRecord(e, s));
    FIRST(cuCtxSynchronize());
    FIRST(cuCtxGetDevice(&number));
    FIRST(cuCtxPopCurrent(&context));
    FIRST(cuPointerGetAttribute(&number, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)device));
    FIRST(cuMemAlloc((CUdeviceptr *)&pointer, 4), cuMemFree((CUdeviceptr)device));
    FIRST(cuMemFreeHost(pinned));
}

TOPIC(primary_contexts) {
    unsigned flags;
    ASK(cuDeviceGetCount(&number));
    ASK(cuCtxGetCurrent(&context));
    ASK(cuInit(1));
    ASK(cuInit(0));
    ASK(cuDevicePrimaryCtxRelease(0));
    ASK(cuDevicePrimaryCtxRetain(&context, 9));
    ASK(cuDevicePrimaryCtxSetFlags(0, 3));
    ASK_FOR(number, cudaGetDevice(&number), cuDevicePrimaryCtxGetState(0, &flags, &number));
    ASK_FOR(flags, cudaGetDeviceFlags(&flags));
    ASK(cudaSetDevice(-1));
    ASK_FOR(number, cudaSetDevice(0), cuDevicePrimaryCtxGetState(0, &flags, &number));
    ASK_FOR(flags, cuCtxGetFlags(&flags));
    ASK(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
    ASK_FOR(flags, cudaGetDeviceFlags(&flags));
    ASK(cudaSetDeviceFlags(3));
    ASK(cudaDeviceEnablePeerAccess(0, 0));
    ASK(cudaDeviceDisablePeerAccess(0));
    ASK_FOR(number, cudaDeviceCanAccessPeer(&number, 0, 0));
    ASK(cudaDeviceGetAttribute(&number, (cudaDeviceAttr)9999, 0));
    ASK(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 9));
    ASK(cuCtxPushCurrent(nullptr));
    ASK_FOR(number, cudaDeviceReset(), cuDevicePrimaryCtxGetState(0, &flags, &number));
    ASK(cuMemAlloc((CUdeviceptr *)&pointer, 4));
    ASK(cudaMalloc(&pointer, 4));
    ASK(cudaSetDevice(9), cudaMalloc(&pointer, 4), cudaPeekAtLastError());
}

TOPIC(limits) {
    start();
    auto set = [](cudaLimit limit, size_t value) {
        int status = cudaDeviceSetLimit(limit, value);
        size = 0, cudaDeviceGetLimit(&size, limit);
        return both(status, size);
    };
    ASK_FOR(size, cudaDeviceGetLimit(&size, cudaLimitStackSize));
    ASK_FOR(size, cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize));
    ASK_FOR(size, cudaDeviceGetLimit(&size, cudaLimitDevRuntimeSyncDepth));
    ASK_FOR(size, cudaDeviceGetLimit(&size, cudaLimitDevRuntimePendingLaunchCount));
    ASK_FOR(size, cudaDeviceGetLimit(&size, cudaLimitMaxL2FetchGranularity));
    ASK(cudaDeviceGetLimit(&size, (cudaLimit)99));
    ASK(set(cudaLimitStackSize, 1001));
    ASK(set(cudaLimitStackSize, 1 << 20));
    ASK(set(cudaLimitDevRuntimeSyncDepth, 4));
    ASK(set(cudaLimitMaxL2FetchGranularity, 256));
    ASK(set(cudaLimitMallocHeapSize, 16 << 20));
    ASK(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 1 << 30));
    ASK(cudaDeviceSetCacheConfig((cudaFuncCache)9));
}

TOPIC(streams_and_events) {
    start();
    cudaStream_t stream;
    cudaEvent_t untimed;
    unsigned flags;
    float time;
    ASK(cudaStreamCreateWithFlags(&stream, 2));
    ASK_FOR(number, cudaStreamCreateWithPriority(&stream, 0, -100), cudaStreamGetPriority(stream, &number));
    ASK_FOR(number, cudaStreamCreateWithPriority(&stream, 0, 100), cudaStreamGetPriority(stream, &number));
    ASK_FOR(flags, cudaStreamGetFlags(0, &flags));
    ASK_FOR(flags, cudaStreamGetFlags(cudaStreamPerThread, &flags));
    ASK(cudaStreamDestroy(0));
    ASK(cudaStreamWaitEvent(s, nullptr));
    ASK(cudaStreamWaitEvent(s, e, 2));
    ASK(cudaStreamAddCallback(s, nullptr, nullptr, 0));
    ASK(cudaEventCreateWithFlags(&untimed, cudaEventInterprocess));
    ASK(cudaEventCreateWithFlags(&untimed, 16));
    ASK(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
    ASK(cudaEventQuery(e));
    ASK(cudaEventSynchronize(e));
    ASK(cudaEventElapsedTime(&time, e, e));
    ASK(cudaEventRecord(e), cudaEventRecord(untimed), cudaDeviceSynchronize(), cudaEventElapsedTime(&time, e, untimed));
    ASK(cudaEventElapsedTime(nullptr, e, e));
    ASK(cudaEventRecord(nullptr, s));
    ASK(cudaEventQuery(nullptr));
    ASK(cudaEventDestroy(nullptr));
}

__global__ void __launch_bounds__(64) bounded() {}
__global__ void __cluster_dims__(2) paired() {}

static int launched(void (*kernel)(), dim3 grid, dim3 block, size_t shared = 0, unsigned cluster = 0) {
    cudaLaunchAttribute attribute{cudaLaunchAttributeClusterDimension};
    attribute.val.clusterDim = {cluster, 1, 1};
    cudaLaunchConfig_t configuration{grid, block, shared, s, &attribute, cluster > 0};
    return cudaLaunchKernelEx(&configuration, kernel);
}

TOPIC(launches) {
    start();
    cudaFuncAttributes attributes;
    ASK(nothing<<<0, 1>>>(), cudaGetLastError());
    ASK(nothing<<<1, 0>>>(), cudaGetLastError());
    ASK(nothing<<<1, 1025>>>(), cudaGetLastError());
    ASK(nothing<<<1, dim3(1, 1, 65)>>>(), cudaGetLastError());
    ASK(nothing<<<dim3(1, 65536), 1>>>(), cudaGetLastError());
    ASK(nothing<<<1, 1, 49153>>>(), cudaGetLastError());
    ASK(bounded<<<1, 65>>>(), cudaGetLastError());
    ASK(launched(nothing, 0, 1));
    ASK(launched(nothing, 1, 1025));
    ASK(launched(paired, 3, 1));
    ASK(launched(paired, 4, 1, 0, 4));
    ASK(launched(nothing, 3, 1, 0, 2));
    ASK(launched(nothing, 16, 1, 0, 16));
    ASK(cudaLaunchKernel((void *)nullptr, 1, 1, nullptr));
    ASK(cudaLaunchKernel((void *)host_function, 1, 1, nullptr));
    ASK(cudaLaunchCooperativeKernel((void *)nothing, 100000, 1024, nullptr));
    ASK(cudaFuncGetAttributes(&attributes, (void *)host_function));
    ASK_FOR(attributes.maxThreadsPerBlock, cudaFuncGetAttributes(&attributes, bounded));
    ASK_FOR(attributes.maxDynamicSharedSizeBytes, cudaFuncGetAttributes(&attributes, bounded));
    ASK_FOR(attributes.clusterDimMustBeSet, cudaFuncGetAttributes(&attributes, paired));
    ASK(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 232449));
    ASK(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, -1));
    ASK(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 100), launched(nothing, 1, 1, 200));
    ASK(cudaFuncSetAttribute(nothing, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
    ASK(cudaFuncSetAttribute(paired, cudaFuncAttributeRequiredClusterWidth, 4));
    ASK_FOR(number, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, bounded, 0, 0));
    ASK_FOR(number, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, bounded, 128, 0));
    ASK_FOR(number, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, bounded, 2048, 0));
    ASK_FOR(number, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, bounded, 64, 40000));
    ASK_FOR(number, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, bounded, 64, 100000));
    ASK(cudaDeviceSynchronize());
}

#define HEAD ".version 7.0\n.target sm_75\n.address_size 64\n"

TOPIC(modules) {
    start();
    CUmodule module;
    CUfunction function;
    CUdeviceptr address;
    CUlinkState link;
    CUlibrary library;
    CUkernel kernel;
    ASK(cuModuleLoadData(&module, nullptr));
    ASK(cuModuleLoadData(&module, ""));
    ASK(cuModuleLoadData(&module, "nonsense"));
    ASK(cuModuleLoadData(&module, HEAD "nonsense;"));
    ASK(cuModuleLoadData(&module, ".version 99.0\n.target sm_75\n.address_size 64\n"));
    ASK(cuModuleLoadData(&module, ".version 8.7\n.target sm_120\n.address_size 64\n.entry k() { ret; }"));
    ASK(cuModuleLoadData(&module, HEAD ".extern .func f();\n.entry k() { call f; ret; }"));
    ASK(cuModuleLoad(&module, "/no/such/file"));
    ASK(cuModuleLoadData(&module, HEAD ".global .u32 g;\n.visible .func f() { ret; }\n.entry k(.param .u32 a) { ret; }"));
    ASK(cuModuleGetFunction(&function, module, "f"));
    ASK(cuModuleGetFunction(&function, module, ""));
    ASK(cuModuleGetGlobal(&address, &size, module, "k"));
    ASK(cuModuleGetGlobal(nullptr, nullptr, module, "g"));
    ASK(cuModuleGetFunction(&function, module, "k"));
    void *arguments[] = {&number}, *packed[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, pageable, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    ASK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, s, nullptr, nullptr));
    ASK(cuLaunchKernel(function, 1, 1, 1, 2000, 1, 1, 0, s, arguments, nullptr));
    ASK(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, s, arguments, nullptr));
    ASK(size = 4, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, s, arguments, packed));
    ASK(size = 2, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, s, nullptr, packed));
    ASK(size = 8, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, s, nullptr, packed));
    ASK(size = 64, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, s, nullptr, packed));
    ASK(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_NUM_REGS, 8));
    ASK(cuModuleUnload(nullptr));
    ASK(cuLibraryLoadData(&library, HEAD ".entry k() { ret; }", nullptr, nullptr, 0, nullptr, nullptr, 0));
    ASK(cuLibraryGetKernel(&kernel, library, "missing"));
    ASK(cuLibraryGetModule(&module, library), cuModuleUnload(module));

    char log[512] = {}, bad[] = HEAD "nonsense;", open[] = HEAD ".extern .func f();\n.entry k() { call f; ret; }";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log};
    ASK_FOR((size_t)values[1], cuLinkCreate(2, options, values, &link));
    ASK(cuLinkAddData(link, CU_JIT_INPUT_PTX, bad, sizeof bad, "bad", 0, nullptr, nullptr));
    ASK((long long)(unsigned)(size_t)values[1] - (long long)strlen(log));
    ASK(cuLinkCreate(0, nullptr, nullptr, &link), cuLinkComplete(link, &pointer, &size));
    ASK(cuLinkCreate(0, nullptr, nullptr, &link), cuLinkAddData(link, CU_JIT_INPUT_PTX, open, sizeof open, "open", 0, nullptr, nullptr));
    ASK(cuLinkComplete(link, &pointer, &size));
}

static CUfunction loaded(const char *text) {
    CUmodule module;
    CUfunction function;
    OK(cuModuleLoadData(&module, text));
    OK(cuModuleGetFunction(&function, module, "k"));
    return function;
}

TOPIC(packed_arguments) {
    start();
    CUfunction function = loaded(HEAD ".entry k(.param .u64 a, .param .u32 b) { ret; }");
    void *packed[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, pageable, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    ASK(size = 12, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, s, nullptr, packed));
    ASK(size = 16, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, s, nullptr, packed));
    function = loaded(HEAD ".entry k(.param .u64 a, .param .u8 b) { ret; }");
    ASK(size = 12, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, s, nullptr, packed));
    function = loaded(HEAD ".entry k() { ret; }");
    ASK(size = 1, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, s, nullptr, packed));
    ASK(size = 0, cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, s, nullptr, packed));
}

// (1 + 2^-12)^2 less 1 + 2^-11 is 0 unless the product is fused.
static int difference(std::string body) {
    std::string text = HEAD ".entry k(.param .u64 p) { .reg .u64 a; .reg .f32 x, y, z; ld.param.u64 a, [p]; ";
    text += "ld.global.v2.f32 {x, y}, [a]; " + body + " st.global.f32 [a], z; }";
    void *arguments[] = {&pinned};
    pinned[0] = 0x3f800800, pinned[1] = 0x3f801000;
    OK(cuLaunchKernel(loaded(text.c_str()), 1, 1, 1, 1, 1, 1, 0, s, arguments, nullptr), cudaStreamSynchronize(s));
    return pinned[0];
}

TOPIC(fused_products) {
    start();
    ASK(difference("mul.f32 z, x, x; sub.f32 z, z, y;"));
    ASK(difference("mul.f32 z, x, x; st.global.f32 [a + 8], z; sub.f32 z, z, y;"));
    ASK(difference("mul.rn.f32 z, x, x; sub.f32 z, z, y;"));
    ASK(difference("mul.f32 z, x, x; sub.rn.f32 z, z, y;"));
}

// Of a row of four f16 values with four times b, plus c.
__global__ void dot_of_halves(int *d, unsigned low, unsigned high, unsigned b, unsigned c) {
    int all[4];
    asm("mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16 {%0, %1, %2, %3}, {%4, %5}, {%6, %6}, {%7, %7, %7, %7};"
        : "=r"(all[0]), "=r"(all[1]), "=r"(all[2]), "=r"(all[3]) : "r"(low), "r"(high), "r"(b * 0x10001), "r"(c * 0x10001));
    *d = all[0];
}

TOPIC(sums_of_halves) {
    start();
    // 4096 - 4096 + 2^-14 shows when c is added, and 2048 + 1 + 2^-14 whether the sum is rounded twice.
    ASK_FOR(*pinned & 0xffff, dot_of_halves<<<1, 32>>>(pinned, 0x5400, 0xd400, 0x5400, 0x0400), cudaDeviceSynchronize());
    ASK_FOR(*pinned & 0xffff, dot_of_halves<<<1, 32>>>(pinned, 0x3c006800, 0, 0x3c00, 0x0400), cudaDeviceSynchronize());
}

TOPIC(after_a_fault) {
    start();
    cudaStream_t stream;
    cudaDeviceProp properties;
    cudaPointerAttributes attributes;
    cudaGraph_t graph;
    ASK(put<<<1, 1>>>(nullptr), cudaDeviceSynchronize());
    ASK(cudaGetLastError());
    ASK(cudaPeekAtLastError());
    ASK(cudaGetDevice(&number));
    ASK(cudaSetDevice(0));
    ASK(cudaGetDeviceProperties(&properties, 0));
    ASK(cudaPointerGetAttributes(&attributes, device));
    ASK(cudaMalloc(&pointer, 4));
    ASK(cudaFree(device));
    ASK(cudaFreeHost(pinned));
    ASK(cudaMemGetInfo(&size, &size));
    ASK(cudaStreamCreate(&stream));
    ASK(cudaStreamQuery(s));
    ASK(cudaStreamDestroy(t));
    ASK(cudaEventQuery(e));
    ASK(cudaEventDestroy(f));
    ASK(cudaGraphCreate(&graph, 0));
    ASK(launch(s));
    ASK(cuCtxGetDevice(&number));
    ASK(cudaDeviceReset());
    ASK(cudaMalloc(&pointer, 4));
}
