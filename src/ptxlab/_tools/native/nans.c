/* Follows each NaN that an instruction has made from numbers, to where it is stored in global memory.
 *
 * A value carries a tag, which names its birth and says how its bits are to be read. It keeps the tag only while it
 * still looks like a NaN, so one that is selected away or compared is forgotten. Infinities are followed in the same
 * way, to say where an operand came from. A NaN that came in from outside has no tag. */
#include "watch.h"

typedef u32 Tag; /* A birth's number << 4 | IS_NAN | a format, or 0. */
enum { IS_NAN = 8, FORMAT_BITS = 7, BIRTH_SHIFT = 4, KEPT_OPERANDS = 3, KEPT_CALLERS = 6 };

struct Birth {
    Party party;
    u64 operands[KEPT_OPERANDS];
    u64 *callers[KEPT_CALLERS];
    struct Birth *infinity;
    u32 number;
};

/* What is known of an instruction from before it ran. */
struct Making {
    Step step;
    Tag tags[LANES];
    u32 nan_lanes, infinite_lanes;
    u64 operands[KEPT_OPERANDS][LANES];
};

static const struct {
    u32 bits;
    u64 infinity, least_nan;
} FORMATS[] = {
    [FORMAT_F16] = {16, 0x7c00, 0x7c01},
    [FORMAT_BF16] = {16, 0x7f80, 0x7f81},
    [FORMAT_F32] = {32, 0x7f800000, 0x7f800001},
    [FORMAT_F64] = {64, 0x7ff0000000000000, 0x7ff0000000000001},
    [FORMAT_E4M3] = {8, ~0ull, 0x7f},
    [FORMAT_E5M2] = {8, 0x7c, 0x7d},
};

/* Whether any element is. Half of an f64 is taken for its upper one. */
static inline bool looks(u64 value, u32 bits, u32 format, bool as_nan) {
    u32 size = FORMATS[format].bits;
    if (bits < size) value <<= size - bits;
    for (u32 at = 0; at < bits; at += size) {
        u64 magnitude = value >> at & all_bits(size - 1);
        if (as_nan ? magnitude >= FORMATS[format].least_nan : magnitude == FORMATS[format].infinity) return true;
    }
    return false;
}

static bool keeps(Tag tag, u64 value, u32 bits) { return tag && looks(value, bits, tag & FORMAT_BITS, tag & IS_NAN); }
static Tag stronger(Tag a, Tag b) { return !a || (b & IS_NAN && !(a & IS_NAN)) ? b : a; }

WIDEST static u32 lanes_that_look(const Step *step, const Operand *o, bool as_nan) {
    u32 found = 0;
    if (o->format == FORMAT_F32 && o->kind == OPERAND_REGISTER && o->bits == 32) {
        const u32 *values = (const u32 *)register_of(step, o);
        u32 highest = 0;
        for (u32 lane = 0; lane < LANES; lane++) highest |= (values[lane] & 0x7fffffff) + 0x00800000;
        if (!(highest >> 31)) return 0;
    }
    EACH_LANE(lane, step->active) found |= (u32)looks(value_of(step, o, lane), o->bits, o->format, as_nan) << lane;
    return found;
}

static Tag *tags_of(const Step *step, const Operand *o, bool makes) {
    u64 key = (u64)register_of(step, o);
    if (!o->shadow) return NULL;
    if (makes) return map_make(step->s, &step->s->register_tags, key, LANES * sizeof(Tag));
    void **found = map_find(&step->s->register_tags, key);
    return found ? *found : NULL;
}

static void set_tag(const Step *step, const Operand *o, u32 lane, Tag tag) {
    Tag *tags = tags_of(step, o, tag);
    if (tags) tags[lane] = tag;
}

static Tag tag_in(const State *s, const char *host, u64 size) {
    Tag tag = 0;
    for (u64 at = (u64)host / 2; s->memory_tags.count && 2 * at < (u64)host + size; at++) {
        void **found = map_find(&s->memory_tags, at);
        if (found) tag = stronger(tag, (Tag)(u64)*found);
    }
    return tag;
}

static void tag_memory(State *s, const char *host, u64 size, Tag tag) {
    for (u64 at = (u64)host / 2; (tag || s->memory_tags.count) && 2 * at < (u64)host + size; at++) {
        void **found = tag ? map_add(&s->memory_tags, at) : map_find(&s->memory_tags, at);
        if (tag && !found) give_up(s, NULL);
        if (found) *found = (void *)(u64)tag;
    }
}

void copy_tags(State *s, const char *to, const char *from, u64 size) {
    for (u64 at = 0; s->memory_tags.count && at < size; at += 2) tag_memory(s, to + at, 1, tag_in(s, from + at, 1));
}

