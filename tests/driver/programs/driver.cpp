// The driver API, with NVIDIA's header. There are two T4s.
#include <cuda.h>
#include <cuda_occupancy.h>

#include "scenario.h"

#define HEADER ".version 7.0\n.target sm_75\n.address_size 64\n"
static const char STORE[] = HEADER R"(
.visible .global .u32 seen = 9;
.visible .entry store(.param .u8 small, .param .u64 out) {
    .reg .b32 %r; .reg .b64 %rd;
    .shared .b8 tile[5000];
    ld.param.u8 %r, [small]; ld.param.u64 %rd, [out];
    st.shared.u8 [tile], %r; st.global.u32 [%rd], %r; st.global.u32 [seen], %r;
})";

static CUcontext start() {
    CUcontext context;
    OK(cuInit(0));
    OK(cuCtxCreate(&context, nullptr, 0, 0));
    return context;
}

static CUfunction load(const void *image, const char *name = "store") {
    CUmodule module;
    CUfunction function;
    OK(cuModuleLoadData(&module, image));
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

static unsigned word_at(CUdeviceptr address) {
    unsigned value;
    OK(cuMemcpyDtoH(&value, address, 4));
    return value;
}

static unsigned stored_by(CUfunction function, unsigned char value) {
    CUdeviceptr out;
    OK(cuMemAlloc(&out, 4));
    void *arguments[] = {&value, &out};
    OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    return word_at(out);
}

// reports misuse: released, not destroyed
SCENARIO(contexts) {
    int count;
    CUdeviceptr address;
    CUcontext first, second, found;
    IS(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
    OK(cuInit(0));
    IS(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
    OK(cuDevicePrimaryCtxRetain(&first, 1));
    OK(cuCtxPushCurrent(first));
    second = start();
    OK(cuMemAlloc(&address, 1 << 20));
    size_t free, total;
    OK(cuMemGetInfo(&free, &total));
    IS(total - free, 1 << 20);
    OK(cuCtxDestroy(second));
    IS(cuCtxPushCurrent(second), CUDA_ERROR_INVALID_CONTEXT);
    IS(cuMemGetAddressRange(nullptr, nullptr, address), CUDA_ERROR_NOT_FOUND);
    CHECK(!cuCtxGetCurrent(&found) && found == first && !cuCtxGetDevice(&count) && count == 1);
    IS(cuCtxDestroy(first), CUDA_ERROR_INVALID_CONTEXT);
    OK(cuDevicePrimaryCtxRelease(1));
    IS(cuMemAlloc(&address, 4), CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

// reports fault: a null pointer
// status 1
SCENARIO(a_fault_spoils_only_its_context) {
    start();
    CUfunction healthy = load(STORE);
    CUcontext spoiled = start();
    CUdeviceptr null = 0;
    void *arguments[] = {&null, &null};
    OK(cuLaunchKernel(load(STORE), 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    IS(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    IS(cuMemAlloc(&null, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(cuCtxDestroy(spoiled));
    IS(stored_by(healthy, 4), 4);
}

// reports misuse: takes 16 bytes of arguments, but was given 9
SCENARIO(packed_arguments) {
    start();
    struct { unsigned char small; CUdeviceptr out; } packed = {200};
    OK(cuMemAlloc(&packed.out, 4));
    size_t size = sizeof packed;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    CUlaunchConfig configuration = {1, 1, 1, 1, 1, 1};
    OK(cuLaunchKernelEx(&configuration, load(STORE), nullptr, extra));
    IS(word_at(packed.out), 200);
    size = 9;
    IS(cuLaunchKernelEx(&configuration, load(STORE), nullptr, extra), CUDA_ERROR_INVALID_VALUE);
}

// reports misuse: <module>:4:
// reports misuse: use `ptxlab exec --gpu sm_90`
// reports misuse: is not PTX, a cubin or a fatbin
SCENARIO(images_that_do_not_load) {
    start();
    CUmodule module;
    char log[200];
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log};
    IS(cuModuleLoadDataEx(&module, HEADER ".entry k() { frob; }", 2, options, values), CUDA_ERROR_INVALID_PTX);
    CHECK(strstr(log, "frob") && (size_t)values[1] == strlen(log));
    IS(cuModuleLoadData(&module, ".version 8.0\n.target sm_90\n.address_size 64\n"), CUDA_ERROR_INVALID_PTX);
    IS(cuModuleLoadData(&module, "hello"), CUDA_ERROR_INVALID_IMAGE);
    IS(cuModuleLoad(&module, "no such file"), CUDA_ERROR_FILE_NOT_FOUND);
}

SCENARIO(a_library_has_a_module_in_each_context) {
    OK(cuInit(0));
    CUlibrary library;
    CUkernel kernel;
    CUdeviceptr seen;
    size_t offset, size;
    OK(cuLibraryLoadData(&library, STORE, nullptr, nullptr, 0, nullptr, nullptr, 0));
    IS(cuLibraryGetKernel(&kernel, library, "other"), CUDA_ERROR_NOT_FOUND);
    OK(cuLibraryGetKernel(&kernel, library, "store"));
    CHECK(!cuKernelGetParamInfo(kernel, 1, &offset, &size) && offset == 8 && size == 8);
    for (int value : {1, 2}) {
        start();
        OK(cuLibraryGetGlobal(&seen, &size, library, "seen"));
        IS(word_at(seen), 9);
        IS(stored_by((CUfunction)kernel, value), value);
        IS(word_at(seen), value);
    }
    OK(cuLibraryUnload(library));
    IS(cuLaunchKernel((CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, 0, nullptr, nullptr), CUDA_ERROR_INVALID_HANDLE);
}

// reports misuse: Undefined reference to 'triple'
SCENARIO(linking) {
    char caller[] = HEADER R"(
.extern .func (.param .b32 r) triple(.param .b32 a);
.visible .entry store(.param .u8 small, .param .u64 out) {
    .reg .b32 %r; .reg .b64 %rd; .param .b32 a, r;
    ld.param.u8 %r, [small]; st.param.b32 [a], %r; call (r), triple, (a); ld.param.b32 %r, [r];
    ld.param.u64 %rd, [out]; st.global.u32 [%rd], %r;
})";
    char callee[] = HEADER R"(
.visible .func (.param .b32 r) triple(.param .b32 a) {
    .reg .b32 %r; ld.param.b32 %r, [a]; mul.lo.u32 %r, %r, 3; st.param.b32 [r], %r; ret;
})";
    start();
    CUlinkState link;
    void *image;
    OK(cuLinkCreate(0, nullptr, nullptr, &link));
    OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, caller, sizeof caller, "caller", 0, nullptr, nullptr));
    IS(cuLinkComplete(link, &image, nullptr), CUDA_ERROR_NOT_FOUND);
    OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, callee, sizeof callee, nullptr, 0, nullptr, nullptr));
    OK(cuLinkComplete(link, &image, nullptr));
    IS(stored_by(load(image), 7), 21);
    OK(cuLinkDestroy(link));
}

SCENARIO(functions_by_name) {
    void *found;
    CUdriverProcAddressQueryResult outcome;
    CHECK(!cuGetProcAddress("cuMemAlloc", &found, CUDA_VERSION, 0, &outcome) && found == (void *)cuMemAlloc);
    CHECK(!cuGetProcAddress("cuCtxCreate", &found, CUDA_VERSION, 0, &outcome) && found == (void *)cuCtxCreate);
    CHECK(!cuGetProcAddress("cuCtxCreate", &found, 11000, 0, &outcome) && found && found != (void *)cuCtxCreate);
    CHECK(!cuGetProcAddress("cuLibraryUnload", &found, 11000, 0, &outcome) && !found);
    IS(outcome, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
    CHECK(!cuGetProcAddress("cuNothing", &found, CUDA_VERSION, 0, &outcome) && !found);
    IS(outcome, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    start();
    unsigned long long implied, own;
    OK(cuGetProcAddress("cuStreamGetId", &found, CUDA_VERSION, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, nullptr));
    CHECK(!((decltype(&cuStreamGetId))found)(0, &implied) && !cuStreamGetId(CU_STREAM_PER_THREAD, &own) && implied == own);
    CHECK(!cuStreamGetId(0, &implied) && implied != own);
}

SCENARIO(fills_and_copies_in_rows) {
    start();
    CUdeviceptr rows;
    size_t pitch;
    unsigned short host[2][3][2] = {};
    OK(cuMemAllocPitch(&rows, &pitch, 8, 4, 4));
    OK(cuMemsetD2D32(rows, pitch, 0x00020001, 2, 4));
    OK(cuMemsetD16(rows + 3 * pitch + 4, 7, 1));
    CUDA_MEMCPY2D plane = {};
    plane.srcMemoryType = CU_MEMORYTYPE_DEVICE, plane.srcDevice = rows, plane.srcPitch = pitch, plane.srcXInBytes = 2, plane.srcY = 2;
    plane.dstMemoryType = CU_MEMORYTYPE_HOST, plane.dstHost = host, plane.dstPitch = 4, plane.WidthInBytes = 4, plane.Height = 2;
    OK(cuMemcpy2D(&plane));
    CHECK(host[0][0][0] == 2 && host[0][0][1] == 1 && host[0][1][1] == 7 && !host[0][2][0]);
    CUDA_MEMCPY3D volume = {};
    volume.srcMemoryType = CU_MEMORYTYPE_DEVICE, volume.srcDevice = rows, volume.srcPitch = pitch, volume.srcHeight = 2, volume.srcXInBytes = 4;
    volume.dstMemoryType = CU_MEMORYTYPE_HOST, volume.dstHost = host, volume.dstPitch = 4, volume.dstHeight = 3, volume.dstY = 1;
    volume.WidthInBytes = 4, volume.Height = 2, volume.Depth = 2;
    OK(cuMemcpy3D(&volume));
    CHECK(!host[1][0][0] && host[1][1][0] == 1 && host[1][2][0] == 7 && host[1][2][1] == 2);
}

SCENARIO(a_stream_waits_for_a_value) {
    start();
    CUdeviceptr words;
    CUstream waiting, writing;
    OK(cuMemAlloc(&words, 8));
    OK(cuMemsetD32(words, 0, 2));
    OK(cuStreamCreate(&waiting, 0));
    OK(cuStreamCreate(&writing, 0));
    OK(cuStreamWaitValue32(waiting, words, 5, CU_STREAM_WAIT_VALUE_GEQ));
    OK(cuMemcpyDtoDAsync(words + 4, words, 4, waiting));
    OK(cuStreamWriteValue32(writing, words, 4, 0));
    IS(cuStreamQuery(waiting), CUDA_ERROR_NOT_READY);
    OK(cuStreamWriteValue32(writing, words, 6, 0));
    IS(word_at(words + 4), 6);
}

// NVIDIA's header is the oracle.
SCENARIO(occupancy) {
    start();
    CUfunction function = load(STORE);
    auto attribute = [](CUdevice_attribute number) { int value; OK(cuDeviceGetAttribute(&value, number, 0)); return value; };
    cudaOccDeviceProp device;
    device.computeMajor = 7, device.computeMinor = 5, device.maxThreadsPerBlock = 1024, device.warpSize = 32;
    device.regsPerBlock = device.regsPerMultiprocessor = 65536, device.sharedMemPerBlock = 48 << 10;
    device.maxThreadsPerMultiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
    device.sharedMemPerMultiprocessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
    device.sharedMemPerBlockOptin = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    device.numSms = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024, kernel.numRegs = 32, kernel.sharedSizeBytes = 5000;
    cudaOccDeviceState state;
    for (size_t dynamic : {0, 100, 9000, 30000, 45000}) {
        int found, grid, block, expected_grid, expected_block;
        cudaOccResult expected;
        for (int threads : {1, 33, 96, 500, 1024}) {
            OK(cudaOccMaxActiveBlocksPerMultiprocessor(&expected, &device, &kernel, &state, threads, dynamic));
            OK(cuOccupancyMaxActiveBlocksPerMultiprocessor(&found, function, threads, dynamic));
            IS(found, expected.activeBlocksPerMultiprocessor);
        }
        OK(cudaOccMaxPotentialOccupancyBlockSize(&expected_grid, &expected_block, &device, &kernel, &state, dynamic));
        OK(cuOccupancyMaxPotentialBlockSize(&grid, &block, function, nullptr, dynamic, 0));
        CHECK(grid == expected_grid && block == expected_block);
    }
}

static const size_t GRANULE = 2 << 20;
static const CUmemAllocationProp ON_FIRST = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                             {CU_MEM_LOCATION_TYPE_DEVICE, 0}};

static void allow(CUdeviceptr address, size_t size, CUmemAccess_flags flags) {
    CUmemAccessDesc access = {ON_FIRST.location, flags};
    OK(cuMemSetAccess(address, size, &access, 1));
}

// Three granules, of which the first two are one memory.
static CUdeviceptr mapped_twice() {
    CUdeviceptr base;
    CUmemGenericAllocationHandle memory, imported;
    int file;
    start();
    OK(cuMemAddressReserve(&base, 3 * GRANULE, 0, 0, 0));
    OK(cuMemCreate(&memory, GRANULE, &ON_FIRST, 0));
    OK(cuMemExportToShareableHandle(&file, memory, ON_FIRST.requestedHandleTypes, 0));
    OK(cuMemImportFromShareableHandle(&imported, (void *)(size_t)file, ON_FIRST.requestedHandleTypes));
    OK(cuMemMap(base, GRANULE, 0, memory, 0));
    OK(cuMemMap(base + GRANULE, GRANULE, 0, imported, 0));
    OK(cuMemRelease(memory));
    OK(cuMemRelease(imported));
    return base;
}

static CUresult store_at(CUdeviceptr address) {
    unsigned char value = 5;
    void *arguments[] = {&value, &address};
    OK(cuLaunchKernel(load(STORE), 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    return cuCtxSynchronize();
}

// reports misuse: still has memory mapped
// reports misuse: are not made of whole mappings
SCENARIO(mappings_join_and_share) {
    CUdeviceptr base = mapped_twice();
    size_t free, total;
    allow(base, 2 * GRANULE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    OK(cuMemsetD32(base + GRANULE - 4, 7, 2));
    OK(store_at(base + GRANULE + 4));
    IS(word_at(base) * 10 + word_at(base + 4), 75);
    IS(cuMemAddressFree(base, 3 * GRANULE), CUDA_ERROR_INVALID_VALUE);
    IS(cuMemUnmap(base, 3 * GRANULE), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemUnmap(base, 2 * GRANULE));
    OK(cuMemAddressFree(base, 3 * GRANULE));
    OK(cuMemGetInfo(&free, &total));
    IS(free, total);
}

// status 1
// reports fault: a reservation with nothing mapped
SCENARIO(a_store_past_the_mappings) {
    CUdeviceptr base = mapped_twice();
    allow(base, 2 * GRANULE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    IS(store_at(base + 2 * GRANULE + 64), CUDA_ERROR_ILLEGAL_ADDRESS);
}

// status 1
// reports fault: cuMemSetAccess has not opened
SCENARIO(a_store_before_access_is_given) { IS(store_at(mapped_twice()), CUDA_ERROR_ILLEGAL_ADDRESS); }

// status 1
// reports fault: read-only
SCENARIO(a_store_to_a_read_only_mapping) {
    CUdeviceptr base = mapped_twice();
    allow(base, GRANULE, CU_MEM_ACCESS_FLAGS_PROT_READ);
    IS(word_at(base), 0);
    IS(store_at(base), CUDA_ERROR_ILLEGAL_ADDRESS);
}
