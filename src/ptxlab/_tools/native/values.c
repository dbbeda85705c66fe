/* Follows undefined bits through registers and memory, to where they would matter.
 *
 * They come from unset registers, from memory that was never written, and from shuffles that read absent lanes.
 * Where the rule for an instruction is not exact, it errs toward calling bits defined only if it works across lanes. */
#include "values.h"

enum { LARGEST_ALIGNMENT = 16, LONGEST_SCAN = 256 };

void reset_shadows(State *s, Frame *frame) {
    Shadow *shadows = frame->watched;
    u32 unset = s->tools & WATCH_INIT ? ~0u : 0;
    if (!shadows) return;
    const Site *site = s->sites + shadows->origin;
    for (u32 i = 1; i < site->sure_from; i++) shadows[i] = (Shadow){unset, unset, 0, 0};
    memset(shadows + site->sure_from, 0, (site->shadows - site->sure_from) * sizeof(Shadow));
}

Shadow *open_shadows(State *s, Frame *frame, const Site *site) {
    frame->watched = malloc(site->shadows * (sizeof(Shadow) + sizeof(Masks)));
    if (!frame->watched) give_up(s, NULL);
    *(Shadow *)frame->watched = (Shadow){.origin = number_of(s, site)};
    reset_shadows(s, frame);
    return frame->watched;
}

/* There is one for each site and act, which tells of the first lane of its latest run. When they run out, the last is
 * shared. */
static u32 new_origin(const Step *step, u32 lane, u32 act, Place place) {
    State *s = step->s;
    u32 *number = map_make(s, &s->origin_numbers, (u64)number_of(s, step->site) << 8 | (act + 1), sizeof(u32));
    if (!*number) {
        if (s->origin_count < PARTLY_WRITTEN - 1) s->origin_count++;
        *number = s->origin_count;
    }
    if (s->origins[*number].step != s->steps)
        s->origins[*number] = (Origin){party_of(step->w, step->site, lane, act), place, s->steps};
    return *number;
}

static __attribute__((noinline)) u32 origin_of(const Step *step, const Operand *o, u32 lane) {
    const Shadow *shadow = shadow_of(step, o);
    return shadow->unset >> lane & 1 ? new_origin(step, lane, ACT_UNSET, (Place){0, SPACE_GENERIC, o->at})
                                     : shadow->origin;
}

/* Among the operands from `start` to `end`, the lanes with undefined bits, and the origin of one. */
static inline __attribute__((always_inline)) u32 undefined_lanes(const Step *step, u32 start, u32 end, u32 among,
                                                                 u32 *origin) {
    u32 all = 0;
    for (const Operand *o = step->operands + start; o < step->operands + end; o++) {
        u32 lanes = shadow_of(step, o)->lanes & among;
        if (UNLIKELY(lanes && !all)) *origin = origin_of(step, o, first(lanes));
        all |= lanes;
    }
    return all;
}

void taint(const Step *step, const Operand *o, u32 lane, u64 mask, u32 origin) {
    mask &= all_bits(o->bits);
    if (!o->shadow || !mask) return;
    step->w->is_eventful = 1;
    masks_of(step, o)[lane] = mask;
    shadow_of(step, o)->lanes |= 1u << lane;
    shadow_of(step, o)->origin = origin;
}

static void taint_all(const Step *step, u32 lanes, u32 origin) {
    for (u32 i = step->site->destinations; i < step->site->end; i++)
        EACH_LANE(lane, lanes) taint(step, &step->operands[i], lane, ~0ull, origin);
}

void report_use(const Step *step, u32 reason, u32 lane, u32 origin) {
    const Origin *from = &step->s->origins[origin % COMPUTED];
    u32 kind = from->party.act == ACT_SHUFFLE ? KIND_SYNC : KIND_INIT;
    if (step->s->tools & (kind == KIND_SYNC ? WATCH_SYNC : WATCH_INIT))
        report(step->s, kind, reason, party_of(step->w, step->site, lane, ACT_OTHER), from->party, from->place);
}

static inline void require_defined(const Step *step, u32 start, u32 end, u32 among, u32 reason) {
    u32 origin = 0;
    u32 lanes = undefined_lanes(step, start, end, among, &origin);
    if (lanes) report_use(step, reason, first(lanes), origin);
}