/* There is one for each site, chain of calls and kind, which tells of the latest time. */
static Tag born(const struct Making *m, u32 lane, u32 format, bool is_nan) {
    State *s = m->step.s;
    u64 *callers[KEPT_CALLERS] = {0};
    u64 key = number_of(s, m->step.site);
    const Frame *frame = m->step.frame;
    for (u32 i = 0; i < KEPT_CALLERS && frame->depth; i++, frame = frame->caller) {
        callers[i] = frame->resume - 1;
        key = key * 0x9e3779b97f4a7c15 + (u64)callers[i];
    }
    struct Birth *birth = map_make(s, &s->births, key << 2 | 2 | is_nan, sizeof *birth);
    if (!birth->number) {
        memcpy(birth->callers, callers, sizeof callers);
        s->numbered_births = grown(s, s->numbered_births, s->birth_count, sizeof birth);
        s->numbered_births[s->birth_count++] = birth;
        birth->number = s->birth_count;
    }
    birth->party = party_of(m->step.w, m->step.site, lane, ACT_OTHER);
    for (u32 i = 0; i < KEPT_OPERANDS; i++) birth->operands[i] = m->operands[i][lane];
    birth->infinity = is_nan && m->tags[lane] ? s->numbered_births[(m->tags[lane] >> BIRTH_SHIFT) - 1] : NULL;
    return birth->number << BIRTH_SHIFT | (is_nan ? IS_NAN : 0) | format;
}

static void report_nan(const Step *step, u32 lane, const char *host, Tag tag) {
    State *s = step->s;
    const struct Birth *birth = s->numbered_births[(tag >> BIRTH_SHIFT) - 1];
    if (count_repeat(s, KIND_NAN, REASON_NAN, birth->party.site, number_of(s, step->site))) return;
    struct Births births = {.has_infinity = !!birth->infinity};
    memcpy(births.operands, birth->operands, sizeof births.operands);
    if (birth->infinity) {
        births.infinity = birth->infinity->party;
        memcpy(births.infinity_callers, birth->infinity->callers, sizeof birth->callers);
        memcpy(births.infinity_operands, birth->infinity->operands, sizeof births.operands);
    }
    Finding finding = {
        KIND_NAN, REASON_NAN, birth->party, party_of(step->w, step->site, lane, ACT_WRITE), place_of(step->w, host),
        1,        {0},        {0}};
    memcpy(finding.lanes, &births, sizeof births);
    memcpy(finding.callers, birth->callers, sizeof birth->callers);
    add_finding(s, finding);
}

static void look_at(struct Making *m, u32 start, u32 end) {
    const Step *step = &m->step;
    for (const Operand *o = step->operands + start; o < step->operands + end; o++) {
        const Tag *tags = step->s->birth_count ? tags_of(step, o, false) : NULL;
        if (tags)
            EACH_LANE(lane, step->active) m->tags[lane] = stronger(m->tags[lane], tags[lane]);
        if (!o->format) continue;
        m->nan_lanes |= lanes_that_look(step, o, true);
        m->infinite_lanes |= lanes_that_look(step, o, false);
    }
}

static void pool(struct Making *m, Tag tag) {
    EACH_LANE(lane, m->step.active) tag = stronger(tag, m->tags[lane]);
    EACH_LANE(lane, m->step.active) m->tags[lane] = tag;
    m->nan_lanes = m->nan_lanes ? ~0u : 0;
    m->infinite_lanes = m->infinite_lanes ? ~0u : 0;
}

static struct Making *begin(const Step *step) {
    struct Making *m = step->s->making ?: (step->s->making = take(step->s, sizeof *m));
    m->step = *step;
    memset(m->tags, 0, offsetof(struct Making, operands) - offsetof(struct Making, tags));
    step->s->is_making = true;
    return m;
}

void nans_before(const Step *step) {
    const Site *site = step->site;
    if (site->flow == FLOW_OWN || site->flags & IS_DEFERRED || (site->flags & IS_ALIGNED && step->active != ~0u))
        return;
    struct Making *m = begin(step);
    look_at(m, site->sources, site->destinations);
    if (site->flow == FLOW_ACROSS) pool(m, 0);
    for (u32 i = 0; site->end > site->destinations && step->operands[site->destinations].format && i < KEPT_OPERANDS &&
                    site->sources + i < site->destinations;
         i++)
        EACH_LANE(lane, step->active) m->operands[i][lane] = value_of(step, &step->operands[site->sources + i], lane);
}

