/* What the watcher's C shares with Python. It keeps to the subset of C that `state.h` does. */
#pragma once
#include "../../_engine/native/state.h"

enum {
    WATCH_RACE = 1,
    WATCH_INIT = 2,
    WATCH_SYNC = 4,
    WATCH_TRACE = 8,
    WATCH_PROFILE = 16,
    WATCH_SHUFFLE = 32,
    WATCH_TOUCHES = 64,
    WATCH_BOUNDS = 128,
    WATCH_NAN = 256,
    WATCH_DEBUG = 512,
};

/* An epoch has 19 bits for its site. */
enum { MOST_SITES = 524288, MOST_FLIPPED_OPERANDS = 12, SPACE_TENSOR = 7 };

enum { SCOPE_CTA, SCOPE_CLUSTER, SCOPE_GPU, SCOPES };

/* A constant is in the record. LOCAL and SHARED ones count from the frame's locals, and the block's shared memory. */
enum { OPERAND_REGISTER, OPERAND_NEGATED, OPERAND_CONSTANT, OPERAND_LOCAL, OPERAND_SHARED, OPERAND_UNKNOWN };

/* How undefined bits pass from an instruction's sources to its destinations. */
enum {
    FLOW_WHOLE,   /* Any makes all undefined. */
    FLOW_CARRIES, /* Toward higher bits only. */
    FLOW_BITS,    /* As running it with those bits flipped shows. */
    FLOW_ACROSS,  /* Between lanes, so only an operand that is undefined throughout counts. */
    FLOW_CONTROL, /* They steer the thread. */
    FLOW_OWN,     /* Its effect decides, or its handler tells which lanes it reads. */
};

enum {
    EFFECT_NONE,
    EFFECT_LOAD,
    EFFECT_STORE,
    EFFECT_UPDATE,
    EFFECT_REACH, /* Its handler tells what it reaches. */
    EFFECT_PRODUCT,
    EFFECT_BARRIER_INIT,
    EFFECT_FENCE,
    EFFECT_PROXY_FENCE,
    EFFECT_BARRIER,
    EFFECT_BULK_WAIT,
    EFFECT_CLUSTER_ARRIVE,
    EFFECT_CLUSTER_WAIT,
    EFFECT_WARP_BARRIER,
    EFFECT_COLLECTIVE,
    EFFECT_BRANCH,
    EFFECT_GRID_WAIT,
};

/* `Traits` in `_isa/definition.py` describes most of these. */
enum {
    IS_STRONG = 1,
    IS_VOLATILE = 2,
    ACQUIRES = 4,
    RELEASES = 8,
    OBSERVES = 16, /* An access that gives what it reads, as a reduction does not. */
    IS_ALIGNED = 32,
    IS_DEFERRED = 64,
    IS_ASYNC_PROXY = 128,
    REACHES_AGAIN = 256,
    IS_COPY = 512,
    HAS_MEMBERS = 1024,
    OVERWRITES = 2048,
    IS_MOVE = 4096,   /* Its result has the bits of a source, of its own lane or the one that it reads. */
    ADDS_LAST = 8192, /* Its destinations, one by one, take in the sources from `key_source` on. */
    ALLOCATES = 16384,
    STORES_SOURCES = 32768,
    IS_SYSTEM_WIDE = 65536,
    IS_NONCOHERENT = 131072,
    SETS_BITS = 262144,
    CLEARS_BITS = 524288,
    SWAPS_IF_EQUAL = 1048576,
    LACKS_FENCE = 2097152, /* A product, with no `wgmma.fence` since its registers were last written. */
    IS_SURE = 4194304,     /* All its registers are such, so they are defined unless the warp is eventful. */
    IS_BLIND = 8388608,    /* An atomic for the whole GPU, whose result nothing reads. */
};

enum { FORMAT_NONE, FORMAT_F16, FORMAT_BF16, FORMAT_F32, FORMAT_F64, FORMAT_E4M3, FORMAT_E5M2 };

struct Operand {
    u32 shadow; /* A register's place among a frame's shadows. All else has 0, which is always defined. */
    u32 at;     /* A register's offset, or a constant's field. */
    u32 kind;
    u32 bits;
    u32 group;  /* Which of the form's operands it is part of. */
    u32 format; /* If the instruction computes with it as floating-point numbers. */
};

/* One instruction. Its operands are its guard, the parts of its addresses, its sources and its destinations. */
struct Site {
    u32 operands;  /* The index of the first. */
    u32 shadows;   /* Of its function. */
    u32 sure_from; /* The first of them whose register is always written before it is read. */
    u32 used_bytes;
    u32 array_start; /* In shared memory or the frame's locals, the array that its address is derived from. */
    u32 array_bytes; /* Or 0. */
    u32 array_space;
    u32 guards;
    u32 sources; /* From here on, where each part starts or ends among its own operands. */
    u32 destinations;
    u32 end;
    u32 effect;
    u32 flow;
    u32 flags;
    u32 fields;
    u32 scope;
    u32 space;
    u32 size;             /* Of an access. */
    u32 element;          /* The bits of each part of an access, or of a packed result. */
    u32 choosers;         /* Groups from this one on choose among the bits of the others. */
    u32 key_source;       /* The one that comes from another lane, or is a product's addend, or turns its sum on. */
    u32 members;          /* The source that names a collective's lanes. */
    u32 input_format;     /* Of the factors that a product reads from memory. */
    u32 addressing_lanes; /* Those whose addresses are used. */
};

