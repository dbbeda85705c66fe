/* Accesses that handlers tell of: those of matrix instructions, and of operations that complete later.
 *
 * A deferred operation is checked when it completes, against what its thread knew when it issued. If the thread waits
 * for it, it counts as the thread's own from then on. If it signals an mbarrier, an agent has done it, which only those
 * who wait there learn of. */
#include "watch.h"

enum { CELL_BYTES = 4, COLUMN_BYTES = 512, MOST_AGENTS = (AGENTS - 1) * LANES };

typedef struct {
    State *s;
    View view;
    Clock *clock;
    u32 poison;
    u64 count;
    Range ranges[];
} Pending;

static void add_range(State *s, Range range) {
    if (s->range_count == s->range_room) {
        s->ranges = grown(s, s->ranges, s->range_room, sizeof(Range));
        s->range_room += s->range_room ?: 1;
    }
    if (range.writes && range.size <= sizeof range.before) memcpy(range.before, range.host, range.size);
    s->ranges[s->range_count++] = range;
}

static State *reaching(Warp *w, const u64 *pc) {
    State *s = state_of(w)->state;
    /* The next step settles what was reached. */
    w->is_eventful = 1;
    s->reacher = w;
    s->reacher_frame = w->frame;
    s->reacher_pc = pc;
    return s;
}

void on_reached(Warp *w, u64 *pc, u32 lanes, char *host, u32 size, u32 writes) {
    if (state_of(w)->state->is_probing) return;
    State *s = reaching(w, pc);
    u32 space = place_of(w, host).space;
    if (s->team && space == SPACE_GLOBAL) claim(s, host, size, writes ? CLAIM_WRITE : CLAIM_READ);
    if (s->tools & WATCH_DEBUG && writes) pause_at_write(w, site_at(s, pc), lanes, host, size);
    add_range(s, (Range){host, size, lanes, space, writes, {0}});
}

void on_reached_cells(Warp *w, u64 *pc, u32 lanes, char *host, u32 rows, u32 columns, u32 writes) {
    State *s = reaching(w, pc);
    if (!(s->tools & WATCH_RACE) || site_at(s, pc)->flags & ALLOCATES) return;
    for (u32 column = 0; column < columns; column++)
        add_range(s, (Range){host + column * COLUMN_BYTES, rows * CELL_BYTES, lanes, SPACE_TENSOR, writes, {0}});
}

/* `writer` may be another than `reader`. */
static void check_ranges(State *s, Access *reader, Access *writer) {
    for (const Range *r = s->ranges; r < s->ranges + s->range_count; r++) {
        Access *a = r->writes ? writer : reader;
        if (r->space != SPACE_GLOBAL && r->space != SPACE_SHARED && r->space != SPACE_TENSOR) continue;
        a->epoch.act = !r->writes ? ACT_READ : a->site->flags & IS_STRONG ? ACT_STRONG_WRITE : ACT_WRITE;
        a->needs_proxy_fence = a->site->flags & IS_ASYNC_PROXY && !r->writes && r->space != SPACE_TENSOR;
        a->is_unchanged = r->writes && r->space != SPACE_TENSOR && r->size <= sizeof r->before &&
                          !memcmp(r->before, r->host, r->size);
        race_range(a, r->host, r->size, r->lanes, r->space == SPACE_SHARED);
        if (s->tools & WATCH_TOUCHES && r->space == SPACE_GLOBAL)
            touch_range(a->w, a->site, r->host, r->size, r->writes);
    }
}

/* As one request, if each lane has a few bytes of its own. */
static void count_ranges(State *s, const Site *site) {
    Targets targets[2] = {0};
    for (const Range *r = s->ranges; r < s->ranges + s->range_count; r++) {
        if (r->size > sizeof r->before || r->lanes & (r->lanes - 1) || site->flags & IS_ASYNC_PROXY) return;
        Targets *own = &targets[r->writes];
        own->hosts[first(r->lanes)] = r->host;
        own->global |= r->space == SPACE_GLOBAL ? r->lanes : 0;
        own->shared |= r->space == SPACE_SHARED ? r->lanes : 0;
    }
    for (u32 writes = 0; s->range_count && writes < 2; writes++)
        count_request(s, site, &targets[writes], s->ranges->size);
}

/* Of a handler that has done its work at once. */
void settle_ranges(State *s) {
    if (!s->range_count || s->running) return;
    Warp *w = s->reacher;
    Step step = step_at(w, s->reacher_frame, s->reacher_pc, w->live);
    if (s->tools & WATCH_RACE && !w->failed) {
        if (step.site->flags & IS_ALIGNED) sync_lanes(w, ~0u);
        Access access = access_by(w, step.site, ACT_READ);
        check_ranges(s, &access, &access);
        if (step.site->flags & IS_ALIGNED) sync_lanes(w, ~0u);
    }
    if (s->tracks_values && !w->failed) follow_ranges(&step, s->ranges, s->range_count, s->poison);
    if (s->tools & WATCH_NAN && !w->failed) nans_at_ranges(&step, s->ranges, s->range_count);
    if (s->tools & WATCH_PROFILE) count_ranges(s, step.site);
    s->range_count = 0;
}

