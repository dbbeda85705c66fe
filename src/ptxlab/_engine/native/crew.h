/* The host threads of a launch, as launch.c and worker.c share them. */
#pragma once
#include <pthread.h>

#include "scheduler.h"

typedef struct {
    Launch *launch;
    pthread_t thread;
    Cluster *running, *spare;
    u64 next, end; /* The batch of clusters that it has claimed. */
    u32 resident, stalled_turns;
    u64 idle_rounds, idle_work; /* Counted within the epoch `idle_in`. */
    u64 idle_in, rests_in;
    bool is_at_work; /* A helper whose thread has yet to return. */
} Worker;

struct Crew {
    pthread_mutex_t lock;
    pthread_cond_t changed; /* A helper has returned, or begun to rest. */
    u32 helpers;            /* Threads to join. */
    bool has_hired, is_pausing;
    /* An epoch ends when one worker gets something done while any is idle. It counts from 1. */
    u64 epoch;
    bool has_idlers;
    char *output;
    u64 output_capacity, turn_ns;
    Worker workers[]; /* The first is the calling thread. */
};

static inline bool is_stopping(Launch *launch) { return __atomic_load_n(&launch->stopping, __ATOMIC_RELAXED); }

/* Whether its clusters can get no further unless someone else does something. */
static inline bool is_resting(const Worker *worker) {
    return worker->rests_in == __atomic_load_n(&worker->launch->crew->epoch, __ATOMIC_RELAXED);
}

static inline void begin_epoch(struct Crew *crew) {
    __atomic_store_n(&crew->has_idlers, false, __ATOMIC_RELAXED);
    __atomic_fetch_add(&crew->epoch, 1, __ATOMIC_RELAXED);
}

bool work_briefly(Worker *worker);
bool is_crowded(const Launch *launch);
