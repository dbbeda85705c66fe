/* A block's warps and shared memory. One allocation serves block after block, so memory does not grow with the grid. */
#include "scheduler.h"

/* Steps through a box, and returns whether it has started again. */
static bool count_up(u32 *at, const u32 *extents) {
    for (u32 axis = 0; axis < 3; axis++) {
        at[axis]++;
        if (at[axis] < extents[axis]) return false;
        at[axis] = 0;
    }
    return true;
}

static void number_threads(Warp *w, const Launch *launch) {
    const u32 *ntid = launch->ntid;
    const u32 thread = w->index * LANES;
    u32 tid[3] = {thread % ntid[0], thread / ntid[0] % ntid[1], thread / ntid[0] / ntid[1]};
    u32 packed[3] = {0};
    for (u32 lane = 0; lane < LANES; lane++) {
        for (u32 axis = 0; axis < 3; axis++) {
            w->tid[axis * LANES + lane] = tid[axis];
            w->packed[axis * LANES + lane] = packed[axis];
        }
        if (count_up(tid, ntid)) count_up(packed, launch->pack);
    }
}

void name_thread(const Warp *w, u32 lane, Fault *fault) {
    const u32 *ntid = w->block->launch->ntid;
    fault->thread = (w->index * LANES + lane) % (ntid[0] * ntid[1] * ntid[2]);
    for (u32 axis = 0; axis < 3; axis++) fault->ctaid[axis] = w->block->ctaid[axis] + w->packed[axis * LANES + lane];
}

/* The lanes of the packed blocks that are inside the grid. */
static u32 packed_lanes(Block *block, u32 threads) {
    const Launch *launch = block->launch;
    const u32 *pack = launch->pack;
    const u32 left = launch->nctaid[0] - block->ctaid[0];
    const u32 across = left < pack[0] ? left : pack[0];
    u64 lanes = 0;
    for (u32 row = 0; row < pack[1] * pack[2]; row++)
        lanes |= ((1ull << across * threads) - 1) << row * pack[0] * threads;
    block->count = across * pack[1] * pack[2];
    return (u32)lanes;
}

Block *block_new(Cluster *cluster, u32 rank) {
    Launch *launch = cluster->launch;
    const struct Function *kernel = &launch->program->kernel;
    u32 warps = launch->warps;
    u32 shared_bytes = launch->program->reserved_shared_bytes + launch->total_smem_size;
    Block *block = calloc(1, sizeof(Block) + warps * sizeof(Warp) + 64 + shared_bytes);
    if (!block) return NULL;
    block->counts = launch->program->counters ? calloc(launch->program->counters, sizeof(u64)) : NULL;
    if (launch->program->counters && !block->counts) {
        free(block);
        return NULL;
    }
    const u32 *shape = launch->cluster_nctaid;
    block->launch = launch;
    block->cluster = cluster;
    block->rank = rank;
    block->count = 1;
    memcpy(block->cluster_ctaid, (u32[]){rank % shape[0], rank / shape[0] % shape[1], rank / shape[0] / shape[1]},
           sizeof block->cluster_ctaid);
    block->warps = (Warp *)(block + 1);
    u64 base = (u64)rank << RANK_SHIFT;
    block->spaces[SPACE_SHARED] = (struct Region){base, shared_bytes, round_up((u64)(block->warps + warps), 64) - base};
    block->spaces[SPACE_CONST] = (struct Region){0, launch->constant_bytes, (u64)launch->constants};
    block->spaces[SPACE_PARAM] = (struct Region){0, launch->parameter_bytes, (u64)launch->parameters};
    for (u32 i = 0; i < warps; i++) {
        Warp *w = &block->warps[i];
        w->block = block;
        w->listener = launch->listener;
        w->index = i;
        number_threads(w, launch);
        w->root = frame_new(kernel->register_bytes);
        if (!w->root || !reserve_stack(w, kernel->local_bytes)) {
            block_free(block);
            return NULL;
        }
    }
    return block;
}

void block_start(Block *block, const u32 *corner, u32 number) {
    const Launch *launch = block->launch;
    const struct Function *kernel = &launch->program->kernel;
    for (u32 axis = 0; axis < 3; axis++) block->ctaid[axis] = corner[axis] + block->cluster_ctaid[axis];
    keep_up(block);
    block->number = number;
    block->tensor_relinquished = 0;
    block->tensor_granted = 0;
    block->live_warps = launch->warps;
    EACH_LANE(number, block->used_barriers) block->barriers[number] = (struct Barrier){0};
    u32 threads = launch->ntid[0] * launch->ntid[1] * launch->ntid[2];
    u32 tops[LANES];
#pragma GCC unroll 32
    for (u32 lane = 0; lane < LANES; lane++) tops[lane] = (u32)kernel->local_bytes;
    u32 lanes = threads < LANES ? packed_lanes(block, threads) : ~0u;
    u32 is_hot = block->hot != NULL;
    Warp *last = block->warps + block->live_warps - 1;
    for (Warp *w = block->warps; w <= last; w++) {
        if (w == last && threads > LANES) lanes >>= -threads % LANES;
        w->live = lanes;
        w->hot_lanes = lanes;
        w->point = is_hot;
        w->paths = !is_hot;
        w->frame = w->root;
        w->stalled = 0;
        w->blocked_at = NULL;
        memset(&w->loss, 0, offsetof(Warp, index) - offsetof(Warp, loss));
        if (!is_hot) w->path[0] = (Path){.pc = kernel->entry, .frame = w->root, .lanes = lanes};
        if (w->local) memcpy(w->stack_top, tops, sizeof tops);
    }
}

/* Warps that have exited are taken to give theirs back. */
EXPORTED u32 ptxlab_claim_registers(Warp *w, u32 count) {
    const Launch *launch = w->block->launch;
    u32 initial = launch->program->registers;
    u32 needed = count;
    EACH_WARP(other, w->block)
        if (other != w && other->live) needed += other->registers ?: initial;
    if (initial && count > (w->registers ?: initial) && needed > initial * launch->warps) return 0;
    w->registers = count;
    w->progressed = 1;
    return 1;
}

/* Makes the tensor memory of a block and of its pair. */
EXPORTED u32 ptxlab_open_tensor_memory(Warp *w, u64 *pc) {
    EACH_BLOCK(block, w->block->cluster)
        if (block->rank / 2 == w->block->rank / 2) {
            w->pc = pc;
            block->tensor_allocated_at = pc;
            if (!block->tensor_memory) block->tensor_memory = aligned_alloc(64, TENSOR_MEMORY_BYTES);
            if (!block->tensor_memory) return fail(w, 0, (Fault){.kind = FAULT_HOST_MEMORY});
        }
    return 1;
}

void block_free(Block *block) {
    for (Warp *w = block->warps; w < block->warps + block->launch->warps; w++) {
        for (u32 i = 0; i < w->paths; i++) leave_frames(w, w->path[i].frame, w->path[i].lanes);
        if (w->root) frame_free(w, w->root);
        free(w->local);
        for (u32 which = 0; which < GROUPED_QUEUES; which++) discard(&w->queues[which]);
    }
    const struct Program *program = block->launch->program;
    for (u64 i = 0; i < program->counters; i++)
        if (block->counts[i]) __atomic_fetch_add(&program->counts[i], block->counts[i], __ATOMIC_RELAXED);
    free(block->counts);
    free(block->tensor_memory);
    free(block->sites);
    free(block);
}
