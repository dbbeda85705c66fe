#include "ask.h"

TOPIC(allocations) {
    start();
    unsigned flags;
    ASK_FOR(!pointer, cudaMalloc(&pointer, 0));
    ASK_FOR(!pointer, cudaMallocHost(&pointer, 0));
    ASK_FOR(!pointer, cudaMallocManaged(&pointer, 0));
    ASK_FOR(!pointer, cudaMallocAsync(&pointer, 0, s));
    ASK_FOR(size, cudaMallocPitch(&pointer, &size, 0, 4));
    ASK_FOR(size, cudaMallocPitch(&pointer, &size, 513, 4));
    ASK(cuMemAlloc((CUdeviceptr *)&pointer, 0));
    ASK(cuMemAllocHost(&pointer, 0));
    ASK(cuMemHostAlloc(&pointer, 0, 0));
    ASK(cuMemAllocManaged((CUdeviceptr *)&pointer, 0, 1));
    ASK(cudaMalloc((void **)nullptr, 4));
    ASK(cudaMalloc(&pointer, 1ull << 50));
    ASK(cudaMallocAsync(&pointer, 1ull << 50, s));
    ASK(cudaMallocManaged(&pointer, 4, cudaMemAttachSingle));
    ASK(cudaHostAlloc(&pointer, 4, 64));
    ASK(cudaFree(device + 1));
    ASK(cudaFree(pinned));
    ASK(cudaFree(pageable));
    ASK(cudaFreeHost(device));
    ASK(cudaFreeHost(managed));
    ASK(cudaFreeHost(pinned + 1));
    ASK(cudaFreeHost(pageable));
    ASK(cudaFreeHost(nullptr));
    ASK(cuMemFree(0));
    ASK(cudaFreeAsync(nullptr, s));
    ASK(cudaMalloc(&pointer, 4), cudaFreeAsync(pointer, s));
    ASK(cudaMallocHost(&pointer, 4), cudaFreeAsync(pointer, s));
    ASK(cudaMallocManaged(&pointer, 4), cudaFreeAsync(pointer, s));
    ASK(cudaMallocAsync(&pointer, 4, s), cudaFree(pointer));
    ASK(cudaGetSymbolAddress(&pointer, variable), cudaFree(pointer));
    ASK_FOR(flags, cudaHostGetFlags(&flags, pinned));
    ASK_FOR(flags, cudaHostAlloc(&pointer, 4, cudaHostAllocPortable), cudaHostGetFlags(&flags, pointer));
    ASK(cudaHostGetFlags(&flags, pageable));
    ASK(cudaHostGetFlags(&flags, device));
    ASK(cudaHostGetDevicePointer(&pointer, pageable, 0));
    ASK(cudaHostGetDevicePointer(&pointer, device, 0));
    ASK(cudaHostGetDevicePointer(&pointer, managed, 0));
    ASK(cudaHostGetDevicePointer(&pointer, pinned, 1));
    char *pages = (char *)aligned_alloc(4096, 8192);
    ASK(cudaHostRegister(pages, 0, 0));
    ASK(cudaHostRegister(pinned, 64, 0));
    ASK(cudaHostRegister(device, 64, 0));
    ASK(cudaHostRegister(managed, 64, 0));
    ASK(cudaHostRegister(pages, 64, 0));
    ASK(cudaHostRegister(pages + 32, 64, 0));
    ASK(cudaHostRegister(pages + 128, 64, 0));
    ASK(cudaMemcpy(device, pages, 100, cudaMemcpyDefault));
    ASK(cudaFreeHost(pages));
    ASK(cudaHostUnregister(pages + 4));
    ASK(cudaHostUnregister(pageable));
    ASK(cudaHostUnregister(pinned));
    ASK(cudaHostUnregister(pages));
}

static std::string described(void *address) {
    cudaPointerAttributes found{};
    int status = cudaPointerGetAttributes(&found, address);
    return both(status, found.type) + " " + both(found.device, !!found.devicePointer) + " " + std::to_string(!!found.hostPointer);
}

