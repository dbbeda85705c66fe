/* One host thread's share of a launch: which clusters it holds, and when it can do no more with them.
 *
 * All of that goes by counts of instructions, which are the same in both tiers, and never by time. */
#include <sched.h>
#include <time.h>

#include "crew.h"

enum {
    /* Blocks' turns in rounds in which every block spun, before more are let in. */
    FIRST_STALLED_TURNS = 256,
    /* Rounds of spinning in which every path of a warp has surely had a turn. */
    FEWEST_IDLE_ROUNDS = 128,
    /* A spin is charged far more instructions than it runs, so it is allowed more. */
    SPIN_ALLOWANCE = 4,
    LARGEST_BATCH = 16,
    /* Clusters that take turns in a shuffled schedule. */
    SHUFFLED_CLUSTERS = 16,
    REST_NS = 50000,
};

/* Clusters start in order, so one that waits for an earlier one always gets its answer. */
static bool claim(Worker *worker) {
    Launch *launch = worker->launch;
    if (worker->next < worker->end) return true;
    u64 claimed = __atomic_load_n(&launch->next_cluster, __ATOMIC_RELAXED);
    if (claimed >= launch->clusters) return false;
    u64 batch = (launch->clusters - claimed) / (32 * launch->threads) + 1;
    if (batch > LARGEST_BATCH) batch = LARGEST_BATCH;
    claimed = __atomic_fetch_add(&launch->next_cluster, batch, __ATOMIC_RELAXED);
    if (claimed >= launch->clusters) return false;
    worker->next = claimed;
    worker->end = claimed + batch < launch->clusters ? claimed + batch : launch->clusters;
    return true;
}

/* Takes a cluster that has not started off the launch, and gives the id of its first block. */
EXPORTED u32 ptxlab_cancel_cluster(Warp *w, u32 *ctaid) {
    Worker *worker = w->block->cluster->worker;
    if (!claim(worker)) return 0;
    place_cluster(worker->launch, worker->next++, ctaid);
    __atomic_fetch_add(&worker->launch->finished_blocks, w->block->cluster->size, __ATOMIC_RELAXED);
    return 1;
}

/* Most launches have one cluster at a time on each thread, and then share no counter. */
static void count_resident(Worker *worker, s32 change) {
    u32 after = worker->resident + (u32)change;
    if (worker->resident && after)
        __atomic_fetch_add(&worker->launch->resident, (u64)(int64_t)change, __ATOMIC_RELAXED);
    __atomic_store_n(&worker->resident, after, __ATOMIC_RELAXED);
}

static bool admit(Worker *worker) {
    if (!claim(worker)) return false;
    Cluster *cluster = worker->spare ? worker->spare : cluster_new(worker->launch, worker);
    if (!cluster) {
        publish(worker->launch, &(Fault){.kind = FAULT_HOST_MEMORY});
        return false;
    }
    worker->spare = cluster->next;
    Cluster **last = &worker->running;
    while (*last) last = &(*last)->next;
    *last = cluster;
    cluster->next = NULL;
    count_resident(worker, (s32)cluster->size);
    worker->idle_in = 0;
    cluster_start(cluster, worker->next++);
    return true;
}

/* As many as the GPU holds at once: a kernel that needs more hangs there too. */
static bool has_room(const Worker *worker) {
    Launch *launch = worker->launch;
    u32 size = cluster_size(launch);
    u64 firsts = 0;
    for (u32 i = 0; i < launch->threads; i++)
        firsts += __atomic_load_n(&launch->crew->workers[i].resident, __ATOMIC_RELAXED) ? size : 0;
    return firsts + __atomic_load_n(&launch->resident, __ATOMIC_RELAXED) + size <= launch->room;
}

/* Once every worker has stopped. */
bool is_crowded(const Launch *launch) {
    const Worker *workers = launch->crew->workers;
    bool are_some_left = launch->next_cluster < launch->clusters;
    for (const Worker *worker = workers; worker < workers + launch->threads; worker++) {
        are_some_left |= worker->next < worker->end;
        for (const Cluster *cluster = worker->running; cluster; cluster = cluster->next)
            if (!cluster->stalled_rounds && cluster->effort >= launch->patience) return false;
    }
    return are_some_left && !has_room(workers);
}

static void admit_up_to(Worker *worker, u32 blocks) {
    while (worker->resident < blocks && has_room(worker) && admit(worker)) continue;
}

