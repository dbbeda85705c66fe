/* The bytes of a driver's memory that a launch has used, for the race check between operations. */
#include "watch.h"

/* NULL for the heap, and for the host's own memory. */
static const struct Allocation *allocation_at(State *s, u64 host) {
    for (u32 i = 0; i < RECENT_ALLOCATIONS; i++) {
        const struct Allocation *a = s->allocations[i];
        if (a && host - a->delta - a->start < a->size) return a;
    }
    if (host / TOUCHED_PAGE == s->foreign_page) return NULL;
    const Launch *launch = s->launch;
    for (const struct Allocation *a = launch->granted; a < launch->granted + launch->granted_count; a++)
        if (host - a->delta - a->start < a->size)
            return s->allocations[s->allocations_found++ % RECENT_ALLOCATIONS] = a;
    s->foreign_page = host / TOUCHED_PAGE;
    return NULL;
}

static struct Touch *touch_for(State *s, u64 page, u32 kind) {
    struct Watch *watch = s->watch;
    void **index = map_add(&s->touches, page / TOUCHED_PAGE << 4 | kind);
    if (!index) give_up(s, NULL);
    if (!*index) {
        watch->touches = grown(s, watch->touches, watch->touch_count, sizeof(struct Touch));
        watch->touches[watch->touch_count++] = (struct Touch){.page = page, .kind = kind};
        *index = (void *)watch->touch_count;
    }
    return &watch->touches[(u64)*index - 1];
}

static void touch_bytes(State *s, u64 at, u64 size, u32 kind) {
    struct Touch *touch = s->last_touch;
    for (u64 end = at + size, part; at < end; at += part) {
        u64 page = at & -(u64)TOUCHED_PAGE;
        if (!touch || touch->page != page || touch->kind != kind) touch = touch_for(s, page, kind);
        part = end - at < 64 - at % 64 ? end - at : 64 - at % 64;
        touch->words[(at - page) / 64] |= ~0ull >> (64 - part) << at % 64;
    }
    s->last_touch = touch;
}

static u32 kind_of(const Warp *w, const Site *site, bool writes) {
    const WarpState *own = state_of(w);
    u32 kind = (writes ? TOUCH_WRITE : 0) | (own->block->cluster->is_early ? TOUCH_EARLY : 0);
    if (!(site->flags & IS_STRONG)) return kind;
    bool signals = !writes || own->has_released || site->flags & (IS_VOLATILE | IS_SYSTEM_WIDE | ACQUIRES | RELEASES);
    return kind | TOUCH_ATOMIC | (signals ? TOUCH_SIGNAL : 0);
}

void touch_range(const Warp *w, const Site *site, const char *host, u64 size, bool writes) {
    State *s = state_of(w)->state;
    const struct Allocation *a = allocation_at(s, (u64)host);
    if (a) touch_bytes(s, (u64)host - a->delta, size, kind_of(w, site, writes));
}

void touch_targets(const Step *step, const Targets *targets) {
    u32 used = step->site->used_bytes;
    u32 offset = used ? first(used) : 0;
    u32 size = (used ? 32 - (u32)__builtin_clz(used) : step->site->size) - offset;
    if (!used && !~targets->global && targets->span == LANES * size && !~lanes_in_runs(targets, size) &&
        targets->hosts[HALF] == targets->hosts[0] + HALF * size) {
        touch_range(step->w, step->site, targets->hosts[0], targets->span, step->site->effect != EFFECT_LOAD);
        return;
    }
    for (u32 lanes = targets->global; lanes;) {
        const char *start = targets->hosts[first(lanes)];
        const char *end = start + size;
        /* Neighbours go together. */
        for (lanes &= lanes - 1; lanes && targets->hosts[first(lanes)] >= start && targets->hosts[first(lanes)] <= end;
             lanes &= lanes - 1)
            if (targets->hosts[first(lanes)] + size > end) end = targets->hosts[first(lanes)] + size;
        touch_range(step->w, step->site, start + offset, (u64)(end - start), step->site->effect != EFFECT_LOAD);
    }
}

void touch_constants(const Step *step, const u64 *addresses) {
    const Launch *launch = step->s->launch;
    u64 last = ~0ull;
    EACH_LANE(lane, step->active) {
        if (addresses[lane] != last && addresses[lane] < launch->constant_bytes)
            touch_bytes(step->s, (u64)launch->constants + addresses[lane], step->site->size,
                        kind_of(step->w, step->site, false));
        last = addresses[lane];
    }
}

void merge_touches(State *s, const struct Watch *other) {
    for (u64 i = 0; i < other->touch_count; i++) {
        const struct Touch *added = &other->touches[i];
        struct Touch *own = touch_for(s, added->page, (u32)added->kind);
        for (u32 word = 0; word < TOUCH_WORDS; word++) own->words[word] |= added->words[word];
    }
}

static int compare_touches(const void *first, const void *second) {
    const struct Touch *a = first, *b = second;
    return (a->page + a->kind > b->page + b->kind) - (a->page + a->kind < b->page + b->kind);
}

/* So that the first clash is the same whichever thread ran which block. */
EXPORTED void ptxlab_sort_touches(struct Watch *watch) {
    qsort(watch->touches, watch->touch_count, sizeof(struct Touch), compare_touches);
}