void set_lane(const Step *step, const Operand *o, u32 lane, u64 value) {
    char *lanes = register_of(step, o);
    if (o->bits == 1)
        *(u32 *)lanes = (*(u32 *)lanes & ~(1u << lane)) | (u32)value << lane;
    else
        memcpy(lanes + lane * o->bits / 8, &value, o->bits / 8);
}

/* Runs the instruction as it is, with each source's undefined bits flipped, and with all. What changes is undefined. */
static void flip_and_see(const Step *step, u32 lanes, Masks *changes) {
    const Site *site = step->site;
    const Operand *operands = step->operands;
    u64 record[MOST_FLIPPED_OPERANDS + 2];
    Masks saved[MOST_FLIPPED_OPERANDS], flipped[MOST_FLIPPED_OPERANDS], usual[MOST_FLIPPED_OPERANDS];
    u32 passes[MOST_FLIPPED_OPERANDS + 2] = {0}, count = 1, all = 0;
    memcpy(record, step->pc, (1 + site->fields) * sizeof(u64));
    record[1 + site->fields] = (u64)step->s->watch->stop;
    for (u32 i = site->sources; i < site->end; i++) {
        memcpy(saved[i], register_of(step, &operands[i]), register_bytes(&operands[i]));
        if (i >= site->destinations || !(shadow_of(step, &operands[i])->lanes & lanes)) continue;
        EACH_LANE(lane, lanes)
            flipped[i][lane] = value_of(step, &operands[i], lane) ^ mask_of(step, &operands[i], lane);
        passes[count++] = 1u << i;
        all |= 1u << i;
    }
    if (count > 2) passes[count++] = all;
    for (u32 pass = 0; pass < count; pass++) {
        EACH_LANE(i, passes[pass])
            EACH_LANE(lane, lanes) set_lane(step, &operands[i], lane, flipped[i][lane]);
        step->s->watch->engine->run_handlers(step->w, record, step->frame, lanes);
        for (u32 i = site->destinations; i < site->end; i++)
            EACH_LANE(lane, lanes) {
                u64 value = value_of(step, &operands[i], lane);
                if (pass) {
                    changes[i][lane] |= value ^ usual[i][lane];
                } else {
                    usual[i][lane] = value;
                    changes[i][lane] = 0;
                }
            }
        for (u32 i = site->sources; i < site->end; i++)
            memcpy(register_of(step, &operands[i]), saved[i], register_bytes(&operands[i]));
    }
}

u64 whole_elements(u64 mask, u32 bits) {
    for (u32 at = 0; bits > 1 && at < 64; at += bits)
        if (mask >> at & all_bits(bits)) mask |= all_bits(bits) << at;
    return mask;
}

static void follow_bits(const Step *step, u32 lanes, u32 origin) {
    const Site *site = step->site;
    Masks changes[MOST_FLIPPED_OPERANDS];
    u32 steered = 0;
    for (const Operand *o = step->operands + site->sources; o < step->operands + site->destinations; o++)
        if (o->group >= site->choosers) steered |= shadow_of(step, o)->lanes & lanes;
    if (site->flags & IS_MOVE && site->end == site->sources + 2)
        EACH_LANE(lane, lanes) changes[site->destinations][lane] = mask_of(step, &step->operands[site->sources], lane);
    else
        flip_and_see(step, lanes, changes);
    define(step, step->active);
    origin |= steered || site->element > 1 ? COMPUTED : 0;
    for (u32 i = site->destinations; i < site->end; i++)
        EACH_LANE(lane, lanes)
            taint(step, &step->operands[i], lane,
                  steered >> lane & 1 ? ~0ull : whole_elements(changes[i][lane], site->element), origin);
}

static void follow_carries(const Step *step, u32 lanes, u32 origin) {
    Masks masks = {0};
    for (u32 i = step->site->sources; i < step->site->destinations; i++)
        EACH_LANE(lane, lanes) masks[lane] |= mask_of(step, &step->operands[i], lane);
    define(step, step->active);
    EACH_LANE(lane, lanes)
        taint(step, &step->operands[step->site->destinations], lane, masks[lane] | -masks[lane], origin | COMPUTED);
}

/* The origin of a source that is undefined in every register and lane, or 0. */
static u32 undefined_operand(const Step *step) {
    const Operand *o = step->operands + step->site->sources;
    const Operand *end = step->operands + step->site->destinations;
    while (o < end) {
        const Operand *start = o;
        u32 lanes = step->active;
        for (; o < end && o->group == start->group; o++) lanes &= shadow_of(step, o)->lanes;
        if (lanes == step->active) return origin_of(step, start, first(lanes));
    }
    return 0;
}

