// What the comments in NVIDIA's headers forbid, and what they promise. There are two T4s.
#include <cuda.h>
#include <cuda_runtime.h>
#include <thread>

#include "scenario.h"

__global__ void mark(int *place) { *place = 1; }
__global__ void idle() {}
__global__ void greet() { printf("\n"); }

static cudaStream_t first, second;
static int *device, *pinned;
static cudaGraphNode_t added;

static void start() {
    OK(cudaMalloc(&device, 4096));
    OK(cudaMallocHost(&pinned, 4096));
    OK(cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking));
    OK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
}

#define CAPTURED(...)                                                   \
    [&] {                                                               \
        cudaGraph_t graph_;                                             \
        OK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal)); \
        OK((__VA_ARGS__));                                              \
        OK(cudaStreamEndCapture(first, &graph_));                       \
        return graph_;                                                  \
    }()

static cudaGraph_t empty_graph() {
    cudaGraph_t graph;
    OK(cudaGraphCreate(&graph, 0));
    return graph;
}

static cudaGraphExec_t instance_of(cudaGraph_t graph) {
    cudaGraphExec_t instance;
    OK(cudaGraphInstantiate(&instance, graph, 0));
    return instance;
}

static cudaGraphNode_t node_of(cudaGraph_t graph, size_t index = 0) {
    std::vector<cudaGraphNode_t> nodes(index + 1);
    size_t count = nodes.size();
    OK(cudaGraphGetNodes(graph, nodes.data(), &count));
    return nodes[index];
}

static int outcome(cudaGraph_t before, cudaGraph_t after) {
    cudaGraphExecUpdateResultInfo result;
    int status = cudaGraphExecUpdate(instance_of(before), after, &result);
    IS(status, result.result ? cudaErrorGraphExecUpdateFailure : cudaSuccess);
    return result.result;
}

SCENARIO(a_captured_kernel_keeps_its_function_and_priority) {
    start();
    OK(cudaStreamCreateWithPriority(&first, cudaStreamNonBlocking, -2));
    cudaLaunchAttribute urgent{cudaLaunchAttributePriority};
    urgent.val.priority = -3;
    cudaLaunchConfig_t launch{1, 1, 0, first, &urgent, 1};
    cudaGraph_t graph = CAPTURED(idle<<<1, 1, 0, first>>>(), cudaLaunchKernelEx(&launch, mark, device));
    for (int index : {0, 1}) {
        cudaKernelNodeParams kernel;
        cudaLaunchAttributeValue value;
        OK(cudaGraphKernelNodeGetParams(node_of(graph, index), &kernel));
        CHECK(kernel.func == (index ? (void *)mark : (void *)idle));
        OK(cudaGraphKernelNodeGetAttribute(node_of(graph, index), cudaLaunchAttributePriority, &value));
        IS(value.priority, index ? -3 : -2);
    }
}

SCENARIO(a_programmatic_launch_is_captured_as_such_an_edge) {
    start();
    cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t launch{1, 1, 0, first, &early, 1};
    cudaGraph_t graph = CAPTURED(idle<<<1, 1, 0, first>>>(), cudaLaunchKernelEx(&launch, idle));
    cudaGraphEdgeData edge;
    size_t count = 1;
    OK(cudaGraphNodeGetDependencies(node_of(graph, 1), &added, &edge, &count));
    IS(edge.type, cudaGraphDependencyTypeProgrammatic);
    IS(edge.from_port, cudaGraphKernelNodePortProgrammatic);
}

SCENARIO(memory_that_a_graph_frees_counts_until_it_is_trimmed) {
    start();
    cudaGraph_t graph = CAPTURED(cudaMallocAsync(&device, 4096, first), cudaFreeAsync(device, first));
    OK(cudaGraphLaunch(instance_of(graph), first));
    OK(cudaStreamSynchronize(first));
    size_t used;
    OK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &used));
    CHECK(used >= 4096);
    OK(cudaDeviceGraphMemTrim(0));
    OK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrUsedMemCurrent, &used));
    IS(used, 0);
}

SCENARIO(a_new_thread_gets_its_context) {
    start();
    cudaEvent_t event;
    OK(cudaEventCreate(&event));
    auto has_context_after = [](auto call) {
        CUcontext context;
        std::thread([&] { OK(call()); OK(cuCtxGetCurrent(&context)); }).join();
        return context != nullptr;
    };
    int count;
    CHECK(has_context_after([&] { return cudaEventRecord(event, first); }));
    CHECK(has_context_after([&] { return cudaStreamSynchronize(first); }));
    CHECK(!has_context_after([&] { return cudaGetDeviceCount(&count); }));
}

