/* Barriers and collectives that are used against their rules. */
#include "watch.h"

static void complain(const Warp *w, u32 reason, Party found, Party other, u32 detail) {
    report(state_of(w)->state, KIND_SYNC, reason, found, other, (Place){0, SPACE_GENERIC, detail});
}

void check_members(const Step *step) {
    const Operand *members = step->operands + step->site->members;
    u32 agreed = 0;
    if (members->kind == OPERAND_UNKNOWN) return;
    for (u32 lanes = step->active; lanes; lanes &= ~agreed) {
        u32 lane = first(lanes);
        u32 mask = (u32)value_of(step, members, lane);
        Party caller = party_of(step->w, step->site, lane, ACT_OTHER);
        if (!(mask >> lane & 1)) {
            complain(step->w, REASON_NOT_A_MEMBER, caller, caller, mask);
            return;
        }
        agreed = mask & step->active;
        if (members->kind == OPERAND_REGISTER)
            EACH_LANE(other, agreed)
                if (value_of(step, members, other) != mask) {
                    complain(step->w, REASON_MASKS, caller, party_of(step->w, step->site, other, ACT_OTHER), mask);
                    return;
                }
    }
}

static Party waiter_on(const Warp *w, const Path *path) {
    return party_of(w, site_at(state_of(w)->state, path->parked_at), first(path->lanes), ACT_OTHER);
}

static bool are_apart(const State *s, Party a, Party b) {
    return a.site != b.site && (s->sites[a.site].flags | s->sites[b.site].flags) & IS_ALIGNED;
}

/* Warps may meet from different instructions only at a barrier with a count, which is made for that. */
void check_arrival(const Warp *w, u32 number) {
    WarpState *own = state_of(w);
    const struct Barrier *barrier = &w->block->barriers[number];
    Party waiter = waiter_on(w, w->path);
    Party *earliest = &own->block->first_arrival[number];
    for (const Path *path = w->path + 1; path < w->path + w->paths; path++)
        if (are_apart(own->state, waiter, waiter_on(w, path)))
            complain(w, REASON_DIVERGENT, waiter_on(w, path), waiter, 0);
    u32 all = w->block->launch->warps * LANES;
    if (!barrier->arrived)
        *earliest = waiter;
    else if ((barrier->threads ?: all) != (w->path->threads ?: all))
        complain(w, REASON_COUNTS, waiter, *earliest, w->path->threads ?: all);
    else if (!barrier->threads && !w->path->threads && are_apart(own->state, waiter, *earliest))
        complain(w, REASON_DIVERGENT, waiter, *earliest, 0);
}

/* A thread may exit instead of coming to a barrier. But if its last store is one that the others make only after the
 * barrier, it has gone round that, as in `if (tid < 16) __syncthreads(); out[tid] = ...`. */
void check_exit(const Warp *w, u32 lanes) {
    WarpState *own = state_of(w);
    EACH_LANE(lane, own->may_bypass ? lanes : 0)
        if (own->last_store[lane]) {
            own->block->leaver = party_of(w, own->state->sites + own->last_store[lane] - 1, lane, ACT_OTHER);
            own->block->has_leaver = true;
            own->block->is_bypassed = false;
            return;
        }
}

void check_opening(Block *block, u32 barrier, u32 waiting_warps) {
    BlockState *own = block->watched;
    const Site *site = state_of(block->warps)->state->sites + own->first_arrival[barrier].site;
    bool is_new =
        own->has_leaver && !own->is_bypassed && site->flags & IS_ALIGNED && site->destinations == site->sources + 1;
    EACH_LANE(index, waiting_warps) {
        WarpState *warp = state_of(&block->warps[index]);
        EACH_LANE(lane, is_new ? block->warps[index].live : 0) is_new &= warp->last_store[lane] != own->leaver.site + 1;
        if (warp->may_bypass) memset(warp->last_store, 0, sizeof warp->last_store);
        warp->may_bypass = false;
    }
    if (is_new) {
        own->is_bypassed = true;
        own->bypassed = own->first_arrival[barrier];
    }
    own->has_leaver = own->is_bypassed;
}

WIDEST void check_store(const Step *step) {
    WarpState *own = state_of(step->w);
    u32 site = number_of(step->s, step->site);
    if (own->block->is_bypassed && own->block->leaver.site == site)
        complain(step->w, REASON_BYPASSED, own->block->bypassed, own->block->leaver, 0);
    for (u32 lane = 0; lane < LANES; lane++)
        own->last_store[lane] = step->active >> lane & 1 ? site + 1 : own->last_store[lane];
    own->may_bypass = true;
}

void check_end(Cluster *cluster) {
    EACH_BLOCK(block, cluster)
        EACH_WARP(w, block)
            for (Deferred *each = w->queues[QUEUE_BULK].first; each; each = each->next) {
                Party issuer = party_of(w, site_at(state_of(w)->state, each->pc), first(each->lanes), ACT_OTHER);
                complain(w, REASON_UNWAITED, issuer, issuer, 0);
            }
}
