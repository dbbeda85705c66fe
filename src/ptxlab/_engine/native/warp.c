/* Independent thread scheduling within a warp.
 *
 * Lanes at the same place form a path. The path in the deepest call and of the lowest rank runs first, so those
 * ahead wait where the others will join them. Lanes that spin are deferred, so that those they wait for get to run. */
#include "scheduler.h"

enum {
    /* Turns that a path may hog while others could run. A turn that ends in a spin counts as many. */
    PATIENCE = 1024,
    SPIN_TURNS = 512,
    /* How much of a turn a repeated poll uses up. */
    POLL_COST = SLICE / 4,
    LONGEST_POLL_CYCLE = 256,
    /* Instructions between two tests of an mbarrier, beyond which a warp does more than wait. */
    LONGEST_WAIT_LOOP = 256,
    /* Instructions that take as long as it does to cool a warp and heat it again. */
    COOLING_COST = 128,
    /* And as it does to change warps, and to spin for a turn. */
    TURN_COST = 16,
    SPIN_EFFORT = 64,
};

typedef void Enter(u64 *pc, Frame *frame, u32 lanes, Warp *w);

void run_handlers(Warp *w, u64 *pc, Frame *frame, u32 lanes) {
    w->frame = frame;
    ((Enter *)w->block->launch->program->enter)(pc, frame, lanes, w);
}

EXPORTED u32 ptxlab_stall(Warp *w) {
    w->stalled = 1;
    w->budget -= POLL_COST;
    return 0;
}

/* A test of an mbarrier has failed, so the turn ends at the next branch. Only this cluster can change that. */
EXPORTED u32 ptxlab_blocked(Warp *w, u64 *pc, u32 address, u64 bits) {
    if (!w->blocked_at) w->progressed |= SLICE - w->budget > LONGEST_WAIT_LOOP + (w->stalled ? POLL_COST : 0);
    w->blocked_at = pc;
    w->blocked_on = address;
    w->blocked_bits = bits;
    w->budget = 0;
    return 0;
}

/* A warp spins if an instruction reads the same value from the same address again. Brent's cycle finding needs to
 * remember only one such reading, which is replaced at growing intervals. */
EXPORTED u32 ptxlab_polled(Warp *w, u64 *pc, u64 reading) {
    reading += (u64)(w->point ? original(w, pc) : pc);
    w->progressed = 1;
    if (reading == w->poll) return ptxlab_stall(w);
    w->polls = w->polls % LONGEST_POLL_CYCLE + 1;
    if (!(w->polls & (w->polls - 1))) w->poll = reading;
    return 0;
}

static bool is_eligible(const Warp *w, const Path *path) { return !path->parked_at && (path->lanes & ~w->deferred); }

static bool goes_before(const Path *a, const Path *b) {
    if (a->frame->depth != b->frame->depth) return a->frame->depth > b->frame->depth;
    return a->rank != b->rank ? a->rank < b->rank : a->pc < b->pc;
}

static Path *choose(Warp *w) {
    Path *best = NULL;
    for (Path *path = w->path; path < w->path + w->paths; path++)
        if (is_eligible(w, path) && (!best || goes_before(path, best))) best = path;
    if (!best && w->deferred) {
        w->deferred = 0;
        return choose(w);
    }
    if (!best) return NULL;
    w->limit = NO_RANK;
    for (Path *path = w->path; path < w->path + w->paths; path++)
        if (path != best && path->frame == best->frame && is_eligible(w, path) && path->rank < w->limit)
            w->limit = path->rank;
    return best;
}

/* A table is its length, and then pointers to edges. */
static bool follow_table(Warp *w, Frame *frame) {
    const u64 *table = w->operand;
    EACH_LANE(lane, w->asking)
        if (w->deposit32[lane] >= table[0])
            return fail(w, lane, (Fault){.kind = FAULT_INDEX, .address = w->deposit32[lane], .extent = table[0]});
    EACH_LANE(lane, w->asking) follow(w, (const struct Edge *)table[1 + w->deposit32[lane]], frame, 1u << lane);
    w->budget -= (s32)((const struct Edge *)table[1])->cost + LANES;
    return true;
}

static void exit_lanes(Warp *w, Frame *frame) {
    EVENT(w, exit, w, w->asking);
    leave_frames(w, frame, w->asking);
    w->live &= ~w->asking;
    if (!w->live) w->block->live_warps--;
    settle(w);
    if (w->block->cluster->has_arrivals) open_cluster_barrier(w->block->cluster);
}

