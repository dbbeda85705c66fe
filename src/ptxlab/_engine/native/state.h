/* The state of a launch, shared by the scheduler, the generated handlers and Python.
 *
 * __init__.py reads this file for its layouts and constants, so keep to what it understands: enums, and structs
 * with one plain, pointer or array member per declaration. */
#pragma once
#include <stdint.h>

typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t s32;

enum {
    LANES = 32,
    BARRIERS = 16,
    /* Instructions that a warp runs before the next has its turn. */
    SLICE = 16384,
    SITES = 64,
    SCRATCH_BYTES = 4096,
    FRAME_HEADER_BYTES = 256,
    MAX_CALL_DEPTH = 4096,
    MAX_STACK_BYTES = 524288,
    MAX_WAITERS = 8,
    MAX_CALLERS = 16,
    TEXT_BYTES = 1024,
    /* A generic address in a window is (WINDOW_TAG + space) << 32 | offset. No host gives a program such addresses. */
    WINDOW_TAG = 0xffff8000,
    /* A function's address is FUNCTION_BASE + FUNCTION_STEP * its index in the module. */
    FUNCTION_BASE = 4096,
    FUNCTION_STEP = 16,
    NO_RANK = 0xffffffff,
    MAX_CLUSTER_BLOCKS = 16,
    /* A shared address is its block's rank in the cluster << RANK_SHIFT | offset. */
    RANK_SHIFT = 24,
    TENSOR_MEMORY_BYTES = 262144,
    GROUPED_QUEUES = 4,
    NO_SIGNAL = 0xffffffff,
};

enum { SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL, SPACE_CONST, SPACE_PARAM, SPACE_GENERIC, SPACE_CLUSTER };

/* Where a deferred operation waits. The first are each warp's own, and complete in groups. The others signal an
 * mbarrier: by themselves, after the same lanes' earlier copies, or after all that came before in their block's
 * pipeline. */
enum { QUEUE_COPIES, QUEUE_BULK, QUEUE_PRODUCTS, QUEUE_STORES, QUEUE_SIGNALS, QUEUE_AFTER_COPIES, QUEUE_PIPELINE };

/* Why a handler returned to the scheduler. */
enum {
    ASK_FAULT,
    ASK_BRANCH,
    ASK_INDEXED,
    ASK_CALL,
    ASK_RET,
    ASK_EXIT,
    ASK_TRAP,
    ASK_YIELD,
    ASK_SYNC,
    ASK_ARRIVE,
    ASK_REDUCE,
    ASK_MEET,
    ASK_GATHER,
    ASK_CLUSTER_ARRIVE,
    ASK_CLUSTER_WAIT,
    ASK_NOTHING, /* Only of a Waiter: it tests an mbarrier again and again. */
};

enum {
    FAULT_NONE,
    FAULT_BOUNDS,
    FAULT_ALIGNMENT,
    FAULT_READ_ONLY,
    FAULT_FREE,
    FAULT_STACK,
    FAULT_HOST_MEMORY,
    FAULT_DEADLOCK,
    FAULT_TRAP,
    FAULT_ASSERT,
    FAULT_BARRIER,
    FAULT_INDEX,
    FAULT_CALLEE,
    FAULT_ABSENT_BLOCK,
    FAULT_TENSOR_LEAK,
    /* For these, a handler gives the text. */
    FAULT_MISUSE,
    FAULT_ADDRESS,
    FAULT_UNSUPPORTED,
};

/* Whether a launch may use memory of unknown extent. UNASKED is settled at the first address outside all allocations.
 */
enum { HOST_MEMORY_REFUSED, HOST_MEMORY_UNASKED, HOST_MEMORY_USED };

/* Why a fused function returned. With the last three it has given up on a segment: lanes that must be together are not,
 * a guess was wrong, or an address is outside the region that its instruction remembers. */
enum { HOT_FAULTED, HOT_EXITED, HOT_BARRIER, HOT_PAUSED, HOT_ASKED, HOT_APART, HOT_GUESSED, HOT_MISSED };

enum { BUILTIN_NONE, BUILTIN_VPRINTF, BUILTIN_ASSERT, BUILTIN_MALLOC, BUILTIN_FREE };

/* Where a branch goes. Lanes of lower rank run first, which is what makes them reconverge. */
struct Edge {
    u64 *pc;
    u32 rank;       /* While waiting there. A loop's back edge ranks after the whole loop. */
    u32 block_rank; /* Once running there. */
    u32 cost;       /* Instructions in the block that it leaves. */
    u32 has_split;  /* Some lanes have gone this way while others took the branch. */
};

