/* Hands the engine's events, and each watched instruction, to the tools that are on. */
#include "watch.h"

enum { YIELD_ODDS = 4 };

static _Thread_local State *helper_state;

static struct Watch *watch_of(const Launch *launch) { return launch->watched; }
static State *state_in(const Launch *launch) { return helper_state ?: watch_of(launch)->state; }
static bool is_on(const Launch *launch, u32 tool) { return watch_of(launch)->tools & tool; }

State *open_state(Launch *launch, struct Watch *watch) {
    State *s = calloc(1, sizeof(State));
    if (!s) return NULL;
    watch->state = s;
    s->watch = watch;
    s->launch = launch;
    s->sites = watch->sites;
    s->operands = watch->operands;
    s->tools = watch->tools;
    s->tracks_values = s->tools & (WATCH_INIT | WATCH_SYNC);
    s->is_busy = s->tools & (WATCH_TRACE | WATCH_PROFILE | WATCH_NAN | WATCH_DEBUG);
    s->scopes = 1 << SCOPE_CTA | (cluster_size(launch) > 1) << SCOPE_CLUSTER | 1 << SCOPE_GPU;
    for (s->levels = 3; 2 * launch->blocks > 1ull << 5 * (s->levels - 2);) s->levels++;
    return s;
}

void close_state(struct Watch *watch) {
    State *s = watch->state;
    if (s) {
        close_storage(s);
        free(s->ranges);
        free(s->numbered_births);
        free(s);
    }
    free(watch->findings);
    free(watch->trace);
    free(watch->touches);
}

EXPORTED void ptxlab_close_watch(struct Watch *watch) {
    State *s = watch->state;
    if (s && s->team) close_team(s->team);
    close_state(watch);
    if (watch->pausing) free(watch->pausing->clusters);
}

static State *open_leader(Launch *launch) {
    State *s = open_state(launch, watch_of(launch));
    bool needs_team = launch->threads > 1 || is_on(launch, WATCH_DEBUG);
    return s && (!needs_team || open_team(s)) ? s : NULL;
}

static void on_help(Launch *launch, u32 index, void work(void *), void *worker) {
    helper_state = member_state(watch_of(launch)->state, index);
    if (!helper_state)
        watch_of(launch)->engine->publish(launch, &(Fault){.kind = FAULT_HOST_MEMORY});
    else if (!setjmp(helper_state->escape))
        work(worker);
}

static bool on_turn(Launch *launch, bool take_turn(Launch *)) {
    State *volatile s = state_in(launch) ?: open_leader(launch);
    if (!s) {
        watch_of(launch)->engine->publish(launch, &(Fault){.kind = FAULT_HOST_MEMORY});
        return true;
    }
    lock_marks();
    if (setjmp(s->escape)) {
        unlock_marks();
        return true;
    }
    if (s->tools & WATCH_RACE && launch->blocks > 1u << (32 - BLOCK_SHIFT))
        give_up(s, "the race check follows 2^26 blocks at most");
    bool is_over = take_turn(launch);
    /* What runs meanwhile must not see stores that may yet be undone. */
    if (launch->has_given_way && launch->threads > 1) give_up(s, "one thread runs this again");
    unlock_marks();
    return is_over;
}

static char *shared_memory(const Block *block) {
    return (char *)(block->spaces[SPACE_SHARED].start + block->spaces[SPACE_SHARED].delta);
}

static void on_fresh(Launch *launch, char *host, u64 size) {
    State *s = state_in(launch);
    if (s->tracks_values && !set_marks(host, size, s->tools & WATCH_INIT ? NEVER_WRITTEN : DEFINED)) give_up(s, NULL);
}

static void on_allocated(Launch *launch, char *host, u64 size) {
    on_fresh(launch, host, size);
    if (is_on(launch, WATCH_RACE)) forget_accesses(state_in(launch), host, size);
}

