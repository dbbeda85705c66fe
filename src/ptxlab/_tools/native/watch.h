/* What the watcher's files offer each other. They know kinds of instructions, by the sites that Python describes. */
#pragma once
#include <setjmp.h>

#include "../../_engine/native/scheduler.h"
#include "layouts.h"

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* For loops over a warp that the compiler vectorises. ThreadSanitizer crashes in the code that picks a clone. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define WIDEST __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST
#endif

typedef struct Deferred Deferred;
typedef struct Finding Finding;
typedef struct Operand Operand;
typedef struct Party Party;
typedef struct Place Place;
typedef struct Site Site;
typedef struct State State;
typedef struct Clock Clock;

/* storage.c */
typedef struct {
    struct Entry {
        u64 key; /* Never 0. */
        void *value;
    } *entries;
    u64 count, capacity;
} Map;

#define EACH_ENTRY(entry, map)                                                                                         \
    for (const struct Entry *entry = (map)->entries; (map)->count && entry < (map)->entries + (map)->capacity;         \
         entry++)                                                                                                      \
        if (entry->key && entry->value)

void **map_find(const Map *map, u64 key);
void **map_add(Map *map, u64 key);                         /* NULL if the host has no memory. */
void *map_make(State *s, Map *map, u64 key, u32 size);     /* Its value, which starts as zeros. */
void *take(State *s, u32 size);                            /* Zeros that last as long as the launch. */
void give_back(State *s, void *memory, u32 size);          /* Of at most LARGEST_REUSED bytes. */
void *grown(State *s, void *array, u64 count, u64 size);   /* With room for one more. */
_Noreturn void give_up(State *s, const char *unsupported); /* With NULL, for want of memory. */
void close_storage(State *s);
enum { LARGEST_REUSED = 8192, GRAIN = 16 };

/* A register's undefined lanes. Which of their bits is in the frame's `masks`. */
typedef struct {
    u32 lanes;
    u32 unset;   /* Of those, the ones that were never written. */
    u32 origin;  /* Of the others. With COMPUTED, they have been more than moved. */
    u32 product; /* The last to use it << 1 | whether that only reads it. */
} Shadow;

enum { NEVER_WRITTEN = 0, PARTLY_WRITTEN = 254, DEFINED = 255, COMPUTED = 256 };
enum { RECENT_PRODUCTS = 16, REFILLED_LINE = 16, REFILLED_LINES = 16384 };

typedef struct {
    State *state;
    struct BlockState *block;
    u32 id;     /* In clocks. */
    u32 synced; /* Up to this time, each lane knows what all others did. */
    bool has_clocks, has_fenced, has_released, has_exchanged;
    bool has_read_as_one; /* All lanes have loaded one word since `converged_at`. */
    u32 converged_at;     /* The first collective of all lanes after such a load. */
    u32 cluster_waiters;
    u32 products, product_sites[RECENT_PRODUCTS], products_done_at, warpgroup_seen_at;
    u64 stored_at;         /* A bit for each site of a store since the last barrier, by a hash. */
    u32 last_store[LANES]; /* Each lane's since the last barrier, as its site + 1. */
    bool may_bypass, has_unfinished_stores;
    Clock *known[LANES];
    Clock *fenced[SCOPES][LANES]; /* What a relaxed write would release, with the lane's own past up to `fenced_at`. */
    u32 fenced_at[SCOPES][LANES];
    Clock *observed[SCOPES][LANES]; /* What a fence would acquire. */
} WarpState;

typedef struct BlockState {
    struct ClusterState *cluster;
    u32 number, synced, agents;
    bool clocks_differ, has_arrivers[BARRIERS];
    Clock *arrived[BARRIERS];
    Party first_arrival[BARRIERS];
    Party leaver, bypassed; /* The last store of a thread that has exited, and the barrier that it then missed. */
    bool has_leaver, is_bypassed, has_agents;
    char *lowest_barrier, *highest_barrier;
    u32 shared_written_at, noted_reads;
    bool has_read_lines;
    struct NotedRead *reads; /* These two outlast the block. */
    u64 *read_lines;         /* Of shared memory, those with plain reads since the last proxy fence. */
} BlockState;

typedef struct ClusterState {
    u32 index, now;
    bool is_early; /* It has yet to wait for the grid before its own. */
    Clock *arriving, *opened;
} ClusterState;

