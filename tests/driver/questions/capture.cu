#include "ask.h"

// The call's status, and that of the capture's end.
template <class F> std::string during(cudaStreamCaptureMode mode, F call, cudaStream_t stream = s) {
    cudaGraph_t graph;
    OK(cudaStreamBeginCapture(stream, mode));
    int status = call();
    cudaGetLastError();
    return both(status, cudaStreamEndCapture(stream, &graph));
}

// In a global capture, in a relaxed one, and on another thread in a global and a thread's own one.
template <class F> std::string in_each_mode(F call) {
    auto elsewhere = CALL(on_another_thread(CALL(cudaSetDevice(0), call())));
    std::string all = during(cudaStreamCaptureModeGlobal, call);
    all += ", " + during(cudaStreamCaptureModeRelaxed, call);
    all += ", " + during(cudaStreamCaptureModeGlobal, elsewhere);
    return all + ", " + during(cudaStreamCaptureModeThreadLocal, elsewhere);
}
#define DURING(...) (answer(#__VA_ARGS__, in_each_mode(CALL(__VA_ARGS__))), cudaGetLastError())

static const char *ptx = ".version 7.0\n.target sm_75\n.address_size 64\n.entry k() { ret; }\n";

TOPIC(memory_calls) {
    start();
    std::vector<void *> spare(4), spare_pinned(4), pooled(8);
    for (auto &each : spare) OK(cudaMalloc(&each, 4));
    for (auto &each : spare_pinned) OK(cudaMallocHost(&each, 4));
    for (auto &each : pooled) OK(cudaMallocAsync(&each, 4, t));
    OK(cudaDeviceSynchronize());
    auto next = [](std::vector<void *> &list) { void *last = list.back(); return list.pop_back(), last; };
    cudaArray_t array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
    cudaPointerAttributes attributes;
    cudaMemPool_t pool;
    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    DURING(cudaMalloc(&pointer, 4));
    DURING(cudaMallocHost(&pointer, 4));
    DURING(cudaMallocManaged(&pointer, 4));
    DURING(cudaMallocArray(&array, &format, 4, 4));
    DURING(cudaFree(next(spare)));
    DURING(cudaFree(nullptr));
    DURING(cudaFreeHost(next(spare_pinned)));
    DURING(cudaHostRegister(aligned_alloc(4096, 4096), 4096, 0));
    DURING(cudaMemGetInfo(&size, &size));
    DURING(cudaPointerGetAttributes(&attributes, device));
    DURING(cudaMallocAsync(&pointer, 4, t));
    DURING(cudaFreeAsync(next(pooled), t));
    DURING(cudaFreeAsync(next(pooled), s));
    DURING(cudaMemPoolTrimTo(pool, 0));
    DURING(cudaMemcpy(device, pageable, 4, cudaMemcpyDefault));
    DURING(cudaMemcpy(pageable, device, 4, cudaMemcpyDefault));
    DURING(cudaMemcpy(device, device + 1, 4, cudaMemcpyDefault));
    DURING(cudaMemcpyToSymbol(variable, pageable, 4));
    DURING(cudaMemset(device, 0, 4));
    DURING(cudaMemcpyAsync(device, pageable, 4, cudaMemcpyDefault, s));
    DURING(cudaMemcpyAsync(pageable, device, 4, cudaMemcpyDefault, s));
    DURING(cudaMemcpyAsync(pageable, pinned, 4, cudaMemcpyDefault, s));
    DURING(cudaMemcpyAsync(pageable, device, 4, cudaMemcpyDefault, t));
    DURING(cudaMemcpyAsync(device, pinned, 1 << 30, cudaMemcpyDefault, s));
    DURING(cudaMemPrefetchAsync(managed, 64, on_device, 0, s));
    DURING(cudaMemAdvise(managed, 64, cudaMemAdviseSetReadMostly, on_device));
    DURING(cudaStreamAttachMemAsync(s, managed));
    DURING(cudaStreamAttachMemAsync(t, managed));
}

