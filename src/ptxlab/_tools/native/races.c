/* Finds accesses that conflict and are not ordered.
 *
 * Each granule of memory remembers its last plain write, and two other accesses since. A page's granules are as wide
 * as the narrowest access that it has seen, and each of its three planes is made when first needed.
 *
 * Most pages are only ever accessed by halves of warps, with a granule for each lane in turn. Such a page is *striped*:
 * it has one cell for each half, whose lane is that of the first granule. Any other access gives it a cell for each. */
#include "watch.h"

enum { PAGE_SHIFT = 9, PAGE_BYTES = 1 << PAGE_SHIFT, WIDEST_GRANULE = 16, PLANES = 3, MOST_NOTED_READS = 4096 };

typedef struct Page {
    Epoch *planes[PLANES];
    u32 shift;
    uint8_t lead; /* The granules of its first stripe that lie on the page before. */
    bool has_atomics, is_striped;
} Page;

/* Lanes of two accesses. */
typedef struct {
    u32 own, other;
} Pair;

static u32 plane_bytes(u32 shift) { return (PAGE_BYTES >> shift) * sizeof(Epoch); }
static u32 bytes_of(const Page *page) {
    return page->is_striped ? plane_bytes(page->shift) / HALF + sizeof(Epoch) : plane_bytes(page->shift);
}
static bool is_agent(const Epoch *e) { return e->warp & AGENTS; }
static bool is_strong(const Epoch *e) { return e->act == ACT_STRONG_READ || e->act == ACT_STRONG_WRITE; }
static bool is_same_turn(const Epoch *a, const Epoch *b) {
    return a->warp == b->warp && a->time == b->time && a->site == b->site;
}
static u64 bit_for(u32 site) { return 1ull << site % 61; }

static void split(State *s, Page *page, u32 shift) {
    for (u32 plane = 0; plane < PLANES; plane++) {
        Epoch *wide = page->planes[plane];
        Epoch *narrow = wide ? take(s, plane_bytes(shift)) : NULL;
        for (u32 i = 0; wide && i < (u32)PAGE_BYTES >> shift; i++) narrow[i] = wide[i >> (page->shift - shift)];
        give_back(s, wide, plane_bytes(page->shift));
        page->planes[plane] = narrow;
    }
    page->shift = shift;
}

static void unstripe(State *s, Page *page) {
    for (u32 plane = 0; plane < PLANES; plane++) {
        Epoch *stripes = page->planes[plane];
        Epoch *cells = stripes ? take(s, plane_bytes(page->shift)) : NULL;
        for (u32 i = 0; stripes && i < (u32)PAGE_BYTES >> page->shift; i++) {
            cells[i] = stripes[(i + page->lead) / HALF];
            cells[i].lanes <<= (i + page->lead) % HALF;
        }
        give_back(s, stripes, bytes_of(page));
        page->planes[plane] = cells;
    }
    page->is_striped = false;
}

static bool is_blank(const Page *page) { return !page->planes[0] && !page->planes[1] && !page->planes[2]; }

static inline Page *page_as_it_is(State *s, u64 number) {
    if (UNLIKELY(s->recent[number % RECENT_PAGES].number != number)) {
        u64 before = s->pages.count;
        Page *page = map_make(s, &s->pages, number, sizeof(Page));
        if (s->pages.count != before) page->shift = first(WIDEST_GRANULE);
        s->recent[number % RECENT_PAGES].number = number;
        s->recent[number % RECENT_PAGES].page = page;
    }
    return s->recent[number % RECENT_PAGES].page;
}

static inline Page *page_at(State *s, u64 number) {
    Page *page = page_as_it_is(s, number);
    if (UNLIKELY(page->is_striped)) unstripe(s, page);
    return page;
}

void forget_accesses(State *s, char *host, u64 size) {
    for (u64 at = (u64)host, end = at + size, next; at < end; at = next) {
        next = (at | (PAGE_BYTES - 1)) + 1;
        Page **found = (Page **)map_find(&s->pages, at >> PAGE_SHIFT);
        if (!found) continue;
        Page *page = *found;
        u64 bytes = (next < end ? next : end) - at;
        if (page->is_striped && (page->lead || (at | bytes) % (HALF << page->shift))) unstripe(s, page);
        u32 shift = page->shift + (page->is_striped ? first(HALF) : 0);
        u64 from = at % PAGE_BYTES >> shift, last = (at + bytes - 1) % PAGE_BYTES >> shift;
        for (u32 plane = 0; plane < PLANES; plane++)
            if (page->planes[plane]) memset(page->planes[plane] + from, 0, (last + 1 - from) * sizeof(Epoch));
    }
}

