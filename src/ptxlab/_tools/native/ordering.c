/* PTX's causality order: what each thread knows to have happened before it.
 *
 * Time is counted in each cluster, and moves on whenever a thread's past is handed to another. A barrier of the whole
 * block or warp only notes the time. All other synchronisation passes clocks. */
#include "watch.h"

/* A clock that is yet to be advanced by one warp's own past, unless the time is 0. Most flags are never read, and
 * advancing copies a node at each level. */
typedef struct {
    Clock *clock;
    u32 warp, block_time, warp_time, lanes, time;
    u32 owner; /* Its block or cluster. */
} Release;

/* What the strong writes to one address have released, for each scope. */
typedef struct {
    Release releases[SCOPES];
} Location;

/* Lanes that each set a new flag of their own in one instruction share the first's Location. The table's entry then has
 * this bit, and the lane in the bits above it. */
static const u64 SHARED = 1ull << 56;

#define EACH_SCOPE(scope, s, widest) EACH_LANE(scope, (s)->scopes & ((2u << (widest)) - 1))

u32 tick(const Warp *w) {
    ClusterState *cluster = state_of(w)->block->cluster;
    if (cluster->now == ~0u)
        give_up(state_of(w)->state, "the race check follows a cluster through 2^32 synchronisations at most");
    return cluster->now++;
}

View view_of(const Warp *w) {
    const WarpState *own = state_of(w);
    return (View){own->id, own->block->synced, own->synced, ~0u, own->has_clocks ? own->known : NULL, 1};
}

static u32 lanes_with(Clock *const *clocks, u32 lanes, const Clock *clock) {
    u32 found = 0;
    for (u32 lane = 0; lane < LANES; lane++) found |= (u32)(clocks[lane] == clock) << lane;
    return found & lanes;
}

static void add_to(State *s, Clock **clocks, u32 lanes, Clock *clock) {
    for (u32 same; clock && lanes; lanes &= ~same) {
        Clock *before = clocks[first(lanes)];
        Clock *after = joined(s, before, clock);
        same = lanes_with(clocks, lanes, before);
        if (after != before)
            EACH_LANE(lane, same) {
                clocks[lane] = hold(after);
                drop(s, before);
            }
        drop(s, after);
    }
}

static Clock *union_of(State *s, Clock *const *clocks, u32 lanes) {
    Clock *all = NULL;
    for (; lanes; lanes &= ~lanes_with(clocks, lanes, clocks[first(lanes)]))
        absorb(s, &all, hold(clocks[first(lanes)]));
    return all;
}

void learn(const Warp *w, u32 lanes, Clock *clock) {
    WarpState *own = state_of(w);
    if (!clock) return;
    add_to(own->state, own->known, lanes, clock);
    own->has_clocks = true;
    own->block->clocks_differ = true;
}

/* Of others' pasts. */
Clock *knowledge_of(const Warp *w, u32 lanes) {
    return state_of(w)->has_clocks ? union_of(state_of(w)->state, state_of(w)->known, lanes) : NULL;
}

static Clock *clock_of(State *s, const Release *r) {
    return r->time ? advanced(s, r->clock, r->warp, r->block_time, r->warp_time, r->lanes, r->time) : hold(r->clock);
}

static void work_out(State *s, Release *r) {
    Clock *clock = clock_of(s, r);
    drop(s, r->clock);
    r->clock = clock;
    r->time = 0;
}

/* Takes `more` over. */
static void add_release(State *s, Release *r, Release more) {
    more.owner = r->owner;
    if (!r->clock && !r->time) {
        *r = more;
        return;
    }
    work_out(s, r);
    work_out(s, &more);
    absorb(s, &r->clock, more.clock);
}

/* All that `lanes` know, with the present of `present_lanes`. */
static Release release_of_past(const Warp *w, u32 lanes, u32 present_lanes) {
    const WarpState *own = state_of(w);
    Clock *known = knowledge_of(w, lanes);
    u32 now = tick(w);
    u32 warp_time = present_lanes == ~0u ? now : own->synced;
    /* The time of the whole warp stands for those of its lanes. */
    u32 single_lanes = present_lanes == ~0u ? 0 : present_lanes;
    return (Release){known, own->id, own->block->synced, warp_time, single_lanes, now, 0};
}

static Clock *past_of(const Warp *w, u32 lanes, u32 present_lanes) {
    Release past = release_of_past(w, lanes, present_lanes);
    work_out(state_of(w)->state, &past);
    return past.clock;
}

