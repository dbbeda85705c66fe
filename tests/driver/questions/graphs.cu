#include "ask.h"

static cudaGraphNode_t added;
static cudaGraph_t other;
static cudaGraphExec_t made;

static cudaGraph_t empty() { return OK(cudaGraphCreate(&other, 0)), other; }

static cudaGraphNode_t node(cudaGraph_t graph, size_t index = 0) {
    cudaGraphNode_t nodes[8];
    size_t count = 8;
    OK(cudaGraphGetNodes(graph, nodes, &count));
    return nodes[index];
}

static std::string update(cudaGraph_t from, cudaGraph_t to) {
    cudaGraphExecUpdateResultInfo outcome{};
    int status = cudaGraphExecUpdate(instance(from), to, &outcome);
    return both(status, outcome.result);
}

static cudaGraph_t kernels(int count) { return captured([&] { while (count--) launch(s); return 0; }); }
static cudaGraph_t fill(size_t width, size_t rows, size_t pitch = 512, int *to = device) { return captured(CALL(cudaMemset2DAsync(to, pitch, 0, width, rows, s))); }
static cudaGraph_t copy(void *to, void *from, size_t bytes = 4) { return captured(CALL(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, s))); }
static cudaGraph_t copy_rows(size_t width, size_t rows, int *to = device) { return captured(CALL(cudaMemcpy2DAsync(to, 512, pinned, 64, width, rows, cudaMemcpyDefault, s))); }
static cudaGraph_t allocating(size_t bytes = 64) { return captured(CALL(cudaMallocAsync(&pointer, bytes, s), cudaFreeAsync(pointer, s))); }
static cudaGraph_t parent_of(cudaGraph_t child) { return OK(cudaGraphAddChildGraphNode(&added, empty(), nullptr, 0, child)), other; }

// A kernel and a fill lie side by side. They are made in either order, and joined in either order.
static cudaGraph_t diamond(bool has_root, bool is_fill_made_first, int join) {
    cudaGraph_t graph = empty();
    cudaGraphNode_t root, sides[2];
    cudaKernelNodeParams kernel{(void *)nothing, 1, 1};
    cudaMemsetParams zeros{device, 0, 0, 4, 1, 1};
    if (has_root) OK(cudaGraphAddKernelNode(&root, graph, nullptr, 0, &kernel));
    if (is_fill_made_first) OK(cudaGraphAddMemsetNode(sides, graph, &root, has_root, &zeros));
    OK(cudaGraphAddKernelNode(sides + 1, graph, &root, has_root, &kernel));
    if (!is_fill_made_first) OK(cudaGraphAddMemsetNode(sides, graph, &root, has_root, &zeros));
    if (join < 0) std::swap(sides[0], sides[1]);
    if (join) OK(cudaGraphAddKernelNode(&added, graph, sides, 2, &kernel));
    return graph;
}

TOPIC(updates) {
    start();
    ASK(update(kernels(1), kernels(2)));
    ASK(update(kernels(0), kernels(0)));
    ASK(update(kernels(1), fill(4, 1)));
    ASK(update(kernels(1), captured(CALL(put<<<2, 64, 128, s>>>(device), 0))));
    ASK(update(diamond(true, true, 1), diamond(true, false, 1)));
    ASK(update(diamond(true, true, 1), diamond(true, true, -1)));
    ASK(update(diamond(true, true, 1), diamond(true, false, -1)));
    ASK(update(diamond(false, true, 1), diamond(false, false, 1)));
    ASK(update(diamond(true, true, 0), diamond(true, false, 0)));
    ASK(update(diamond(false, true, 0), diamond(false, false, 0)));
    ASK(update(diamond(true, true, 0), kernels(3)));
    ASK(update(fill(16, 1), fill(32, 1)));
    ASK(update(fill(16, 1), fill(16, 2)));
    ASK(update(fill(16, 2), fill(16, 1)));
    ASK(update(fill(16, 2), fill(16, 4)));
    ASK(update(fill(16, 2), fill(32, 2)));
    ASK(update(fill(16, 2), fill(16, 2, 256)));
    ASK(update(fill(16, 2), fill(16, 2, 512, device + 4)));
    ASK(update(fill(16, 1), fill(16, 1, 512, pinned)));
    ASK(update(copy(device, pinned), copy(device + 1, pinned + 1, 64)));
    ASK(update(copy(device, device + 1), copy(device, pinned)));
    ASK(update(copy(device, pinned), copy(pinned, device)));
    ASK(update(copy(device, pinned), copy(device, pageable)));
    ASK(update(copy(device, pageable), copy(device, pageable + 1)));
    ASK(update(copy(device, device + 1), copy(device, managed)));
    ASK(update(copy(device, pinned), copy(device, managed)));
    ASK(update(copy_rows(16, 2), copy_rows(16, 2)));
    ASK(update(copy_rows(16, 2), copy_rows(16, 2, device + 4)));
    ASK(update(copy_rows(16, 2), copy_rows(32, 4)));
    ASK(update(copy_rows(16, 1), copy_rows(16, 2)));
    ASK(update(parent_of(kernels(1)), parent_of(kernels(1))));
    ASK(update(parent_of(kernels(1)), parent_of(kernels(2))));
    ASK(update(allocating(), allocating()));
    ASK(update(allocating(), allocating(128)));
}