/* Without a look at any clock. An empty epoch is before everything. */
static inline bool is_plainly_before(const Epoch *e, const Access *a, u32 lanes) {
    const View *v = &a->view;
    if ((e->warp ^ v->warp) >> UNIT_SHIFT) return !e->lanes;
    if (e->time <= v->block_time) return true;
    return e->warp == v->warp &&
           (e->time <= v->warp_time || (e->lanes == lanes && !(lanes & (lanes - 1)) && e->time <= v->own_time));
}

/* The lanes of `e` that `lane` knows of. */
static u32 seen_by(const Access *a, const Epoch *e, u32 lane, u32 plane) {
    const View *v = &a->view;
    u32 seen = v->clocks ? known_lanes(a->s, v->clocks[lane * v->clock_stride], plane, e->warp, e->time) : 0;
    return e->lanes & (seen | (u32)(plane == PLANE_ORDERED && e->warp == v->warp && e->time <= v->own_time) << lane);
}

/* Finds two lanes that neither PLANE_ORDERED nor `plane` orders. */
static bool find_unordered(const Access *a, const Epoch *e, u32 lanes, u32 plane, Pair *pair) {
    const View *v = &a->view;
    /* The tensor cores' pipeline keeps its own order. */
    if (is_plainly_before(e, a, lanes) ||
        (e->warp == a->epoch.warp && e->warp % (2 * AGENTS) == AGENTS && e->lanes & a->epoch.lanes & 1))
        return false;
    const Clock *tried = NULL;
    EACH_LANE(lane, lanes) {
        const Clock *clock = v->clocks ? v->clocks[lane * v->clock_stride] : NULL;
        if (tried && clock == tried && e->warp != v->warp) continue;
        u32 unknown = e->lanes & ~seen_by(a, e, lane, PLANE_ORDERED);
        if (unknown && plane != PLANE_ORDERED) unknown &= ~seen_by(a, e, lane, plane);
        if (unknown) {
            *pair = (Pair){lane, first(unknown)};
            return true;
        }
        tried = clock;
    }
    return false;
}

static Party party_in(const Epoch *e, u32 lane) {
    return (Party){e->site, e->warp >> BLOCK_SHIFT, is_agent(e) ? e->issuer : e->warp % AGENTS * LANES + lane, e->act};
}

static void note(const Access *a, u32 kind, u32 reason, const Epoch *e, Pair pair, const char *host) {
    if (!count_repeat(a->s, kind, reason, a->epoch.site, e->site))
        report(a->s, kind, reason, party_in(&a->epoch, pair.own), party_in(e, pair.other), place_of(a->w, host));
}

static inline bool is_in_scope(const Access *a, const Epoch *e) {
    u32 scope = a->s->sites[e->site].scope < a->site->scope ? a->s->sites[e->site].scope : a->site->scope;
    if (scope == SCOPE_GPU) return true;
    u32 own = a->epoch.warp >> BLOCK_SHIFT;
    u32 other = e->warp >> BLOCK_SHIFT;
    u32 size = a->w->block->cluster->size;
    return own == other || (scope == SCOPE_CLUSTER && own / size == other / size);
}

static bool stored_bytes(const Step *step, u32 lane, char *bytes) {
    u32 size = step->site->element / 8;
    for (u32 i = step->site->sources; i < step->site->destinations; i++) {
        if (step->operands[i].kind == OPERAND_UNKNOWN) return false;
        memcpy(bytes, &(u64){value_of(step, &step->operands[i], lane)}, size);
        bytes += size;
    }
    return true;
}

/* Whether a write leaves what the one before it did, which may be another lane's in the same instruction. */
static bool changes_nothing(const Access *a, const Epoch *write, u32 lane) {
    if (!a->step) return a->is_unchanged || (is_same_turn(write, &a->epoch) && !is_agent(write));
    char own[32];
    char other[32];
    char *host = a->targets->hosts[lane];
    memcpy(other, host, a->site->size);
    EACH_LANE(earlier, a->step->active & ((1u << lane) - 1) & (is_same_turn(write, &a->epoch) ? write->lanes : 0))
        if (a->targets->hosts[earlier] == host) stored_bytes(a->step, earlier, other);
    return stored_bytes(a->step, lane, own) && !memcmp(own, other, a->site->size);
}

