#include "corpus.h"

#define TENSOR_LOAD(to, bar) \
    PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 0}], [%2];", \
        S(to), "l"(map), S(bar))
#define TENSOR_STORE(from) \
    PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, 0}], [%1];", "l"(map), S(from))
#define DESCRIPTOR(p) "l"((unsigned long long)(__cvta_generic_to_shared(p) & 0x3ffff) >> 4)
#define WGMMA(d, p) \
    asm volatile("wgmma.fence.sync.aligned;" \
                 "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;" \
                 "wgmma.commit_group.sync.aligned;" \
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : DESCRIPTOR(p) : "memory")
#define WGMMA_WAIT() PTX("wgmma.wait_group.sync.aligned 0;")

// race 1x32: wait
KERNEL(copy_read_before_wait) {
    TILE(s, 32);
    COPY(s + T, in + T);  // <-
    BUG(__syncthreads()) FIX(COPY_WAIT(0));
    out[T] = s[T];  // <-
    COPY_WAIT(0);
}

// race 1x32: wait
KERNEL(copy_wait_leaves_too_many) {
    TILE(s, 96);
    COPY(s + T, in + T);
    COPY(s + 32 + T, in + 32 + T);  // <-
    COPY(s + 64 + T, in + 64 + T);
    BUG(COPY_WAIT(2)) FIX(COPY_WAIT(1));
    out[T] = s[T];
    out[32 + T] = s[32 + T];  // <-
    COPY_WAIT(0);
}

// race 1x32: cp.async
KERNEL(copy_never_committed) {
    TILE(s, 32);
    PTX("cp.async.ca.shared.global [%0], [%1], 4;", S(s + T), "l"(in + T));  // <-
    FIX(PTX("cp.async.commit_group;"));
    COPY_WAIT(0);
    out[T] = s[T];  // <-
}

// race 1x64: shared 's'
KERNEL(copy_wait_without_barrier) {
    TILE(s, 64);
    COPY(s + T, in + T);  // <-
    BUG(__syncthreads());
    COPY_WAIT(0);
    FIX(__syncthreads());
    out[T] = s[63 - T];  // <-
}

// race 1x32: wait
KERNEL(copy_source_overwritten) {
    TILE(s, 32);
    COPY(s + T, in + T);  // <-
    FIX(COPY_WAIT(0));
    in[T] = -1;  // <-
    COPY_WAIT(0);
    out[T] = s[T];
}

// race 1x64: shared 's'
KERNEL(copy_into_a_stage_in_use) {
    TILE(s, 64);
    for (int i = 0; i < in[3]; i++) {
        COPY(s + T, in + 64 * i + T);  // <-
        COPY_WAIT(0);
        __syncthreads();
        out[64 * i + T] = s[63 - T];  // <-
        FIX(__syncthreads());
    }
}

// race 1x64: shared 's'
KERNEL(consumer_frees_a_stage_early) {
    TILE(s, 32);
    BARRIERS(32, 32);
    for (int i = 0; i < in[4]; i++) {
        if (T < 32) {
            WAIT(bar + 1, ~i & 1);
            s[T] = in[32 * i + T];  // <-
            ARRIVE(bar);
        } else {
            WAIT(bar, i & 1);
            BUG(ARRIVE(bar + 1));
            out[32 * i + T] = s[T - 32];  // <-
            FIX(ARRIVE(bar + 1));
        }
    }
}

// race 1x32: shared 's'
KERNEL(one_lane_arrives_for_its_warp) {
    TILE(s, 32);
    BARRIERS(1, 1);
    s[T] = in[T];  // <-
    FIX(__syncwarp());
    if (T == 0) ARRIVE(bar);
    WAIT(bar, 0);
    out[T] = s[31 - T];  // <-
}

// race 1x32: mbarrier
KERNEL(bulk_load_wrong_parity) {
    TILE(s, 32);
    BARRIERS(1, 1);
    if (T == 0) BULK_LOAD(s, in, 128, bar);  // <-
    __syncwarp();
    BUG(WAIT(bar, 1); __syncwarp());
    if (T == 0) EXPECT(bar, 128);
    FIX(WAIT(bar, 0));
    out[T] = s[T];  // <-
    WAIT(bar, 0);
}

// race 1x64: shared 's'
KERNEL(bulk_load_only_one_waits) {
    TILE(s, 64);
    BARRIERS(1, 1);
    if (T == 0) {
        EXPECT(bar, 256);
        BULK_LOAD(s, in, 256, bar);  // <-
        WAIT(bar, 0);
    }
    FIX(__syncthreads());
    out[T] = s[T];  // <-
}

