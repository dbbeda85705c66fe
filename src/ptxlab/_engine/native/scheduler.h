/* What the scheduler's files offer each other. None of them knows what an instruction computes. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "state.h"

#define EXPORTED __attribute__((visibility("default")))
#define EACH_LANE(lane, lanes) for (u32 rest_ = (lanes), lane; rest_ && (lane = first(rest_), 1); rest_ &= rest_ - 1)

typedef struct Block Block;
typedef struct Cluster Cluster;
typedef struct Fault Fault;
typedef struct Frame Frame;
typedef struct Launch Launch;
typedef struct Path Path;
typedef struct Warp Warp;

#include "events.h"

static inline u32 first(u32 lanes) { return (u32)__builtin_ctz(lanes); }
static inline u64 round_up(u64 value, u64 step) { return (value + step - 1) & -step; }
static inline u32 cluster_size(const Launch *l) {
    return l->cluster_nctaid[0] * l->cluster_nctaid[1] * l->cluster_nctaid[2];
}
static inline char *local_memory(Warp *w, u32 lane) { return w->local + lane * w->local_stride; }

#define EACH_BLOCK(block, cluster)                                                                                     \
    for (Block **at_ = (cluster)->blocks, *block; at_ < (cluster)->blocks + (cluster)->size && (block = *at_); at_++)
#define EACH_WARP(w, block) for (Warp *w = (block)->warps, *end_ = w + (block)->launch->warps; w < end_; w++)

/* SplitMix64's output, with a step that keeps the state odd. */
static inline u32 draw(Launch *launch, u32 choices) {
    launch->random += 2 * 0x9e3779b97f4a7c15;
    u64 bits = launch->random;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    return (u32)((bits ^ bits >> 27) * 0x94d049bb133111eb >> 32) % choices;
}

static inline bool sits_out(Launch *launch) { return launch->random && draw(launch, 2); }

static inline bool can_run(const Warp *w) {
    if (w->point) return !w->arrived;
    for (u32 i = 0; i < w->paths; i++)
        if (!w->path[i].parked_at) return true;
    return false;
}

/* Lanes that can run merge with those that are at the same place already. */
static inline void add_path(Warp *w, Path path) {
    if (!path.lanes) return;
    for (Path *other = w->path; !path.parked_at && other < w->path + w->paths; other++)
        if (other->pc == path.pc && other->frame == path.frame && !other->parked_at) {
            other->lanes |= path.lanes;
            if (path.rank < other->rank) other->rank = path.rank;
            return;
        }
    w->path[w->paths++] = path;
}

/* Where `lanes` go on after the instruction that has asked. */
static inline Path onward(const Warp *w, Frame *frame, u32 lanes) {
    return (Path){.pc = w->next, .frame = frame, .lanes = lanes, .rank = w->rank, .block_rank = w->rank};
}

static inline void follow(Warp *w, const struct Edge *edge, Frame *frame, u32 lanes) {
    add_path(
        w, (Path){.pc = edge->pc, .frame = frame, .lanes = lanes, .rank = edge->rank, .block_rank = edge->block_rank});
}

/* hot.c */
void follow_launch(Block *block, const struct Hot *hot);
bool heat(Warp *w);
void cool_in_place(Warp *w);
bool has_waiting_lanes(Warp *w);
void cool_block(Block *block);
void leave_hot(Warp *w, u32 *lanes);

/* Of a record that a fused function has had its handler run. */
static inline u64 *original(const Warp *w, const u64 *pc) {
    return w->block->hot->records + (pc - w->block->stopping_records);
}

static inline void keep_up(Block *block) {
    const struct Hot *hot = __atomic_load_n(&block->launch->hot, __ATOMIC_ACQUIRE);
    if (hot != block->hot) follow_launch(block, hot);
}

/* launch.c */
bool fail(Warp *w, u32 lane, Fault fault);
void publish(Launch *launch, const Fault *fault);
void print(Launch *launch, const char *text, size_t size);

/* cluster.c */
typedef struct {
    u64 work;   /* Roughly, the instructions run. A spin is charged a whole turn. */
    u64 effort; /* The same, with a spin charged about what it ran. */
    bool has_run, has_stalled;
    bool has_progressed; /* Some warp did more than to test an mbarrier in vain. */
    bool has_worked;     /* Or to read again what it had read from memory. */
} Round;
enum Outcome { RAN, STALLED, FINISHED, FAULTED };
Cluster *cluster_new(Launch *launch, void *worker);
void place_cluster(const Launch *launch, u64 index, u32 *ctaid);
void cluster_start(Cluster *cluster, u64 index);
enum Outcome cluster_run(Cluster *cluster, Round *round);
void open_cluster_barrier(Cluster *cluster);
void locate(Cluster *cluster, Fault *place);
void report_deadlock(Cluster *cluster);
void cluster_free(Cluster *cluster);

/* block.c */
Block *block_new(Cluster *cluster, u32 rank);
void block_start(Block *block, const u32 *corner, u32 number);
void name_thread(const Warp *w, u32 lane, Fault *fault);
void block_free(Block *block);

/* deferred.c */
EXPORTED u32 ptxlab_wait_for_all(Warp *w, u32 which, u32 lanes);
void complete_everything(Cluster *cluster);
void complete_at_random(Cluster *cluster);
void discard(struct Queue *queue);

/* warp.c */
void run_handlers(Warp *w, u64 *pc, Frame *frame, u32 lanes);
bool block_run(Block *block, Round *round);

/* waiting.c */
bool park(Warp *w, Frame *frame);
void open_if_full(Block *block, struct Barrier *barrier);
void settle(Warp *w);
void release(Warp *w, u32 lanes);
void list_waiters(Warp *w, Fault *fault);

/* calls.c */
Frame *frame_new(u64 register_bytes);
void frame_free(Warp *w, Frame *frame);
void trace(Fault *fault, const Frame *frame);
bool reserve_stack(Warp *w, u64 bytes);
bool call(Warp *w, Frame *caller);
void return_from(Warp *w, Frame *frame, u32 lanes);
void leave_frames(Warp *w, Frame *frame, u32 lanes);

/* memory.c */
EXPORTED char *ptxlab_translate(Warp *w, u64 *pc, u64 address, u32 size, u32 align, u32 space, u32 writes, u32 lane);
bool find_lasting_region(Warp *w, u64 address, u32 named, u32 writes, struct Region *found);
const struct Allocation *search(const struct Allocation *sorted, u64 count, u64 address, u64 size);

/* mappings.c */
bool find_mapping(Launch *launch, u64 address, struct Allocation *found);
void forget_mappings(Launch *launch);

/* builtins.c */
bool run_builtin(Warp *w, u64 builtin, u32 lane, const u64 *arguments, u64 *result);

/* heap.c */
struct HeapBlock {
    u64 start, size;
    bool freed;
};
u64 heap_allocate(struct Heap *heap, u64 size);
bool heap_release(struct Heap *heap, u64 address);
bool heap_find(struct Heap *heap, u64 address, struct HeapBlock *found);