struct Function {
    u64 *entry;
    u64 shape; /* Equal for equal signatures; 0 if this kernel cannot call it. */
    u64 builtin;
    u64 cost;
    u64 register_bytes;
    u64 local_bytes;
    u64 local_align;
    u64 stack_bytes; /* The least that a call of it takes on a GPU. */
};

struct Copy {
    u64 caller; /* Offsets in the caller's locals and the callee's arguments. */
    u64 callee;
    u64 size;
};

/* Followed by one Copy for each result and then each argument. */
struct CallSite {
    u64 shape;
    u64 results;
    u64 copies;
    u64 bytes;
};

/* One activation of a function, by the lanes that called it together. Registers follow the header. */
struct Frame {
    struct Frame *caller;
    struct CallSite *site;
    u64 *resume;
    void *allocation;
    void *watched; /* Here and below, the listener's own: see events.h. */
    u32 lanes;
    u32 depth;
    u32 resume_rank;
    u32 locals; /* Offsets in local memory. */
    u32 arguments;
    u32 register_bytes;
    u32 stack_bytes; /* With those of its callers. */
    u32 caller_top[LANES];
};

/* Lanes that are at the same place. */
struct Path {
    u64 *pc;
    u64 *parked_at; /* The instruction that they wait in, or NULL if they can run. */
    struct Frame *frame;
    u32 lanes;
    u32 rank; /* As in an Edge. */
    u32 block_rank;
    u32 ask;
    u32 key;     /* The barrier's number, or the collective's form. */
    u32 threads; /* The barrier's count. */
};

/* Addresses from start, for size bytes, are valid and lie at address + delta on the host. */
struct Region {
    u64 start;
    u64 size;
    u64 delta;
};

/* An operation that has yet to complete. The routine's arguments follow it. */
struct Deferred {
    struct Deferred *next;
    struct Warp *warp;
    u64 *pc;
    void *routine;
    void *watched;
    u64 serial;
    u32 queue;
    u32 lanes;
    u32 signal; /* The offset of its mbarrier. */
    u32 groups[LANES];
};

struct Queue {
    struct Deferred *first;
    struct Deferred *last;
};

/* The start of a segment of a fused function. */
struct Point {
    u32 word; /* Of its first record. */
    u32 rank;
    u32 is_whole; /* It counts on all lanes being live. */
    u32 first_compact;
    u32 compacts;
    u32 first_wait;
    u32 waits;
};

/* A register that is not kept as in tier 1. A lane's value is its group's base plus its offset. */
struct Compact {
    u32 offset; /* In the frame. */
    u32 slot;
    u32 bytes;   /* 0 for a predicate. */
    u32 groups;  /* With none, the base is 0. With one for each lane, the bases are in the frame. */
    u32 zeros;   /* Trailing, of each base. */
    u32 nan;     /* If not 0, any f32 NaN stands for these bits. */
    u32 offsets; /* Which row. */
};

/* A slot with the lanes that wait to follow an edge. */
struct Wait {
    u32 slot;
    u32 edge;
};

struct Hot {
    void *run;
    struct Point *points; /* From 1, which is the kernel's start, in the order of their words. */
    struct Compact *compacts;
    struct Wait *waits;
    u64 *offsets;
    u64 *records;
    u64 *stopping_records; /* A copy, in which handlers return where a segment goes on. */
    u64 *losses;           /* By point, the instructions that tier 1 ran since the segment had given up. */
    u32 point_count;
    u32 sites;
    u32 slot_bytes;
    u32 lanes; /* Of a whole warp. */
};

/* What a fused function remembers for an access, or for several that share a check. */
struct Reach {
    u64 origin; /* The lowest address of those accesses may be any of `count` aligned ones from here. */
    u64 count;
    u64 disappointments; /* Times in a row that scattered lanes were not neighbours after all. */
    struct Region region;
};

/* The accesses whose check has failed. */
struct Miss {
    struct Reach *site;
    u64 address; /* Of some lane. */
    u64 span;    /* The bytes from their lowest address to their end. */
    u32 size;
    u32 space;
    u32 writes;
};