/* Bytes that a handler has said it reaches. */
typedef struct {
    char *host;
    u32 size, lanes, space;
    bool writes;
    char before[16];
} Range;

typedef struct {
    Party party;
    Place place;
    u64 step;
} Origin;

enum { RECENT_PAGES = 16, RECENT_CLAIMS = 64, RECENT_ALLOCATIONS = 8 };

struct State {
    struct Watch *watch;
    Launch *launch;
    const Site *sites;
    const Operand *operands;
    u32 tools, levels, scopes;
    bool tracks_values, is_busy; /* With more than shadows of registers to attend to at each instruction. */
    jmp_buf escape;

    char *free_start, *free_end;
    struct Chunk *chunks;
    void *spare[LARGEST_REUSED / GRAIN + 1];

    Map findings, pages, locations, barriers, origin_numbers, touches, register_tags, memory_tags, births, claims;
    u64 last_key, last_finding;
    struct {
        u64 number;
        struct Page *page;
    } recent[RECENT_PAGES];
    Origin origins[DEFINED];
    u32 origin_count;
    u64 steps;
    const Site *latest; /* Of those with an effect. */
    const Frame *latest_frame;

    /* What the latest handler, or the operation that is completing, has reached. */
    Range *ranges;
    u64 range_count, range_room;
    Warp *reacher;
    Frame *reacher_frame;
    const u64 *reacher_pc;
    u32 poison; /* The origin of that handler's source, if it is wholly undefined. */
    Deferred *running;
    u32 running_lanes;

    const struct Allocation *allocations[RECENT_ALLOCATIONS];
    u32 allocations_found;
    u64 foreign_page;
    struct Touch *last_touch;

    struct Birth **numbered_births;
    u32 birth_count;
    struct Making *making; /* The instruction whose results are yet to be looked at for NaNs. */
    bool is_making;

    struct Team *team; /* If the launch may have to be undone. */
    struct {
        u64 start;
        struct Claims *claims;
    } recent_claims[RECENT_CLAIMS];
    uint8_t *room_for_marks;

    bool has_global_writes;
    bool is_probing;    /* A handler runs only to show what undefined bits change. */
    const Site *traced; /* Its outputs are yet to be noted. */
};

/* An instruction that some lanes are about to run. */
typedef struct {
    State *s;
    Warp *w;
    Frame *frame;
    const u64 *pc;
    const Site *site;
    const Operand *operands;
    u32 lanes, active;
} Step;

static inline WarpState *state_of(const Warp *w) { return w->watched; }
static inline const Site *site_at(const State *s, const u64 *pc) { return s->sites + pc[-1]; }
static inline u32 number_of(const State *s, const Site *site) { return (u32)(site - s->sites); }
static inline char *register_of(const Step *step, const Operand *o) {
    return (char *)step->frame + FRAME_HEADER_BYTES + o->at;
}
static inline u64 all_bits(u32 bits) { return ~0ull >> (64 - bits); }

static inline bool may_be_undefined(const Step *step) { return step->w->is_eventful || !(step->site->flags & IS_SURE); }

static inline u32 truth_of(const Step *step, const Operand *o) {
    return *(u32 *)register_of(step, o) ^ -(u32)(o->kind == OPERAND_NEGATED);
}

static inline u64 value_of(const Step *step, const Operand *o, u32 lane) {
    if (o->kind == OPERAND_UNKNOWN) return 0;
    if (o->kind > OPERAND_NEGATED) {
        u64 base = o->kind == OPERAND_SHARED  ? step->w->block->spaces[SPACE_SHARED].start
                   : o->kind == OPERAND_LOCAL ? step->frame->locals
                                              : 0;
        return step->pc[1 + o->at] + base;
    }
    const char *lanes = register_of(step, o);
    switch (o->bits) {
    case 1:
        return *(u32 *)lanes >> lane & 1;
    case 8:
        return ((uint8_t *)lanes)[lane];
    case 16:
        return ((uint16_t *)lanes)[lane];
    case 32:
        return ((u32 *)lanes)[lane];
    default:
        return ((u64 *)lanes)[lane];
    }
}

static inline Step step_at(Warp *w, Frame *frame, const u64 *pc, u32 lanes) {
    State *s = state_of(w)->state;
    const Site *site = site_at(s, pc);
    return (Step){s, w, frame, pc, site, s->operands + site->operands, lanes, lanes};
}