static void on_cluster_start(Cluster *cluster, u64 index) {
    Launch *launch = cluster->launch;
    State *s = state_in(launch);
    if (cluster->watched)
        forget_order(cluster);
    else
        cluster->watched = take(s, sizeof(ClusterState));
    ClusterState *own = cluster->watched;
    *own = (ClusterState){.index = (u32)index, .now = 1, .is_early = s->watch->starts_early};
    EACH_BLOCK(block, cluster) {
        if (!block->watched) block->watched = take(s, sizeof(BlockState));
        BlockState *state = block->watched;
        forget_plain_reads(state);
        *state = (BlockState){.cluster = own, .reads = state->reads, .read_lines = state->read_lines};
        state->number = (u32)index * cluster->size + block->rank;
        on_allocated(launch, shared_memory(block), block->spaces[SPACE_SHARED].size);
        if (block->tensor_memory) forget_accesses(s, block->tensor_memory, TENSOR_MEMORY_BYTES);
        EACH_WARP(w, block) {
            if (!w->watched) w->watched = take(s, sizeof(WarpState));
            WarpState *warp = w->watched;
            memset(warp, 0, offsetof(WarpState, known));
            warp->state = s;
            warp->block = state;
            warp->id = state->number << BLOCK_SHIFT | w->index;
            reset_shadows(s, w->root);
            on_fresh(launch, w->local, LANES * w->local_stride);
        }
    }
    if (s->tools & WATCH_DEBUG) pause_at_start(cluster);
}

static void on_cluster_end(Cluster *cluster) {
    if (is_on(cluster->launch, WATCH_SYNC) && cluster->deferred_count) check_end(cluster);
}

static void on_cluster_free(Cluster *cluster) {
    EACH_BLOCK(block, cluster) {
        if (block->watched) free(((BlockState *)block->watched)->reads);
        on_released(shared_memory(block), block->spaces[SPACE_SHARED].size);
        EACH_WARP(w, block) on_released(w->local, LANES * w->local_stride);
    }
}

static void on_frame_free(Frame *frame) { free(frame->watched); }

static void on_copied(Launch *launch, char *to, const char *from, u64 size) {
    copy_tags(state_in(launch), to, from, size);
    if (state_in(launch)->tracks_values && !copy_marks(to, from, size)) give_up(state_in(launch), NULL);
}

static void on_written(Launch *launch, char *host, u64 size) {
    if (state_in(launch)->tracks_values && !set_marks(host, size, DEFINED)) give_up(state_in(launch), NULL);
}

static void on_request(Warp *w) {
    settle_ranges(state_of(w)->state);
    if (state_of(w)->state->is_making) nans_after(state_of(w)->state);
    state_of(w)->state->latest = NULL;
}

static void on_failed(Warp *w, u32 lane) {
    State *s = state_of(w)->state;
    bool is_deadlock = s->launch->fault.kind == FAULT_DEADLOCK;
    if (s->tools & WATCH_DEBUG && !s->is_probing)
        pause_at(s, is_deadlock ? PAUSE_DEADLOCK : PAUSE_FAULT, w, is_deadlock ? 0 : (u32)w->pc[-1], 1u << lane);
}

static void on_lanes_exit(Warp *w, u32 lanes) {
    if (is_on(w->block->launch, WATCH_SYNC)) check_exit(w, lanes);
    if (is_on(w->block->launch, WATCH_DEBUG)) pause_at_exit(w, lanes);
}

static void on_arrival(Warp *w, u32 barrier, bool waits) {
    if (is_on(w->block->launch, WATCH_SYNC)) check_arrival(w, barrier);
    if (is_on(w->block->launch, WATCH_RACE) && !waits) order_arrival(w, barrier);
}

static void on_opening(Block *block, u32 barrier, u32 waiting_warps) {
    if (is_on(block->launch, WATCH_SYNC)) check_opening(block, barrier, waiting_warps);
    if (is_on(block->launch, WATCH_RACE)) order_opening(block, barrier, waiting_warps);
}