struct Warp {
    u32 live;      /* Lanes that have not exited. */
    u32 hot_lanes; /* In a fused function, those that run while others wait. */
    u32 point;     /* Where it is in its block's fused function, or 0 in tier 1. */
    u32 paths;
    s32 budget;  /* Instructions left in this turn, charged at branches. */
    u32 outcome; /* Of the fused function. */
    u32 arrived; /* At a barrier. */
    u32 stalled;
    u64 *blocked_at; /* The last test of an mbarrier that failed in this turn. */
    char *slots;
    struct Frame *root;
    struct Frame *frame; /* Of the path that is running. */

    /* From here to `index`, all is 0 when a block starts. */
    u64 *loss; /* Where to count what tier 1 runs until the warp is hot again. */
    u64 poll;
    u32 polls;
    u32 carry;
    u32 deferred; /* Lanes that spin, and so run last. */
    u32 impatience;
    u32 products;        /* That have completed. */
    u32 cluster_arrived; /* Lanes. */
    s32 heated_at;
    u32 stays_cold; /* For the rest of its turn. */
    u32 has_yielded;
    u32 is_eventful; /* The listener wants to see its calm instructions too. */
    u32 registers;   /* Of each thread, once it has set them. */

    u32 index;
    u32 limit;      /* The lowest rank at which other lanes wait to run in this frame. */
    u32 rank;       /* Of the block that is running. */
    u32 completing; /* Set while a collective that has met writes its results, or a deferred operation runs. */
    u32 votes;      /* For a reducing barrier: each lane's truth. */
    u32 tally;
    struct Block *block;
    char *local; /* Lane i's local memory starts at local + i * local_stride. */
    u64 local_stride;

    /* The request of a handler that returns. */
    u32 ask;
    u32 asking; /* The lanes that ask; the others go on at `next` or `otherwise`. */
    u32 key;
    u32 threads;
    u64 *pc;
    u64 *next;
    void *operand;
    struct Edge *otherwise;

    struct Miss miss;
    u32 failed;
    u32 progressed;   /* Whether this turn did more than to test mbarriers in vain. */
    u64 blocked_bits; /* Of the mbarrier that `blocked_at` tested, and its address. */
    u32 blocked_on;
    u64 frame_bytes;
    const struct Listener *listener; /* Its launch's. */
    void *watched;
    u32 rotation; /* The lane that writes first. */
    u32 tid[96];
    u32 packed[96]; /* What each lane adds to the block's id. */
    u32 stack_top[LANES];
    u32 members[LANES];
    u32 deposit32[LANES];
    u64 deposit64[LANES];
    struct Path path[LANES];
    struct Queue queues[GROUPED_QUEUES];
    u32 groups[128]; /* How many each lane has committed, by queue. */
};

struct Barrier {
    u32 arrived; /* Warps. */
    u32 waiting; /* One bit per warp. */
    u32 passed;  /* Those that have arrived without waiting. */
    u32 threads;
    u32 tally;
};

struct Block {
    struct Launch *launch;
    struct Cluster *cluster;
    struct Warp *warps;
    void *watched;
    struct Hot *hot;
    struct Reach *sites; /* The warps' slots follow. */
    u64 *stopping_records;
    u64 *counts;         /* Of coverage. They are added to the program's when the block is freed. */
    char *tensor_memory; /* Made when it is first allocated from. */
    u64 *tensor_allocated_at;
    u32 tensor_columns; /* A bit for each 32 that are allocated. */
    u32 tensor_relinquished;
    u32 tensor_granted; /* One more than the first column that the other block of its pair has allocated for it. */
    u32 rank;
    u32 cluster_ctaid[3];
    u32 ctaid[3];
    u32 number; /* In the order in which blocks start. */
    u32 count;  /* Of the blocks that it stands for. */
    u32 live_warps;
    u32 used_barriers;
    struct Region spaces[SPACE_GENERIC];
    struct Barrier barriers[BARRIERS];
    /* What each instruction, by a hash of its address, last read and last wrote in global or generic memory. */
    struct Region read[SITES];
    struct Region written[SITES];
    char scratch[SCRATCH_BYTES];
    char gathered[1024];
};

struct Cluster {
    struct Launch *launch;
    struct Cluster *next;
    void *worker;
    void *watched;
    u32 size;
    u32 has_arrivals; /* At its barrier. */
    u32 fruitless_rounds;
    u32 stalled_rounds;
    u64 index; /* Among the launch's, and the id of its first block. */
    u32 corner[3];
    u64 effort; /* Instructions since it started, or since its launch gave way. */
    u64 serial;
    u64 deferred_count;
    struct Queue signals;
    struct Block *blocks[MAX_CLUSTER_BLOCKS];
};