TOPIC(changes_of_nodes) {
    start();
    cudaGraph_t line = copy(device, pinned), rows = copy_rows(16, 4), flat = fill(16, 1), deep = fill(16, 2), one = kernels(1);
    cudaMemcpy3DParms same;
    OK(cudaGraphMemcpyNodeGetParams(node(rows), &same));
    ASK(cudaGraphExecMemcpyNodeSetParams(instance(rows), node(rows), &same));
    ASK(cudaGraphExecMemcpyNodeSetParams(instance(line), node(line), &same));
    ASK(cudaGraphExecMemcpyNodeSetParams1D(instance(rows), node(rows), device, pinned, 4, cudaMemcpyDefault));
    ASK(cudaGraphExecMemcpyNodeSetParams1D(instance(line), node(line), device, pinned, 8, cudaMemcpyDefault));
    ASK(cudaGraphExecMemcpyNodeSetParams1D(instance(line), node(line), device, pinned, 0, cudaMemcpyDefault));
    ASK(cudaGraphExecMemcpyNodeSetParams1D(instance(line), node(line), device, device + 1, 4, cudaMemcpyDefault));
    ASK(cudaGraphExecMemcpyNodeSetParams1D(instance(line), node(line), device, pageable, 4, cudaMemcpyDefault));
    ASK(cudaGraphExecMemcpyNodeSetParams1D(instance(line), node(rows), device, pinned, 4, cudaMemcpyDefault));
    ASK(cudaGraphMemcpyNodeSetParams1D(node(line), device, device + 1, 4, cudaMemcpyDefault));
    ASK(cudaGraphMemcpyNodeSetParams1D(node(one), device, pinned, 4, cudaMemcpyDefault));
    cudaMemsetParams longer{device, 512, 0, 1, 32, 1}, moved{device + 4, 512, 7, 1, 16, 2}, higher{device, 512, 0, 1, 16, 4};
    cudaMemsetParams none{device, 512, 0, 1, 0, 1}, odd{device, 512, 0, 3, 4, 1}, wide{device, 512, 256, 1, 4, 1};
    ASK(cudaGraphExecMemsetNodeSetParams(instance(flat), node(flat), &longer));
    ASK(cudaGraphExecMemsetNodeSetParams(instance(flat), node(flat), &higher));
    ASK(cudaGraphExecMemsetNodeSetParams(instance(flat), node(flat), &none));
    ASK(cudaGraphExecMemsetNodeSetParams(instance(deep), node(deep), &moved));
    ASK(cudaGraphExecMemsetNodeSetParams(instance(deep), node(deep), &higher));
    ASK(cudaGraphExecMemsetNodeSetParams(instance(deep), node(deep), &longer));
    ASK(cudaGraphAddMemsetNode(&added, empty(), nullptr, 0, &none));
    ASK(cudaGraphAddMemsetNode(&added, empty(), nullptr, 0, &odd));
    ASK(cudaGraphAddMemsetNode(&added, empty(), nullptr, 0, &wide));
    ASK(cudaGraphAddMemcpyNode1D(&added, empty(), nullptr, 0, device, pinned, 0, cudaMemcpyDefault));
    ASK(cudaGraphAddMemcpyNode1D(&added, empty(), nullptr, 0, pageable, pageable + 1, 4, cudaMemcpyDefault));
    cudaKernelNodeParams large{(void *)nothing, 1, 2000}, bare{(void *)put, 1, 1};
    ASK(cudaGraphAddKernelNode(&added, empty(), nullptr, 0, &large));
    ASK(cudaGraphAddKernelNode(&added, empty(), nullptr, 0, &bare));
    cudaGraph_t parent = parent_of(one);
    ASK(cudaGraphExecChildGraphNodeSetParams(instance(parent), node(parent), kernels(1)));
    ASK(cudaGraphExecChildGraphNodeSetParams(instance(parent), node(parent), kernels(2)));
    ASK(cudaGraphExecChildGraphNodeSetParams(instance(parent), node(parent), flat));
    ASK(cudaGraphNodeSetEnabled(instance(parent), node(parent), 0));
    ASK_FOR(size, cudaGraphGetNodes(captured(CALL(cudaMemsetAsync(device, 0, 0, s))), nullptr, &size));
    ASK_FOR(size, cudaGraphGetNodes(copy(device, pinned, 0), nullptr, &size));
    cudaGraph_t dense = captured(CALL(cudaMemcpy2DAsync(device, 512, pinned, 16, 16, 4, cudaMemcpyHostToDevice, s)));
    OK(cudaGraphMemcpyNodeGetParams(node(dense), &same));
    ASK(cudaGraphExecMemcpyNodeSetParams(instance(dense), node(dense), &same));
    ASK(same.extent.height = 2, cudaGraphExecMemcpyNodeSetParams(instance(dense), node(dense), &same));
}

