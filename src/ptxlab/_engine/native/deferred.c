/* Operations that complete later than they issue. Each is a routine and its arguments.
 *
 * One completes as late as it may: when its own group or mbarrier is waited for, or else when its cluster ends. */
#include "scheduler.h"

/* Beyond this many in a cluster, older ones complete by themselves, as a GPU's queues are finite too. */
enum { MOST_DEFERRED = 1 << 14, COMPLETION_COST = 16 };

typedef struct Deferred Deferred;
typedef struct Queue Queue;
typedef void Routine(Warp *w, u64 *pc, u32 lanes, char *arguments);

static Deferred *take(Queue *queue, Deferred *before) {
    Deferred **link = before ? &before->next : &queue->first;
    Deferred *taken = *link;
    *link = taken->next;
    if (queue->last == taken) queue->last = before;
    taken->warp->block->cluster->deferred_count--;
    return taken;
}

static void dispose(Deferred *deferred) {
    EVENT(deferred->warp, deferred_free, deferred);
    free(deferred);
}

/* The warp that issued it may be anywhere by now. A fault stops the launch at the end of this round. */
static void run(Deferred *deferred, u32 lanes) {
    Warp *w = deferred->warp;
    if (w->failed) return;
    Frame *frame = w->frame;
    w->frame = w->root;
    w->completing++;
    EVENT(w, completing, deferred, lanes);
    ((Routine *)deferred->routine)(w, deferred->pc, lanes, (char *)(deferred + 1));
    EVENT(w, completed, deferred);
    w->frame = frame;
    w->completing--;
}

/* For `lanes`, completes those issued before `serial` that are in groups older than the `newest`, if that is given. */
static void complete_grouped(Warp *w, u32 which, u32 lanes, u64 serial, const u32 *newest) {
    Queue *queue = &w->queues[which];
    for (Deferred *before = NULL, *each = queue->first, *next; each && each->serial < serial; each = next) {
        u32 due = each->lanes & lanes;
        u32 recent = 0;
        for (u32 lane = 0; newest && lane < LANES; lane++)
            recent |= (u32)(w->groups[which * LANES + lane] - each->groups[lane] <= *newest) << lane;
        due &= ~recent;
        if (due && which == QUEUE_PRODUCTS) due = each->lanes;
        if (due) {
            run(each, due);
            w->budget -= COMPLETION_COST;
            if (which == QUEUE_PRODUCTS) w->products++;
        }
        next = each->next;
        each->lanes &= ~due;
        if (each->lanes)
            before = each;
        else
            dispose(take(queue, before));
    }
}

EXPORTED u32 ptxlab_wait_for_groups(Warp *w, u32 which, u32 lanes, u32 newest) {
    complete_grouped(w, which, lanes, ~0ull, &newest);
    return 0;
}

EXPORTED u32 ptxlab_wait_for_all(Warp *w, u32 which, u32 lanes) {
    complete_grouped(w, which, lanes, ~0ull, NULL);
    return 0;
}

/* On a GPU the four warps read B together, so compilers let one thread tell others that a product is over. */
EXPORTED u32 ptxlab_is_ahead_of_warpgroup(Warp *w) {
    Warp *group = w - w->index % 4;
    for (Warp *other = group; w->products && other < group + 4; other++)
        if (other->live && (s32)(w->products - other->products) > 0) return 1;
    if (w->products) EVENT(w, warpgroup_done, w);
    return 0;
}

/* Completes a signal, after all that it follows. */
static void complete_signal(Cluster *cluster, Deferred *signal) {
    if (signal->queue == QUEUE_AFTER_COPIES)
        complete_grouped(signal->warp, QUEUE_COPIES, signal->lanes, signal->serial, NULL);
    for (Deferred *before = NULL, *each = cluster->signals.first, *next;; each = next) {
        bool is_last = each == signal;
        bool is_due = signal->queue == QUEUE_PIPELINE && each->queue == QUEUE_PIPELINE &&
                      each->warp->block == signal->warp->block;
        next = each->next;
        if (is_last || is_due) {
            run(take(&cluster->signals, before), each->lanes);
            dispose(each);
        } else {
            before = each;
        }
        if (is_last) return;
    }
}

/* Completes the oldest that signals the mbarrier at this offset, in any block; or in a shuffled schedule any of them.
 * Returns whether there was one. */
EXPORTED u32 ptxlab_complete_next(Warp *w, u32 offset) {
    Cluster *cluster = w->block->cluster;
    Deferred *chosen = NULL;
    for (Deferred *each = cluster->signals.first; each; each = each->next) {
        if (each->signal != offset) continue;
        chosen = each;
        if (!sits_out(cluster->launch)) break;
    }
    if (!chosen) return 0;
    complete_signal(cluster, chosen);
    w->progressed = 1;
    return 1;
}

/* Now and then, one of the oldest few that signal an mbarrier. */
void complete_at_random(Cluster *cluster) {
    Deferred *chosen = cluster->signals.first;
    for (u32 skipped = draw(cluster->launch, 16); chosen && skipped; skipped--) chosen = chosen->next;
    if (chosen) complete_signal(cluster, chosen);
}

void complete_everything(Cluster *cluster) {
    for (u32 rank = 0; rank < cluster->size; rank++)
        for (u32 i = 0; i < cluster->launch->warps; i++)
            for (u32 which = 0; which < GROUPED_QUEUES; which++)
                ptxlab_wait_for_all(&cluster->blocks[rank]->warps[i], which, ~0u);
    while (cluster->signals.first) complete_signal(cluster, cluster->signals.first);
}

/* Returns the place for the routine's arguments, or NULL after a fault. */
EXPORTED char *ptxlab_defer(Warp *w, u64 *pc, void *routine, u32 which, u32 lanes, u32 signal, u32 bytes) {
    Cluster *cluster = w->block->cluster;
    if (cluster->deferred_count >= MOST_DEFERRED) complete_everything(cluster);
    Deferred *deferred = malloc(sizeof(Deferred) + bytes);
    if (!deferred) {
        w->pc = pc;
        fail(w, first(lanes), (Fault){.kind = FAULT_HOST_MEMORY});
        return NULL;
    }
    deferred->next = NULL;
    deferred->watched = NULL;
    deferred->warp = w;
    deferred->pc = pc;
    deferred->routine = routine;
    deferred->serial = cluster->serial++;
    deferred->queue = which;
    deferred->lanes = lanes;
    deferred->signal = signal;
    if (which < GROUPED_QUEUES) memcpy(deferred->groups, &w->groups[which * LANES], sizeof deferred->groups);
    Queue *queue = which < GROUPED_QUEUES ? &w->queues[which] : &cluster->signals;
    if (queue->last)
        queue->last->next = deferred;
    else
        queue->first = deferred;
    queue->last = deferred;
    cluster->deferred_count++;
    w->budget -= COMPLETION_COST;
    EVENT(w, issue, deferred);
    return (char *)(deferred + 1);
}

void discard(Queue *queue) {
    while (queue->first) {
        Deferred *each = queue->first;
        queue->first = each->next;
        dispose(each);
    }
}
