/* The debugger's part in a launch: it tells Python when a warp comes to where it should stop, and keeps the path of
 * one warp. Python arms only the sites that matter. */
#include "watch.h"

typedef u32 Pause(u32 reason, const Warp *w, u32 site, u32 lanes);

void pause_at(State *s, u32 reason, const Warp *w, u32 site, u32 lanes) {
    if (((Pause *)s->watch->pausing->pause)(reason, w, site, lanes)) give_up(s, "the debugger runs this again");
}

static u64 filtered_value(const Step *step, const struct Filter *filter, u32 lane) {
    if (filter->kind == FILTER_BLOCK) return step->w->block->ctaid[filter->at];
    if (filter->kind == FILTER_THREAD) return step->w->tid[filter->at * LANES + lane];
    return value_of(step, &(Operand){.at = filter->at, .bits = filter->bits}, lane);
}

/* Those that pass all the filters of some breakpoint at this site. */
static u32 candidates(const Step *step, const struct Pausing *p, u32 site) {
    u32 found = 0, lanes = 0;
    for (const struct Filter *f = p->filters; f < p->filters + p->filter_count; f++) {
        if (f->site != site) continue;
        if (f->kind == FILTER_START) {
            found |= lanes;
            lanes = step->lanes;
            continue;
        }
        if (f->kind == FILTER_BLOCK && filtered_value(step, f, 0) != f->value) lanes = 0;
        EACH_LANE(lane, lanes) lanes &= ~((u32)(filtered_value(step, f, lane) != f->value) << lane);
    }
    return found | lanes;
}

static bool is_followed(const struct Pausing *p, const Warp *w) {
    return state_of(w)->block->number == p->block && w->index == p->warp;
}

void pause_step(const Step *step) {
    State *s = step->s;
    struct Pausing *p = s->watch->pausing;
    u32 site = number_of(s, step->site);
    struct Moment now = {s->launch->turns, step->w->budget, site};
    p->latest_warp = step->w;
    p->latest = now;
    if (p->is_recording && is_followed(p, step->w) && step->lanes & p->lanes)
        p->path[p->path_length++ % LONGEST_PATH] = (struct Passage){now, step->frame->depth};
    if (now.turn == p->goal.turn && now.budget == p->goal.budget && site == p->goal.site) {
        pause_at(s, PAUSE_GOAL, step->w, site, step->lanes);
        return;
    }
    u32 lanes = p->filter_count ? candidates(step, p, site) : 0;
    bool steps = p->stepping == STEP_ANY || (p->stepping && is_followed(p, step->w) && step->lanes & p->lanes);
    if (lanes || steps) pause_at(s, steps ? PAUSE_STEP : PAUSE_BREAK, step->w, site, lanes);
}

/* Before the write. */
void pause_at_write(const Warp *w, const Site *site, u32 lanes, char *host, u64 size) {
    State *s = state_of(w)->state;
    const struct Pausing *p = s->watch->pausing;
    for (u32 i = 0; i < p->watched_count; i++) {
        const struct Watched *watched = &p->watched[i];
        const struct Region *shared = &w->block->spaces[SPACE_SHARED];
        u64 start = watched->start + (watched->is_shared ? shared->start + shared->delta : 0);
        if ((!watched->is_shared || state_of(w)->block->number == watched->block) &&
            (u64)host < start + watched->size && start < (u64)host + size)
            pause_at(s, PAUSE_WRITE + i, w, number_of(s, site), lanes);
    }
}

void pause_at_store(const Step *step, const Targets *targets) {
    if (!step->s->watch->pausing->watched_count) return;
    EACH_LANE(lane, targets->global | targets->shared)
        pause_at_write(step->w, step->site, 1u << lane, targets->hosts[lane], step->site->size);
}

void pause_at_start(Cluster *cluster) {
    State *s = state_of(cluster->blocks[0]->warps)->state;
    struct Pausing *p = s->watch->pausing;
    ClusterState *own = cluster->watched;
    u64 known = 0;
    while (known < p->cluster_count && p->clusters[known] != (u64)cluster) known++;
    if (known == p->cluster_count) {
        p->clusters = grown(s, p->clusters, p->cluster_count, sizeof cluster);
        p->clusters[p->cluster_count++] = (u64)cluster;
    }
    if (p->is_recording && own->index == p->block / cluster->size) pause_at(s, PAUSE_START, NULL, 0, 0);
}

/* A step goes on with whatever runs next. */
void pause_at_exit(const Warp *w, u32 lanes) {
    struct Pausing *p = state_of(w)->state->watch->pausing;
    if (p->stepping && is_followed(p, w) && lanes & p->lanes) p->stepping = STEP_ANY;
}