/* Does what the handler that returned has asked for. On a fault, the asking lanes are still in `frame`. */
static bool answer(Warp *w, Frame *frame, u32 lanes) {
    u32 others = lanes & ~w->asking;
    if (w->ask == ASK_BRANCH) {
        follow(w, w->operand, frame, w->asking);
        if (!others) return true;
        follow(w, w->otherwise, frame, others);
        if (!__atomic_load_n(&w->otherwise->has_split, __ATOMIC_RELAXED))
            __atomic_store_n(&w->otherwise->has_split, 1, __ATOMIC_RELAXED);
        return true;
    }
    if (w->ask == ASK_FAULT) {
        w->asking = lanes;
        return false;
    }
    if (others) add_path(w, onward(w, frame, others));
    /* Products write to registers, which may be about to go. */
    if (w->queues[QUEUE_PRODUCTS].first && (w->ask == ASK_RET || w->ask == ASK_EXIT))
        ptxlab_wait_for_all(w, QUEUE_PRODUCTS, ~0u);
    if (w->failed) return false;
    switch (w->ask) {
    case ASK_INDEXED:
        return follow_table(w, frame);
    case ASK_YIELD:
        add_path(w, onward(w, frame, w->asking));
        w->has_yielded = 1;
        return true;
    case ASK_CALL:
        return call(w, frame);
    case ASK_TRAP:
        return fail(w, first(w->asking), (Fault){.kind = FAULT_TRAP});
    case ASK_CLUSTER_ARRIVE:
        w->cluster_arrived |= w->asking;
        w->block->cluster->has_arrivals = 1;
        w->progressed = 1;
        add_path(w, onward(w, frame, w->asking));
        open_cluster_barrier(w->block->cluster);
        return true;
    case ASK_CLUSTER_WAIT:
        add_path(w, onward(w, frame, w->asking & ~w->cluster_arrived));
        w->asking &= w->cluster_arrived;
        return !w->asking || park(w, frame);
    case ASK_RET:
        if (frame->caller) {
            return_from(w, frame, w->asking);
            return true;
        }
        /* fall through */
    case ASK_EXIT:
        exit_lanes(w, frame);
        return true;
    default:
        return park(w, frame);
    }
}

/* At the end of a turn, whether the lanes that would run next must let the others go first. */
static bool has_lost_patience(Warp *w, bool others_wait) {
    w->impatience = others_wait ? w->impatience + (w->stalled || w->blocked_at ? SPIN_TURNS : 1) : 0;
    if (w->impatience < PATIENCE) return false;
    w->impatience = 0;
    return true;
}

static void defer_next(Warp *w) {
    const Path *next = choose(w);
    if (next) w->deferred |= next->lanes;
}

/* Runs the path of lowest rank in tier 1, until it asks. */
static Frame *run_cold(Warp *w, u32 *lanes) {
    Path *chosen = choose(w);
    if (!chosen) return NULL;
    u64 *pc = chosen->pc;
    Frame *frame = chosen->frame;
    s32 budget = w->budget;
    *lanes = chosen->lanes;
    w->rank = chosen->block_rank;
    w->paths--;
    if (chosen != &w->path[w->paths]) *chosen = w->path[w->paths];
    run_handlers(w, pc, frame, *lanes);
    if (w->stalled || w->blocked_at) w->loss = NULL;
    if (w->loss) __atomic_fetch_add(w->loss, (u64)(budget - w->budget) + COOLING_COST, __ATOMIC_RELAXED);
    EVENT(w, request, w);
    return frame;
}

typedef void Fused(Warp *w, Frame *frame, char *slots, Block *block, u64 *records, struct Reach *sites);

