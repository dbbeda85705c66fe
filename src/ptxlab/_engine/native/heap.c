/* The heap behind device malloc. Each 16 bytes know their block, so an access is checked without a search or a lock.
 * A gap follows every block, and freed memory is reused as late as possible, so that misuse is caught. */
#include <sched.h>

#include "scheduler.h"

enum { GRANULE = 16, ARENA_PER_CAPACITY = 4, FREED = 1 };

typedef struct {
    u32 start; /* Offsets in the arena. The lowest bit of `start` is FREED. */
    u32 end;   /* 0 if never used. */
} Granule;

static void lock(struct Heap *heap) {
    while (__atomic_exchange_n(&heap->lock, 1, __ATOMIC_ACQUIRE)) sched_yield();
}

static void unlock(struct Heap *heap) { __atomic_store_n(&heap->lock, 0, __ATOMIC_RELEASE); }
static u64 granule_count(const struct Heap *heap) { return heap->capacity * ARENA_PER_CAPACITY / GRANULE + 2; }

static bool is_open(struct Heap *heap) {
    if (!heap->granules) heap->granules = calloc(granule_count(heap), sizeof(Granule));
    if (heap->granules && !heap->arena)
        __atomic_store_n(&heap->arena, calloc(granule_count(heap), GRANULE), __ATOMIC_RELEASE);
    return heap->arena;
}

/* The first granule of the next free run, or -1. */
static u64 find_run(struct Heap *heap, u64 needed) {
    const Granule *granules = heap->granules;
    u64 count = granule_count(heap);
    u64 at = heap->cursor;
    u64 run = 0;
    for (u64 steps = 0; steps < count + needed; steps++, at++) {
        if (at == count) {
            at = 0;
            run = 0;
        }
        run = !granules[at].end || granules[at].start & FREED ? run + 1 : 0;
        if (run == needed) return at + 1 - needed;
    }
    return -1ull;
}

u64 heap_allocate(struct Heap *heap, u64 size) {
    if (!size || size > heap->capacity) return 0;
    u64 rounded = round_up(size, GRANULE);
    u64 needed = rounded / GRANULE + 1;
    u64 address = 0;
    lock(heap);
    bool has_room = heap->used + rounded <= heap->capacity && is_open(heap);
    u64 at = has_room ? find_run(heap, needed) : -1ull;
    if (at != -1ull) {
        for (u64 i = at; i < at + needed; i++)
            ((Granule *)heap->granules)[i] = (Granule){(u32)(at * GRANULE), (u32)(at * GRANULE + size)};
        heap->cursor = at + needed;
        heap->used += rounded;
        address = (u64)heap->arena + at * GRANULE;
    }
    unlock(heap);
    return address;
}

bool heap_find(struct Heap *heap, u64 address, struct HeapBlock *found) {
    u64 arena = (u64)__atomic_load_n(&heap->arena, __ATOMIC_ACQUIRE);
    u64 index = (address - arena) / GRANULE;
    if (!arena || index >= granule_count(heap)) return false;
    Granule granule = ((Granule *)heap->granules)[index];
    u32 start = granule.start & ~(u32)FREED;
    if (granule.end) *found = (struct HeapBlock){arena + start, granule.end - start, granule.start & FREED};
    return granule.end;
}

bool heap_release(struct Heap *heap, u64 address) {
    struct HeapBlock block;
    lock(heap);
    bool is_live = heap_find(heap, address, &block) && block.start == address && !block.freed;
    if (is_live) {
        Granule *granule = (Granule *)heap->granules + (address - (u64)heap->arena) / GRANULE;
        for (u64 i = 0; i <= round_up(block.size, GRANULE) / GRANULE; i++) granule[i].start |= FREED;
        heap->used -= round_up(block.size, GRANULE);
    }
    unlock(heap);
    return is_live;
}

EXPORTED void ptxlab_close_heap(struct Heap *heap) {
    if (heap->arena) EVENT(heap, released, heap->arena, granule_count(heap) * GRANULE);
    free(heap->arena);
    free(heap->granules);
}