void nans_after(State *s) {
    const struct Making *m = s->making;
    const Step *step = &m->step;
    s->is_making = false;
    for (u32 i = step->site->destinations; i < step->site->end; i++) {
        const Operand *o = &step->operands[i];
        u32 nans = o->format ? lanes_that_look(step, o, true) : 0;
        u32 infinities = o->format ? lanes_that_look(step, o, false) : 0;
        if (!s->birth_count && !nans && !infinities) continue;
        EACH_LANE(lane, step->active) {
            Tag tag = m->tags[lane];
            if (!o->format)
                tag = o->bits > 1 && keeps(tag, value_of(step, o, lane), o->bits) ? tag : 0;
            else if (nans >> lane & 1 && !(m->nan_lanes >> lane & 1))
                tag = born(m, lane, o->format, true);
            else if (nans >> lane & 1)
                tag = tag & IS_NAN ? (tag & ~(u32)FORMAT_BITS) | o->format : 0;
            else if (infinities >> lane & 1 && !(m->infinite_lanes >> lane & 1))
                tag = born(m, lane, o->format, false);
            else
                tag = tag && infinities >> lane & 1 && !(tag & IS_NAN) ? (tag & ~(u32)FORMAT_BITS) | o->format : 0;
            set_tag(step, o, lane, tag);
        }
    }
}

void nans_at_access(const Step *step, const Targets *targets) {
    const Site *site = step->site;
    State *s = step->s;
    u32 size = site->element / 8;
    u32 lanes = targets->global | targets->shared | targets->local;
    if (!s->birth_count) return;
    EACH_LANE(lane, step->active) {
        const char *host = targets->hosts[lane];
        bool is_tagged = (lanes & ~targets->global) >> lane & 1;
        for (u32 i = site->destinations, at = 0; i < site->end; i++, at += size) {
            u64 value = 0;
            if (is_tagged) memcpy(&value, host + at, size);
            Tag tag = is_tagged ? tag_in(s, host + at, size) : 0;
            set_tag(step, &step->operands[i], lane, keeps(tag, value, site->element) ? tag : 0);
        }
        for (u32 i = site->sources, at = 0; lanes >> lane & 1 && i < site->destinations && at < site->size;
             i++, at += size) {
            const Tag *tags = tags_of(step, &step->operands[i], false);
            Tag tag =
                tags && keeps(tags[lane], value_of(step, &step->operands[i], lane), site->element) ? tags[lane] : 0;
            if (!is_tagged && tag & IS_NAN) report_nan(step, lane, host + at, tag);
            if (is_tagged && (tag || site->effect == EFFECT_STORE)) tag_memory(s, host + at, size, tag);
        }
    }
}

void nans_at_exchange(const Step *step, const u32 *sources) {
    const Tag *tags = step->s->birth_count ? tags_of(step, step->operands + step->site->key_source, false) : NULL;
    Tag before[LANES] = {0};
    if (tags) memcpy(before, tags, sizeof before);
    if (step->s->birth_count)
        EACH_LANE(lane, step->active)
            set_tag(step, step->operands + step->site->destinations, lane, before[sources[lane] % LANES]);
}

static bool has_nan(const Range *r, u32 format) {
    u32 size = FORMATS[format].bits / 8;
    for (u32 at = 0; at + size <= r->size; at += size) {
        u64 value = 0;
        memcpy(&value, r->host + at, size);
        if (looks(value, 8 * size, format, true)) return true;
    }
    return false;
}

/* Of an instruction that has run. Whatever it has read may have gone to any place that it has written. */
void nans_at_ranges(const Step *step, const Range *ranges, u64 count) {
    State *s = step->s;
    struct Making *m = s->is_making && s->making->step.site == step->site ? s->making : NULL;
    Tag tag = m ? m->tags[first(m->step.active)] : 0;
    for (const Range *r = ranges; r < ranges + count; r++) {
        if (!r->writes && r->space == SPACE_SHARED) tag = stronger(tag, tag_in(s, r->host, r->size));
        if (m && !r->writes && step->site->input_format && has_nan(r, step->site->input_format)) m->nan_lanes = ~0u;
    }
    if (m) pool(m, tag);
    u32 size = tag ? FORMATS[tag & FORMAT_BITS].bits / 8 : 0;
    for (const Range *r = ranges; r < ranges + count; r++) {
        if (r->writes && r->space == SPACE_SHARED) tag_memory(s, r->host, r->size, 0);
        for (u32 at = 0; r->writes && tag && at + size <= r->size; at += size) {
            u64 value = 0;
            memcpy(&value, r->host + at, size);
            if (!keeps(tag, value, 8 * size)) continue;
            if (r->space == SPACE_SHARED) tag_memory(s, r->host + at, size, tag);
            if (r->space == SPACE_GLOBAL && tag & IS_NAN) report_nan(step, first(r->lanes), r->host + at, tag);
        }
    }
}

/* A product that completes late adds to its own destinations. */
void nans_before_product(const Step *step) {
    struct Making *m = begin(step);
    look_at(m, step->site->sources, step->site->end);
    memset(m->operands, 0, sizeof m->operands);
    pool(m, 0);
}