/* What this worker has done may end the spins of others, so they start their counts again. */
static void note_progress(Worker *worker) {
    struct Crew *crew = worker->launch->crew;
    if (!__atomic_load_n(&crew->has_idlers, __ATOMIC_RELAXED)) return;
    pthread_mutex_lock(&crew->lock);
    begin_epoch(crew);
    pthread_mutex_unlock(&crew->lock);
}

/* After a round in which clusters only spun, if any ran. The worker rests once that has gone on for long enough. */
static void note_idleness(Worker *worker, u64 work, bool are_all_tired) {
    struct Crew *crew = worker->launch->crew;
    if (worker->idle_in != __atomic_load_n(&crew->epoch, __ATOMIC_RELAXED)) {
        pthread_mutex_lock(&crew->lock);
        __atomic_store_n(&crew->has_idlers, true, __ATOMIC_RELAXED);
        worker->idle_in = crew->epoch;
        pthread_mutex_unlock(&crew->lock);
        worker->idle_rounds = 0;
        worker->idle_work = 0;
    }
    worker->idle_rounds++;
    worker->idle_work += work;
    bool has_spun_enough =
        worker->idle_rounds >= FEWEST_IDLE_ROUNDS && worker->idle_work >= SPIN_ALLOWANCE * worker->launch->patience;
    if (!are_all_tired && !has_spun_enough) return;
    /* A spin on plain loads looks like work, and may be waiting for a block that has not started. */
    if (has_room(worker) && admit(worker)) return;
    if (is_resting(worker)) {
        if (are_all_tired) nanosleep(&(struct timespec){0, REST_NS}, NULL);
        return;
    }
    pthread_mutex_lock(&crew->lock);
    worker->rests_in = worker->idle_in;
    pthread_cond_signal(&crew->changed);
    pthread_mutex_unlock(&crew->lock);
}

static void note_stall(Worker *worker) {
    if (worker->stalled_turns < FIRST_STALLED_TURNS) {
        worker->stalled_turns += worker->resident;
        return;
    }
    /* Growing by a share keeps a barrier across the grid linear in time. */
    u32 before = worker->resident;
    admit_up_to(worker, before + before / 4 + 1);
    if (worker->resident == before) sched_yield();
}

/* Gives each resident cluster a turn, but for those that have used up the launch's patience. Returns the work. */
static u64 run_round(Worker *worker, u64 *finished) {
    Launch *launch = worker->launch;
    bool all_stalled = true, any_stalled = false, any_worked = false, are_all_tired = true;
    u64 work = 0;
    if (launch->random) admit_up_to(worker, SHUFFLED_CLUSTERS * cluster_size(launch));
    Cluster **link = &worker->running;
    while (*link) {
        Cluster *cluster = *link;
        bool is_tired = cluster->effort >= launch->patience;
        are_all_tired &= is_tired;
        if (is_tired || sits_out(launch)) {
            link = &cluster->next;
            continue;
        }
        Round round = {0};
        enum Outcome outcome = cluster_run(cluster, &round);
        if (outcome == FAULTED) return work;
        work += round.work;
        all_stalled &= outcome == STALLED;
        any_stalled |= outcome == STALLED;
        any_worked |= round.has_worked;
        if (outcome != FINISHED) {
            link = &cluster->next;
            continue;
        }
        *link = cluster->next;
        cluster->next = worker->spare;
        worker->spare = cluster;
        count_resident(worker, -(s32)cluster->size);
        *finished += cluster->size * cluster->blocks[0]->count;
    }
    /* A shuffled round shows only some of the spins. */
    if (launch->random ? *finished : !all_stalled)
        worker->stalled_turns = 0;
    else if (any_stalled)
        note_stall(worker);
    if (any_worked)
        note_progress(worker);
    else
        note_idleness(worker, work, are_all_tired);
    return work;
}

/* Runs for a little while. False once this worker has nothing left. */
bool work_briefly(Worker *worker) {
    Launch *launch = worker->launch;
    u64 work = 0, finished = 0;
    bool is_busy;
    do {
        is_busy = !is_stopping(launch) && (worker->running || admit(worker));
        if (is_busy) work += run_round(worker, &finished);
    } while (is_busy && work < SLICE && !is_resting(worker));
    __atomic_fetch_add(&launch->finished_blocks, finished, __ATOMIC_RELAXED);
    return is_busy;
}