TOPIC(more_memory_calls) {
    start();
    std::vector<void *> registered(4);
    for (auto &each : registered) OK(cudaHostRegister(each = aligned_alloc(4096, 4096), 4096, 0));
    cudaMemPool_t pool;
    cudaMemPoolProps properties{cudaMemAllocationTypePinned, cudaMemHandleTypeNone, on_device};
    DURING(pointer = registered.back(), registered.pop_back(), cudaHostUnregister(pointer));
    DURING(cudaFreeHost(nullptr));
    DURING(cudaMemPrefetchAsync(managed, 64, on_device, 0, t));
    DURING(cudaMemPoolCreate(&pool, &properties));
    DURING(cudaGetSymbolAddress(&pointer, variable));
    DURING(cudaDeviceGraphMemTrim(0));
}

TOPIC(captured_kernels) {
    start();
    OK(cudaStreamCreateWithPriority(&s, cudaStreamNonBlocking, -2));
    cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t configuration{1, 1, 0, s, &early, 1};
    cudaGraph_t graph = captured(CALL(launch(s), cudaLaunchKernelEx(&configuration, nothing)));
    cudaGraphNode_t nodes[2], before;
    cudaKernelNodeParams kernel;
    cudaLaunchAttributeValue value;
    cudaGraphEdgeData edge;
    OK(size = 2, cudaGraphGetNodes(graph, nodes, &size));
    ASK_FOR(kernel.func == (void *)nothing, cudaGraphKernelNodeGetParams(nodes[0], &kernel));
    ASK_FOR(value.priority, cudaGraphKernelNodeGetAttribute(nodes[0], cudaLaunchAttributePriority, &value));
    ASK_FOR(edge.type * 10 + edge.from_port, size = 1, cudaGraphNodeGetDependencies(nodes[1], &before, &edge, &size));
    graph = captured(CALL(cudaMallocAsync(&pointer, 64, s), cudaFreeAsync(pointer, s)));
    OK(cudaGraphLaunch(instance(graph), s), cudaStreamSynchronize(s));
    ASK_FOR(size, cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &size));
    ASK_FOR(size, cudaDeviceGraphMemTrim(0), cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &size));
}

TOPIC(waiting_calls) {
    start();
    cudaEvent_t never;
    float time;
    OK(cudaEventCreate(&never));
    OK(cudaEventRecord(e, t));
    OK(cudaDeviceSynchronize());
    DURING(cudaDeviceSynchronize());
    DURING(cudaStreamSynchronize(s));
    DURING(cudaStreamSynchronize(t));
    DURING(cudaStreamSynchronize(0));
    DURING(cudaStreamQuery(s));
    DURING(cudaStreamQuery(t));
    DURING(cudaEventQuery(e));
    DURING(cudaEventQuery(never));
    DURING(cudaEventSynchronize(e));
    DURING(cudaEventSynchronize(never));
    DURING(cudaEventElapsedTime(&time, e, e));
    DURING(cudaStreamWaitEvent(s, e));
    DURING(cudaStreamWaitEvent(s, never));
    DURING(cudaStreamWaitEvent(s, e, cudaEventWaitExternal));
    DURING(cudaStreamWaitEvent(t, e));
    DURING(cudaEventRecord(f, s), cudaEventQuery(f));
    DURING(cudaEventRecord(f, s), cudaEventSynchronize(f));
    DURING(cudaEventRecord(f, s), cudaEventElapsedTime(&time, e, f));
    DURING(cudaEventRecord(f, s), cudaStreamWaitEvent(0, f));
    DURING(cudaEventRecord(f, s), cudaStreamWaitEvent(t, f));
    DURING(cudaEventRecord(f, s), cudaStreamWaitEvent(t, f), launch(t));
    ASK(cudaEventQuery(f));
    ASK(cudaEventSynchronize(f));
    ASK(cudaEventElapsedTime(&time, e, f));
    ASK(cudaStreamWaitEvent(t, f));
    ASK(cudaEventRecordWithFlags(f, t, cudaEventRecordExternal));
    ASK(cudaStreamWaitEvent(t, e, cudaEventWaitExternal));
}

