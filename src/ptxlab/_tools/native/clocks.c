/* Vector clocks for millions of threads: up to which time each thread's past is known.
 *
 * A clock is an immutable tree with 32 ways, over lanes, then warps, then units. A node's floor holds for all below it.
 * Clocks share their subtrees, so a join costs only as much as they differ. The root's children are planes: what is
 * ordered, what a volatile or any relaxed read of a flag has seen released, and
 * what a proxy fence has made visible to asynchronous operations. */
#include "watch.h"

enum { WAYS = 32 };

struct Clock {
    u32 references, floor;
    u32 level, used; /* A bit for each child. Level 0 has times instead. */
    union {
        Clock *children[WAYS];
        u32 times[WAYS];
    };
};

static u32 size_at(u32 level) { return level ? sizeof(Clock) : sizeof(Clock) - WAYS * sizeof(u32); }
static u32 later(u32 a, u32 b) { return a > b ? a : b; }
static u32 way_to(u32 warp, u32 level) { return (u32)((u64)warp >> 5 * (level - 1)) % WAYS; }

Clock *hold(Clock *clock) {
    if (clock) clock->references++;
    return clock;
}

void drop(State *s, Clock *clock) {
    if (!clock) return;
    clock->references--;
    if (clock->references) return;
    EACH_LANE(way, clock->used) drop(s, clock->children[way]);
    give_back(s, clock, size_at(clock->level));
}

static Clock *copy_of(State *s, const Clock *clock, u32 level) {
    Clock *made = take(s, size_at(level));
    if (clock) memcpy(made, clock, size_at(level));
    EACH_LANE(way, made->used) hold(made->children[way]);
    made->references = 1;
    made->level = level;
    return made;
}

static void replace_child(State *s, Clock *clock, u32 way, Clock *child) {
    drop(s, clock->children[way]);
    clock->children[way] = child;
    clock->used |= 1u << way;
}

static Clock *joined_leaves(State *s, Clock *a, Clock *b) {
    bool is_a = a->floor >= b->floor;
    bool is_b = b->floor >= a->floor;
    for (u32 lane = 0; lane < WAYS; lane++) {
        u32 mine = later(a->times[lane], a->floor);
        u32 theirs = later(b->times[lane], b->floor);
        is_a &= mine >= theirs;
        is_b &= theirs >= mine;
    }
    if (is_a || is_b) return hold(is_a ? a : b);
    Clock *made = copy_of(s, a, 0);
    for (u32 lane = 0; lane < WAYS; lane++) made->times[lane] = later(a->times[lane], b->times[lane]);
    made->floor = later(a->floor, b->floor);
    return made;
}

Clock *joined(State *s, Clock *a, Clock *b) {
    if (!a || !b || a == b) return hold(a ?: b);
    if (!a->level) return joined_leaves(s, a, b);
    Clock *children[WAYS];
    u32 differing = 0;
    bool is_a = a->floor >= b->floor;
    bool is_b = b->floor >= a->floor;
    EACH_LANE(way, a->used | b->used)
        if (a->children[way] != b->children[way]) {
            children[way] = joined(s, a->children[way], b->children[way]);
            differing |= 1u << way;
            is_a &= children[way] == a->children[way];
            is_b &= children[way] == b->children[way];
        }
    if (is_a || is_b) {
        EACH_LANE(way, differing) drop(s, children[way]);
        return hold(is_a ? a : b);
    }
    Clock *made = copy_of(s, a, a->level);
    EACH_LANE(way, differing) replace_child(s, made, way, children[way]);
    made->floor = later(a->floor, b->floor);
    return made;
}

void absorb(State *s, Clock **into, Clock *clock) {
    Clock *before = *into;
    *into = joined(s, before, clock);
    drop(s, before);
    drop(s, clock);
}

Clock *advanced(State *s, Clock *clock, u32 warp, u32 block_time, u32 warp_time, u32 lanes, u32 time) {
    Clock *root = copy_of(s, clock, s->levels);
    Clock *node = root;
    for (u32 level = s->levels; level; level--) {
        u32 way = level == s->levels ? PLANE_ORDERED : way_to(warp, level);
        if (level == 1) node->floor = later(node->floor, block_time);
        replace_child(s, node, way, copy_of(s, node->children[way], level - 1));
        node = node->children[way];
    }
    node->floor = later(node->floor, warp_time);
    EACH_LANE(lane, lanes) node->times[lane] = later(node->times[lane], time);
    return root;
}

Clock *moved(State *s, Clock *clock, u32 from_plane, u32 to_plane) {
    if (!clock || !clock->children[from_plane]) return NULL;
    Clock *root = copy_of(s, NULL, s->levels);
    replace_child(s, root, to_plane, hold(clock->children[from_plane]));
    return root;
}

u32 known_lanes(const State *s, const Clock *clock, u32 plane, u32 warp, u32 time) {
    const Clock *node = clock ? clock->children[plane] : NULL;
    for (u32 level = s->levels - 1; node && level && node->floor < time; level--)
        node = node->children[way_to(warp, level)];
    if (!node || node->floor >= time) return node ? ~0u : 0;
    u32 lanes = 0;
    for (u32 lane = 0; lane < WAYS; lane++) lanes |= (u32)(node->times[lane] >= time) << lane;
    return lanes;
}

/* Whether it has anything of a warp's block. */
bool knows_of_block(const State *s, const Clock *clock, u32 warp) {
    const Clock *node = clock ? clock->children[PLANE_ORDERED] : NULL;
    for (u32 level = s->levels - 1; node && level > 1; level--) node = node->children[way_to(warp, level)];
    return node;
}