static void follow_across(const Step *step) {
    const Site *site = step->site;
    u32 whole = undefined_operand(step);
    step->s->poison = whole;
    u32 addend = site->key_source;
    if (whole && site->flags & STORES_SOURCES) report_use(step, REASON_STORE, first(step->active), whole);
    u32 some = 0;
    if (!whole && site->effect == EFFECT_NONE && site->end > site->destinations &&
        undefined_lanes(step, site->sources, site->destinations, step->active, &some) && probe(step, NULL, 0, some))
        return;
    if (whole || !(site->flags & ADDS_LAST)) {
        define(step, step->active);
        taint_all(step, whole ? step->active : 0, whole | COMPUTED);
        return;
    }
    for (u32 i = site->destinations, origin = 0; i < site->end; i++, addend++) {
        u32 lanes = undefined_lanes(step, addend, addend + 1, step->active, &origin);
        Shadow *shadow = shadow_of(step, &step->operands[i]);
        shadow->lanes &= ~step->active;
        shadow->unset &= ~step->active;
        EACH_LANE(lane, lanes) taint(step, &step->operands[i], lane, ~0ull, origin | COMPUTED);
    }
}

void follow_values(const Step *step) {
    const Site *site = step->site;
    u32 origin = 0;
    u32 guard_origin = 0;
    u32 unsure = undefined_lanes(step, 0, site->guards, step->lanes, &guard_origin);
    bool steers = site->effect != EFFECT_NONE || site->flow == FLOW_CONTROL;
    if (unsure && steers) report_use(step, REASON_BRANCH, first(unsure), guard_origin);
    if (step->active) {
        require_defined(step, site->guards, site->sources, step->active & site->addressing_lanes, REASON_ADDRESS);
        u32 lanes = site->flow <= FLOW_BITS
                        ? undefined_lanes(step, site->sources, site->destinations, step->active, &origin)
                        : 0;
        if (site->flow == FLOW_CONTROL) {
            require_defined(step, site->sources, site->destinations, step->active, REASON_BRANCH);
        } else if (site->flow == FLOW_ACROSS) {
            follow_across(step);
        } else if (site->flow == FLOW_BITS && lanes) {
            follow_bits(step, lanes, origin);
        } else if (site->flow == FLOW_CARRIES && lanes) {
            follow_carries(step, lanes, origin);
        } else if (site->flow != FLOW_OWN) {
            define(step, step->active);
            taint_all(step, lanes, origin | COMPUTED);
        } else if (site->effect == EFFECT_PRODUCT &&
                   !value_of(step, &step->operands[site->key_source], first(step->active))) {
            define(step, step->active);
        }
    }
    if (unsure && !steers) {
        define(step, unsure);
        taint_all(step, unsure, guard_origin | COMPUTED);
    }
}

static inline bool is_defined(const char *host, u32 size) {
    const uint8_t *marks = marks_at(host);
    if ((u64)host % MARKED_PAGE + size > MARKED_PAGE) return false;
    if (!marks) return true;
    if (size == 4) return !~*(const u32 *)marks;
    if (size < 4) return (marks[0] & marks[size - 1]) == DEFINED;
    u64 all = ~0ull;
    for (u32 at = 0; at < size; at += 8) all &= *(const u64 *)(marks + at);
    return !~all;
}

void mark(State *s, char *host, u64 size, u32 value) {
    if (!set_marks(host, size, (uint8_t)value)) give_up(s, NULL);
}

/* Whether a load is of the padding after a struct's member: it has an offset from its base, and what is undefined there
 * starts at an odd place and ends at the next even one. */
static bool is_hole(const Step *step, const char *host) {
    const Site *site = step->site;
    const Operand *base = step->operands + site->guards;
    if (site->effect != EFFECT_LOAD || site->sources < site->guards + 2 || !value_of(step, base + 1, 0)) return false;
    while ((u64)host % LARGEST_ALIGNMENT && mark_at(host - 1) != DEFINED) host--;
    return (u64)host % LARGEST_ALIGNMENT;
}