// For each attribute: its status, and whether it is set.
static std::string attributes_of(void *address) {
    std::string all;
    for (int which : {1, 2, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 16, 17}) {
        unsigned long long value = 0;
        int status = cuPointerGetAttribute(&value, (CUpointer_attribute)which, (CUdeviceptr)address);
        all += std::to_string(which) + (status ? ":E" + std::to_string(status) : value ? ":set" : ":0") + " ";
    }
    return all;
}

TOPIC(pointers) {
    start();
    void *pooled, *symbol;
    CUdeviceptr base;
    OK(cudaMallocAsync(&pooled, 64, s));
    OK(cudaGetSymbolAddress(&symbol, variable));
    OK(cudaDeviceSynchronize());
    ASK(described(nullptr));
    ASK(described(pageable));
    ASK(described(device));
    ASK(described(pinned));
    ASK(described(managed));
    ASK(described(pooled));
    ASK(described(symbol));
    ASK(attributes_of(nullptr));
    ASK(attributes_of(device));
    ASK(attributes_of(pinned));
    ASK(attributes_of(managed));
    ASK(attributes_of(pooled));
    ASK_FOR(size, cuMemGetAddressRange(&base, &size, (CUdeviceptr)(device + 1)));
    ASK_FOR(size, cuMemGetAddressRange(&base, &size, (CUdeviceptr)pinned));
    ASK_FOR(size, cuMemGetAddressRange(&base, &size, (CUdeviceptr)pageable));
    ASK(cudaGetSymbolAddress(&pointer, (void *)pageable));
    ASK(cudaGetSymbolSize(&size, (void *)device));
}

TOPIC(copies) {
    start();
    ASK(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyDefault));
    ASK(cudaMemcpy(nullptr, device, 4, cudaMemcpyDeviceToHost));
    ASK(cudaMemcpy(device, pageable, 4, (cudaMemcpyKind)7));
    ASK(cudaMemcpy(device, pageable, 0, (cudaMemcpyKind)7));
    ASK(cudaMemcpy(device, pageable, 4, cudaMemcpyDeviceToHost));
    ASK(cudaMemcpy(device, pageable, 4, cudaMemcpyDeviceToDevice));
    ASK(cudaMemcpy(device, pageable, 4, cudaMemcpyHostToHost));
    ASK(cudaMemcpy(pageable, device, 4, cudaMemcpyHostToDevice));
    ASK(cudaMemcpy(pageable, device, 4, cudaMemcpyDeviceToDevice));
    ASK(cudaMemcpy(pageable, pageable + 1, 4, cudaMemcpyHostToDevice));
    ASK(cudaMemcpy(device, device + 1, 4, cudaMemcpyHostToDevice));
    ASK(cudaMemcpy(device, device + 1, 4, cudaMemcpyDeviceToHost));
    ASK(cudaMemcpy(device, pinned, 4, cudaMemcpyDeviceToHost));
    ASK(cudaMemcpy(device, pinned, 4, cudaMemcpyDeviceToDevice));
    ASK(cudaMemcpy(device + 1, pageable, 4096, cudaMemcpyHostToDevice));
    ASK(cudaMemcpy(device, pinned + 1, 4096, cudaMemcpyHostToDevice));
    ASK(cudaMemcpy2D(device, 8, pageable, 16, 16, 1, cudaMemcpyDefault));
    ASK(cudaMemcpy2D(device, 8, pageable, 16, 16, 2, cudaMemcpyDefault));
    ASK(cudaMemcpy2D(device, 0, pageable, 0, 16, 1, cudaMemcpyDefault));
    ASK(cudaMemcpy2D(device, 8, pageable, 16, 16, 0, cudaMemcpyDefault));
    ASK(cudaMemcpy2D(device, 17, pageable, 19, 16, 2, cudaMemcpyDefault));
    ASK(cudaMemcpy2D(device, 1ull << 32, pageable, 16, 16, 1, cudaMemcpyDefault));
    ASK(cudaMemcpyToSymbol(variable, pageable, 20));
    ASK(cudaMemcpyToSymbol(variable, pageable, 0, 64));
    ASK(cudaMemcpyToSymbol(variable, pageable, 4, 0, cudaMemcpyDeviceToHost));
    ASK(cudaMemcpyFromSymbol(pageable, variable, 4, 0, cudaMemcpyHostToDevice));
    ASK(cudaMemcpyPeer(device, 0, device + 1, 0, 4));
    ASK(cudaMemcpyPeer(device, 0, device + 1, 9, 4));
    ASK(cudaMemset(nullptr, 0, 0));
    ASK(cudaMemset(nullptr, 0, 4));
    ASK(cudaMemset(pageable, 0, 4));
    ASK(cudaMemset(pinned, 0, 4));
    ASK(cudaMemset(device + 1, 0, 4096));
    ASK(cudaMemset2D(device, 8, 0, 16, 1));
    ASK(cudaMemset2D(device, 8, 0, 16, 2));
    ASK(cuMemsetD32((CUdeviceptr)device + 2, 0, 1));

    cudaArray_t array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<char>();
    OK(cudaMallocArray(&array, &format, 8, 8));
    auto into_array = [&](cudaMemcpyKind kind, void *from) {
        cudaMemcpy3DParms copy{};
        copy.srcPtr = make_cudaPitchedPtr(from, 8, 8, 8), copy.dstArray = array, copy.extent = {8, 8, 1}, copy.kind = kind;
        return cudaMemcpy3D(&copy);
    };
    ASK(into_array(cudaMemcpyHostToHost, pageable));
    ASK(into_array(cudaMemcpyDeviceToHost, device));
    ASK(into_array(cudaMemcpyDeviceToDevice, pageable));
    ASK(into_array(cudaMemcpyHostToDevice, device));
    ASK(cudaMemcpy2DToArray(array, 0, 0, pageable, 8, 8, 8, cudaMemcpyHostToHost));
    ASK(cudaMemcpy2DToArray(array, 0, 0, device, 8, 8, 8, cudaMemcpyDeviceToHost));
    ASK(cudaMemcpy2DToArray(array, 1, 0, pageable, 8, 8, 8, cudaMemcpyDefault));
}