// race 1x64: shared 's'
KERNEL(bulk_load_into_a_stage_in_use) {
    TILE(s, 64);
    BARRIERS(1, 1);
    for (int i = 0; i < 2; i++) {
        if (T == 0) EXPECT(bar + i, 256);
        if (T == 0) BULK_LOAD(s, in + 64 * i, 256, bar + i);  // <-
        WAIT(bar + i, 0);
        BUG(__syncthreads());
        out[64 * i + T] = s[T];  // <-
        PROXY_FENCE();
        FIX(__syncthreads());
    }
}

// race 1x32: fence.proxy.async
KERNEL(bulk_store_without_proxy_fence) {
    TILE(s, 32);
    s[T] = in[T];  // <-
    FIX(PROXY_FENCE());
    __syncthreads();
    if (T == 0) BULK_STORE(out, s, 128);  // <-
    BULK_COMMIT();
    BULK_WAIT(" 0");
}

// race 1x64: shared 's'
KERNEL(bulk_store_without_barrier) {
    TILE(s, 64);
    s[T] = in[T];  // <-
    PROXY_FENCE();
    FIX(__syncthreads());
    if (T == 0) BULK_STORE(out, s, 256);  // <-
    BULK_COMMIT();
    BULK_WAIT(" 0");
}

// race 1x1: wait
KERNEL(bulk_store_result_after_read_wait) {
    TILE(s, 4);
    *(int4 *)s = *(int4 *)in;
    PROXY_FENCE();
    BULK_STORE(out, s, 16);  // <-
    BULK_COMMIT();
    BULK_WAIT(BUG(".read") " 0");
    *flags = out[1];  // <-
    BULK_WAIT(" 0");
}

// race 1x64: mbarrier
KERNEL(tensor_load_wrong_mbarrier) {
    TILE(s, 128);
    BARRIERS(1, 1);
    if (T == 0) {
        EXPECT(bar, 256);
        TENSOR_LOAD(s, bar);
        EXPECT(bar + 1, 256);
        TENSOR_LOAD(s + 64, bar + 1);  // <-
    }
    WAIT(bar + !FAULTY, 0);
    flags[T] = s[64 + T];  // <-
    WAIT(bar, 0);
    WAIT(bar + 1, 0);
}

// race 1x64: wait
KERNEL(tensor_store_source_overwritten) {
    TILE(s, 64);
    s[T] = in[T];
    PROXY_FENCE();
    __syncthreads();
    if (T == 0) TENSOR_STORE(s);  // <-
    BULK_COMMIT();
    FIX(BULK_WAIT(".read 0"));
    __syncthreads();
    s[T] = -1;  // <-
    BULK_WAIT(" 0");
}

// race 1x64: fence.proxy.async
KERNEL(tensor_store_fence_before_write) {
    TILE(s, 64);
    BUG(PROXY_FENCE());
    s[T] = in[T];  // <-
    FIX(PROXY_FENCE());
    __syncthreads();
    if (T == 0) TENSOR_STORE(s);  // <-
    BULK_COMMIT();
    BULK_WAIT(" 0");
}

// race 1x128: fence.proxy.async
KERNEL(wgmma_without_proxy_fence) {
    TILE(s, 128);
    float d[4] = {};
    s[T] = in[T];  // <-
    FIX(PROXY_FENCE());
    __syncthreads();
    WGMMA(d, s);  // <-
    WGMMA_WAIT();
    out[T] = d[0];
}

// race 1x128: wgmma
KERNEL(wgmma_operand_overwritten) {
    TILE(s, 128);
    float d[4] = {};
    s[T] = in[T];
    PROXY_FENCE();
    __syncthreads();
    WGMMA(d, s);  // <-
    FIX(WGMMA_WAIT());
    __syncthreads();
    s[T] = -1;  // <-
    WGMMA_WAIT();
    out[T] = d[0];
}

// race 1x128: wgmma
KERNEL(wgmma_accumulator_read_early) {
    TILE(s, 128);
    float d[4] = {};
    s[T] = in[T];
    PROXY_FENCE();
    __syncthreads();
    WGMMA(d, s);  // <-
    FIX(WGMMA_WAIT());
    PTX("st.f32 [%0], %1;", "l"(out + T), "f"(d[0]));  // <-
    WGMMA_WAIT();
}