static void share(const Warp *w, u32 lanes, Clock *clock) {
    learn(w, lanes, clock);
    drop(state_of(w)->state, clock);
}

/* A GPU acquires for a whole warp, so libraries let one lane acquire and tell the others by a shuffle or a vote. */
void pool_knowledge(const Warp *w, u32 lanes) {
    WarpState *own = state_of(w);
    if (own->has_clocks && lanes_with(own->known, lanes, own->known[first(lanes)]) != lanes)
        share(w, lanes, knowledge_of(w, lanes));
}

void sync_lanes(const Warp *w, u32 lanes) {
    WarpState *own = state_of(w);
    if (w->live & ~lanes) {
        share(w, lanes, past_of(w, lanes, lanes));
        return;
    }
    own->synced = tick(w);
    pool_knowledge(w, ~0u);
}

/* By a strong write at this site, to those within a scope. */
static Release release_by(const Warp *w, const Site *site, u32 lanes, u32 scope) {
    const WarpState *own = state_of(w);
    if (site->flags & RELEASES) return release_of_past(w, lanes, lanes);
    Release all = {0};
    for (u32 same; own->has_fenced && lanes; lanes &= ~same) {
        u32 time = own->fenced_at[scope][first(lanes)];
        same = 0;
        EACH_LANE(lane, lanes) same |= (u32)(own->fenced_at[scope][lane] == time) << lane;
        if (time)
            add_release(own->state, &all,
                        (Release){hold(own->fenced[scope][first(lanes)]), own->id, 0, 0, same, time, 0});
    }
    return all;
}

Clock *released_by(const Warp *w, const Site *site, u32 lanes, u32 scope) {
    Release release = release_by(w, site, lanes, scope);
    work_out(state_of(w)->state, &release);
    return release.clock;
}

/* By a strong read at this site, of what was released to a scope. */
void acquire(const Warp *w, const Site *site, u32 lanes, u32 scope, Clock *clock) {
    WarpState *own = state_of(w);
    if (!clock) return;
    if (site->flags & ACQUIRES) {
        learn(w, lanes, clock);
        return;
    }
    add_to(own->state, own->observed[scope], lanes, clock);
    own->has_fenced = true;
    u32 own_plane = site->flags & IS_VOLATILE ? PLANE_VOLATILE : PLANE_RELAXED;
    share(w, lanes, moved(own->state, clock, PLANE_ORDERED, own_plane));
    share(w, lanes, moved(own->state, clock, own_plane, own_plane));
}

static void fence(const Step *step) {
    WarpState *own = state_of(step->w);
    State *s = step->s;
    if (step->site->flags & ACQUIRES && own->has_fenced)
        EACH_SCOPE(scope, s, step->site->scope)
            for (u32 lanes = step->active, same; lanes; lanes &= ~same) {
                Clock *observed = own->observed[scope][first(lanes)];
                same = lanes_with(own->observed[scope], lanes, observed);
                learn(step->w, same, observed);
            }
    if (!(step->site->flags & RELEASES)) return;
    Clock *past = past_of(step->w, step->active, 0);
    u32 now = tick(step->w);
    EACH_SCOPE(scope, s, step->site->scope)
        EACH_LANE(lane, step->active) {
            drop(s, own->fenced[scope][lane]);
            own->fenced[scope][lane] = hold(past);
            own->fenced_at[scope][lane] = now;
        }
    drop(s, past);
    own->has_fenced = true;
    own->has_released |= step->site->scope == SCOPE_GPU;
}

void order_step(const Step *step) {
    WarpState *own = state_of(step->w);
    if (step->site->effect == EFFECT_FENCE) fence(step);
    if (step->site->effect == EFFECT_GRID_WAIT) own->block->cluster->is_early = false;
    if (step->site->flags & LACKS_FENCE) {
        Party party = party_of(step->w, step->site, first(step->active), ACT_OTHER);
        report(step->s, KIND_FENCE, REASON_NO_PRODUCT_FENCE, party, party, (Place){0, SPACE_GENERIC, 0});
    }
    if (step->site->effect == EFFECT_CLUSTER_WAIT) own->cluster_waiters |= step->active;
    if (step->site->effect == EFFECT_CLUSTER_ARRIVE)
        absorb(step->s, &own->block->cluster->arriving, released_by(step->w, step->site, step->active, SCOPE_CLUSTER));
    if (step->site->effect == EFFECT_BULK_WAIT && step->site->flags & ACQUIRES && own->has_unfinished_stores)
        share(step->w, step->active,
              advanced(step->s, NULL, own->id | STORING_AGENTS, 0, 0, 1u << step->w->index, tick(step->w)));
    if (step->site->effect == EFFECT_PROXY_FENCE) {
        forget_plain_reads(own->block);
        Clock *past = past_of(step->w, step->active, step->active);
        share(step->w, step->active, moved(step->s, past, PLANE_ORDERED, PLANE_PROXY));
        drop(step->s, past);
    }
}