TOPIC(managed_memory) {
    start();
    ASK(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachSingle));
    ASK(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachGlobal));
    ASK(cudaStreamAttachMemAsync(s, managed, 64, cudaMemAttachGlobal));
    ASK(cudaStreamAttachMemAsync(s, managed, 8192, cudaMemAttachGlobal));
    ASK(cudaStreamAttachMemAsync(s, managed + 1, 0, cudaMemAttachGlobal));
    ASK(cudaStreamAttachMemAsync(s, device, 0, cudaMemAttachGlobal));
    ASK(cudaMemPrefetchAsync(managed, 0, on_device, 0, s));
    ASK(cudaMemPrefetchAsync(managed, 8196, on_device, 0, s));
    ASK(cudaMemPrefetchAsync(managed, 64, on_host, 0, s));
    ASK(cudaMemPrefetchAsync(managed, 64, cudaMemLocation{cudaMemLocationTypeDevice, 9}, 0, s));
    ASK(cudaMemPrefetchAsync(device, 64, on_device, 0, s));
    ASK(cudaMemPrefetchAsync(pinned, 64, on_device, 0, s));
    ASK(cudaMemAdvise(device, 64, cudaMemAdviseSetReadMostly, on_device));
    ASK(cudaMemAdvise(managed, 0, cudaMemAdviseSetReadMostly, on_device));
    ASK(cudaMemAdvise(managed, 64, cudaMemAdviseSetAccessedBy, cudaMemLocation{cudaMemLocationTypeDevice, 9}));
}