static inline Party party_of(const Warp *w, const Site *site, u32 lane, u32 act) {
    return (Party){number_of(state_of(w)->state, site), state_of(w)->block->number, w->index * LANES + lane, act};
}

/* The host addresses of a plain access, and which lanes have which space. */
typedef struct {
    char *hosts[LANES];
    u32 global, shared, local;
    u64 lowest, span; /* Of all their bytes, if they are in one region. Otherwise the span is 0. */
} Targets;

enum { HALF = LANES / 2, LOW_HALF = (1 << HALF) - 1 };

/* events.c */
State *open_state(Launch *launch, struct Watch *watch); /* NULL if the host has no memory. */
void close_state(struct Watch *watch);
u32 lanes_in_runs(const Targets *targets, u32 size);

/* findings.c */
Place place_of(const Warp *w, const char *host);
bool has_race(const State *s, u32 reason, u32 site, u32 other_site);
bool count_repeat(State *s, u32 kind, u32 reason, u32 site, u32 other_site);
void report(State *s, u32 kind, u32 reason, Party found, Party other, Place place);
void add_finding(State *s, Finding finding);
static inline Finding *last_finding(const State *s) { return &s->watch->findings[s->last_finding]; }

/* clocks.c. Each function borrows its arguments, and returns a clock that the caller must drop. */
enum { PLANE_ORDERED, PLANE_VOLATILE, PLANE_RELAXED, PLANE_PROXY };
Clock *hold(Clock *clock);
void drop(State *s, Clock *clock);
Clock *joined(State *s, Clock *a, Clock *b);
Clock *advanced(State *s, Clock *clock, u32 warp, u32 block_time, u32 warp_time, u32 lanes, u32 time);
Clock *moved(State *s, Clock *clock, u32 from_plane, u32 to_plane);
u32 known_lanes(const State *s, const Clock *clock, u32 plane, u32 warp, u32 time);
bool knows_of_block(const State *s, const Clock *clock, u32 warp);
void absorb(State *s, Clock **into, Clock *clock); /* This one takes `clock` over. */

/* A warp's id is its unit << 5 | its index. Each block has two units: its threads, and its asynchronous agents. */
enum { UNIT_SHIFT = 5, BLOCK_SHIFT = 6, AGENTS = 1 << UNIT_SHIFT };

/* The last warp of agents has one for each warp's bulk stores that have only been read. The first is the tensor cores'.
 */
enum { PIPELINE_AGENT = 0, STORING_AGENTS = AGENTS | (AGENTS - 1) };

/* ordering.c */
typedef struct {
    u32 warp, block_time, warp_time, own_time;
    Clock *const *clocks; /* For each lane, or NULL. */
    u32 clock_stride;
} View;

View view_of(const Warp *w);
u32 tick(const Warp *w);
Clock *knowledge_of(const Warp *w, u32 lanes);
Clock *released_by(const Warp *w, const Site *site, u32 lanes, u32 scope);
void acquire(const Warp *w, const Site *site, u32 lanes, u32 scope, Clock *clock);
void learn(const Warp *w, u32 lanes, Clock *clock);
void pool_knowledge(const Warp *w, u32 lanes);
void sync_lanes(const Warp *w, u32 lanes);
void order_step(const Step *step);
void order_reads(const Step *step, const Targets *targets);
void order_writes(const Step *step, const Targets *targets);
void order_arrival(const Warp *w, u32 barrier);
void order_opening(Block *block, u32 barrier, u32 waiting_warps);
void order_cluster_opening(Cluster *cluster);
void order_warpgroup(const Warp *w);
void forget_order(Cluster *cluster);

/* races.c */
typedef struct {
    u32 warp, lanes, time;
    u32 site : 19, act : 2, is_repeated : 1, issuer : 10; /* An agent acts for a thread. */
} Epoch;

typedef struct {
    State *s;
    const Warp *w;
    const Site *site;
    View view;
    Epoch epoch;
    bool needs_proxy_fence, is_unchanged;
    const Step *step; /* Of a plain store, whose values tell whether it changes anything. */
    const Targets *targets;
} Access;

Access access_by(const Warp *w, const Site *site, u32 act);
void race_step(const Step *step, const Targets *targets);
void race_range(Access *access, char *host, u32 size, u32 lanes, bool is_shared);
void forget_accesses(State *s, char *host, u64 size);
void settle_reads(Block *block, bool are_ordered);
void note_product(const Step *step);
void check_products(const Step *step);