// reports misuse: cudaEventQuery: this is not allowed
// reports misuse: cudaEventSynchronize: this is not allowed
// reports misuse: cudaStreamQuery: this is not allowed
// reports misuse: cudaStreamSynchronize: this is not allowed
// reports misuse: add it as a child node
// reports misuse: attaching memory cannot be captured
SCENARIO(calls_during_a_capture) {
    start();
    cudaEvent_t event;
    int *managed;
    OK(cudaEventCreate(&event));
    OK(cudaEventRecord(event, second));
    OK(cudaMallocManaged(&managed, 64));
    cudaGraphExec_t ready = instance_of(empty_graph());
    auto is_refused = [](cudaStreamCaptureMode mode, auto call) {
        cudaGraph_t graph;
        OK(cudaStreamBeginCapture(first, mode));
        int status = call();
        CHECK(status == cudaSuccess || status == cudaErrorStreamCaptureUnsupported);
        IS(cudaStreamEndCapture(first, &graph), status ? cudaErrorStreamCaptureInvalidated : cudaSuccess);
        return status != cudaSuccess;
    };
    for (cudaStreamCaptureMode mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed}) {
        bool is_strict = mode == cudaStreamCaptureModeGlobal;
        IS(is_refused(mode, [&] { return cudaEventQuery(event); }), is_strict);
        IS(is_refused(mode, [&] { return cudaEventSynchronize(event); }), is_strict);
        IS(is_refused(mode, [&] { return cudaStreamQuery(second); }), is_strict);
        IS(is_refused(mode, [&] { return cudaStreamSynchronize(second); }), is_strict);
        CHECK(!is_refused(mode, [&] { return cudaGraphLaunch(ready, second); }));
    }
    CHECK(is_refused(cudaStreamCaptureModeRelaxed, [&] { return cudaGraphLaunch(ready, first); }));
    CHECK(is_refused(cudaStreamCaptureModeRelaxed, [&] { return cudaStreamAttachMemAsync(first, managed); }));
}

// Two fills of different words lie side by side, and a kernel follows both.
static cudaGraph_t fork_of(int value, bool is_made_backwards, bool is_joined_backwards, cudaGraphNode_t *low = &added) {
    cudaGraph_t graph = empty_graph();
    cudaGraphNode_t sides[2], end;
    for (int side : {+is_made_backwards, +!is_made_backwards}) {
        cudaMemsetParams fill{side ? pinned : device, 0, (unsigned)value, 4, 1, 1};
        OK(cudaGraphAddMemsetNode(&sides[side], graph, nullptr, 0, &fill));
    }
    *low = sides[0];
    if (is_joined_backwards) std::swap(sides[0], sides[1]);
    cudaKernelNodeParams kernel{(void *)idle, 1, 1};
    OK(cudaGraphAddKernelNode(&end, graph, sides, 2, &kernel));
    return graph;
}

SCENARIO(an_update_pairs_nodes_by_their_edges) {
    start();
    cudaGraphNode_t of_device;
    cudaGraphExecUpdateResultInfo result;
    cudaGraphExec_t instance = instance_of(fork_of(1, false, false, &of_device));
    OK(cudaGraphExecUpdate(instance, fork_of(2, true, false), &result));
    OK(cudaGraphNodeSetEnabled(instance, of_device, 0));
    OK(cudaMemset(device, 0, 4));
    OK(cudaDeviceSynchronize());
    OK(cudaGraphLaunch(instance, first));
    OK(cudaMemcpyAsync(pinned + 1, device, 4, cudaMemcpyDefault, first));
    OK(cudaStreamSynchronize(first));
    CHECK(pinned[0] == 2 && pinned[1] == 0);
    IS(outcome(fork_of(1, false, false), fork_of(1, false, true)), cudaGraphExecUpdateErrorParametersChanged);
    cudaGraph_t chain = CAPTURED(idle<<<1, 1, 0, first>>>(), idle<<<1, 1, 0, first>>>(), idle<<<1, 1, 0, first>>>(), 0);
    IS(outcome(fork_of(1, false, false), chain), cudaGraphExecUpdateErrorTopologyChanged);
}

