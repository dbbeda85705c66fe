/* Blocks that start together on one host thread, and so can reach each other's shared memory.
 * In a launch without clusters, each block is a cluster of one. */
#include "scheduler.h"

/* Rounds in which every warp only failed to pass an mbarrier, before that counts as a deadlock. */
enum { FRUITLESS_ROUNDS = 1 << 16, STALLED_ROUNDS = 1 << 10 };

Cluster *cluster_new(Launch *launch, void *worker) {
    Cluster *cluster = calloc(1, sizeof(Cluster));
    if (!cluster) return NULL;
    cluster->launch = launch;
    cluster->worker = worker;
    cluster->size = cluster_size(launch);
    for (u32 rank = 0; rank < cluster->size; rank++) {
        cluster->blocks[rank] = block_new(cluster, rank);
        if (!cluster->blocks[rank]) {
            cluster_free(cluster);
            return NULL;
        }
    }
    return cluster;
}

/* The id of a cluster's first block. */
void place_cluster(const Launch *launch, u64 index, u32 *ctaid) {
    u64 row = index / launch->nclusterid[0];
    ctaid[0] = (u32)(index % launch->nclusterid[0]) * launch->cluster_nctaid[0] * launch->pack[0];
    ctaid[1] = (u32)row % launch->nclusterid[1] * launch->cluster_nctaid[1] * launch->pack[1];
    ctaid[2] = (u32)row / launch->nclusterid[1] * launch->cluster_nctaid[2] * launch->pack[2];
}

void cluster_start(Cluster *cluster, u64 index) {
    const Launch *launch = cluster->launch;
    u32 *corner = cluster->corner;
    /* The next in x needs no division. */
    corner[0] += launch->cluster_nctaid[0] * launch->pack[0];
    if (index != cluster->index + 1 || corner[0] >= launch->nctaid[0]) place_cluster(launch, index, corner);
    cluster->index = index;
    cluster->effort = 0;
    cluster->fruitless_rounds = 0;
    cluster->stalled_rounds = 0;
    cluster->has_arrivals = 0;
    EACH_BLOCK(block, cluster) block_start(block, corner, (u32)index * cluster->size + block->rank);
    EVENT(cluster->launch, cluster_start, cluster, index);
}

/* Once every thread that is left has arrived, lets go those that wait. */
void open_cluster_barrier(Cluster *cluster) {
    EACH_BLOCK(block, cluster)
        EACH_WARP(w, block)
            if (w->live & ~w->cluster_arrived) return;
    cluster->has_arrivals = 0;
    EVENT(cluster->launch, cluster_opening, cluster);
    EACH_BLOCK(block, cluster)
        EACH_WARP(w, block) {
            u32 waiting = 0;
            for (Path *path = w->path; path < w->path + w->paths; path++)
                if (path->parked_at && path->ask == ASK_CLUSTER_WAIT) waiting |= path->lanes;
            w->cluster_arrived = 0;
            if (waiting) release(w, waiting);
        }
}

static enum Outcome finish(Cluster *cluster) {
    EVENT(cluster->launch, cluster_end, cluster);
    if (cluster->deferred_count) complete_everything(cluster);
    EACH_BLOCK(block, cluster)
        if (block->tensor_columns) {
            Fault fault = {.kind = FAULT_TENSOR_LEAK, .size = 32 * (u64)__builtin_popcount(block->tensor_columns)};
            fault.pc = block->tensor_allocated_at;
            memcpy(fault.ctaid, block->ctaid, sizeof fault.ctaid);
            publish(cluster->launch, &fault);
            return FAULTED;
        }
    return FINISHED;
}

/* Gives each warp that can run a turn. */
enum Outcome cluster_run(Cluster *cluster, Round *round) {
    Launch *launch = cluster->launch;
    if (launch->random && cluster->signals.first) complete_at_random(cluster);
    u32 live_warps = 0;
    EACH_BLOCK(block, cluster) {
        keep_up(block);
        if (!block_run(block, round)) return FAULTED;
        live_warps += block->live_warps;
    }
    if (!live_warps) return finish(cluster);
    cluster->effort += round->effort;
    cluster->fruitless_rounds = round->has_progressed ? 0 : cluster->fruitless_rounds + 1;
    if (!round->has_run || cluster->fruitless_rounds > FRUITLESS_ROUNDS) {
        report_deadlock(cluster);
        return FAULTED;
    }
    if (!round->has_stalled) {
        if (!launch->random) cluster->stalled_rounds = 0;
        /* Only the cluster itself can end a wait at an mbarrier, so that is no reason to give way. */
        round->has_worked |= !round->has_progressed && round->effort;
        return RAN;
    }
    /* A thread may also watch memory for what an operation will write. */
    round->has_worked |= cluster->deferred_count != 0;
    if (++cluster->stalled_rounds > STALLED_ROUNDS && cluster->deferred_count) {
        complete_everything(cluster);
        cluster->stalled_rounds = 0;
    }
    return STALLED;
}

/* Some thread of an unfinished cluster, by preference one that is running. */
void locate(Cluster *cluster, Fault *place) {
    EACH_BLOCK(block, cluster) cool_block(block);
    EACH_BLOCK(block, cluster)
        EACH_WARP(w, block)
            for (Path *path = w->path; path < w->path + w->paths; path++) {
                place->pc = path->parked_at ? path->parked_at : path->pc;
                trace(place, path->frame);
                name_thread(w, first(path->lanes), place);
                if (!path->parked_at) return;
            }
}

void report_deadlock(Cluster *cluster) {
    Fault fault = {.kind = FAULT_DEADLOCK};
    EACH_BLOCK(block, cluster) cool_block(block);
    EACH_BLOCK(block, cluster)
        EACH_WARP(w, block) list_waiters(w, &fault);
    fault.pc = fault.waiter[0].pc;
    fault.thread = fault.waiter[0].warp * LANES + first(fault.waiter[0].lanes);
    memcpy(fault.ctaid, cluster->blocks[fault.waiter[0].rank]->ctaid, sizeof fault.ctaid);
    publish(cluster->launch, &fault);
    Warp *w = &cluster->blocks[fault.waiter[0].rank]->warps[fault.waiter[0].warp];
    EVENT(w, failed, w, fault.thread % LANES);
}

void cluster_free(Cluster *cluster) {
    discard(&cluster->signals);
    EVENT(cluster->launch, cluster_free, cluster);
    EACH_BLOCK(block, cluster) block_free(block);
    free(cluster);
}
