// Arrays and the objects over them, through both versions of the runtime.
#include "images.h"

static const cudaChannelFormatDesc SHORTS = {16, 0, 0, 0, cudaChannelFormatKindSigned};

SCENARIO(copies_of_rectangles_and_runs) {
    cudaArray_t array = array_of(std::vector<short>(12), {4, 3}), other = array_of(std::vector<short>(6), {3, 2});
    std::vector<short> values = counted<short>(12), out(6);
    OK(cudaMemcpy2DToArray(array, 2, 1, values.data(), 10, 4, 2, cudaMemcpyHostToDevice));
    CHECK(are(contents<short>(array), {0, 0, 0, 0, 0, 1, 2, 0, 0, 6, 7, 0}));
    OK(cudaMemcpyToArray(array, 6, 0, values.data(), 14, cudaMemcpyHostToDevice));
    CHECK(are(contents<short>(array), {0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 7, 0}));
    OK(cudaMemcpy2DFromArray(out.data(), 6, array, 4, 0, 4, 2, cudaMemcpyDefault));
    CHECK(are(out, {0, 1, 0, 4, 5, 0}));
    OK(cudaMemcpyArrayToArray(other, 0, 0, array, 0, 1, 12));
    OK(cudaMemcpy2DArrayToArray(other, 0, 1, array, 6, 0, 2, 1));
    OK(cudaMemcpyFromArray(out.data(), other, 0, 0, 12, cudaMemcpyDeviceToHost));
    CHECK(are(out, {2, 3, 4, 1, 6, 7}));
}

SCENARIO(a_graph_copies_between_volumes_in_texels) {
    cudaMemcpy3DParms copy{}, found{};
    copy.srcArray = array_of(counted<short>(24), {4, 3, 2}), copy.dstArray = array_of(std::vector<short>(8), {2, 2, 2});
    copy.srcPos = {2, 1, 0}, copy.dstPos = {0, 1, 0}, copy.extent = {2, 1, 2}, copy.kind = cudaMemcpyDeviceToDevice;
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t executable;
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaGraphAddMemcpyNode(&node, graph, nullptr, 0, &copy));
    OK(cudaGraphMemcpyNodeGetParams(node, &found));
    CHECK(found.srcArray == copy.srcArray && found.srcPos.x == 2 && found.extent.width == 2 && !found.dstPtr.ptr);
    OK(cudaGraphInstantiate(&executable, graph, 0));
    OK(cudaGraphLaunch(executable, nullptr));
    CHECK(are(contents<short>(copy.dstArray), {0, 0, 7, 8, 0, 0, 19, 20}));
}

SCENARIO(objects_describe_themselves) {
    cudaMipmappedArray_t levels;
    cudaArray_t level;
    cudaChannelFormatDesc format;
    cudaExtent extent;
    unsigned flags;
    OK(cudaMallocMipmappedArray(&levels, &SHORTS, {10, 3, 7}, 99, cudaArrayLayered));
    IS(cudaGetMipmappedArrayLevel(&level, levels, 4), cudaErrorInvalidValue);
    OK(cudaGetMipmappedArrayLevel(&level, levels, 2));
    OK(cudaArrayGetInfo(&format, &extent, &flags, level));
    CHECK(are<cudaChannelFormatDesc>({format}, {SHORTS}) && are<cudaExtent>({extent}, {{2, 1, 7}}) && flags == cudaArrayLayered);

    cudaTextureDesc sampler{{cudaAddressModeMirror, cudaAddressModeBorder}, cudaFilterModeLinear, cudaReadModeNormalizedFloat};
    sampler.borderColor[2] = 3, sampler.normalizedCoords = 1, sampler.maxMipmapLevelClamp = 2.5, sampler.disableTrilinearOptimization = 1;
    cudaResourceViewDesc view{cudaResViewFormatUnsignedChar2, 2, 1, 7, 0, 0, 1, 5}, found_view{};
    cudaTextureObject_t texture = texture_of(resource(level), sampler, &view);
    cudaTextureDesc found_sampler{};
    OK(cudaGetTextureObjectTextureDesc(&found_sampler, texture));
    CHECK(are<cudaTextureDesc>({found_sampler}, {sampler}));
    OK(cudaGetTextureObjectResourceViewDesc(&found_view, texture));
    CHECK(found_view.format == view.format && found_view.depth == 7 && found_view.firstLayer == 1 && found_view.lastLayer == 5);

    // The structure is longer in CUDA 13, and what follows it must be left alone.
    struct { cudaResourceDesc found; int next = 5; } guarded;
    OK(cudaGetTextureObjectResourceDesc(&guarded.found, texture));
    CHECK(guarded.found.res.array.array == level && guarded.next == 5);
    OK(cudaGetSurfaceObjectResourceDesc(&guarded.found, surface_of(level)));
    CHECK(guarded.found.resType == cudaResourceTypeArray && guarded.found.res.array.array == level && guarded.next == 5);

    OK(cudaDestroyTextureObject(texture));
    IS(cudaDestroyTextureObject(texture), cudaErrorInvalidValue);
    OK(cudaFreeMipmappedArray(levels));
    IS(cudaGetChannelDesc(&format, level), cudaErrorInvalidResourceHandle);
    OK(cudaFreeArray(nullptr));
}