/* Adds to the last finding the lanes that made its plain load, if one side is that. */
static void note_readers(const Access *a, const Epoch *e, u32 lanes) {
    u32 *readers = last_finding(a->s)->lanes;
    if (e->act == ACT_READ && a->s->sites[e->site].effect == EFFECT_LOAD) {
        EACH_LANE(lane, lanes) readers[e->warp % AGENTS] |= e->lanes & ~seen_by(a, e, lane, PLANE_ORDERED);
    } else if (a->epoch.act == ACT_READ && a->site->effect == EFFECT_LOAD) {
        EACH_LANE(lane, lanes & ~readers[a->w->index])
            if (find_unordered(a, e, 1u << lane, PLANE_ORDERED, &(Pair){0})) readers[a->w->index] |= 1u << lane;
    }
}

/* The lane of this store whose value `lane` replaces, or LANES if there is none. A warp that repeats another's work
 * finds there what one of its own lanes is about to store. */
static u32 replaced_lane(const Access *a, const Epoch *write, u32 lane) {
    char *const *hosts = a->targets->hosts;
    char bytes[32];
    for (u32 earlier = lane; is_same_turn(write, &a->epoch) && earlier--;)
        if ((a->step->active & write->lanes) >> earlier & 1 && hosts[earlier] == hosts[lane]) return earlier;
    EACH_LANE(other, a->step->active)
        if (hosts[other] == hosts[lane] && stored_bytes(a->step, other, bytes) &&
            !memcmp(bytes, hosts[lane], a->site->size))
            return other;
    return LANES;
}

/* Reports a race between two lanes' values in one store, which may be a reduction's. False if it is no such race. */
static bool note_one_store(const Access *a, const Epoch *write, Pair pair, const char *host) {
    if (!a->step || write->site != a->epoch.site || !state_of(a->w)->has_exchanged) return false;
    u32 replaced = replaced_lane(a, write, pair.own);
    if (replaced == LANES) return false;
    note(a, KIND_RACE, REASON_ONE_STORE, write, pair, host);
    last_finding(a->s)->lanes[pair.own] |= 1u << replaced;
    return true;
}

/* Where blocks do hand over to each other, what is missing is a barrier round the one thread that does it. */
static u32 reason_for(const Access *a, const Epoch *e, Pair pair) {
    const View *v = &a->view;
    u32 size = a->w->block->cluster->size;
    if ((e->warp >> BLOCK_SHIFT) / size == (v->warp >> BLOCK_SHIFT) / size || is_agent(e)) return REASON_UNORDERED;
    if (has_race(a->s, REASON_EARLY_USE, a->epoch.site, e->site)) return REASON_EARLY_USE;
    if (v->clocks && knows_of_block(a->s, v->clocks[pair.own * v->clock_stride], e->warp)) return REASON_EARLY_RELEASE;
    if (has_race(a->s, REASON_UNORDERED, a->epoch.site, e->site)) return REASON_UNORDERED;
    EACH_WARP(w, a->w->block)
        for (u32 lane = 0; state_of(w)->has_clocks && lane < LANES; lane++)
            if (known_lanes(a->s, state_of(w)->known[lane], PLANE_ORDERED, e->warp, e->time) >> pair.other & 1)
                return REASON_EARLY_USE;
    return REASON_UNORDERED;
}

static void note_race(const Access *a, const Epoch *e, u32 lanes, Pair pair, const char *host) {
    if (!find_unordered(a, e, lanes, PLANE_VOLATILE, &pair)) {
        note(a, KIND_VOLATILE, REASON_NO_ACQUIRE, e, pair, host);
        return;
    }
    if (!find_unordered(a, e, lanes, PLANE_RELAXED, &(Pair){0})) {
        note(a, a->site->flags & IS_VOLATILE ? KIND_VOLATILE : KIND_RACE, REASON_NO_ACQUIRE, e, pair, host);
    } else {
        bool is_unfinished = e->time > a->view.own_time || e->warp % (2 * AGENTS) == STORING_AGENTS;
        note(a, KIND_RACE, is_unfinished ? REASON_UNFINISHED : reason_for(a, e, pair), e, pair, host);
    }
    note_readers(a, e, lanes);
}