static void on_cluster_opening(Cluster *cluster) {
    if (is_on(cluster->launch, WATCH_RACE)) order_cluster_opening(cluster);
}

static void on_warpgroup_done(Warp *w) {
    if (is_on(w->block->launch, WATCH_RACE)) order_warpgroup(w);
}

static void on_completed(Deferred *deferred) {
    if (state_of(deferred->warp)->state->running) end_completion(state_of(deferred->warp)->state, NULL);
}

static u32 members_for(const Step *step, u32 lane) {
    const Operand *members = step->operands + step->site->members;
    return step->site->flags & HAS_MEMBERS && members->kind != OPERAND_UNKNOWN ? (u32)value_of(step, members, lane)
                                                                               : step->active;
}

/* A collective orders its active lanes, now that all in `present` have come. */
static void meet(const Step *step, u32 present) {
    u32 lanes = step->active;
    while (lanes) {
        u32 members = (members_for(step, first(lanes)) & present) | (lanes & -lanes);
        if (step->site->effect == EFFECT_WARP_BARRIER)
            sync_lanes(step->w, members);
        else
            pool_knowledge(step->w, members);
        lanes &= ~members;
    }
}

static void on_meeting(Warp *w, u32 lanes) {
    if (!is_on(w->block->launch, WATCH_RACE)) return;
    for (Path *path = w->path; path < w->path + w->paths; path++)
        if (path->lanes & lanes) {
            Step step = step_at(w, path->frame, path->parked_at, path->lanes & lanes);
            meet(&step, lanes);
        }
}

static void come_to_collective(const Step *step) {
    if (step->s->tools & WATCH_SYNC && step->site->flags & HAS_MEMBERS) check_members(step);
    if (!(step->s->tools & WATCH_RACE)) return;
    WarpState *own = state_of(step->w);
    if (step->site->effect == EFFECT_COLLECTIVE) own->has_exchanged = true;
    if (own->has_read_as_one && step->active == ~0u) {
        own->has_read_as_one = false;
        own->converged_at = tick(step->w);
    }
    u32 wanted = 0;
    EACH_LANE(lane, step->active) wanted |= members_for(step, lane);
    if (!(wanted & step->w->live & ~step->active)) meet(step, step->active);
}

static void on_took(Warp *w, u64 *pc, u32 lanes, Frame *frame, const u32 *sources, u32 served) {
    Step step = step_at(w, frame, pc, lanes);
    if (step.s->tracks_values && step.site->flow == FLOW_OWN) follow_exchange(&step, sources, served);
    if (step.s->tools & WATCH_NAN && step.site->flow == FLOW_OWN) nans_at_exchange(&step, sources);
}

static inline __attribute__((always_inline)) void find_addresses(const Step *step, u64 *restrict addresses) {
    const Site *site = step->site;
    const Operand *base = step->operands + site->guards;
    u64 offset = site->sources > site->guards + 1 ? value_of(step, base + 1, 0) : 0;
    u64 width = site->space == SPACE_GLOBAL || site->space == SPACE_GENERIC ? ~0ull : ~0u;
    if (base->kind != OPERAND_REGISTER) offset += value_of(step, base, 0);
    if (base->kind != OPERAND_REGISTER)
        for (u32 lane = 0; lane < LANES; lane++) addresses[lane] = offset & width;
    else if (base->bits == 64)
        for (u32 lane = 0; lane < LANES; lane++)
            addresses[lane] = (((u64 *)register_of(step, base))[lane] + offset) & width;
    else
        for (u32 lane = 0; lane < LANES; lane++)
            addresses[lane] = (((u32 *)register_of(step, base))[lane] + offset) & width;
}