/* UNUSED and ROUNDING start as races, and `harmless.py` tells them apart. */
enum {
    KIND_RACE,
    KIND_INIT,
    KIND_SYNC,
    KIND_BOUNDS,
    KIND_NAN,
    KIND_SAME_VALUE,
    KIND_VOLATILE,
    KIND_UNUSED,
    KIND_ROUNDING,
    KIND_LOCKSTEP,
    KIND_FENCE,
};

enum {
    REASON_UNORDERED,
    REASON_ONE_STORE,  /* Unordered too, and between the values that two lanes have in one store. */
    REASON_UNFINISHED, /* An access came while an asynchronous one was under way. */
    REASON_SCOPE,
    REASON_NO_ACQUIRE,
    REASON_PROXY,
    REASON_IN_FLIGHT,
    REASON_BRANCH,
    REASON_ADDRESS,
    REASON_STORE,
    REASON_DIVERGENT,
    REASON_BYPASSED,
    REASON_COUNTS,
    REASON_NOT_A_MEMBER,
    REASON_MASKS,
    REASON_UNWAITED,
    REASON_OVERWRITTEN,
    REASON_STALE,
    REASON_REINITIALISED,
    REASON_PHASE_SKIPPED,
    REASON_EARLY_RELEASE, /* The other block has released something, but not this. */
    REASON_EARLY_USE,     /* Another thread of this block has acquired it. */
    REASON_NONCOHERENT,
    REASON_NO_PRODUCT_FENCE,
    REASON_REFILL,
    REASON_NEIGHBOUR,
    REASON_NAN,
};

enum {
    ACT_READ,
    ACT_STRONG_READ,
    ACT_STRONG_WRITE,
    ACT_WRITE,
    ACT_OTHER,
    ACT_PARTIAL_READ,
    ACT_UNSET,
    ACT_SHUFFLE,
    ACT_PADDING_READ,
};

struct Party {
    u32 site;
    u32 block; /* Its cluster's index times the cluster's size, plus its rank. */
    u32 thread;
    u32 act;
};

struct Place {
    u64 address;
    u32 space;  /* SPACE_GENERIC if there is none. */
    u32 detail; /* A register's offset, a lane or a mask. */
};

struct Finding {
    u32 kind;
    u32 reason;
    struct Party found; /* Where it came to light. */
    struct Party other;
    struct Place place;
    u64 count;
    u64 *callers[8]; /* Of where it came to light, innermost first. */
    /* Over all repeats. Of a race with a plain load: for each warp of a block, the lanes that loaded.
     * With REASON_ONE_STORE: for each lane, those whose values differed from its own. */
    u32 lanes[32];
};

/* What a finding of a NaN has in the place of its lanes. */
struct Births {
    u64 operands[3];
    u64 infinity_operands[3];
    struct Party infinity;
    u64 *infinity_callers[6];
    u64 has_infinity;
};

enum { LONGEST_PATH = 1048576 };
enum { FILTER_START, FILTER_BLOCK, FILTER_THREAD, FILTER_REGISTER };
enum { STEP_NONE, STEP_THREAD, STEP_ANY };
/* The number of a watched place is added to the last. */
enum { PAUSE_BREAK, PAUSE_STEP, PAUSE_GOAL, PAUSE_START, PAUSE_FAULT, PAUSE_DEADLOCK, PAUSE_FINDING, PAUSE_WRITE };

struct Moment {
    u64 turn;
    s32 budget;
    u32 site;
};

struct Passage {
    struct Moment moment;
    u64 depth;
};

/* A breakpoint is a FILTER_START, and then those that a lane must pass. */
struct Filter {
    u32 site;
    u32 kind;
    u32 at; /* An axis, or a register's offset. */
    u32 bits;
    u64 value;
};

struct Watched {
    u64 start; /* On the host, or in shared memory. */
    u64 size;
    u32 is_shared;
    u32 block;
};

struct Pausing {
    void *pause;
    struct Filter *filters;
    u64 filter_count;
    struct Watched *watched;
    u64 watched_count;
    struct Moment goal;
    u32 stepping;
    u32 is_recording;
    u32 block; /* The thread that is stepped or recorded. */
    u32 warp;
    u32 lanes;
    struct Passage *path;
    u64 path_length;
    const struct Warp *latest_warp;
    struct Moment latest;
    u64 *clusters; /* The address of each that has started. */
    u64 cluster_count;
    u64 findings_seen;
};

struct Counts {
    u64 warps;
    u64 threads;
    u64 divergences;
    u64 global_requests;
    u64 sectors;
    u64 shared_requests;
    u64 conflicts;
};

enum { TOUCHED_PAGE = 4096, TOUCH_WORDS = 64 };
/* A SIGNAL may be there to tell another operation or the host something. EARLY is before `griddepcontrol.wait`. */
enum { TOUCH_WRITE = 1, TOUCH_ATOMIC = 2, TOUCH_SIGNAL = 4, TOUCH_EARLY = 8 };

/* The bytes of a page that were accessed in one way, by the program's addresses. */
struct Touch {
    u64 page;
    u64 kind;
    u64 words[TOUCH_WORDS];
};

struct Watch {
    u32 tools;
    u32 traced_thread;
    u64 traced_block;
    struct Site *sites;
    struct Operand *operands;
    const struct Services *engine;
    void *stop;
    struct Counts *counts; /* For each site. */

    struct Finding *findings;
    u64 finding_count;
    u64 *trace; /* A site << 1 | whether it is active, and its inputs; or ~0, and the outputs of the one before. */
    u64 trace_words;
    struct Pausing *pausing;
    struct Touch *touches;
    u64 touch_count;
    u32 starts_early;
    u32 has_refills; /* The asynchronous proxy may write shared memory, and races are looked for. */
    void *state;
};