void on_issue(Deferred *deferred) {
    Warp *w = deferred->warp;
    Step step = step_at(w, w->frame, deferred->pc, deferred->lanes);
    State *s = step.s;
    if (s->watch->has_refills && step.site->flags & IS_ASYNC_PROXY) check_refill(&step, s->ranges, s->range_count);
    if (step.site->flags & REACHES_AGAIN) s->range_count = 0;
    if (s->tools & WATCH_PROFILE) count_ranges(s, step.site);
    Pending *pending = malloc(sizeof(Pending) + s->range_count * sizeof(Range));
    if (!pending) give_up(s, NULL);
    deferred->watched = pending;
    *pending = (Pending){.s = s, .poison = s->poison, .count = s->range_count};
    if (s->range_count) memcpy(pending->ranges, s->ranges, s->range_count * sizeof(Range));
    s->range_count = 0;
    if (!(s->tools & WATCH_RACE)) return;
    if (step.site->flags & IS_ALIGNED) sync_lanes(w, ~0u);
    if (step.site->effect == EFFECT_PRODUCT) note_product(&step);
    pending->view = view_of(w);
    pending->clock = knowledge_of(w, deferred->lanes);
    pending->view.own_time = tick(w);
    pending->view.clocks = &pending->clock;
    pending->view.clock_stride = 0;
}

void on_deferred_free(Deferred *deferred) {
    Pending *pending = deferred->watched;
    if (!pending) return;
    drop(pending->s, pending->clock);
    free(pending);
}

void on_completing(Deferred *deferred, u32 lanes) {
    Pending *pending = deferred->watched;
    State *s = pending->s;
    settle_ranges(s);
    s->running = deferred;
    s->running_lanes = lanes;
    if (s->tools & WATCH_NAN && site_at(s, deferred->pc)->effect == EFFECT_PRODUCT) {
        Step step = step_at(deferred->warp, deferred->warp->frame, deferred->pc, lanes);
        nans_before_product(&step);
    }
    for (Range *r = pending->ranges; r < pending->ranges + pending->count; r++)
        if (r->lanes & lanes) add_range(s, *r);
}

/* With the agents of the mbarrier that it signals, by rank, it returns what it releases there. */
Clock *end_completion(State *s, uint16_t *agents) {
    Deferred *deferred = s->running;
    Pending *pending = deferred->watched;
    Warp *w = deferred->warp;
    WarpState *own = state_of(w);
    Step step = step_at(w, w->frame, deferred->pc, s->running_lanes);
    Clock *released = NULL;
    if (s->tools & WATCH_NAN && !w->failed) {
        nans_at_ranges(&step, s->ranges, s->range_count);
        if (step.site->effect == EFFECT_PRODUCT) nans_after(s);
    }
    if (s->tracks_values && !w->failed) follow_ranges(&step, s->ranges, s->range_count, pending->poison);
    if (s->tools & WATCH_RACE && !w->failed) {
        Access a = access_by(w, step.site, ACT_READ);
        a.view = pending->view;
        a.epoch.lanes = step.lanes;
        if (deferred->queue == QUEUE_PIPELINE || (deferred->queue == QUEUE_SIGNALS && agents)) {
            uint16_t *agent = deferred->queue == QUEUE_PIPELINE ? &(uint16_t){PIPELINE_AGENT} : &agents[w->block->rank];
            if (deferred->queue == QUEUE_SIGNALS && !*agent)
                *agent = (uint16_t)(own->block->agents++ % (MOST_AGENTS - 1) + 1);
            a.epoch.warp = own->block->number << BLOCK_SHIFT | AGENTS | *agent / LANES;
            a.epoch.lanes = 1u << *agent % LANES;
        }
        a.epoch.issuer = (w->index * LANES + first(step.lanes)) % 1024;
        Access writer = a;
        if (deferred->queue == QUEUE_BULK && s->latest && s->latest->effect == EFFECT_BULK_WAIT &&
            !(s->latest->flags & ACQUIRES)) {
            writer.epoch.warp |= STORING_AGENTS;
            writer.epoch.lanes = 1u << w->index;
            own->has_unfinished_stores = true;
        }
        check_ranges(s, &a, &writer);
        if (agents) {
            Clock *past =
                advanced(s, pending->clock, own->id, a.view.block_time, a.view.warp_time, step.lanes, a.view.own_time);
            released = advanced(s, past, a.epoch.warp, 0, 0, a.epoch.lanes, tick(w));
            drop(s, past);
        }
        if (step.site->flags & IS_ALIGNED) sync_lanes(w, ~0u);
        if (step.site->effect == EFFECT_PRODUCT) own->products_done_at = own->synced;
    }
    s->range_count = 0;
    s->running = NULL;
    return released;
}