TOPIC(pools) {
    start();
    cudaMemPool_t pool, own;
    cudaMemPoolProps properties{cudaMemAllocationTypePinned, cudaMemHandleTypeNone, on_device};
    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    auto counts = [&] {
        std::string all;
        for (int which = cudaMemPoolAttrReservedMemCurrent; which <= cudaMemPoolAttrUsedMemHigh; which++)
            OK(cudaMemPoolGetAttribute(pool, (cudaMemPoolAttr)which, &size)), all += std::to_string(size) + " ";
        return all;
    };
    size_t all = -1, zero = 0;
    ASK(counts());
    ASK(cudaMallocAsync(&pointer, 1000, s), cudaStreamSynchronize(s), counts());
    ASK(cudaFreeAsync(pointer, s), counts());
    ASK(cudaStreamSynchronize(s), counts());
    ASK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &all));
    ASK(cudaMallocAsync(&pointer, 40 << 20, s), cudaFreeAsync(pointer, s), cudaStreamSynchronize(s), counts());
    ASK(cudaMemPoolTrimTo(pool, 1 << 20), counts());
    ASK(cudaMemPoolTrimTo(pool, 0), counts());
    ASK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &zero), cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &zero), counts());
    ASK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &all));
    ASK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &zero));
    ASK(cudaMemPoolDestroy(pool));
    cudaMemAccessDesc closed{on_device, cudaMemAccessFlagsProtNone};
    ASK(cudaMemPoolSetAccess(pool, &closed, 1));
    properties.maxSize = 2 << 20;
    OK(cudaMemPoolCreate(&own, &properties));
    ASK(cudaMallocFromPoolAsync(&pointer, 4 << 20, own, s));
    ASK(cudaMallocFromPoolAsync(&pointer, 64 << 20, own, s));
    ASK(cudaMallocFromPoolAsync(&pointer, 64, own, s), cudaMemPoolDestroy(own));
    ASK(cudaFreeAsync(pointer, s));
    properties.location.id = 9;
    ASK(cudaMemPoolCreate(&own, &properties));
}

// Whether the call waits for what is in the stream already.
static std::atomic<bool> is_released;
template <class F> bool waits(cudaStream_t stream, F call) {
    is_released = false;
    OK(cudaLaunchHostFunc(stream, [](void *) {
        for (int i = 0; i < 500 && !is_released; i++) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        is_released = true;
    }, nullptr));
    OK(call());
    bool has_waited = is_released.exchange(true);
    OK(cudaDeviceSynchronize());
    return has_waited;
}
#define WAITS(stream, ...) answer(#__VA_ARGS__ " behind " #stream, waits(stream, CALL(__VA_ARGS__)))

TOPIC(blocking) {
    start();
    void *spare[4];
    OK(cudaMalloc(spare, 4));
    OK(cudaMallocHost(spare + 1, 4));
    OK(cudaMallocAsync(spare + 2, 4, 0));
    OK(cudaMemset(device, 0, 4));
    OK(cudaDeviceSynchronize());
    WAITS(0, cudaMemset(device, 0, 4));
    WAITS(0, cudaMemset(pinned, 0, 4));
    WAITS(0, cudaMemset(managed, 0, 4));
    WAITS(0, cudaMemcpy(device, device + 1, 4, cudaMemcpyDefault));
    WAITS(0, cudaMemcpy(device, managed, 4, cudaMemcpyDefault));
    WAITS(0, cudaMemcpy(managed, device, 4, cudaMemcpyDefault));
    WAITS(0, cudaMemcpy(device, pageable, 4, cudaMemcpyDefault));
    WAITS(0, cudaMemcpy(device, pinned, 4, cudaMemcpyDefault));
    WAITS(0, cudaMemcpy(pinned, device, 4, cudaMemcpyDefault));
    WAITS(0, cudaMemcpy(pageable, pinned, 4, cudaMemcpyDefault));
    WAITS(s, cudaMemcpy(pageable, device, 4, cudaMemcpyDefault));
    WAITS(s, cudaMemcpyAsync(device, pageable, 4, cudaMemcpyDefault, s));
    WAITS(s, cudaMemcpyAsync(pageable, device, 4, cudaMemcpyDefault, s));
    WAITS(s, cudaMemcpyAsync(pinned, pinned + 1, 4, cudaMemcpyDefault, s));
    WAITS(s, cudaMemcpyAsync(pinned, device, 4, cudaMemcpyDefault, s));
    WAITS(s, cudaMalloc(spare + 3, 4));
    WAITS(s, cudaFree(spare[0]));
    WAITS(s, cudaFreeHost(spare[1]));
    WAITS(s, cudaFree(spare[2]));
    WAITS(s, cudaFree(nullptr));
    WAITS(t, cudaStreamDestroy(t));
}