/* The usual access to shared memory, in 32 bits. False if it is another, or any lane is out of bounds or misaligned. */
WIDEST static bool find_shared_targets(const Step *step, Targets *restrict targets) {
    const Operand *base = step->operands + step->site->guards;
    const struct Region *shared = &step->w->block->spaces[SPACE_SHARED];
    if (base->kind != OPERAND_REGISTER || base->bits != 32 || shared->size < step->site->size) return false;
    const u32 *addresses = (const u32 *)register_of(step, base);
    u32 offset = (u32)step->pc[1 + base[1].at] - (u32)shared->start;
    u32 active = step->active, spare = addresses[first(active)];
    u32 shift = first(step->site->size), lowest = ~0u, highest = 0;
    u64 host = shared->start + shared->delta;
    for (u32 lane = 0; lane < LANES; lane++) {
        u32 is_active = -(active >> lane & 1);
        u32 address = ((addresses[lane] & is_active) | (spare & ~is_active)) + offset;
        /* Rotated, a misaligned address is out of bounds. */
        u32 element = address >> shift | address << (-shift & 31);
        lowest = element < lowest ? element : lowest;
        highest = element > highest ? element : highest;
    }
    for (u32 lane = 0; lane < LANES; lane++) targets->hosts[lane] = (char *)(host + (addresses[lane] + offset));
    targets->global = 0;
    targets->local = 0;
    targets->shared = active;
    targets->lowest = host + (lowest << shift);
    targets->span = (highest - lowest + 1) << shift;
    return highest < shared->size >> shift;
}

/* The halves of the warp whose lanes are all there, and access one element after another. */
WIDEST u32 lanes_in_runs(const Targets *targets, u32 size) {
    u32 lanes = targets->global | targets->shared | targets->local, found = 0;
    for (u32 head = 0; head < LANES; head += HALF) {
        u64 off = (lanes >> head & LOW_HALF) ^ LOW_HALF;
        char *const *hosts = targets->hosts + head;
        for (u64 lane = 0; lane < HALF; lane++) off |= (u64)hosts[lane] - (u64)hosts[0] - lane * size;
        found |= off ? 0 : (u32)LOW_HALF << head;
    }
    return found;
}

/* As the handler is about to. False after a fault. */
WIDEST static bool find_targets(const Step *step, Targets *restrict targets) {
    const Site *site = step->site;
    Block *block = step->w->block;
    u32 space = site->space;
    u32 writes = site->effect != EFFECT_LOAD;
    u32 missed = space == SPACE_LOCAL ? ~0u : 0;
    targets->global = 0;
    targets->shared = 0;
    targets->local = 0;
    targets->span = 0;
    u64 addresses[LANES];
    if (space == SPACE_CONST && step->s->tools & WATCH_TOUCHES) {
        find_addresses(step, addresses);
        touch_constants(step, addresses);
    }
    if (space == SPACE_PARAM || space == SPACE_CONST) return true;
    bool is_wide = space == SPACE_GLOBAL || space == SPACE_GENERIC;
    const struct Region *known =
        is_wide ? &(writes ? block->written : block->read)[(u64)step->pc / 8 % SITES] : &block->spaces[SPACE_SHARED];
    u64 start = known->start;
    u64 delta = known->delta;
    u64 bound = known->size < site->size ? 0 : known->size - site->size + 1;
    u64 bits = 0, lowest = ~0ull, highest = 0;
    find_addresses(step, addresses);
    EACH_LANE(lane, ~step->active) addresses[lane] = addresses[first(step->active)];
    for (u32 lane = 0; lane < LANES; lane++) {
        targets->hosts[lane] = (char *)(addresses[lane] + delta);
        bits |= addresses[lane];
        lowest = addresses[lane] < lowest ? addresses[lane] : lowest;
        highest = addresses[lane] > highest ? addresses[lane] : highest;
    }
    /* Misaligned lanes go to the slow path too, which faults. */
    if (!missed && lowest - start < bound && highest - start < bound && !(bits & (site->size - 1))) {
        targets->lowest = lowest + delta;
        targets->span = highest - lowest + site->size;
    } else {
        for (u32 lane = 0; lane < LANES; lane++)
            missed |= (u32)(addresses[lane] - start >= bound || addresses[lane] & (site->size - 1)) << lane;
    }
    EACH_LANE(lane, missed & step->active) {
        targets->hosts[lane] = step->s->watch->engine->translate(step->w, (u64 *)step->pc, addresses[lane], site->size,
                                                                 site->size, space, writes, lane);
        if (!targets->hosts[lane]) return false;
    }
    if (space == SPACE_LOCAL)
        targets->local = step->active;
    else if (space == SPACE_GLOBAL)
        targets->global = step->active;
    else if (!is_wide)
        targets->shared = step->active;
    if (space != SPACE_GENERIC) return true;
    EACH_LANE(lane, step->active) {
        u64 window = (addresses[lane] >> 32) - WINDOW_TAG;
        targets->global |= (u32)(window >= SPACE_GENERIC) << lane;
        targets->shared |= (u32)(window == SPACE_SHARED) << lane;
        targets->local |= (u32)(window == SPACE_LOCAL) << lane;
    }
    return true;
}