TOPIC(other_calls) {
    start();
    cudaGraph_t graph = captured(CALL(launch(s))), other;
    cudaGraphExec_t ready = instance(graph), made;
    cudaGraphExecUpdateResultInfo outcome;
    cudaStream_t stream;
    cudaEvent_t event;
    cudaFuncAttributes attributes;
    CUmodule module;
    unsigned long long id;
    unsigned flags;
    DURING(launch(t));
    DURING(launch(0));
    DURING(nothing<<<1, 2000, 0, s>>>(), cudaGetLastError());
    DURING(cudaGraphLaunch(ready, s));
    DURING(cudaGraphLaunch(ready, t));
    DURING(cudaGraphUpload(ready, s));
    DURING(cudaGraphInstantiate(&made, graph, 0));
    DURING(cudaGraphExecUpdate(ready, graph, &outcome));
    std::vector<cudaGraphExec_t> spare{instance(graph), instance(graph), instance(graph), instance(graph)};
    DURING(made = spare.back(), spare.pop_back(), cudaGraphExecDestroy(made));
    DURING(cudaLaunchHostFunc(s, host_function, nullptr));
    DURING(cudaStreamAddCallback(s, [](cudaStream_t, cudaError_t, void *) {}, nullptr, 0));
    DURING(cudaStreamCreate(&stream), cudaStreamDestroy(stream));
    DURING(cudaEventCreate(&event), cudaEventDestroy(event));
    DURING(cudaStreamGetId(s, &id));
    DURING(cudaStreamGetFlags(s, &flags));
    DURING(cudaStreamGetPriority(s, &number));
    DURING(cudaStreamGetDevice(s, &number));
    DURING(cudaFuncGetAttributes(&attributes, put));
    DURING(cudaFuncSetAttribute(put, cudaFuncAttributeMaxDynamicSharedMemorySize, 50000));
    DURING(cudaDeviceSetLimit(cudaLimitStackSize, 2048));
    DURING(cudaDeviceGetLimit(&size, cudaLimitStackSize));
    DURING(cuModuleLoadData(&module, ptx));
    DURING(cuModuleLoadData(&module, ptx), cuModuleUnload(module));
    DURING(cuStreamWriteValue32(s, (CUdeviceptr)device, 1, 0));
    DURING(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
    DURING(cudaStreamEndCapture(t, &other));
    DURING(cudaEventRecord(f, s), cudaStreamWaitEvent(t, f), cudaStreamEndCapture(t, &other));
    DURING(cudaStreamEndCapture(s, &other));
}

TOPIC(blocking_streams) {
    start();
    cudaStream_t blocking;
    cudaStreamCaptureStatus status;
    OK(cudaStreamCreate(&blocking));
#define BESIDE(...) answer(#__VA_ARGS__, during(cudaStreamCaptureModeRelaxed, CALL(__VA_ARGS__), blocking))
    BESIDE(launch(0));
    BESIDE(launch(cudaStreamPerThread));
    BESIDE(cudaMemcpy(device, pageable, 4, cudaMemcpyDefault));
    BESIDE(cudaMemset(device, 0, 4));
    BESIDE(cudaEventRecord(e, 0));
    BESIDE(cudaStreamQuery(0));
    BESIDE(cudaStreamSynchronize(0));
    BESIDE(cudaStreamIsCapturing(0, &status));
    BESIDE(cudaStreamQuery(blocking), launch(blocking));
    BESIDE(cudaStreamQuery(blocking), cudaEventRecord(e, blocking));
    BESIDE(cudaStreamQuery(blocking), cudaStreamQuery(blocking));
    BESIDE(cudaStreamQuery(blocking), cudaStreamIsCapturing(blocking, &status), status);
    ASK(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    ASK(cudaStreamBeginCapture(s, (cudaStreamCaptureMode)7));
    ASK(during(cudaStreamCaptureModeGlobal, CALL(launch(cudaStreamPerThread)), cudaStreamPerThread));
}