/* Returns whether this is a write of the same value, or may be one but for rounding. */
static bool check_against_write(const Access *a, const Epoch *write, u32 lanes, const char *host) {
    Pair pair = {first(lanes), first(write->lanes)};
    if (!find_unordered(a, write, lanes, PLANE_ORDERED, &pair)) {
        bool is_generic = !(a->s->sites[write->site].flags & IS_DEFERRED);
        if (a->needs_proxy_fence && is_generic && !seen_by(a, write, pair.own, PLANE_PROXY))
            note(a, KIND_RACE, REASON_PROXY, write, pair, host);
        return false;
    }
    bool is_write = a->epoch.act == ACT_WRITE;
    /* A reader that has made one of the equal writes gets that value whichever it sees. */
    bool is_same = is_write ? changes_nothing(a, write, pair.own)
                            : write->is_repeated &&
                                  (seen_by(a, write, pair.own, PLANE_ORDERED) ||
                                   (write->warp != a->view.warp && state_of(a->w)->stored_at & bit_for(write->site)));
    /* One lane may speak for those that stored the same with it. */
    bool follows_one = write->is_repeated && write->warp != a->view.warp && seen_by(a, write, pair.own, PLANE_ORDERED);
    if (is_same || follows_one)
        note(a, KIND_SAME_VALUE, REASON_UNORDERED, write, pair, host);
    else if (note_one_store(a, write, pair, host))
        return true;
    else
        note_race(a, write, lanes, pair, host);
    return is_same && is_write;
}

/* A collective orders no memory. But the writer made this load too, so no compiler can move it past the store, and
 * every other lane had issued it when they all met. */
static bool follows_in_lockstep(const Access *a, const Epoch *read) {
    return a->step && read->act == ACT_READ && read->warp == a->view.warp && read->lanes == ~0u &&
           read->time <= state_of(a->w)->converged_at;
}

/* `beside` is the granule's remaining epoch, if it has one. */
static void check_against(const Access *a, const Epoch *e, const Epoch *beside, u32 lanes, bool is_repeated,
                          const char *host) {
    bool are_strong = is_strong(e) && is_strong(&a->epoch);
    bool is_volatile = (a->s->sites[e->site].flags | a->site->flags) & IS_VOLATILE;
    Pair pair;
    if ((are_strong && !is_volatile && is_in_scope(a, e)) || !find_unordered(a, e, lanes, PLANE_ORDERED, &pair)) return;
    if (are_strong) {
        is_in_scope(a, e) ? note(a, KIND_VOLATILE, REASON_UNORDERED, e, pair, host)
                          : note(a, KIND_RACE, REASON_SCOPE, e, pair, host);
        return;
    }
    /* Any lane may speak for its warp's uses of an mbarrier, as in libcu++'s pipeline. */
    Epoch whole = {.warp = e->warp, .lanes = ~0u, .time = e->time};
    if (a->site->effect == EFFECT_BARRIER_INIT && e->act == ACT_STRONG_READ &&
        seen_by(a, &whole, pair.own, PLANE_ORDERED))
        return;
    /* A strong write is ordered before all that follows a strong read of it. */
    bool was_read = e->act == ACT_STRONG_WRITE && beside && beside->lanes && beside->act == ACT_STRONG_READ;
    if (was_read && !find_unordered(a, beside, lanes, PLANE_ORDERED, &(Pair){0})) return;
    if (is_repeated && e->act < ACT_STRONG_WRITE)
        note(a, KIND_SAME_VALUE, REASON_UNORDERED, e, pair, host);
    else if (follows_in_lockstep(a, e))
        note(a, KIND_LOCKSTEP, REASON_UNORDERED, e, pair, host);
    else
        note_race(a, e, lanes, pair, host);
}

static inline Epoch *cell_in(State *s, Page *page, u32 plane, u32 index) {
    if (UNLIKELY(!page->planes[plane])) page->planes[plane] = take(s, bytes_of(page));
    return page->planes[plane] + index;
}

/* A kernel that reads an array and then writes it needs that plane only for a moment. */
static void drop_empty_plane(State *s, Page *page) {
    for (const Epoch *e = page->planes[1]; e < page->planes[1] + (PAGE_BYTES >> page->shift); e++)
        if (e->lanes) return;
    give_back(s, page->planes[1], plane_bytes(page->shift));
    page->planes[1] = NULL;
}

static inline void put(Epoch *cell, const Access *a, u32 lanes) {
    *cell = a->epoch;
    if (!is_agent(&a->epoch)) cell->lanes = lanes;
}