static bool is_access(const Site *site) { return site->effect >= EFFECT_LOAD && site->effect <= EFFECT_UPDATE; }

static inline __attribute__((always_inline)) bool watch_access(const Step *step) {
    State *s = step->s;
    Targets targets;
    if (!(s->tools & ~(u32)(WATCH_SHUFFLE | WATCH_TRACE))) return true;
    if (!(step->site->space == SPACE_SHARED && find_shared_targets(step, &targets)) && !find_targets(step, &targets))
        return false;
    if (s->team && targets.global) claim_targets(step, &targets);
    if (s->tools & WATCH_DEBUG && step->site->effect != EFFECT_LOAD) pause_at_store(step, &targets);
    if (s->tools & WATCH_NAN) nans_at_access(step, &targets);
    if (step->site->array_bytes) check_array(step, &targets);
    if (s->tools & WATCH_RACE && targets.global | targets.shared) race_step(step, &targets);
    if (s->tools & WATCH_TOUCHES && targets.global) touch_targets(step, &targets);
    if (s->watch->has_refills && targets.shared && step->site->effect == EFFECT_LOAD) note_plain_reads(step, &targets);
    if (s->tracks_values) follow_access(step, &targets);
    if (s->tools & WATCH_SYNC && step->site->effect != EFFECT_LOAD) {
        if (targets.global) check_store(step);
        note_overwrites(step, &targets);
    }
    if (s->tools & WATCH_PROFILE) count_request(s, step->site, &targets, step->site->size);
    return true;
}

static __attribute__((noinline)) bool observe(Warp *w, u64 *pc, u32 lanes) {
    Step step = step_at(w, w->frame, pc, lanes);
    WarpState *own = state_of(w);
    State *s = step.s;
    u32 effect = step.site->effect;
    if (s->range_count) settle_ranges(s);
    if (s->is_making) nans_after(s);
    if (s->tools & WATCH_SHUFFLE && is_access(step.site) && step.site->space != SPACE_PARAM) {
        w->rotation = draw(s->launch, LANES);
        if (!draw(s->launch, YIELD_ODDS)) {
            w->ask = ASK_YIELD;
            w->asking = lanes;
            w->next = pc - 2;
            return false;
        }
    }
    if (own->cluster_waiters & lanes) {
        learn(w, own->cluster_waiters & lanes, own->block->cluster->opened);
        own->cluster_waiters &= ~lanes;
    }
    if (s->tools & WATCH_DEBUG) pause_step(&step);
    if (step.site->guards) step.active &= truth_of(&step, step.operands);
    if (s->tools & WATCH_TRACE) trace_step(&step);
    if (s->tools & WATCH_PROFILE) count_step(&step);
    s->poison = 0;
    s->steps++;
    s->latest = step.site;
    s->latest_frame = step.frame;
    if (s->tracks_values && may_be_undefined(&step)) follow_values(&step);
    if (!step.active) return true;
    if (s->tools & WATCH_NAN) nans_before(&step);
    if (own->products != w->products && s->tools & WATCH_RACE) check_products(&step);
    if (is_access(step.site)) return watch_access(&step);
    if (effect == EFFECT_WARP_BARRIER || effect == EFFECT_COLLECTIVE)
        come_to_collective(&step);
    else if (effect && s->tools & WATCH_RACE)
        order_step(&step);
    return true;
}