// reports misuse: a texel has 1, 2 or 4 channels of one width
// reports misuse: a cubemap has six square faces
// reports misuse: this GPU allows [131072, 65536]
// reports misuse: this GPU allows [32768]
// reports misuse: the copy needs 10 bytes in a row of an array with 8
// reports misuse: an array is device memory
// reports misuse: only a texture that is read as floats can be filtered
// reports misuse: the address must be a multiple of 512
// reports misuse: a surface must be over an array
// reports unsupported: block-compressed, packed and planar formats
// reports unsupported: arrays that are sparse
// reports unsupported: filtering across the edges of a cubemap
SCENARIO(what_is_refused) {
    cudaArray_t array;
    cudaChannelFormatDesc three = cudaCreateChannelDesc(8, 8, 8, 0, cudaChannelFormatKindUnsigned);
    cudaChannelFormatDesc compressed = {8, 8, 8, 8, cudaChannelFormatKindUnsignedBlockCompressed1};
    IS(cudaMallocArray(&array, &three, 4), cudaErrorInvalidChannelDescriptor);
    IS(cudaMallocArray(&array, &compressed, 4, 4), cudaErrorNotSupported);
    IS(cudaMallocArray(&array, &SHORTS, 4, 4, cudaArraySparse), cudaErrorNotSupported);
    IS(cudaMalloc3DArray(&array, &SHORTS, {4, 4, 5}, cudaArrayCubemap), cudaErrorInvalidValue);
    IS(cudaMallocArray(&array, &SHORTS, 1, 65537), cudaErrorInvalidValue);
    IS(cudaMallocArray(&array, &SHORTS, 32769, 0, cudaArraySurfaceLoadStore), cudaErrorInvalidValue);

    short values[8];
    OK(cudaMallocArray(&array, &SHORTS, 4, 2));
    IS(cudaMemcpy2DToArray(array, 2, 0, values, 8, 8, 1, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
    IS(cudaMemcpy2DToArray(array, 0, 0, values, 8, 8, 1, cudaMemcpyDeviceToHost), cudaErrorInvalidMemcpyDirection);

    cudaTextureObject_t object;
    cudaResourceDesc over = resource(array);
    cudaTextureDesc sampler{};
    sampler.filterMode = cudaFilterModeLinear;
    IS(cudaCreateTextureObject(&object, &over, &sampler, nullptr), cudaErrorInvalidFilterSetting);
    over = resource(array_of(std::vector<float>(6), {1, 1, 6}, cudaArrayCubemap)), sampler.seamlessCubemap = 1;
    IS(cudaCreateTextureObject(&object, &over, &sampler, nullptr), cudaErrorNotSupported);

    char *memory;
    OK(cudaMalloc(&memory, 64));
    over.resType = cudaResourceTypeLinear, over.res.linear = {memory + 2, SHORTS, 8}, sampler = {};
    IS(cudaCreateTextureObject(&object, &over, &sampler, nullptr), cudaErrorInvalidValue);
    over.res.linear = {memory, SHORTS, 66};
    OK(cudaCreateTextureObject(&object, &over, &sampler, nullptr));
    IS(cudaCreateSurfaceObject(&object, &over), cudaErrorInvalidValue);
}