/* Whether the new access can stand for an older one that is no plain write, and so takes its place or joins it. */
static inline __attribute__((always_inline)) bool supersedes(Epoch *e, const Access *a, u32 lanes) {
    if (!e->lanes) {
        put(e, a, lanes);
        return true;
    }
    if (e->act != a->epoch.act) return false;
    /* An atomic has read the writes before it, so whoever follows it follows them. */
    bool has_read =
        e->act == ACT_STRONG_WRITE && a->site->flags & OBSERVES && !is_same_turn(e, &a->epoch) && is_in_scope(a, e);
    if (has_read || is_plainly_before(e, a, lanes)) {
        put(e, a, lanes);
        return true;
    }
    if (!is_same_turn(e, &a->epoch) || is_agent(e)) return false;
    e->lanes |= lanes;
    return true;
}

/* Of any access but a plain write. */
static inline __attribute__((always_inline)) void remember(const Access *a, Page *page, u32 index, u32 lanes) {
    u32 act = a->epoch.act;
    page->has_atomics |= act == ACT_STRONG_WRITE;
    Epoch *older = cell_in(a->s, page, 1, index);
    if (supersedes(older, a, lanes)) return;
    Epoch *newer = cell_in(a->s, page, 2, index);
    if (supersedes(newer, a, lanes)) return;
    /* Keep what is likelier to conflict later: another kind of access, or else another block's. */
    bool keeps_newer = newer->act != act ? older->act == act || older->act < newer->act
                                         : older->act == act && !((older->warp ^ a->epoch.warp) >> UNIT_SHIFT) &&
                                               (newer->warp ^ a->epoch.warp) >> UNIT_SHIFT;
    put(keeps_newer ? older : newer, a, lanes);
}

static void visit(const Access *a, Page *page, u32 index, u32 lanes, const char *host) {
    u32 act = a->epoch.act;
    Epoch *write = page->planes[0] ? page->planes[0] + index : NULL;
    Epoch *older = page->planes[1] ? page->planes[1] + index : NULL;
    Epoch *newer = page->planes[2] ? page->planes[2] + index : NULL;
    bool is_repeated = false;
    if (write && UNLIKELY(!is_plainly_before(write, a, lanes) || (a->needs_proxy_fence && write->lanes)))
        is_repeated = check_against_write(a, write, lanes, host);
    if (older && (act >= ACT_STRONG_WRITE || older->act == ACT_STRONG_WRITE) && !is_plainly_before(older, a, lanes))
        check_against(a, older, newer, lanes, is_repeated, host);
    if (newer && (act >= ACT_STRONG_WRITE || newer->act == ACT_STRONG_WRITE) && !is_plainly_before(newer, a, lanes))
        check_against(a, newer, older, lanes, is_repeated, host);
    if (act == ACT_WRITE) {
        write = cell_in(a->s, page, 0, index);
        put(write, a, lanes | (is_repeated && is_same_turn(write, &a->epoch) ? write->lanes : 0));
        if (is_repeated) {
            write->is_repeated = 1;
            return;
        }
        if (older) *older = (Epoch){0};
        if (newer) *newer = (Epoch){0};
        return;
    }
    remember(a, page, index, lanes);
}

static void touch(const Access *a, char *host, u32 size, u32 lanes) {
    u32 shift = first((u32)(u64)host | size | WIDEST_GRANULE);
    for (char *end = host + size; host < end;) {
        Page *page = page_at(a->s, (u64)host >> PAGE_SHIFT);
        if (UNLIKELY(shift < page->shift)) split(a->s, page, shift);
        visit(a, page, (u32)(u64)host % PAGE_BYTES >> page->shift, lanes, host);
        host += 1 << page->shift;
    }
}

static void prepare_shared(const Warp *w, u32 act) {
    BlockState *block = state_of(w)->block;
    if (act < ACT_STRONG_WRITE) return;
    if (block->noted_reads) settle_reads(w->block, false);
    block->shared_written_at = block->cluster->now;
}

void race_range(Access *access, char *host, u32 size, u32 lanes, bool is_shared) {
    /* No barrier orders what an agent has written. */
    if (is_shared) prepare_shared(access->w, access->epoch.act);
    if (is_shared && access->epoch.act >= ACT_STRONG_WRITE && is_agent(&access->epoch))
        state_of(access->w)->block->has_agents = true;
    touch(access, host, size, lanes);
}

Access access_by(const Warp *w, const Site *site, u32 act) {
    const WarpState *own = state_of(w);
    Epoch epoch = {own->id, 0, own->block->cluster->now, number_of(own->state, site) % MOST_SITES, act % 4, 0, 0};
    return (Access){.s = own->state, .w = w, .site = site, .view = view_of(w), .epoch = epoch};
}