/* What `observe` comes to for most accesses. */
static __attribute__((noinline)) bool observe_calm_access(Warp *w, u64 *pc, u32 lanes) {
    Step step = step_at(w, w->frame, pc, lanes);
    step.s->steps++;
    step.s->latest = step.site;
    step.s->latest_frame = step.frame;
    return watch_access(&step);
}

/* The debugger stops at a finding before its instruction runs, if that is when it comes to light. */
static __attribute__((noinline)) bool observe_and_pause(Warp *w, u64 *pc, u32 lanes) {
    State *s = state_of(w)->state;
    struct Pausing *p = s->watch->pausing;
    if (!observe(w, pc, lanes)) return false;
    for (; p->findings_seen < s->watch->finding_count; p->findings_seen++) {
        u32 thread = s->watch->findings[p->findings_seen].found.thread;
        u32 own = thread / LANES == w->index ? lanes & 1u << thread % LANES : 0;
        pause_at(s, PAUSE_FINDING, w, (u32)pc[-1], own ?: lanes);
    }
    return true;
}

/* Runs before each watched instruction. False if the warp is to return to the scheduler instead. */
static u32 on_step(Warp *w, u64 *own_record, u32 lanes) {
    const WarpState *own = state_of(w);
    const State *s = own->state;
    const Site *site = s->sites + own_record[1];
    Shadow *shadows = w->frame->watched;
    if (site->flags & IS_SURE && is_access(site) && !(w->is_eventful | site->guards | own->cluster_waiters) &&
        !(s->tools & WATCH_SHUFFLE))
        return observe_calm_access(w, own_record + 2, lanes);
    if (site->effect | site->guards | s->range_count | s->is_busy | (own->products != w->products) || !shadows ||
        site->flow == FLOW_OWN)
        return (s->tools & WATCH_DEBUG ? observe_and_pause : observe)(w, own_record + 2, lanes);
    const Operand *operands = s->operands + site->operands;
    for (u32 i = 0; i < site->destinations; i++)
        if (UNLIKELY(shadows[operands[i].shadow].lanes & lanes)) return observe(w, own_record + 2, lanes);
    for (u32 i = site->destinations; i < site->end; i++) {
        shadows[operands[i].shadow].lanes &= ~lanes;
        shadows[operands[i].shadow].unset &= ~lanes;
    }
    return true;
}

EXPORTED const struct Listener ptxlab_listener = {
    .turn = on_turn,
    .help = on_help,
    .cluster_start = on_cluster_start,
    .cluster_end = on_cluster_end,
    .cluster_free = on_cluster_free,
    .frame_free = on_frame_free,
    .request = on_request,
    .failed = on_failed,
    .exit = on_lanes_exit,
    .meeting = on_meeting,
    .arrival = on_arrival,
    .opening = on_opening,
    .cluster_opening = on_cluster_opening,
    .warpgroup_done = on_warpgroup_done,
    .issue = on_issue,
    .completing = on_completing,
    .completed = on_completed,
    .deferred_free = on_deferred_free,
    .fresh = on_fresh,
    .allocated = on_allocated,
    .copied = on_copied,
    .written = on_written,
    .released = on_released,
    .step = on_step,
    .reached = on_reached,
    .reached_cells = on_reached_cells,
    .reached_barrier = on_reached_barrier,
    .signalled = on_signalled,
    .awaited = on_awaited,
    .took = on_took,
};
