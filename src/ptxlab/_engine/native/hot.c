/* Takes warps into a fused function and out of it.
 *
 * A hot warp differs from any other in two ways: some registers are kept compactly in its slots, and so are the lanes
 * that wait for the running ones. It has no paths. */
#include "scheduler.h"

/* Instructions that a warp must run hot to make up for heating and cooling. */
enum { WORTHWHILE = 64, WORDS_PER_RECORD = 4 };

static u64 element(const char *vector, u32 index, u32 bytes) {
    return bytes == 4   ? ((const u32 *)vector)[index]
           : bytes == 8 ? ((const u64 *)vector)[index]
           : bytes == 2 ? ((const uint16_t *)vector)[index]
                        : (uint8_t)vector[index];
}

static void set_element(char *vector, u32 index, u32 bytes, u64 number) {
    if (bytes == 4)
        ((u32 *)vector)[index] = (u32)number;
    else if (bytes == 8)
        ((u64 *)vector)[index] = number;
    else if (bytes == 2)
        ((uint16_t *)vector)[index] = (uint16_t)number;
    else
        vector[index] = (char)number;
}

static u64 canonical(const struct Compact *c, u64 number) {
    float real;
    memcpy(&real, &(u32){(u32)number}, sizeof real);
    return c->nan && __builtin_isnan(real) ? c->nan : number;
}

static char *register_of(Warp *w, const struct Compact *c) { return (char *)w->root + FRAME_HEADER_BYTES + c->offset; }

/* Inlined for each width, so that the usual cases are vector code. */
static inline __attribute__((always_inline)) void fill(char *plain, const char *bases, const u64 *restrict offsets,
                                                       const struct Compact *c, u32 bytes) {
    if (c->groups <= 1) {
        u64 base = c->groups ? canonical(c, element(bases, 0, bytes)) : 0;
        for (u32 lane = 0; lane < LANES; lane++) set_element(plain, lane, bytes, base + offsets[lane]);
        return;
    }
    for (u32 lane = 0; lane < LANES; lane++)
        set_element(plain, lane, bytes, canonical(c, element(bases, lane * c->groups / LANES, bytes) + offsets[lane]));
}

static void expand(Warp *w, const struct Compact *c) {
    char *plain = register_of(w, c);
    char *bases = c->groups == LANES ? plain : w->slots + c->slot;
    const u64 *offsets = w->block->hot->offsets + LANES * c->offsets;
    if (!c->bytes)
        *(u32 *)plain = *(u32 *)bases;
    else if (c->bytes == 4)
        fill(plain, bases, offsets, c, 4);
    else if (c->bytes == 8)
        fill(plain, bases, offsets, c, 8);
    else
        fill(plain, bases, offsets, c, c->bytes);
}

/* False if the register does not have the shape. */
static bool compact(Warp *w, const struct Compact *c) {
    char *plain = register_of(w, c);
    char *bases = w->slots + c->slot;
    if (!c->bytes) {
        u32 truths = *(u32 *)plain & w->live;
        *(u32 *)bases = truths ? ~0u : 0;
        return !truths || truths == w->live;
    }
    const u64 *offsets = w->block->hot->offsets + LANES * c->offsets;
    u64 all = ~0ull >> (64 - 8 * c->bytes);
    u64 low = c->zeros < 64 && c->groups ? (1ull << c->zeros) - 1 : ~0ull;
    u64 base = 0;
    bool has_slot = c->groups && c->groups < LANES;
    if (has_slot) memset(bases, 0, c->groups * c->bytes);
    u32 group = LANES;
    EACH_LANE(lane, w->live) {
        u64 own = (element(plain, lane, c->bytes) - offsets[lane]) & all;
        if (group != lane * c->groups / LANES) {
            group = lane * c->groups / LANES;
            base = own;
        }
        if (own != base || own & low || own != canonical(c, own)) return false;
        if (has_slot) set_element(bases, group, c->bytes, base);
    }
    return true;
}

static const struct Point *point_of(const Warp *w) { return &w->block->hot->points[w->point]; }

/* Roughly, the instructions that it has run in this turn. The budget alone does not count straight code. */
static s32 progress(const Warp *w) { return SLICE - w->budget + (s32)(point_of(w)->word / WORDS_PER_RECORD); }

static u32 *waiting_lanes(Warp *w, const struct Wait *wait) { return (u32 *)(w->slots + wait->slot); }