/* The origin of the undefined bytes in a range, or 0 if it has none. `count` is set to their number. */
static u32 origin_in(const Step *step, u32 lane, const char *host, u32 size, u32 *count) {
    const char *found = NULL;
    *count = 0;
    for (const char *at = host + size; at-- > host;)
        if (mark_at(at) != DEFINED) {
            found = at;
            ++*count;
        }
    if (!found) return 0;
    if (mark_at(found) != NEVER_WRITTEN && mark_at(found) != PARTLY_WRITTEN) return mark_at(found);
    bool is_whole = *count == size && mark_at(found) == NEVER_WRITTEN;
    u32 act = !is_whole ? ACT_PARTIAL_READ : is_hole(step, host) ? ACT_PADDING_READ : ACT_READ;
    return new_origin(step, lane, act, place_of(step->w, found));
}

static void load(const Step *step, u32 lane, const char *host) {
    u32 count;
    u32 origin = origin_in(step, lane, host, step->site->size, &count);
    u32 size = step->site->element / 8;
    for (u32 i = step->site->destinations; origin && i < step->site->end; i++, host += size) {
        u64 mask = 0;
        for (u32 at = 0; at < size; at++) mask |= (u64)undefined_bits(host + at) << 8 * at;
        taint(step, &step->operands[i], lane, mask, origin);
    }
}

/* A struct's padding travels with its members, and is no error until it is computed with. */
static bool is_padding(const State *s, u32 origin, bool has_defined_bytes) {
    u32 act = s->origins[origin % COMPUTED].party.act;
    if (origin >= COMPUTED) return false;
    return act == ACT_PADDING_READ || (has_defined_bytes && (act == ACT_UNSET || act == ACT_PARTIAL_READ));
}

static void store(const Step *step, u32 lane, char *host, bool is_global, bool was_written) {
    const Site *site = step->site;
    u32 origin = 0;
    u32 size = site->element / 8;
    u64 any = 0, defined = 0;
    undefined_lanes(step, site->sources, site->destinations, 1u << lane, &origin);
    for (u32 i = site->sources; i < site->destinations; i++) {
        u64 mask = mask_of(step, &step->operands[i], lane) & all_bits(site->element);
        any |= mask;
        defined |= mask ^ all_bits(site->element);
    }
    if (is_global && any && !is_padding(step->s, origin, defined)) report_use(step, REASON_STORE, lane, origin);
    /* A word of padding looks like the element after an array's last, so it stays undefined where it can. */
    if (is_global && !defined && !was_written && is_padding(step->s, origin, false))
        mark(step->s, host, site->size, NEVER_WRITTEN);
    /* Bytes that a store of bit fields leaves as they were stay padding. One counts as defined once any bit is. */
    if (origin < COMPUTED && defined && step->s->origins[origin].party.act != ACT_SHUFFLE) origin = NEVER_WRITTEN;
    for (u32 at = 0; !is_global && at < site->size; at++)
        if ((mask_of(step, &step->operands[site->sources + at / size], lane) >> at % size * 8 & 0xff) == 0xff)
            mark(step->s, host + at, 1, origin);
}

static void define_bits(const Step *step, u32 lane, char *host, u32 origin) {
    const Site *site = step->site;
    u64 given = value_of(step, &step->operands[site->sources], lane) ^ -(u64) !!(site->flags & CLEARS_BITS);
    u64 before = 0;
    for (u32 at = 0; at < site->size; at++) {
        uint8_t bits = undefined_bits(host + at);
        uint8_t left = bits & (uint8_t)~(given >> 8 * at);
        before |= (u64)bits << 8 * at;
        if (!left) mark(step->s, host + at, 1, DEFINED);
        if (left && left != bits && !set_undefined_bits(host + at, left)) give_up(step->s, NULL);
    }
    if (site->end > site->destinations) taint(step, &step->operands[site->destinations], lane, before, origin);
}

/* Whether what a compare-and-swap expects is a word of which only some bytes had been written. */
static bool is_partly_read(const Step *step, u32 lane) {
    const Operand *expected = &step->operands[step->site->sources];
    u64 mask = mask_of(step, expected, lane);
    return mask && mask != all_bits(expected->bits);
}

