// What a kernel asks of the runtime: launches, copies and a graph's conditions. There are two T4s.
#include "scenario.h"

static int *zeros(int count) {
    int *values;
    OK(cudaMallocManaged(&values, count * sizeof(int)));
    memset(values, 0, count * sizeof(int));
    return values;
}

__global__ void append(int *number, int digit) { *number = *number * 10 + digit; }

__global__ void descend(int *number, int depth) {
    append<<<1, 1, 0, cudaStreamTailLaunch>>>(number, depth);
    if (depth < 3) descend<<<1, 1>>>(number, depth + 1);
    append<<<1, 1>>>(number, 9);
}

// check race,init
SCENARIO(a_child_ends_with_its_descendants_and_a_tail_comes_last) {
    int *number = zeros(1);
    descend<<<1, 1>>>(number, 1);
    OK(cudaDeviceSynchronize());
    IS(*number, 939291);
}

__global__ void ramp(int *row, int start) { row[threadIdx.x] = start + threadIdx.x; }

__global__ void fill_rows(int *rows, int threads) {
    cudaStream_t stream;
    int *own;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaMalloc(&own, 4 * sizeof(int));
    ramp<<<1, threads, 0, stream>>>(own, 4 * threadIdx.x);
    cudaMemsetAsync(own, 0, sizeof(int), stream);
    cudaMemcpyAsync(rows + 4 * threadIdx.x, own, 4 * sizeof(int), cudaMemcpyDeviceToDevice, stream);
    cudaStreamDestroy(stream);
}

SCENARIO(each_thread_has_its_own_stream_and_memory) {
    int *rows = zeros(4 * 40);
    fill_rows<<<1, 40>>>(rows, 4);
    OK(cudaDeviceSynchronize());
    for (int i = 0; i < 4 * 40; i++) IS(rows[i], i % 4 ? i : 0);
}

// status 1
// reports fault: in a launch from the device
SCENARIO(a_child_that_cannot_be_launched) {
    fill_rows<<<1, 1>>>(zeros(4), 2000);
    IS(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
}

__global__ void count_to(int *number, int goal, cudaGraphConditionalHandle more) {
    cudaGraphSetConditional(more, ++*number % goal);
}

static cudaGraph_t *add_conditional(cudaGraph_t graph, cudaGraphConditionalHandle handle, int type, int bodies) {
    cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
    cudaGraphNode_t node;
    parameters.conditional.handle = handle;
    parameters.conditional.type = (cudaGraphConditionalNodeType)type;
    parameters.conditional.size = bodies;
    OK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &parameters));
    return parameters.conditional.phGraph_out;
}

template <typename Work> static void record_into(cudaGraph_t graph, Work work) {
    OK(cudaStreamBeginCaptureToGraph(cudaStreamPerThread, graph, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
    work();
    OK(cudaStreamEndCapture(cudaStreamPerThread, &graph));
}

static void launch(cudaGraph_t graph, int times) {
    cudaGraphExec_t executable;
    OK(cudaGraphInstantiate(&executable, graph));
    OK(cudaGraphDestroy(graph));
    while (times--) OK(cudaGraphLaunch(executable, 0));
    OK(cudaDeviceSynchronize());
}

SCENARIO(a_loop_starts_from_its_default_on_each_launch) {
    int *number = zeros(1);
    cudaGraph_t graph;
    cudaGraphConditionalHandle more;
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaGraphConditionalHandleCreate(&more, graph, 1, cudaGraphCondAssignDefault));
    record_into(*add_conditional(graph, more, cudaGraphCondTypeWhile, 1),
                [&] { count_to<<<1, 1, 0, cudaStreamPerThread>>>(number, 1500, more); });
    launch(graph, 2);
    IS(*number, 3000);
}

SCENARIO(a_condition_chooses_one_body_or_none) {
    struct {
        int type, value, expected;
    } cases[] = {{cudaGraphCondTypeIf, 7, 1},
                 {cudaGraphCondTypeIf, 0, 2},
                 {cudaGraphCondTypeSwitch, 1, 2},
                 {cudaGraphCondTypeSwitch, 2, 0}};
    for (auto each : cases) {
        int *number = zeros(1);
        cudaGraph_t graph;
        cudaGraphConditionalHandle handle;
        OK(cudaGraphCreate(&graph, 0));
        OK(cudaGraphConditionalHandleCreate(&handle, graph, each.value, cudaGraphCondAssignDefault));
        cudaGraph_t *bodies = add_conditional(graph, handle, each.type, 2);
        for (int i = 0; i < 2; i++) record_into(bodies[i], [&] { append<<<1, 1, 0, cudaStreamPerThread>>>(number, i + 1); });
        launch(graph, 1);
        IS(*number, each.expected);
    }
}