static u32 owner_at(const Warp *w, u32 scope) {
    const BlockState *block = state_of(w)->block;
    return scope == SCOPE_CTA ? block->number : scope == SCOPE_CLUSTER ? block->cluster->index : 0;
}

/* Shared memory goes on to other clusters, which must inherit nothing. */
static u32 widest_scope(const Step *step, const Targets *targets, u32 lane) {
    return targets->shared >> lane & 1 && step->site->scope > SCOPE_CLUSTER ? SCOPE_CLUSTER : step->site->scope;
}

static u32 lanes_at(const Targets *targets, u32 lanes) {
    u32 same = 0;
    EACH_LANE(lane, lanes) same |= (u32)(targets->hosts[lane] == targets->hosts[first(lanes)]) << lane;
    return same;
}

static Location *location_in(const void *entry) { return (Location *)((u64)entry & (SHARED - 1)); }

/* One that may be changed. */
static Location *own_location(State *s, void **entry) {
    if (!((u64)*entry & SHARED)) return *entry;
    Location *own = memcpy(take(s, sizeof(Location)), location_in(*entry), sizeof(Location));
    for (u32 scope = 0; scope < SCOPES; scope++) {
        hold(own->releases[scope].clock);
        own->releases[scope].lanes = 1u << (u64)*entry / (2 * SHARED);
    }
    return *entry = own;
}

static bool is_shared_by(const void *entry, const Warp *w, u32 lanes) {
    return (u64)entry & SHARED && location_in(entry)->releases[SCOPE_CTA].warp == state_of(w)->id &&
           lanes == 1u << (u64)entry / (2 * SHARED);
}

void order_reads(const Step *step, const Targets *targets) {
    for (u32 lanes = targets->global | targets->shared, same; step->s->locations.count && lanes; lanes &= ~same) {
        void **found = map_find(&step->s->locations, (u64)targets->hosts[first(lanes)]);
        same = found ? lanes_at(targets, lanes) : lanes & -lanes;
        if (!found || is_shared_by(*found, step->w, same)) continue;
        Location *location = own_location(step->s, found);
        EACH_SCOPE(scope, step->s, widest_scope(step, targets, first(lanes))) {
            Release *release = &location->releases[scope];
            /* A thread learns nothing from its own. */
            bool is_own = release->time && release->warp == state_of(step->w)->id && release->lanes == same;
            if (release->owner != owner_at(step->w, scope) || (is_own && !(same & (same - 1)))) continue;
            work_out(step->s, release);
            acquire(step->w, step->site, same, scope, release->clock);
        }
    }
}

/* If two lanes last fenced together, they release the same but for their own pasts. */
static bool release_alike(const WarpState *own, u32 a, u32 b) {
    for (u32 scope = 0; scope < SCOPES; scope++)
        if (own->fenced_at[scope][a] != own->fenced_at[scope][b]) return false;
    return true;
}

static void add_releases(const Step *step, Location *location, u32 lanes, u32 widest) {
    State *s = step->s;
    EACH_SCOPE(scope, s, widest) {
        Release released = release_by(step->w, step->site, lanes, scope);
        if (!released.clock && !released.time) break;
        Release *kept = &location->releases[scope];
        if (kept->owner != owner_at(step->w, scope)) {
            drop(s, kept->clock);
            *kept = (Release){.owner = owner_at(step->w, scope)};
        }
        add_release(s, kept, released);
    }
}

