/* All that passes between the engine and whoever watches a launch.
 *
 * The scheduler is a library of its own, which links to no tool. A watched launch carries a listener.
 * The `watched` member of a launch, cluster, block, warp, frame or deferred operation is the listener's to
 * fill and to free: the scheduler only starts it as NULL.
 *
 * The generator reads the layout of `Listener` from here, as it does those of state.h. */
#pragma once

struct Listener {
    /* It must call `take_turn` and return what that does, which is true once the launch is over. */
    bool (*turn)(Launch *launch, bool take_turn(Launch *));
    /* On each further host thread, counted from 1. It must call `work`, which ends with the caller's turn. */
    void (*help)(Launch *launch, u32 index, void work(void *), void *worker);

    void (*cluster_start)(Cluster *cluster, u64 index);
    void (*cluster_end)(Cluster *cluster); /* Before what is left completes. */
    void (*cluster_free)(Cluster *cluster);
    void (*frame_free)(Frame *frame);

    void (*request)(Warp *w);          /* A handler has returned. */
    void (*failed)(Warp *w, u32 lane); /* The launch has its fault, and nothing has been freed. */
    void (*exit)(Warp *w, u32 lanes);
    void (*meeting)(Warp *w, u32 lanes); /* They are still parked. */
    void (*arrival)(Warp *w, u32 barrier, bool waits);
    void (*opening)(Block *block, u32 barrier, u32 waiting_warps);
    void (*cluster_opening)(Cluster *cluster);
    void (*warpgroup_done)(Warp *w);

    void (*issue)(struct Deferred *deferred);
    void (*completing)(struct Deferred *deferred, u32 lanes);
    void (*completed)(struct Deferred *deferred);
    void (*deferred_free)(struct Deferred *deferred);

    /* Of host memory. */
    void (*fresh)(Launch *launch, char *host, u64 size);
    void (*allocated)(Launch *launch, char *host, u64 size);
    void (*copied)(Launch *launch, char *to, const char *from, u64 size);
    void (*written)(Launch *launch, char *host, u64 size);
    void (*released)(char *host, u64 size); /* Of a heap, this comes after its launches. */

    /* Before each watched instruction, from a record whose field is the number of its site. With 0, the warp returns
     * to the scheduler instead. */
    u32 (*step)(Warp *w, u64 *own_record, u32 lanes);

    /* From handlers. `Warp` in _isa/warp.py describes them. */
    void (*reached)(Warp *w, u64 *pc, u32 lanes, char *host, u32 size, u32 writes);
    void (*reached_cells)(Warp *w, u64 *pc, u32 lanes, char *host, u32 rows, u32 columns, u32 writes);
    void (*reached_barrier)(Warp *w, u64 *pc, u32 lanes, char *host);
    void (*signalled)(Warp *w, u64 *pc, u32 lanes, char *host, u32 ends_phase);
    void (*awaited)(Warp *w, u64 *pc, u32 lanes, char *host);
    void (*took)(Warp *w, u64 *pc, u32 lanes, Frame *frame, const u32 *sources, u32 served);
};

/* What a listener may ask in return. It gets the address of `ptxlab_services` from Python. */
struct Services {
    void (*publish)(Launch *launch, const Fault *fault);
    void (*run_handlers)(Warp *w, u64 *pc, Frame *frame, u32 lanes);
    char *(*translate)(Warp *w, u64 *pc, u64 address, u32 size, u32 align, u32 space, u32 writes, u32 lane);
};

/* Of a launch, a warp or a heap. It costs one test if nobody watches. */
#define EVENT(holder, name, ...)                                                                                       \
    (__builtin_expect((holder)->listener != NULL, 0) ? (holder)->listener->name(__VA_ARGS__) : (void)0)