/* The usual ways in which a hot warp's turn goes, with as little as can be between warps. False for any other. */
static inline __attribute__((always_inline)) bool ends_turn_hot(Block *block, Warp *w) {
    for (const struct Hot *hot = block->hot;;) {
        w->outcome = HOT_FAULTED;
        ((Fused *)hot->run)(w, w->root, w->slots, block, hot->records, block->sites);
        if (w->outcome == HOT_EXITED && !w->queues[QUEUE_PRODUCTS].first && !block->cluster->has_arrivals) {
            w->point = 0;
            w->live = 0;
            block->live_warps--;
            EACH_LANE(number, block->used_barriers)
                if (block->barriers[number].arrived) open_if_full(block, &block->barriers[number]);
            return true;
        }
        if (w->outcome != HOT_BARRIER) return false;
        struct Barrier *barrier = &block->barriers[w->key];
        block->used_barriers |= 1u << w->key;
        barrier->waiting |= 1u << w->index;
        barrier->threads = 0;
        w->arrived = 1;
        barrier->arrived++;
        if (barrier->arrived >= block->live_warps) open_if_full(block, barrier);
        w->budget -= LANES;
        if (w->budget <= 0) {
            w->impatience = 0;
            return true;
        }
        if (w->arrived) return true;
    }
}

/* The rest of a turn: until the warp waits, ends or has used its budget. False on a fault. */
static bool finish_turn(Warp *w) {
    for (u32 lanes = 0;;) {
        Frame *frame = w->root;
        if (!w->point) {
            frame = run_cold(w, &lanes);
            if (!frame) return true;
        } else if (w->outcome == HOT_PAUSED) {
            if (has_lost_patience(w, has_waiting_lanes(w))) {
                cool_in_place(w);
                defer_next(w);
            }
            return true;
        } else if (w->outcome == HOT_EXITED) {
            w->ask = ASK_EXIT;
            lanes = w->live;
            w->asking = lanes;
            w->point = 0;
        } else {
            leave_hot(w, &lanes);
            if (w->outcome == HOT_FAULTED) return false;
            if (w->point && ends_turn_hot(w->block, w)) return true;
            if (w->outcome != HOT_ASKED || w->point) continue;
        }
        if (!answer(w, frame, lanes)) {
            leave_frames(w, frame, w->asking);
            return false;
        }
        if (w->has_yielded || !w->paths) return true;
        if (w->budget <= 0) {
            if (has_lost_patience(w, w->paths > 1)) defer_next(w);
            return true;
        }
        if (!w->stays_cold && heat(w) && ends_turn_hot(w->block, w)) return true;
    }
}

static bool run_cold_turn(Warp *w) {
    bool has_spun = w->stalled || w->blocked_at;
    /* What follows a yield counts as the same turn, so that a spin still uses it up. */
    if (!w->has_yielded) {
        w->budget = SLICE;
        w->stalled = 0;
        w->progressed = 0;
        w->blocked_at = NULL;
    }
    if (w->listener && w->block->launch->threads == 1) w->block->launch->turns++;
    w->has_yielded = 0;
    w->stays_cold = 0;
    return (!has_spun && heat(w) && ends_turn_hot(w->block, w)) || finish_turn(w);
}

/* Of a turn that has not simply run its instructions. */
static void count_unusual_turn(Warp *w, Round *round, bool has_read_news) {
    round->has_progressed |= !w->blocked_at || w->progressed;
    round->has_stalled |= w->stalled;
    round->has_worked |= has_read_news || (w->stalled && w->budget > 0 && !w->has_yielded);
    /* A turn that has yielded is counted when it ends. */
    if (w->has_yielded) return;
    round->effort += SPIN_EFFORT;
    if (w->point) cool_in_place(w);
}

/* Gives each warp that can run a turn. False on a fault. */
bool block_run(Block *block, Round *round) {
    Launch *launch = block->launch;
    u32 live_warps = block->live_warps;
    u64 work = 0, unusual_work = 0;
    EACH_WARP(w, block) {
        if (!can_run(w)) continue;
        u32 polls = w->polls;
        if (w->point) {
            w->budget = SLICE;
            if (!ends_turn_hot(block, w) && !finish_turn(w)) return false;
        } else if (sits_out(launch)) {
            round->has_run = true;
            continue;
        } else if (!run_cold_turn(w)) {
            return false;
        }
        u64 charge = (u64)(SLICE - w->budget) + TURN_COST;
        if (w->stalled || w->blocked_at || w->has_yielded) {
            unusual_work += charge;
            count_unusual_turn(w, round, w->polls != polls);
        } else {
            work += charge;
        }
    }
    u32 exited = live_warps - block->live_warps;
    round->has_run |= work || unusual_work;
    round->has_progressed |= work != 0;
    round->has_worked |= work || exited;
    round->effort += work;
    /* Budgets are charged at branches, so straight code is counted when it ends. */
    round->work += work + unusual_work + exited * launch->program->kernel.cost;
    return true;
}