static inline void put_lane(Epoch *cell, const Epoch *epoch, u32 lane) {
    *cell = *epoch;
    cell->lanes = 1u << lane;
}

/* Lanes from `lane` access one granule after another. This does the usual cases of that, until it meets another. */
static u32 sweep(const Access *given, Page *page, u32 index, u32 lane, u32 end) {
    const Access a = *given;
    if (a.epoch.act == ACT_READ) {
        for (u32 i = 0; page->planes[0] && i < end - lane; i++)
            if (!is_plainly_before(&page->planes[0][index + i], &a, 1u << (lane + i))) end = lane + i;
        Epoch *older = cell_in(a.s, page, 1, index);
        Epoch *newer = page->planes[2] ? page->planes[2] + index : NULL;
        if (!newer)
            for (; lane < end && !older->lanes; lane++) put_lane(older++, &a.epoch, lane);
        else
            for (;
                 lane < end && (older->warp ^ a.epoch.warp) >> UNIT_SHIFT && older->lanes && !(older->act | newer->act);
                 lane++, older++)
                put_lane(newer++, &a.epoch, lane);
    } else if (a.epoch.act == ACT_WRITE) {
        Epoch *write = cell_in(a.s, page, 0, index);
        Epoch none[LANES];
        if (!page->planes[1] || !page->planes[2]) memset(none, 0, (end - lane) * sizeof(Epoch));
        Epoch *older = page->planes[1] ? page->planes[1] + index : none;
        Epoch *newer = page->planes[2] ? page->planes[2] + index : none;
        for (; lane < end && is_plainly_before(write, &a, 1u << lane) && is_plainly_before(older, &a, 1u << lane) &&
               is_plainly_before(newer, &a, 1u << lane);
             lane++) {
            put_lane(write++, &a.epoch, lane);
            *older++ = (Epoch){0};
            *newer++ = (Epoch){0};
        }
        if (page->planes[1] && older == page->planes[1] + (PAGE_BYTES >> page->shift)) drop_empty_plane(a.s, page);
    }
    return lane;
}

/* A plain access by the half of a warp from `head`, as far as it is on the page of its nth granule. False unless that
 * page can stay striped, and nothing races. */
static inline bool touch_stripe(const Access *a, u64 start, u32 nth, u32 head) {
    u32 shift = first(a->site->size);
    u64 host = start + (nth << shift);
    Page *page = page_as_it_is(a->s, host >> PAGE_SHIFT);
    u32 granule = (u32)host % PAGE_BYTES >> shift;
    uint8_t lead = (nth - granule) % HALF;
    if (!page->is_striped && is_blank(page)) *page = (Page){.shift = shift, .lead = lead, .is_striped = true};
    if (!page->is_striped || page->shift != shift || page->lead != lead) return false;
    u32 index = (granule + lead) / HALF;
    bool writes = a->epoch.act == ACT_WRITE;
    for (u32 plane = 0; plane < (writes ? PLANES : 1); plane++)
        if (page->planes[plane] && !is_plainly_before(page->planes[plane] + index, a, 1u << head)) return false;
    if (!writes) {
        remember(a, page, index, 1u << head);
        return true;
    }
    put_lane(cell_in(a->s, page, 0, index), &a->epoch, head);
    for (u32 plane = 1; plane < PLANES; plane++)
        if (page->planes[plane]) page->planes[plane][index] = (Epoch){0};
    return true;
}

/* The usual atomic meets only others of its own instruction, which is enough for its scope. Returns the other lanes. */
static u32 touch_atomically(const Access *given, const Targets *targets, u32 lanes) {
    const Access a = *given;
    u32 left = 0, size = a.site->size;
    if (a.site->flags & IS_VOLATILE ||
        (a.site->scope != SCOPE_GPU && (targets->global || a.w->block->cluster->size > 1)))
        return lanes;
    EACH_LANE(lane, lanes) {
        u64 host = (u64)targets->hosts[lane];
        Page *page = page_at(a.s, host >> PAGE_SHIFT);
        u32 index = (u32)host % PAGE_BYTES >> page->shift;
        bool is_usual = size == 1u << page->shift;
        is_usual = is_usual && (!page->planes[0] || is_plainly_before(page->planes[0] + index, &a, 1u << lane));
        for (u32 plane = 1; plane < PLANES; plane++) {
            const Epoch *e = page->planes[plane] ? page->planes[plane] + index : NULL;
            is_usual = is_usual && (!e || !e->lanes || e->site == a.epoch.site);
        }
        if (is_usual)
            remember(&a, page, index, 1u << lane);
        else
            left |= 1u << lane;
    }
    return left;
}

