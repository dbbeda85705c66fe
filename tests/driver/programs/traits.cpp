// Prints what NVIDIA's headers know of each architecture, and how many blocks of some kernels fit on a multiprocessor.
#include <cuda/devices>
#include <cuda_occupancy.h>

#include <cstdio>

int main() {
    for (int sm : {50, 52, 53, 60, 61, 62, 70, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107, 110, 120, 121}) {
        // CUDA 13 renamed sm_101 to sm_110.
        cuda::arch_traits_t traits = cuda::arch_traits_for(cuda::compute_capability{sm == 101 ? 110 : sm});
        cudaOccDeviceProp device;
        device.computeMajor = sm / 10, device.computeMinor = sm % 10, device.numSms = 1, device.warpSize = 32;
        device.maxThreadsPerBlock = traits.max_threads_per_block;
        device.maxThreadsPerMultiprocessor = traits.max_threads_per_multiprocessor;
        device.regsPerBlock = traits.max_registers_per_block;
        device.regsPerMultiprocessor = traits.max_registers_per_multiprocessor;
        device.sharedMemPerBlock = traits.max_shared_memory_per_block;
        device.sharedMemPerMultiprocessor = traits.max_shared_memory_per_multiprocessor;
        device.sharedMemPerBlockOptin = traits.max_shared_memory_per_block_optin;
        device.reservedSharedMemPerBlock = traits.reserved_shared_memory_per_block;
        printf("attributes %d 12=%d 39=%d 81=%zu 97=%zu 106=%d 111=%zu\n", sm, device.regsPerBlock,
               device.maxThreadsPerMultiprocessor, device.sharedMemPerMultiprocessor, device.sharedMemPerBlockOptin,
               traits.max_blocks_per_multiprocessor, device.reservedSharedMemPerBlock);
        for (int threads : {1, 96, 200, 544, 1024})
            for (int shared : {0, 1, 5000, 49152})
                for (int registers : {8, 33, 72, 255}) {
                    cudaOccFuncAttributes kernel;
                    cudaOccDeviceState state;
                    cudaOccResult result;
                    kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers, kernel.sharedSizeBytes = shared;
                    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, 0)) return 1;
                    printf("blocks %d %d %d %d %d\n", sm, threads, shared, registers, result.activeBlocksPerMultiprocessor);
                }
    }
}