struct Allocation {
    u64 start;
    u64 size;
    u64 writable;
    u64 delta;  /* As in a Region. */
    u64 owners; /* A bit for each device that has it, or 0 if all do. */
};

struct WidenedLoad {
    u64 pc;
    u64 used_bytes; /* A mask. */
};

struct Program {
    void *enter; /* Calls a handler from C. */
    struct Function kernel;
    struct Function *functions;
    u64 function_count;
    struct Heap *heap;
    u32 sms;
    u32 warps_per_sm;
    u32 registers; /* With which each thread starts, or 0 if that is not known. */
    u32 reserved_shared_bytes;
    struct WidenedLoad *widened; /* Sorted. */
    u64 widened_count;
    u64 *counts;
    u64 counters;
};

struct Heap {
    u64 capacity;
    u64 used;
    u64 cursor;
    char *arena;
    void *granules;
    const struct Listener *listener; /* Of a launch that has allocated from it. */
    u32 lock;
};

struct Waiter {
    u64 *pc;
    u64 bits; /* Of the mbarrier. */
    u32 rank;
    u32 warp;
    u32 lanes;
    u32 ask;
    u32 key;
    u32 arrived; /* Threads at a barrier; at a collective, the lanes that it lacks. */
    u32 expected;
};

struct Fault {
    u32 kind;
    u32 space;
    u32 writes;
    u32 thread;
    u32 ctaid[3];
    u32 freed;
    u32 align;
    u64 *pc;
    u64 address; /* Or the number that was wrong. */
    u64 size;
    u64 start;                /* The heap block that is nearest, if the address is in the heap. */
    u64 extent;               /* Its size, or that of the space. */
    u64 *caller[MAX_CALLERS]; /* Within the calls that led to `pc`, innermost first. */
    u32 callers;
    u32 waiters;
    struct Waiter waiter[MAX_WAITERS];
    char text[TEXT_BYTES];
};

struct Launch {
    struct Program *program;
    u32 nctaid[3];
    u32 ntid[3];
    u32 total_smem_size;
    u32 dynamic_smem_size;
    u32 threads;
    u32 warps; /* Of a block. */
    u32 cluster_nctaid[3];
    u32 nclusterid[3];
    u32 is_explicit_cluster;
    u32 pack[3];     /* The box of small blocks that share a warp. */
    struct Hot *hot; /* It may change while the launch runs. */
    u64 workspace;   /* Of a cooperative launch. */
    u64 gridid;
    char *parameters;
    u64 parameter_bytes;
    char *constants;
    u64 constant_bytes;
    struct Allocation *arguments; /* Few, and they may overlap. */
    u64 argument_count;
    struct Allocation *globals; /* Sorted and disjoint. */
    u64 global_count;
    struct Allocation *granted; /* By a driver. Sorted and disjoint. */
    u64 granted_count;
    u64 peers; /* The owners whose memory it may use. */
    u32 host_memory;
    u32 mappings_lock;
    struct Mappings *mappings;
    const struct Listener *listener; /* Or NULL. */
    void *watched;
    u64 turns;  /* That warps have had, if it is watched on one thread. */
    u64 random; /* The state of a shuffled schedule, or 0. */

    u64 blocks;
    u64 clusters;
    u64 next_cluster;
    u64 finished_blocks;
    u64 room;         /* For blocks, on the whole GPU. */
    u64 resident;     /* Not counting the first cluster of each host thread. */
    u64 stack_limit;  /* For recursion, or 0. */
    u64 output_bytes; /* Printed, and not yet taken. */
    u64 patience;     /* The effort after which a cluster lets others run, and at last other operations. */
    u32 has_given_way;
    u32 is_alone;   /* No other host thread runs a kernel, so atomics need no lock. */
    u32 is_crowded; /* It has given way with all its blocks spinning, and no room for the rest. */
    u32 stopping;
    struct Crew *crew;
    struct Fault fault;
};

enum { BRIEF_SUCCEEDED, BRIEF_NULL_ARGUMENT, BRIEF_NEEDS_ATTENTION };

struct Brief {
    struct Launch *launch;
    struct Launch *blank;
    u32 *layout; /* The offset and the size of each parameter. */
    u32 parameters;
    u32 is_over;
};