static void touch_all(const Access *a, const Targets *targets, u32 offset, u32 size) {
    u32 lanes = targets->global | targets->shared;
    if (a->epoch.act == ACT_STRONG_WRITE) {
        if (targets->hosts[first(lanes)] != targets->hosts[31 - __builtin_clz(lanes)])
            lanes = touch_atomically(a, targets, lanes);
    } else if (!is_strong(&a->epoch) && size == a->site->size && size <= WIDEST_GRANULE) {
        u32 runs = lanes_in_runs(targets, size) & lanes;
        for (u32 head = 0; head < LANES && (runs >> head & LOW_HALF) == LOW_HALF; head += HALF) {
            u64 start = (u64)targets->hosts[head];
            bool is_on_two_pages = start % PAGE_BYTES + HALF * size > PAGE_BYTES;
            if (start & (size - 1) || !touch_stripe(a, start, 0, head)) break;
            if (is_on_two_pages && !touch_stripe(a, start, HALF - 1, head)) break;
            lanes &= ~((u32)LOW_HALF << head);
        }
    }
    while (lanes) {
        u32 lane = first(lanes);
        u32 end = lane + 1;
        u32 rest = lanes & (lanes - 1);
        u32 left = lanes;
        char *host = targets->hosts[lane];
        Page *page = page_at(a->s, (u64)(host + offset) >> PAGE_SHIFT);
        if (!offset && size == 1u << page->shift && !((u64)host & (size - 1)) && !is_strong(&a->epoch)) {
            u32 index = (u32)(u64)host % PAGE_BYTES >> page->shift;
            u32 most = lane + (PAGE_BYTES >> page->shift) - index;
            u32 present = lane + (u32)__builtin_ctzll(~(u64)(lanes >> lane));
            if (most > present) most = present;
            while (end < most && targets->hosts[end] == targets->hosts[end - 1] + size) end++;
            u32 stop = end > lane + 1 ? sweep(a, page, index, lane, end) : lane;
            for (; end > lane + 1 && stop < end; stop++)
                visit(a, page, index + stop - lane, 1u << stop, targets->hosts[stop]);
            if (stop > lane) left &= (u32)(~0ull << stop);
        }
        if (left == lanes) {
            while (a->epoch.act != ACT_WRITE && rest && targets->hosts[first(rest)] == host) rest &= rest - 1;
            touch(a, host + offset, size, lanes ^ rest);
            left = rest;
        }
        lanes = left;
    }
}

static void check_read(const Access *a, const Targets *targets) {
    u32 used = a->site->used_bytes;
    u32 offset = used ? first(used) : 0;
    touch_all(a, targets, offset, (used ? 32 - (u32)__builtin_clz(used) : a->site->size) - offset);
}

/* A read through the non-coherent cache may miss any write of its own launch. One that is not ordered is a race. */
static void check_coherence(const Access *a, const Targets *targets) {
    EACH_LANE(lane, targets->global) {
        const char *host = targets->hosts[lane];
        Page *page = page_as_it_is(a->s, (u64)host >> PAGE_SHIFT);
        if (!page->planes[0] && !page->has_atomics) continue;
        if (page->is_striped) unstripe(a->s, page);
        for (u32 plane = 0; plane < PLANES; plane++)
            for (u64 at = 0; page->planes[plane] && at < a->site->size; at += 1u << page->shift) {
                const Epoch *e = page->planes[plane] + ((u64)(host + at) % PAGE_BYTES >> page->shift);
                bool is_used = !a->site->used_bytes || a->site->used_bytes >> at & 1;
                if (is_used && e->lanes && e->act >= ACT_STRONG_WRITE &&
                    !find_unordered(a, e, 1u << lane, PLANE_ORDERED, &(Pair){0}))
                    note(a, KIND_RACE, REASON_NONCOHERENT, e, (Pair){lane, first(e->lanes)}, host);
            }
    }
}

/* Most reads of shared memory lie between two barriers with no write. Those need no granules, so a read is only noted
 * while all writes are behind a barrier, and is entered if a write comes before the next. */
struct NotedRead {
    const Warp *w;
    const Site *site;
    u32 lanes, time, warp_time;
    u32 hosts[LANES]; /* Their low halves. */
};

