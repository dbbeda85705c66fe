/* What each mbarrier orders, and its misuse. Scopes are not held against it, since CUTLASS relies on that. */
#include "watch.h"

typedef struct {
    Clock *arriving, *completed;
    u64 bits;    /* As its last use left them. */
    u32 cluster; /* Its index + 1. */
    bool is_in_phase, is_unawaited;
    Party last_use, last_completion;
    uint16_t agents[MAX_CLUSTER_BLOCKS];
} Barrier;

static Barrier *barrier_at(State *s, char *host) { return map_make(s, &s->barriers, (u64)host, sizeof(Barrier)); }

static void complain(const Warp *w, u32 reason, Party found, Party other, const char *host) {
    if (state_of(w)->state->tools & WATCH_SYNC)
        report(state_of(w)->state, KIND_SYNC, reason, found, other, place_of(w, host));
}

/* The memory may be reused, so only a later use of the mbarrier is an error. That then names this store. */
void note_overwrites(const Step *step, const Targets *targets) {
    const BlockState *block = state_of(step->w)->block;
    EACH_LANE(lane, block->lowest_barrier ? targets->shared : 0) {
        u64 host = (u64)targets->hosts[lane];
        u64 end = host + step->site->size;
        for (host &= -sizeof(u64);
             host < end && end > (u64)block->lowest_barrier && host <= (u64)block->highest_barrier;
             host += sizeof(u64)) {
            Barrier **found = (Barrier **)map_find(&step->s->barriers, host);
            if (found) (*found)->last_use = party_of(step->w, step->site, lane, ACT_WRITE);
        }
    }
}

void on_reached_barrier(Warp *w, u64 *pc, u32 lanes, char *host) {
    State *s = state_of(w)->state;
    if (w->completing) return;
    const Site *site = site_at(s, pc);
    Barrier *barrier = barrier_at(s, host);
    Party user = party_of(w, site, first(lanes), ACT_OTHER);
    u32 cluster = state_of(w)->block->cluster->index + 1;
    bool initialises = site->effect == EFFECT_BARRIER_INIT;
    bool is_intact = barrier->bits == *(u64 *)host;
    if (initialises) {
        if (barrier->cluster == cluster && barrier->is_in_phase && is_intact && site->destinations > site->sources)
            complain(w, REASON_REINITIALISED, user, barrier->last_use, host);
        drop(s, barrier->arriving);
        drop(s, barrier->completed);
        BlockState *block = state_of(w)->block;
        if (!block->lowest_barrier || host < block->lowest_barrier) block->lowest_barrier = host;
        if (host > block->highest_barrier) block->highest_barrier = host;
        *barrier = (Barrier){.cluster = cluster, .last_use = user};
        if (s->tracks_values && !set_marks(host, sizeof(u64), DEFINED)) give_up(s, NULL);
    } else if (barrier->cluster != cluster) {
        complain(w, REASON_STALE, user, user, host);
    } else if (!is_intact) {
        complain(w, REASON_OVERWRITTEN, user, barrier->last_use, host);
    }
    if (s->tools & WATCH_RACE) {
        Access access = access_by(w, site, initialises ? ACT_WRITE : ACT_STRONG_READ);
        race_range(&access, host, sizeof(u64), lanes, true);
    }
}

void on_signalled(Warp *w, u64 *pc, u32 lanes, char *host, u32 ends_phase) {
    State *s = state_of(w)->state;
    const Site *site = site_at(s, pc);
    Barrier *barrier = barrier_at(s, host);
    if (site->effect == EFFECT_BARRIER_INIT) {
        barrier->bits = *(u64 *)host;
        return;
    }
    if (s->running)
        absorb(s, &barrier->arriving, end_completion(s, barrier->agents));
    else if (s->tools & WATCH_RACE)
        absorb(s, &barrier->arriving, released_by(w, site, lanes, SCOPE_CTA));
    barrier->bits = *(u64 *)host;
    barrier->is_in_phase = !ends_phase;
    barrier->last_use = party_of(w, site, first(lanes), ACT_OTHER);
    if (!ends_phase) return;
    if (barrier->is_unawaited) complain(w, REASON_PHASE_SKIPPED, barrier->last_use, barrier->last_completion, host);
    barrier->is_unawaited = true;
    barrier->last_completion = barrier->last_use;
    absorb(s, &barrier->completed, barrier->arriving);
    barrier->arriving = NULL;
}

void on_awaited(Warp *w, u64 *pc, u32 lanes, char *host) {
    State *s = state_of(w)->state;
    if (!lanes) return;
    Barrier *barrier = barrier_at(s, host);
    barrier->is_unawaited = false;
    acquire(w, site_at(s, pc), lanes, SCOPE_CTA, barrier->completed);
}