/* written.c: for each byte of the host, NEVER_WRITTEN, PARTLY_WRITTEN, DEFINED or an origin. */
enum { MARKED_PAGE = 4096, MARKS_BYTES = 2 * MARKED_PAGE };
extern const uint8_t untouched[MARKED_PAGE]; /* The marks of each page that was never written. */
void lock_marks(void);
void unlock_marks(void);
const uint8_t *marks_at(const char *host); /* To the end of its page. NULL if all of that is defined. */
bool set_marks(char *host, u64 size, uint8_t mark);
uint8_t undefined_bits(const char *host);
bool set_undefined_bits(char *host, uint8_t bits); /* Some, but not all. */
bool copy_marks(char *to, const char *from, u64 size);
void restore_marks(char *host, const uint8_t *saved_page, u32 size); /* Within one page. */
void on_released(char *host, u64 size);

/* values.c */
Shadow *open_shadows(State *s, Frame *frame, const Site *site);
static inline Shadow *shadows_of(const Step *step) {
    return step->frame->watched ?: open_shadows(step->s, step->frame, step->site);
}
void reset_shadows(State *s, Frame *frame);
void follow_values(const Step *step);
void follow_access(const Step *step, const Targets *targets);
void follow_exchange(const Step *step, const u32 *sources, u32 served);
void follow_ranges(const Step *step, const Range *ranges, u64 count, u32 poison);

/* reaches.c */
void settle_ranges(State *s);
void on_reached(Warp *w, u64 *pc, u32 lanes, char *host, u32 size, u32 writes);
void on_reached_cells(Warp *w, u64 *pc, u32 lanes, char *host, u32 rows, u32 columns, u32 writes);
void on_issue(Deferred *deferred);
void on_completing(Deferred *deferred, u32 lanes);
void on_deferred_free(Deferred *deferred);
Clock *end_completion(State *s, uint16_t *agents);

/* mbarriers.c */
void on_reached_barrier(Warp *w, u64 *pc, u32 lanes, char *host);
void on_signalled(Warp *w, u64 *pc, u32 lanes, char *host, u32 ends_phase);
void on_awaited(Warp *w, u64 *pc, u32 lanes, char *host);
void note_overwrites(const Step *step, const Targets *targets);

/* misuse.c */
void check_members(const Step *step);
void check_arrival(const Warp *w, u32 barrier);
void check_opening(Block *block, u32 barrier, u32 waiting_warps);
void check_store(const Step *step);
void check_exit(const Warp *w, u32 lanes);
void check_end(Cluster *cluster);

/* neighbours.c */
void check_array(const Step *step, const Targets *targets);
void note_plain_reads(const Step *step, const Targets *targets);
void forget_plain_reads(BlockState *block);
void check_refill(const Step *step, const Range *ranges, u64 count);

/* nans.c */
void nans_before(const Step *step);
void nans_before_product(const Step *step);
void nans_after(State *s);
void nans_at_access(const Step *step, const Targets *targets);
void nans_at_exchange(const Step *step, const u32 *sources);
void nans_at_ranges(const Step *step, const Range *ranges, u64 count);
void copy_tags(State *s, const char *to, const char *from, u64 size);

/* pausing.c */
void pause_at(State *s, u32 reason, const Warp *w, u32 site, u32 lanes);
void pause_step(const Step *step);
void pause_at_store(const Step *step, const Targets *targets);
void pause_at_write(const Warp *w, const Site *site, u32 lanes, char *host, u64 size);
void pause_at_start(Cluster *cluster);
void pause_at_exit(const Warp *w, u32 lanes);

/* touches.c */
void touch_range(const Warp *w, const Site *site, const char *host, u64 size, bool writes);
void touch_targets(const Step *step, const Targets *targets);
void touch_constants(const Step *step, const u64 *addresses);
void merge_touches(State *s, const struct Watch *other);

/* team.c. Blind updates of the same bytes do not clash. */
enum { CLAIM_READ, CLAIM_WRITE, CLAIM_UPDATE, CLAIM_KINDS };
bool open_team(State *s);
State *member_state(const State *leader, u32 index);
void close_team(struct Team *team);
void claim(State *s, const char *host, u64 size, u32 kind); /* Before the access. */
void claim_targets(const Step *step, const Targets *targets);

/* insight.c */
void trace_step(const Step *step);
void count_step(const Step *step);
void count_request(State *s, const Site *site, const Targets *targets, u32 size);