TOPIC(shapes) {
    start();
    cudaGraph_t two = kernels(2);
    cudaGraphNode_t first = node(two), second = node(two, 1), twice[] = {first, first};
    ASK(cudaGraphCreate(&other, 1));
    ASK(cudaGraphAddDependencies(two, &first, &second, nullptr, 1));
    ASK(cudaGraphAddDependencies(two, &first, &first, nullptr, 1));
    ASK(cudaGraphAddDependencies(two, nullptr, nullptr, nullptr, 0));
    ASK(cudaGraphRemoveDependencies(two, &second, &first, nullptr, 1));
    ASK(cudaGraphAddEmptyNode(&added, two, twice, 2));
    ASK(cudaGraphAddEmptyNode(&added, empty(), &first, 1));
    ASK(cudaGraphInstantiate(&made, two, cudaGraphInstantiateFlagUpload));
    ASK(cudaGraphInstantiate(&made, two, 64));
    ASK(cudaGraphAddDependencies(two, &second, &first, nullptr, 1));
    ASK(cudaGraphInstantiate(&made, two, 0));
    ASK(cudaGraphLaunch(instance(empty()), s));
    ASK(cudaGraphLaunch(nullptr, s));
    ASK(cudaGraphDestroy(nullptr));
    ASK(cudaGraphExecDestroy(nullptr));
}

TOPIC(memory_nodes) {
    start();
    cudaGraph_t graph = allocating();
    cudaGraphNode_t allocation = node(graph), release = node(graph, 1);
    void *address = pointer;
    ASK(cudaGraphClone(&other, graph));
    ASK(cudaGraphAddChildGraphNode(&added, empty(), nullptr, 0, graph));
    ASK(cudaGraphAddMemFreeNode(&added, graph, &release, 1, address));
    ASK(cudaGraphAddMemFreeNode(&added, empty(), nullptr, 0, address));
    ASK(cudaGraphAddMemFreeNode(&added, empty(), nullptr, 0, device));
    ASK(cudaGraphAddEmptyNode(&added, graph, &release, 1));
    ASK(cudaGraphDestroyNode(added));
    ASK(cudaGraphRemoveDependencies(graph, &allocation, &release, nullptr, 1));
    ASK(cudaGraphDestroyNode(release));
    cudaGraphExec_t first = instance(graph = allocating());
    ASK(cudaGraphInstantiate(&made, graph, 0));
    ASK(cudaGraphExecDestroy(first), cudaGraphInstantiate(&made, graph, 0));

    cudaGraphExec_t keeping = instance(captured(CALL(cudaMallocAsync(&address, 64, s))));
    ASK(cudaFree(address));
    ASK(cudaGraphLaunch(keeping, s));
    ASK(cudaStreamSynchronize(s), cudaGraphLaunch(keeping, s));
    ASK(cudaFreeAsync(address, s));
    ASK(cudaGraphLaunch(keeping, s) + cudaStreamSynchronize(s));
    cudaGraph_t freeing = empty();
    ASK(cudaGraphAddMemFreeNode(&added, freeing, nullptr, 0, address));
    ASK(cudaGraphAddMemFreeNode(&added, freeing, nullptr, 0, address));
    ASK(cudaGraphAddMemFreeNode(&added, empty(), nullptr, 0, address));
    ASK(cudaGraphClone(&other, freeing));
    ASK(cudaGraphLaunch(instance(freeing), s));
    ASK(cudaStreamSynchronize(s));
}