static void update(const Step *step, u32 lane, char *host, bool is_global, u32 origin) {
    u32 count = 0;
    u32 old = is_defined(host, step->site->size) ? 0 : origin_in(step, lane, host, step->site->size, &count);
    if (old && !origin && step->site->flags & (SETS_BITS | CLEARS_BITS)) {
        define_bits(step, lane, host, old);
        return;
    }
    /* That is how an atomic is done on a part of a word, and the rest is put back as it was. */
    if (step->site->flags & SWAPS_IF_EQUAL && (old ? count < step->site->size : is_partly_read(step, lane))) {
        mark(step->s, host, step->site->size, DEFINED);
        for (u32 i = step->site->sources; i < step->site->destinations; i++)
            shadow_of(step, &step->operands[i])->lanes &= ~(1u << lane);
        return;
    }
    if (old) taint_all(step, 1u << lane, old);
    if (!origin && !(step->site->flags & OVERWRITES)) origin = old;
    if (origin && is_global) report_use(step, REASON_STORE, lane, origin);
    if (origin || old) mark(step->s, host, step->site->size, origin && !is_global ? origin : DEFINED);
}

/* Tells the usual case quickly: all that lies between a warp's first and last byte is defined. */
static bool is_span_defined(const Targets *targets) {
    const u64 *marks = (const u64 *)marks_at((char *)(targets->lowest & -8ull));
    u64 span = targets->span + targets->lowest % 8;
    if (!targets->span || targets->lowest % MARKED_PAGE + targets->span > MARKED_PAGE) return false;
    if (!marks) return true;
    u64 all = span <= LONGEST_SCAN ? ~0ull : 0;
    for (u32 i = 0; all && i < (span + 7) / 8; i++) all &= marks[i];
    return !~all;
}

/* And the next: all of a warp's bytes lie in one page or two, and are defined. */
WIDEST static bool are_defined(const Targets *targets, u32 lanes, u32 size) {
    u64 low = (u64)targets->hosts[first(lanes)] & -(u64)MARKED_PAGE;
    u64 spread = 0;
    u64 all = ~0ull;
    if (~lanes || size > sizeof all) return false;
    for (u32 lane = 0; lane < LANES; lane++) spread |= (u64)targets->hosts[lane] - low;
    if (spread >= 2 * MARKED_PAGE) return false;
    const uint8_t *pages[] = {marks_at((char *)low),
                              spread >= MARKED_PAGE ? marks_at((char *)low + MARKED_PAGE) : NULL};
    if (!pages[0] && !pages[1]) return true;
    if (!pages[0] || (spread >= MARKED_PAGE && !pages[1]) || size < 4) return false;
    u64 shifts[] = {(u64)pages[0] - low, (u64)pages[1] - low - MARKED_PAGE};
    if (size == 4 && spread < MARKED_PAGE) {
        u32 words = ~0u;
#pragma GCC unroll 8
        for (u32 lane = 0; lane < LANES; lane++) words &= *(const u32 *)(targets->hosts[lane] + shifts[0]);
        return !~words;
    }
    for (u32 lane = 0; lane < LANES; lane++) {
        const char *marks = targets->hosts[lane] + shifts[((u64)targets->hosts[lane] - low) / MARKED_PAGE];
        all &= size == 4 ? *(const u32 *)marks | ~0ull << 32 : *(const u64 *)marks;
    }
    return !~all;
}

void follow_access(const Step *step, const Targets *targets) {
    const Site *site = step->site;
    u32 lanes = targets->global | targets->shared | targets->local;
    u32 origin = 0;
    u32 undefined = 0;
    const char *clean = NULL;
    if (may_be_undefined(step)) {
        undefined = undefined_lanes(step, site->sources, site->destinations, lanes, &origin);
        define(step, step->active);
    }
    if (!lanes || (!undefined && is_span_defined(targets))) return;
    u32 runs = site->effect == EFFECT_STORE && !undefined ? lanes_in_runs(targets, site->size) : 0;
    EACH_LANE(lane, runs & (1u | 1u << HALF)) mark(step->s, targets->hosts[lane], HALF * site->size, DEFINED);
    lanes &= ~runs;
    if (!lanes || (!undefined && are_defined(targets, lanes, site->size))) return;
    EACH_LANE(lane, lanes) {
        char *host = targets->hosts[lane];
        if (site->effect == EFFECT_LOAD) {
            if (host == clean || is_defined(host, site->size))
                clean = host;
            else
                load(step, lane, host);
        } else if (site->effect == EFFECT_STORE) {
            bool was_written = is_defined(host, site->size);
            if (!was_written) mark(step->s, host, site->size, DEFINED);
            if (undefined >> lane & 1) store(step, lane, host, targets->global >> lane & 1, was_written);
        } else {
            update(step, lane, host, targets->global >> lane & 1, undefined >> lane & 1 ? origin : 0);
        }
    }
}