// reports misuse: only if it has one row
// reports misuse: cannot change the kind of memory
// reports misuse: nothing to do
// reports misuse: cannot change the height of a fill
// reports misuse: cannot change the number of nodes
SCENARIO(what_an_instance_cannot_change) {
    start();
    auto fill = [](int width, int rows, int at = 0) { return CAPTURED(cudaMemset2DAsync(device + at, 64, 0, width, rows, first)); };
    auto copy = [](int *from) { return CAPTURED(cudaMemcpyAsync(device, from, 4, cudaMemcpyDefault, first)); };
    IS(outcome(fill(8, 1), fill(16, 1)), cudaGraphExecUpdateSuccess);
    IS(outcome(fill(8, 2), fill(8, 2, 4)), cudaGraphExecUpdateSuccess);
    IS(outcome(fill(8, 2), fill(16, 2)), cudaGraphExecUpdateErrorParametersChanged);
    IS(outcome(fill(8, 1), fill(8, 2)), cudaGraphExecUpdateErrorParametersChanged);
    IS(outcome(copy(pinned), copy(device + 1)), cudaGraphExecUpdateErrorParametersChanged);
    IS(outcome(copy(pinned), fill(8, 1)), cudaGraphExecUpdateErrorNodeTypeChanged);
    cudaGraph_t cooperative = CAPTURED(cudaLaunchCooperativeKernel((void *)idle, 1, 1, nullptr, 0, first));
    CHECK(outcome(cooperative, CAPTURED(idle<<<1, 1, 0, first>>>(), 0)) != cudaGraphExecUpdateSuccess);

    int *brief;
    cudaGraphExecUpdateResultInfo result;
    OK(cudaMalloc(&brief, 4));
    cudaGraphExec_t stale = instance_of(copy(brief));
    OK(cudaFree(brief));
    OK(cudaGraphExecUpdate(stale, copy(device + 1), &result));

    cudaGraph_t line = copy(pinned), rows = CAPTURED(cudaMemcpy2DAsync(device, 64, pinned, 8, 8, 2, cudaMemcpyDefault, first));
    auto change = [](cudaGraph_t graph, int *from, size_t size) {
        return cudaGraphExecMemcpyNodeSetParams1D(instance_of(graph), node_of(graph), device, from, size, cudaMemcpyDefault);
    };
    OK(change(line, pinned + 1, 8));
    IS(change(rows, pinned, 4), cudaErrorInvalidValue);
    IS(change(line, device + 1, 4), cudaErrorInvalidValue);
    IS(change(line, pinned, 0), cudaErrorInvalidValue);
    cudaGraph_t flat = fill(8, 1), parent = empty_graph();
    cudaMemsetParams higher{device, 64, 0, 1, 8, 2};
    IS(cudaGraphExecMemsetNodeSetParams(instance_of(flat), node_of(flat), &higher), cudaErrorInvalidValue);
    OK(cudaGraphAddChildGraphNode(&added, parent, nullptr, 0, flat));
    OK(cudaGraphExecChildGraphNodeSetParams(instance_of(parent), added, fill(16, 1)));
    IS(cudaGraphExecChildGraphNodeSetParams(instance_of(parent), added, empty_graph()), cudaErrorGraphExecUpdateFailure);
}

// reports misuse: two instances at once
// reports misuse: cudaGraphClone: a graph with nodes that allocate or free cannot be copied
// reports misuse: cudaGraphAddChildGraphNode: a graph with nodes that allocate or free cannot be copied
// reports misuse: lose a node
// reports misuse: lose an edge
// reports misuse: frees that allocation already
// reports misuse: both by the graph that makes it and by another
SCENARIO(graphs_that_allocate) {
    start();
    void *address;
    cudaGraph_t graph = CAPTURED(cudaMallocAsync(&address, 64, first), cudaFreeAsync(address, first)), copy;
    cudaGraphNode_t making = node_of(graph), freeing = node_of(graph, 1);
    cudaGraphExec_t instance = instance_of(graph), another;
    CHECK(cudaGraphInstantiate(&another, graph, 0));
    OK(cudaGraphExecDestroy(instance));
    OK(cudaGraphInstantiate(&another, graph, 0));
    CHECK(cudaGraphClone(&copy, graph));
    CHECK(cudaGraphAddChildGraphNode(&added, empty_graph(), nullptr, 0, graph));
    CHECK(cudaGraphDestroyNode(freeing));
    CHECK(cudaGraphRemoveDependencies(graph, &making, &freeing, nullptr, 1));
    IS(cudaGraphAddMemFreeNode(&added, graph, &freeing, 1, address), cudaErrorInvalidValue);
    CHECK(cudaGraphAddMemFreeNode(&added, empty_graph(), nullptr, 0, address));
}