/* Leaves the warp with the paths of the lanes that wait, and returns that of the others. */
static Path cool(Warp *w) {
    const struct Hot *hot = w->block->hot;
    const struct Point *point = point_of(w);
    for (u32 i = 0; i < point->compacts; i++) expand(w, &hot->compacts[point->first_compact + i]);
    u32 running = w->live;
    w->point = 0;
    for (const struct Wait *wait = hot->waits + point->first_wait; wait < hot->waits + point->first_wait + point->waits;
         wait++) {
        follow(w, (const struct Edge *)(hot->records + wait->edge), w->root, *waiting_lanes(w, wait));
        running &= ~*waiting_lanes(w, wait);
        *waiting_lanes(w, wait) = 0;
    }
    w->rank = point->rank;
    return (Path){
        .pc = hot->records + point->word, .frame = w->root, .lanes = running, .rank = w->rank, .block_rank = w->rank};
}

void cool_in_place(Warp *w) {
    Path path = cool(w);
    if (w->arrived) {
        path.parked_at = w->pc;
        path.ask = ASK_SYNC;
        path.key = w->key;
    }
    add_path(w, path);
}

void cool_block(Block *block) {
    EACH_WARP(w, block)
        if (w->point) cool_in_place(w);
}

bool heat(Warp *w) {
    const struct Hot *hot = w->block->hot;
    const Path *path = w->path;
    /* A warp that spins stays in tier 1, which can tell a deadlock. */
    if (!hot || w->stalled || w->blocked_at) return false;
    if (w->paths != 1 || path->parked_at || path->frame != w->root || w->deferred || w->cluster_arrived) return false;
    u32 low = 1;
    u32 word = (u32)(path->pc - hot->records);
    u32 high = hot->point_count;
    while (high - low > 1) {
        u32 middle = (low + high) / 2;
        if (word < hot->points[middle].word)
            high = middle;
        else
            low = middle;
    }
    const struct Point *point = &hot->points[low];
    if (point->word != word || (point->is_whole && w->live != hot->lanes)) return false;
    for (u32 i = 0; i < point->compacts; i++)
        if (!compact(w, &hot->compacts[point->first_compact + i])) return false;
    w->point = low;
    w->hot_lanes = w->live;
    w->paths = 0;
    w->frame = w->root;
    w->loss = NULL;
    w->heated_at = progress(w);
    return true;
}

/* Moves a block to the function that its launch has now. Without memory for that, it stays in tier 1. */
void follow_launch(Block *block, const struct Hot *hot) {
    cool_block(block);
    u64 site_bytes = round_up(hot->sites * sizeof(struct Reach), 64);
    u64 bytes = site_bytes + (u64)hot->slot_bytes * block->launch->warps + 64;
    free(block->sites);
    block->sites = aligned_alloc(64, bytes);
    block->hot = block->sites ? (struct Hot *)hot : NULL;
    if (!block->hot) return;
    memset(block->sites, 0, bytes);
    block->stopping_records = hot->stopping_records;
    EACH_WARP(w, block) w->slots = (char *)block->sites + site_bytes + (u64)hot->slot_bytes * w->index;
}

bool has_waiting_lanes(Warp *w) { return point_of(w)->waits && w->hot_lanes != w->live; }

static bool has_found_region(Warp *w) {
    const struct Miss *miss = &w->miss;
    struct Reach found = {.disappointments = miss->site->disappointments};
    if (!find_lasting_region(w, miss->address, miss->space, miss->writes, &found.region)) return false;
    u64 end = found.region.start + found.region.size;
    found.origin = round_up(found.region.start, miss->size);
    found.count = end < found.origin + miss->span ? 0 : (end - found.origin - miss->span) / miss->size + 1;
    if (!memcmp(miss->site, &found, sizeof found)) return false;
    *miss->site = found;
    return true;
}

/* After any outcome but the usual three. With HOT_ASKED, the warp is then as if `lanes` had run in tier 1. */
void leave_hot(Warp *w, u32 *lanes) {
    const struct Hot *hot = w->block->hot;
    if (w->outcome == HOT_FAULTED) {
        w->point = 0;
    } else if (w->outcome == HOT_ASKED) {
        w->stays_cold = abs(progress(w) - w->heated_at) < WORTHWHILE;
        *lanes = cool(w).lanes;
        w->pc = original(w, w->pc);
        w->next = original(w, w->next);
    } else if (w->outcome != HOT_MISSED || !has_found_region(w)) {
        w->loss = &hot->losses[w->point];
        cool_in_place(w);
    }
}
