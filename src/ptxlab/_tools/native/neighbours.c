/* Two checks of where in a block's memory an access falls: past its own array, and under a refill. */
#include "watch.h"

/* A compiler may widen a load, so only its first byte counts. */
void check_array(const Step *step, const Targets *targets) {
    const Site *site = step->site;
    const struct Region *shared = &step->w->block->spaces[SPACE_SHARED];
    bool is_local = site->array_space == SPACE_LOCAL;
    u64 size = site->effect == EFFECT_LOAD ? 1 : site->size;
    if (step->w->block->cluster->size > 1 && site->space != SPACE_SHARED && !is_local) return;
    u64 lowest = targets->lowest - shared->start - shared->delta - site->array_start;
    if (!is_local && targets->span && lowest < site->array_bytes && lowest + targets->span <= site->array_bytes) return;
    EACH_LANE(lane, is_local ? targets->local : targets->shared) {
        u64 base = is_local ? (u64)local_memory(step->w, lane) + step->frame->locals : shared->start + shared->delta;
        u64 offset = (u64)targets->hosts[lane] - base - site->array_start;
        if (offset < site->array_bytes && offset + size <= site->array_bytes) continue;
        Party party = party_of(step->w, site, lane, site->effect == EFFECT_LOAD ? ACT_READ : ACT_WRITE);
        Place place = place_of(step->w, targets->hosts[lane]);
        place.detail = (u32)offset;
        report(step->s, KIND_BOUNDS, REASON_NEIGHBOUR, party, party, place);
        return;
    }
}

static u64 line_of(const Block *block, const char *host) {
    return ((u64)host - block->spaces[SPACE_SHARED].start - block->spaces[SPACE_SHARED].delta) / REFILLED_LINE;
}

void note_plain_reads(const Step *step, const Targets *targets) {
    BlockState *block = state_of(step->w)->block;
    if (!block->read_lines) block->read_lines = take(step->s, REFILLED_LINES / 8);
    EACH_LANE(lane, targets->shared) {
        u64 line = line_of(step->w->block, targets->hosts[lane]);
        if (line < REFILLED_LINES) block->read_lines[line / 64] |= 1ull << line % 64;
    }
    block->has_read_lines = true;
}

/* The fence of any of the block's threads counts. */
void forget_plain_reads(BlockState *block) {
    if (block->has_read_lines) memset(block->read_lines, 0, REFILLED_LINES / 8);
    block->has_read_lines = false;
}

void check_refill(const Step *step, const Range *ranges, u64 count) {
    const BlockState *block = state_of(step->w)->block;
    for (const Range *r = ranges; block->has_read_lines && r < ranges + count; r++)
        for (u32 at = 0; r->writes && r->space == SPACE_SHARED && at < r->size; at += REFILLED_LINE) {
            u64 line = line_of(step->w->block, r->host + at);
            if (line >= REFILLED_LINES || !(block->read_lines[line / 64] >> line % 64 & 1)) continue;
            Party party = party_of(step->w, step->site, first(r->lanes), ACT_WRITE);
            report(step->s, KIND_FENCE, REASON_REFILL, party, party, place_of(step->w, r->host + at));
            return;
        }
}