WIDEST static bool note_read(const Step *step, const Targets *targets) {
    WarpState *own = state_of(step->w);
    BlockState *block = own->block;
    if (targets->global || block->shared_written_at > block->synced || block->has_agents ||
        step->w->block->cluster->size > 1)
        return false;
    if (block->noted_reads == MOST_NOTED_READS) settle_reads(step->w->block, false);
    if (!block->reads) block->reads = malloc(MOST_NOTED_READS * sizeof(struct NotedRead));
    if (!block->reads) give_up(step->s, NULL);
    struct NotedRead *read = &block->reads[block->noted_reads++];
    read->w = step->w;
    read->site = step->site;
    read->lanes = targets->shared;
    read->time = block->cluster->now;
    read->warp_time = own->synced;
    for (u32 lane = 0; lane < LANES; lane++) read->hosts[lane] = (u32)(u64)targets->hosts[lane];
    return true;
}

void settle_reads(Block *block, bool are_ordered) {
    BlockState *own = block->watched;
    char *base = (char *)block->spaces[SPACE_SHARED].delta;
    for (const struct NotedRead *read = own->reads; !are_ordered && read < own->reads + own->noted_reads; read++) {
        Access a = access_by(read->w, read->site, ACT_READ);
        Targets targets = {.shared = read->lanes};
        a.epoch.time = read->time;
        a.view.warp_time = read->warp_time;
        for (u32 lane = 0; lane < LANES; lane++) targets.hosts[lane] = base + (u32)(read->hosts[lane] - (u32)(u64)base);
        check_read(&a, &targets);
    }
    own->noted_reads = 0;
}

void race_step(const Step *step, const Targets *targets) {
    const Site *site = step->site;
    bool reads = site->effect == EFFECT_LOAD;
    u32 act = site->flags & IS_STRONG ? (reads ? ACT_STRONG_READ : ACT_STRONG_WRITE) : reads ? ACT_READ : ACT_WRITE;
    if (act == ACT_READ && step->active == ~0u && targets->hosts[0] == targets->hosts[LANES - 1])
        state_of(step->w)->has_read_as_one = true;
    if (act == ACT_READ && note_read(step, targets)) return;
    if (targets->shared) prepare_shared(step->w, act);
    Access a = access_by(step->w, site, act);
    if (act == ACT_READ) {
        if (site->flags & IS_NONCOHERENT && step->s->has_global_writes) check_coherence(&a, targets);
        check_read(&a, targets);
        return;
    }
    step->s->has_global_writes |= !reads && targets->global;
    if (a.epoch.act == ACT_WRITE) {
        a.step = step;
        a.targets = targets;
        state_of(step->w)->stored_at |= bit_for(a.epoch.site);
        touch_all(&a, targets, 0, site->size);
        return;
    }
    if (site->flags & OBSERVES) {
        order_reads(step, targets);
        a.view = view_of(step->w);
    }
    touch_all(&a, targets, 0, site->size);
    if (!reads) order_writes(step, targets);
    /* The lanes of one atomic come one after another. */
    if (!reads && site->flags & OBSERVES) order_reads(step, targets);
}

/* Until it is waited for, a product owns its accumulators, and its fragment of A must stay as it is. */
void note_product(const Step *step) {
    WarpState *own = state_of(step->w);
    const Site *site = step->site;
    own->products++;
    own->product_sites[own->products % RECENT_PRODUCTS] = number_of(step->s, site);
    for (u32 i = site->sources; i < site->end; i++) {
        const Operand *o = &step->operands[i];
        if (o->shadow && (i >= site->destinations || (o->group == 1 && o->bits == 32)))
            shadows_of(step)[o->shadow].product = own->products << 1 | (i < site->destinations);
    }
}

void check_products(const Step *step) {
    const Site *site = step->site;
    for (u32 i = 0; site->effect != EFFECT_PRODUCT && i < site->end; i++) {
        u32 product = shadows_of(step)[step->operands[i].shadow].product;
        u32 lane = first(step->active);
        bool writes = i >= site->destinations;
        if (product >> 1 <= step->w->products || (product & 1 && !writes)) continue;
        const Site *other = step->s->sites + state_of(step->w)->product_sites[(product >> 1) % RECENT_PRODUCTS];
        report(step->s, KIND_RACE, REASON_IN_FLIGHT, party_of(step->w, site, lane, writes ? ACT_WRITE : ACT_READ),
               party_of(step->w, other, lane, product & 1 ? ACT_READ : ACT_WRITE),
               (Place){0, SPACE_GENERIC, step->operands[i].at});
        return;
    }
}