/* Each active lane has taken a value from the lane in `sources`. For those in `served`, that lane was there. */
void follow_exchange(const Step *step, const u32 *sources, u32 served) {
    const Site *site = step->site;
    const Operand *value = step->operands + site->key_source;
    u32 origin = 0, origins[LANES];
    u32 undefined = undefined_lanes(step, site->key_source, site->key_source + 1, step->active, &origin);
    u32 unserved = step->s->tools & WATCH_SYNC ? step->active & ~served : 0;
    if (!undefined && !unserved) {
        define(step, step->active);
        return;
    }
    Masks masks;
    EACH_LANE(lane, step->active) {
        u32 source = sources[lane];
        if (unserved >> lane & 1 && source != lane) {
            masks[lane] = ~0ull;
            origins[lane] = new_origin(step, lane, ACT_SHUFFLE, (Place){0, SPACE_GENERIC, source});
        } else {
            masks[lane] = undefined >> source & 1 ? mask_of(step, value, source) : 0;
            origins[lane] = origin;
        }
    }
    define(step, step->active);
    EACH_LANE(lane, step->active) {
        if (site->flags & IS_MOVE)
            taint(step, &step->operands[site->destinations], lane, masks[lane], origins[lane]);
        else if (masks[lane])
            taint_all(step, 1u << lane, origins[lane] | COMPUTED);
    }
}

static bool is_tracked(const Range *r) { return r->space == SPACE_GLOBAL || r->space == SPACE_SHARED; }

/* The origin of what was read, if every byte of it is undefined. */
static u32 undefined_input(const Step *step, const Range *ranges, u64 count) {
    const Range *read = NULL;
    for (const Range *r = ranges; r < ranges + count; r++)
        for (u32 at = 0; !r->writes && at < r->size; at++) {
            if (!is_tracked(r) || mark_at(r->host + at) == DEFINED) return 0;
            read = r;
        }
    return read ? origin_in(step, first(read->lanes), read->host, read->size, &(u32){0}) : 0;
}

static u32 some_undefined_input(const Step *step, const Range *ranges, u64 count) {
    u32 origin = 0;
    if (step->site->flags & IS_DEFERRED) return 0;
    if (step->site->end == step->site->destinations)
        undefined_lanes(step, step->site->sources, step->site->destinations, step->active, &origin);
    for (const Range *r = ranges; r < ranges + count; r++) {
        if (!is_tracked(r)) return 0;
        if (!origin && !r->writes && (r->size % 8 || !is_defined(r->host, r->size)))
            origin = origin_in(step, first(r->lanes), r->host, r->size, &(u32){0});
    }
    return origin;
}

void follow_ranges(const Step *step, const Range *ranges, u64 count, u32 poison) {
    const Site *site = step->site;
    if (site->flow == FLOW_OWN) return;
    poison = poison ?: undefined_input(step, ranges, count);
    u32 some = poison || !(site->flags & IS_ALIGNED) ? 0 : some_undefined_input(step, ranges, count);
    if (some && probe(step, ranges, count, some)) return;
    if (poison && !(site->flags & IS_DEFERRED)) taint_all(step, step->active, poison);
    for (const Range *r = ranges; r < ranges + count; r++) {
        if (!r->writes || !is_tracked(r)) continue;
        const Range *source = site->flags & IS_COPY && r + 1 < ranges + count && !r[1].writes ? r + 1 : NULL;
        bool is_exact = source && source->size == r->size;
        u32 origin = site->flags & IS_COPY && !is_exact ? 0 : poison;
        if (r->space == SPACE_SHARED && is_exact) {
            if (!copy_marks(r->host, source->host, r->size)) give_up(step->s, NULL);
            continue;
        }
        if (is_exact) origin = origin_in(step, first(r->lanes), source->host, r->size, &(u32){0});
        if (origin && r->space == SPACE_GLOBAL) report_use(step, REASON_STORE, first(r->lanes), origin);
        mark(step->s, r->host, r->size, origin && r->space == SPACE_SHARED ? origin : DEFINED);
    }
}