void order_writes(const Step *step, const Targets *targets) {
    State *s = step->s;
    const WarpState *own = state_of(step->w);
    bool releases = step->site->flags & RELEASES;
    if (!releases && !own->has_fenced) return;
    Location *latest = NULL;
    for (u32 lanes = targets->global | targets->shared, same, sharer = 0; lanes; lanes &= ~same) {
        u32 lane = first(lanes);
        same = lanes_at(targets, lanes);
        u32 fenced = releases;
        EACH_LANE(each, same) fenced |= own->fenced_at[SCOPE_CTA][each];
        if (!fenced) continue;
        void **entry = map_add(&s->locations, (u64)targets->hosts[lane]);
        if (!entry) give_up(s, NULL);
        bool may_share = !*entry && !releases && same == 1u << lane && targets->global >> lane & 1;
        if (!may_share) {
            if (!*entry) *entry = take(s, sizeof(Location));
            add_releases(step, own_location(s, entry), same, widest_scope(step, targets, lane));
            continue;
        }
        if (!latest || !release_alike(own, sharer, lane)) {
            latest = take(s, sizeof(Location));
            add_releases(step, latest, same, step->site->scope);
            sharer = lane;
        }
        *entry = (void *)((u64)latest | SHARED | 2 * SHARED * lane);
    }
}

/* Of a warp that does not wait. */
void order_arrival(const Warp *w, u32 barrier) {
    BlockState *block = state_of(w)->block;
    absorb(state_of(w)->state, &block->arrived[barrier], past_of(w, ~0u, ~0u));
    block->has_arrivers[barrier] = true;
}

/* Threads that have exited count as having come to a barrier for all. */
void order_opening(Block *block, u32 barrier, u32 waiting_warps) {
    BlockState *own = block->watched;
    State *s = state_of(block->warps)->state;
    bool is_whole = (u32)__builtin_popcount(waiting_warps) == block->live_warps && !own->has_arrivers[barrier];
    Clock *all = own->arrived[barrier];
    if (is_whole) {
        own->synced = tick(block->warps);
        settle_reads(block, !block->cluster->deferred_count);
    }
    if (is_whole && own->clocks_differ)
        EACH_WARP(w, block) absorb(s, &all, knowledge_of(w, ~0u));
    if (!is_whole)
        EACH_LANE(index, waiting_warps) absorb(s, &all, past_of(&block->warps[index], ~0u, ~0u));
    EACH_LANE(index, waiting_warps) {
        learn(&block->warps[index], ~0u, all);
        state_of(&block->warps[index])->stored_at = 0;
    }
    drop(s, all);
    own->arrived[barrier] = NULL;
    own->has_arrivers[barrier] = false;
    own->clocks_differ &= !is_whole;
}

void order_cluster_opening(Cluster *cluster) {
    ClusterState *own = cluster->watched;
    State *s = state_of(cluster->blocks[0]->warps)->state;
    EACH_BLOCK(block, cluster)
        EACH_WARP(w, block)
            if (~w->live) absorb(s, &own->arriving, past_of(w, ~w->live, ~w->live));
    absorb(s, &own->opened, own->arriving);
    own->arriving = NULL;
}

/* A wait for products covers those of all four warps. */
void order_warpgroup(const Warp *w) {
    WarpState *own = state_of(w);
    if (own->warpgroup_seen_at == own->products_done_at) return;
    own->warpgroup_seen_at = own->products_done_at;
    Clock *done = NULL;
    for (const Warp *other = w - w->index % 4; other < w - w->index % 4 + 4; other++) {
        Clock *more = advanced(own->state, done, state_of(other)->id, 0, state_of(other)->products_done_at, 0, 0);
        drop(own->state, done);
        done = more;
    }
    share(w, ~0u, done);
}

static void drop_all(State *s, Clock **clocks, u32 count) {
    for (u32 i = 0; i < count; i++) {
        drop(s, clocks[i]);
        clocks[i] = NULL;
    }
}

void forget_order(Cluster *cluster) {
    State *s = state_of(cluster->blocks[0]->warps)->state;
    ClusterState *own = cluster->watched;
    drop_all(s, &own->arriving, 1);
    drop_all(s, &own->opened, 1);
    EACH_BLOCK(block, cluster) {
        drop_all(s, ((BlockState *)block->watched)->arrived, BARRIERS);
        EACH_WARP(w, block) {
            WarpState *warp = state_of(w);
            if (warp->has_clocks) drop_all(s, warp->known, LANES);
            for (u32 scope = 0; warp->has_fenced && scope < SCOPES; scope++) {
                drop_all(s, warp->fenced[scope], LANES);
                drop_all(s, warp->observed[scope], LANES);
                memset(warp->fenced_at[scope], 0, sizeof warp->fenced_at[scope]);
            }
        }
    }
}
