/* Lanes that wait: for each other in a collective, or for other warps at a barrier.
 *
 * A handler deposits its operands and parks. Once all have come, it runs again to write its results, at once for
 * every path, so that no lane can run ahead and overwrite what another has yet to read. */
#include "scheduler.h"

static void complete(Warp *w, const Path *path, u32 lanes) {
    w->completing = 1;
    run_handlers(w, path->parked_at, path->frame, lanes);
    w->completing = 0;
}

/* Lets `lanes` go on from wherever they are parked. */
void release(Warp *w, u32 lanes) {
    Path before[LANES];
    u32 count = w->paths;
    if (count == 1 && w->path[0].lanes == lanes && w->path[0].ask == ASK_SYNC) {
        w->path[0].parked_at = NULL;
        return;
    }
    memcpy(before, w->path, count * sizeof(Path));
    w->paths = 0;
    for (Path *path = before; path < before + count; path++) {
        Path freed = *path;
        freed.lanes &= lanes;
        freed.parked_at = NULL;
        if (freed.lanes && (path->ask == ASK_MEET || path->ask == ASK_REDUCE)) complete(w, path, freed.lanes);
        add_path(w, freed);
        path->lanes &= ~lanes;
        add_path(w, *path);
    }
}

/* The lanes that wait in the same form, and with the same member mask, as `lane` of `path`. */
static u32 companions(const Warp *w, const Path *path, u32 lane) {
    u32 found = 0;
    for (const Path *other = w->path; other < w->path + w->paths; other++)
        if (other->parked_at && other->ask == ASK_MEET && other->key == path->key)
            EACH_LANE(candidate, other->lanes) found |= (u32)(w->members[candidate] == w->members[lane]) << candidate;
    return found;
}

static u32 lanes_that_have_met(const Warp *w) {
    u32 met = 0, seen = 0;
    for (const Path *path = w->path; path < w->path + w->paths; path++)
        while (path->parked_at && path->ask == ASK_MEET && (path->lanes & ~seen)) {
            u32 lane = first(path->lanes & ~seen);
            u32 together = companions(w, path, lane);
            if (!(w->members[lane] & w->live & ~together)) met |= together;
            seen |= together;
        }
    return met;
}

/* The lanes that wait at the same instruction as `path` for the rest of the warp. */
static u32 gathered(const Warp *w, const Path *path) {
    u32 found = 0;
    for (const Path *other = w->path; other < w->path + w->paths; other++)
        if (other->parked_at == path->parked_at && other->frame == path->frame) found |= other->lanes;
    return found;
}

/* A barrier for the whole block does not wait for warps that have exited. */
static u32 expected_warps(const Block *block, const struct Barrier *barrier) {
    u32 warps = barrier->threads / LANES;
    if (warps && warps != block->launch->warps) return warps;
    u32 counted = 0;
    EACH_LANE(index, barrier->passed) counted += !block->warps[index].live;
    return block->live_warps + counted;
}

void open_if_full(Block *block, struct Barrier *barrier) {
    if (!barrier->arrived || barrier->arrived < expected_warps(block, barrier)) return;
    struct Barrier full = *barrier;
    *barrier = (struct Barrier){0};
    EVENT(block->launch, opening, block, (u32)(barrier - block->barriers), full.waiting);
    EACH_LANE(index, full.waiting) {
        Warp *w = &block->warps[index];
        w->arrived = 0;
        w->tally = full.tally;
        if (!w->point) release(w, w->live);
    }
}

/* A warp arrives once all of its lanes that are left wait at the same barrier. */
static void arrive_if_whole(Warp *w) {
    bool waits = false, reduces = false;
    for (Path *path = w->path; path < w->path + w->paths; path++) {
        if (!path->parked_at || path->ask >= ASK_MEET || path->key != w->path[0].key) return;
        waits |= path->ask != ASK_ARRIVE;
        reduces |= path->ask == ASK_REDUCE;
    }
    struct Barrier *barrier = &w->block->barriers[w->path[0].key];
    EVENT(w, arrival, w, w->path[0].key, waits);
    barrier->arrived++;
    barrier->threads = w->path[0].threads;
    if (reduces) barrier->tally += (u32)__builtin_popcount(w->votes & w->live);
    barrier->waiting |= (u32)waits << w->index;
    barrier->passed |= (u32)!waits << w->index;
    w->arrived = waits;
    if (!waits) release(w, w->live);
    open_if_full(w->block, barrier);
}

/* After lanes have parked or exited, lets go whoever no longer has to wait. */
void settle(Warp *w) {
    if (!w->live) {
        for (u32 used = w->block->used_barriers; used; used &= used - 1)
            open_if_full(w->block, &w->block->barriers[first(used)]);
        return;
    }
    u32 met = lanes_that_have_met(w);
    if (met) EVENT(w, meeting, w, met);
    if (w->paths && w->path[0].ask == ASK_GATHER && w->path[0].parked_at && gathered(w, w->path) == w->live)
        met = w->live;
    if (met)
        release(w, met);
    else if (!w->arrived)
        arrive_if_whole(w);
}

bool park(Warp *w, Frame *frame) {
    if (w->ask < ASK_MEET) {
        if (w->key >= BARRIERS || w->threads % LANES)
            return fail(w, first(w->asking), (Fault){.kind = FAULT_BARRIER, .address = w->key, .size = w->threads});
        w->block->used_barriers |= 1u << w->key;
    }
    Path *path = &w->path[w->paths++];
    *path = onward(w, frame, w->asking);
    path->parked_at = w->pc;
    if (w->ask == ASK_GATHER) path->pc = w->pc;
    path->ask = w->ask;
    path->key = w->key;
    path->threads = w->threads;
    w->budget -= LANES;
    settle(w);
    return true;
}

static struct Waiter waiter_of(const Warp *w, const Path *path) {
    struct Waiter waiter = {path->parked_at, 0, w->block->rank, w->index, path->lanes, path->ask, 0, 0, 0};
    if (!path->parked_at) {
        waiter.pc = w->blocked_at ?: path->pc;
        waiter.ask = ASK_NOTHING;
        waiter.key = w->blocked_on;
        waiter.bits = w->blocked_bits;
    } else if (path->ask == ASK_MEET) {
        waiter.arrived = w->members[first(path->lanes)] & w->live & ~companions(w, path, first(path->lanes));
    } else if (path->ask == ASK_GATHER) {
        waiter.arrived = w->live & ~gathered(w, path);
    } else if (path->ask != ASK_CLUSTER_WAIT) {
        waiter.key = path->key;
        waiter.arrived = w->block->barriers[path->key].arrived * LANES;
        waiter.expected = expected_warps(w->block, &(struct Barrier){.passed = w->block->barriers[path->key].passed,
                                                                     .threads = path->threads}) *
                          LANES;
    }
    return waiter;
}

/* Adds to a deadlock's report the places where this warp waits, and no other before it. */
void list_waiters(Warp *w, Fault *fault) {
    for (Path *path = w->path; path < w->path + w->paths; path++) {
        struct Waiter waiter = waiter_of(w, path);
        bool is_new = fault->waiters < MAX_WAITERS;
        for (u32 i = 0; i < fault->waiters; i++)
            is_new &= fault->waiter[i].pc != waiter.pc || fault->waiter[i].key != waiter.key;
        if (!fault->waiters) trace(fault, path->frame);
        if (is_new) fault->waiter[fault->waiters++] = waiter;
    }
}
