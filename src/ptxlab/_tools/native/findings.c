/* What the checks have found, folded by its kind and its two sites. */
#include "watch.h"

Place place_of(const Warp *w, const char *host) {
    EACH_BLOCK(block, w->block->cluster) {
        const struct Region *shared = &block->spaces[SPACE_SHARED];
        u64 offset = (u64)host - shared->delta - shared->start;
        if (offset < shared->size) return (Place){offset, SPACE_SHARED, block->rank};
        offset = (u64)(host - block->tensor_memory);
        if (block->tensor_memory && offset < TENSOR_MEMORY_BYTES) return (Place){offset, SPACE_TENSOR, block->rank};
    }
    const Launch *launch = w->block->launch;
    if ((u64)(host - w->local) < LANES * w->local_stride)
        return (Place){(u64)(host - w->local) % w->local_stride, SPACE_LOCAL, 0};
    if ((u64)(host - launch->parameters) < launch->parameter_bytes) return (Place){0, SPACE_PARAM, 0};
    if ((u64)(host - launch->constants) < launch->constant_bytes) return (Place){0, SPACE_CONST, 0};
    return (Place){(u64)host, SPACE_GLOBAL, 0};
}

static u64 device_address(const Launch *launch, u64 host) {
    for (const struct Allocation *a = launch->granted; a < launch->granted + launch->granted_count; a++)
        if (host - a->delta - a->start < a->size) return host - a->delta;
    return host;
}

static u64 key_of(u32 kind, u32 reason, u32 site, u32 other_site) {
    u32 low = site < other_site ? site : other_site;
    u32 high = site ^ other_site ^ low;
    return (u64)(kind + 1) << 56 | (u64)reason << 48 | (u64)high << 24 | low;
}

bool has_race(const State *s, u32 reason, u32 site, u32 other_site) {
    return map_find(&s->findings, key_of(KIND_RACE, reason, site, other_site));
}

bool count_repeat(State *s, u32 kind, u32 reason, u32 site, u32 other_site) {
    u64 key = key_of(kind, reason, site, other_site);
    if (key != s->last_key) {
        void **index = map_find(&s->findings, key);
        if (!index) return false;
        s->last_key = key;
        s->last_finding = (u64)*index;
    }
    s->watch->findings[s->last_finding].count++;
    return true;
}

void add_finding(State *s, Finding finding) {
    struct Watch *watch = s->watch;
    if (s->launch->threads > 1) give_up(s, "one thread runs this again");
    watch->findings = grown(s, watch->findings, watch->finding_count, sizeof(Finding));
    s->last_key = key_of(finding.kind, finding.reason, finding.found.site, finding.other.site);
    void **index = map_add(&s->findings, s->last_key);
    if (!index) give_up(s, NULL);
    if (finding.place.space == SPACE_GLOBAL) finding.place.address = device_address(s->launch, finding.place.address);
    *index = (void *)watch->finding_count;
    s->last_finding = watch->finding_count;
    watch->findings[watch->finding_count++] = finding;
}

void report(State *s, u32 kind, u32 reason, Party found, Party other, Place place) {
    if (count_repeat(s, kind, reason, found.site, other.site)) return;
    add_finding(s, (Finding){kind, reason, found, other, place, 1, {0}, {0}});
    Finding *finding = last_finding(s);
    const Frame *frame = s->latest == s->sites + found.site && !s->running ? s->latest_frame : NULL;
    for (u32 i = 0; frame && frame->depth && i < sizeof finding->callers / sizeof(u64); frame = frame->caller)
        finding->callers[i++] = frame->resume - 1;
}
