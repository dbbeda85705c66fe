/* The slow path of every access: one lane's address, checked in full. */
#include "scheduler.h"

static bool holds(u64 start, u64 extent, u64 address, u64 size) {
    return address - start < extent && extent - (address - start) >= size;
}

const struct Allocation *search(const struct Allocation *sorted, u64 count, u64 address, u64 size) {
    for (u64 low = 0, high = count; low < high;) {
        const struct Allocation *a = &sorted[(low + high) / 2];
        if (holds(a->start, a->size, address, size)) return a;
        if (address < a->start)
            high = (low + high) / 2;
        else
            low = (low + high) / 2 + 1;
    }
    return NULL;
}

static const struct Allocation *find_allocation(const Launch *launch, u64 address, u64 size) {
    const struct Allocation *found = NULL;
    for (const struct Allocation *a = launch->arguments; a < launch->arguments + launch->argument_count; a++)
        if (holds(a->start, a->size, address, size) && (!found || a->writable > found->writable)) found = a;
    if (!found) found = search(launch->granted, launch->granted_count, address, size);
    if (!found) found = search(launch->globals, launch->global_count, address, size);
    return found && (!found->owners || found->owners & launch->peers) ? found : NULL;
}

/* Only a kernel that was handed host memory may use it, so that an overrun of a known allocation stays a fault. */
static bool was_given_host_memory(Launch *launch) {
    for (u64 at = 0, word; at + sizeof word <= launch->parameter_bytes; at += sizeof word) {
        memcpy(&word, launch->parameters + at, sizeof word);
        /* A pointer to an allocation's end counts as part of it. */
        bool is_known = find_allocation(launch, word, 0) || find_allocation(launch, word - 1, 1) ||
                        heap_find(launch->program->heap, word, &(struct HeapBlock){0});
        if (!is_known && find_mapping(launch, word, &(struct Allocation){0})) return true;
    }
    return false;
}

static bool find_host_memory(Launch *launch, u64 address, struct Allocation *found) {
    u32 state = __atomic_load_n(&launch->host_memory, __ATOMIC_RELAXED);
    if (state == HOST_MEMORY_UNASKED) {
        state = was_given_host_memory(launch) ? HOST_MEMORY_USED : HOST_MEMORY_REFUSED;
        __atomic_store_n(&launch->host_memory, state, __ATOMIC_RELAXED);
    }
    return state == HOST_MEMORY_USED && find_mapping(launch, address, found);
}

/* On a GPU, constants and parameters lie in global memory, so a global load may read their generic addresses. */
static u32 space_of(u64 address, u32 named) {
    u64 window = (address >> 32) - WINDOW_TAG;
    if (named == SPACE_CLUSTER) return SPACE_SHARED;
    if (named == SPACE_GENERIC) return window < SPACE_GENERIC ? (u32)window : SPACE_GLOBAL;
    return named == SPACE_GLOBAL && (window == SPACE_CONST || window == SPACE_PARAM) ? (u32)window : named;
}

/* Of a load that the compiler widened, only these bytes must be in bounds. It is aligned, so the rest is harmless. */
static u64 used_bytes(const struct Program *program, u64 pc, u32 size) {
    u64 all = ~0ull >> (64 - size);
    for (u64 low = 0, high = program->widened_count; low < high;) {
        const struct WidenedLoad *load = &program->widened[(low + high) / 2];
        if (load->pc == pc) return load->used_bytes & all ?: all;
        if (pc < load->pc)
            high = (low + high) / 2;
        else
            low = (low + high) / 2 + 1;
    }
    return all;
}

/* Of a shared address. Only `.shared::cluster` and generic ones leave the block; to the others, rank 0 is its own. */
static struct Region shared_region(const Block *block, u32 address, u32 named, const Block **owner) {
    u32 rank = address >> RANK_SHIFT;
    *owner = named != SPACE_SHARED && rank < block->cluster->size ? block->cluster->blocks[rank] : block;
    struct Region region = (*owner)->spaces[SPACE_SHARED];
    return rank ? region : (struct Region){0, region.size, region.delta + region.start};
}

/* The memory that an address is in, or is taken to have overrun. */
typedef struct {
    struct Region region;
    struct HeapBlock heap_block;
    const Block *owner;
    u64 window;
    u32 space;
    bool is_writable, lasts, is_allocation;
} Place;