SCENARIO(a_pool_keeps_memory_below_its_threshold) {
    start();
    cudaMemPool_t pool;
    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    auto reserved = [&] {
        size_t bytes;
        OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &bytes));
        return bytes;
    };
    for (size_t threshold : {0ul, ~0ul}) {
        void *address;
        OK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
        OK(cudaMallocAsync(&address, 1 << 20, first));
        OK(cudaFreeAsync(address, first));
        CHECK(reserved() >= 1 << 20);
        OK(cudaStreamSynchronize(first));
        IS(reserved() >= 1 << 20, threshold > 0);
    }
    OK(cudaMemPoolTrimTo(pool, 1000));
    CHECK(reserved() >= 1000);
    OK(cudaMemPoolTrimTo(pool, 0));
    IS(reserved(), 0);
}

// reports fault: cudaMemPoolSetAccess has not opened
// status 1
SCENARIO(peer_access_does_not_open_a_pool) {
    start();
    int *pooled;
    cudaMemPool_t pool;
    cudaPointerAttributes attributes;
    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    OK(cudaMallocAsync(&pooled, 4, first));
    OK(cudaStreamSynchronize(first));
    OK(cudaSetDevice(1));
    OK(cudaPointerGetAttributes(&attributes, device));
    CHECK(!attributes.devicePointer);
    OK(cudaDeviceEnablePeerAccess(0, 0));
    OK(cudaPointerGetAttributes(&attributes, device));
    CHECK(attributes.devicePointer == device);
    for (cudaMemAccessFlags flags : {cudaMemAccessFlagsProtReadWrite, cudaMemAccessFlagsProtNone}) {
        cudaMemAccessDesc access{{cudaMemLocationTypeDevice, 1}, flags};
        OK(cudaMemPoolSetAccess(pool, &access, 1));
        mark<<<1, 1>>>(pooled);
        IS(cudaDeviceSynchronize(), flags ? cudaSuccess : cudaErrorIllegalAddress);
    }
}

SCENARIO(a_reset_ends_peer_access_and_spares_other_contexts) {
    OK(cudaDeviceEnablePeerAccess(1, 0));
    OK(cudaSetDevice(1));
    OK(cudaDeviceReset());
    OK(cudaSetDevice(0));
    IS(cudaDeviceDisablePeerAccess(1), cudaErrorPeerAccessNotEnabled);
    start();
    CUcontext own;
    OK(cuCtxCreate(&own, nullptr, 0, 0));
    OK(cudaDeviceReset());
    OK(cuCtxDestroy(own));
    OK(cudaMemset(device, 0, 4));
}

// reports misuse: only a whole allocation
// reports misuse: cannot have memory to itself
// reports misuse: each copy needs its attributes
// reports misuse: above the device's limit
// reports misuse: so the buffer's size is fixed
SCENARIO(arguments) {
    start();
    char *managed;
    OK(cudaMallocManaged(&managed, 8192));
    OK(cudaStreamAttachMemAsync(first, managed, 8192));
    IS(cudaStreamAttachMemAsync(first, managed, 4096), cudaErrorInvalidValue);
    IS(cudaStreamAttachMemAsync(0, managed), cudaErrorInvalidValue);

    void *targets[] = {device}, *sources[] = {pinned};
    size_t size = 4, late = 1;
    cudaMemcpyAttributes hints{cudaMemcpySrcAccessOrderStream};
    IS(cudaMemcpyBatchAsync(targets, sources, &size, 1, &hints, &late, 1, first), cudaErrorInvalidValue);
    IS(cudaMemcpy2D(device, 1ul << 31, pinned, 4, 4, 2, cudaMemcpyDefault), cudaErrorInvalidPitchValue);

    cudaArray_t array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
    OK(cudaMallocArray(&array, &format, 2, 2));
    cudaMemcpy3DParms copy{};
    copy.dstArray = array, copy.srcPtr = {pinned, 8, 2, 2}, copy.extent = {2, 2, 1}, copy.kind = cudaMemcpyHostToHost;
    OK(cudaMemcpy3D(&copy));

    OK(cudaDeviceSetLimit(cudaLimitDevRuntimeSyncDepth, 24));
    CHECK(cudaDeviceSetLimit(cudaLimitDevRuntimeSyncDepth, 25));
    OK(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 2 << 20));
    greet<<<1, 1>>>();
    IS(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 4 << 20), cudaErrorInvalidValue);
}

// reports misuse: found 'wrong'
SCENARIO(the_length_of_a_linkers_log) {
    start();
    char log[256], text[] = ".version 7.0\n.target sm_75\n.address_size 64\nwrong;";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log};
    CUlinkState link;
    OK(cuLinkCreate(2, options, values, &link));
    IS(cuLinkAddData(link, CU_JIT_INPUT_PTX, text, sizeof text, "text", 0, nullptr, nullptr), CUDA_ERROR_INVALID_PTX);
    CHECK(strlen(log) > 0 && (size_t)values[1] == strlen(log));
}