static Place find_place(Warp *w, u64 address, u64 first, u64 needed, u32 named, u32 lane) {
    Block *block = w->block;
    u32 space = space_of(address, named);
    u64 window = space != named && space != SPACE_GLOBAL && named != SPACE_CLUSTER ? address >> 32 << 32 : 0;
    Place p = {.owner = block, .window = window, .space = space};
    p.is_writable = space == SPACE_SHARED || space == SPACE_LOCAL;
    p.lasts = space != SPACE_LOCAL;
    const struct Allocation *a = space == SPACE_GLOBAL ? find_allocation(block->launch, first, needed) : NULL;
    struct Allocation mapping;
    if (space == SPACE_LOCAL) {
        p.region = (struct Region){window, w->stack_top[lane], (u64)local_memory(w, lane) - window};
    } else if (space == SPACE_SHARED) {
        p.region = shared_region(block, (u32)address, named, &p.owner);
        p.region.start += window;
        p.region.delta -= window;
        p.lasts = p.owner == block;
    } else if (space != SPACE_GLOBAL) {
        p.region = (struct Region){window, block->spaces[space].size, block->spaces[space].delta - window};
    } else if (a) {
        p.region = (struct Region){a->start, a->size, a->delta};
        p.is_writable = a->writable;
        p.is_allocation = true;
    } else if (heap_find(block->launch->program->heap, address, &p.heap_block)) {
        p.is_writable = true;
        p.lasts = false;
        p.region = (struct Region){p.heap_block.start, p.heap_block.freed ? 0 : p.heap_block.size, 0};
    } else if (find_host_memory(block->launch, address, &mapping)) {
        p.region = (struct Region){mapping.start, mapping.size, 0};
        p.is_writable = mapping.writable;
    }
    return p;
}

/* One that stays valid, and is the same for all lanes. It reports no fault. */
bool find_lasting_region(Warp *w, u64 address, u32 named, u32 writes, struct Region *found) {
    Place p = find_place(w, address, address, 1, named, 0);
    *found = p.region;
    return p.lasts && (p.is_writable || !writes) && holds(p.region.start, p.region.size, address, 1);
}

/* The host address, or NULL after a fault. What it finds is remembered for the instruction at `pc`. */
EXPORTED char *ptxlab_translate(Warp *w, u64 *pc, u64 address, u32 size, u32 align, u32 named, u32 writes, u32 lane) {
    Block *block = w->block;
    u64 first = address, needed = size;
    if (block->launch->program->widened_count && size == align && size <= 64 && !(address % size)) {
        u64 mask = used_bytes(block->launch->program, (u64)pc, size);
        first += __builtin_ctzll(mask);
        needed = 64 - __builtin_clzll(mask) - __builtin_ctzll(mask);
    }
    Place p = find_place(w, address, first, needed, named, lane);
    struct Region region = p.region;
    if (p.owner != block && !p.owner->live_warps && !w->completing) {
        w->pc = pc;
        fail(w, lane, (Fault){.kind = FAULT_ABSENT_BLOCK, .address = p.owner->rank});
        return NULL;
    }
    /* Host arrays are aligned to 16 bytes where a GPU's are to 256, so wider accesses count from their start. */
    bool aligned = !(address % align) || (p.is_allocation && !(address % 16) && !((address - region.start) % align));
    bool inside = holds(region.start, region.size, first, needed);
    if (inside && aligned && (p.is_writable || !writes)) {
        if (p.lasts && (named == SPACE_GLOBAL || named == SPACE_GENERIC))
            (writes ? block->written : block->read)[(u64)pc / 8 % SITES] = region;
        return (char *)(address + region.delta);
    }
    Fault fault = {.kind = !inside ? FAULT_BOUNDS : !aligned ? FAULT_ALIGNMENT : FAULT_READ_ONLY};
    fault.space = p.space;
    fault.writes = writes;
    fault.address = address - p.window;
    fault.size = size;
    fault.align = align;
    if (p.space == SPACE_SHARED && (u32)address >> RANK_SHIFT == (u32)region.start >> RANK_SHIFT)
        fault.address -= (u32)region.start;
    fault.extent = region.size;
    if (p.heap_block.start) {
        fault.start = p.heap_block.start;
        fault.extent = p.heap_block.size;
        fault.freed = p.heap_block.freed;
    }
    w->pc = pc;
    fail(w, lane, fault);
    return NULL;
}
