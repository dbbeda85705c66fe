/* Spreads a launch's clusters of blocks over host threads.
 *
 * The calling thread is a worker too, but returns to Python every few milliseconds, which is where Ctrl-C, timeouts
 * and progress are handled. Helpers start only once a launch proves long, and end with it, so a fork finds none. */
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "scheduler.h"

enum {
    TURN_NS = 20000000,
    /* Turns grow to that from this, so that a kernel that is worth fusing is soon found. */
    FIRST_TURN_NS = TURN_NS / 8,
    HELP_AFTER_NS = 200000,
    /* Rounds in which every block spun, before more are let in. */
    FIRST_PATIENCE = 256,
    LATER_PATIENCE = 2,
    /* A spin on plain loads looks like work, so one more also enters after 1, 2, 4... seconds with none finished. */
    STARVATION_NS = 1000000000,
    LARGEST_BATCH = 16,
    /* Clusters that take turns in a shuffled schedule, and about how long a slice of work takes. */
    SHUFFLED_CLUSTERS = 16,
    SLICE_NS = 20000,
    OUTPUT_BACKLOG = 1 << 16,
};

typedef struct {
    Launch *launch;
    pthread_t thread;
    Cluster *running, *spare;
    u64 next, end; /* The batch of clusters that it has claimed. */
    u32 resident, stalled_rounds, starvations;
    u64 progressed_at, worked_ns;
} Worker;

struct Crew {
    pthread_mutex_t lock;
    pthread_cond_t idle;
    u32 helpers, busy_helpers;
    bool hired;
    char *output;
    u64 output_capacity, turn_ns;
    Worker workers[];
};

EXPORTED u64 ptxlab_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (u64)now.tv_sec * 1000000000 + (u64)now.tv_nsec;
}

static bool stopping(Launch *launch) { return __atomic_load_n(&launch->stopping, __ATOMIC_RELAXED); }

void publish(Launch *launch, const Fault *fault) {
    if (!__atomic_exchange_n(&launch->stopping, 1, __ATOMIC_ACQ_REL)) launch->fault = *fault;
}

/* Always false, so that callers can return it. */
bool fail(Warp *w, u32 lane, Fault fault) {
    fault.pc = w->pc;
    trace(&fault, w->frame);
    name_thread(w, lane, &fault);
    publish(w->block->launch, &fault);
    w->ask = ASK_FAULT, w->failed = 1;
    return false;
}

/* A fault that a handler has found. Python puts the two numbers into the text. */
EXPORTED u32 ptxlab_complain(Warp *w, u64 *pc, u32 lane, u32 kind, const char *text, u64 number, u64 other) {
    Fault fault = {.kind = kind, .address = number, .size = other};
    strncpy(fault.text, text, sizeof fault.text - 1);
    return w->pc = pc, fail(w, lane, fault);
}

void print(Launch *launch, const char *text, size_t size) {
    struct Crew *crew = launch->crew;
    pthread_mutex_lock(&crew->lock);
    u64 needed = launch->output_bytes + size;
    char *grown = needed > crew->output_capacity ? realloc(crew->output, 2 * needed) : NULL;
    if (grown) crew->output = grown, crew->output_capacity = 2 * needed;
    if (needed > crew->output_capacity) {
        publish(launch, &(Fault){.kind = FAULT_HOST_MEMORY});
    } else if (size) {
        memcpy(crew->output + launch->output_bytes, text, size);
        __atomic_store_n(&launch->output_bytes, needed, __ATOMIC_RELAXED);
    }
    pthread_mutex_unlock(&crew->lock);
}

/* Moves the first `size` bytes of what was printed. */
EXPORTED void ptxlab_take_output(Launch *launch, char *into, u64 size) {
    struct Crew *crew = launch->crew;
    pthread_mutex_lock(&crew->lock);
    memcpy(into, crew->output, size);
    memmove(crew->output, crew->output + size, launch->output_bytes - size);
    __atomic_fetch_sub(&launch->output_bytes, size, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&crew->lock);
}

static bool is_backlogged(Launch *launch) {
    return __atomic_load_n(&launch->output_bytes, __ATOMIC_RELAXED) > OUTPUT_BACKLOG;
}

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

static bool admit(Worker *worker) {
    if (!claim(worker)) return false;
    Cluster *cluster = worker->spare ? worker->spare : cluster_new(worker->launch, worker);
    if (!cluster) return publish(worker->launch, &(Fault){.kind = FAULT_HOST_MEMORY}), false;
    worker->spare = cluster->next;
    Cluster **last = &worker->running;
    while (*last) last = &(*last)->next;
    *last = cluster, cluster->next = NULL;
    worker->resident += cluster->size;
    cluster_start(cluster, worker->next++);
    return true;
}

/* As many as the GPU holds at once: a kernel that needs more hangs there too. */
static bool has_room(const Worker *worker) {
    const struct Program *program = worker->launch->program;
    u32 per_sm = program->warps_per_sm / worker->launch->warps;
    return worker->resident < program->sms * (per_sm < program->blocks_per_sm ? per_sm : program->blocks_per_sm);
}

/* Gives each resident cluster a turn. */
static void run_round(Worker *worker, u64 *work, u64 *finished) {
    Launch *launch = worker->launch;
    bool all_stalled = true, any_stalled = false;
    while (launch->random && worker->resident < SHUFFLED_CLUSTERS * cluster_size(launch) && has_room(worker) &&
           admit(worker))
        continue;
    for (Cluster **link = &worker->running, *cluster; (cluster = *link);) {
        enum Outcome outcome = sits_out(launch) ? RAN : cluster_run(cluster, work);
        if (outcome == FAULTED) return;
        all_stalled &= outcome == STALLED, any_stalled |= outcome == STALLED;
        if (outcome != FINISHED) {
            link = &cluster->next;
            continue;
        }
        *link = cluster->next;
        cluster->next = worker->spare;
        worker->spare = cluster;
        worker->resident -= cluster->size;
        *finished += cluster->size * cluster->blocks[0]->count;
    }
    /* A shuffled round shows only some of the spins. */
    if (launch->random ? *finished : !all_stalled) {
        worker->stalled_rounds = 0;
    } else if (any_stalled && ++worker->stalled_rounds >= FIRST_PATIENCE) {
        worker->stalled_rounds -= LATER_PATIENCE;
        /* Growing by a share keeps a barrier across the grid linear in time. */
        u32 before = worker->resident;
        while (worker->resident <= before + before / 4 && has_room(worker) && admit(worker)) continue;
        if (worker->resident == before) sched_yield();
    }
}

/* Runs for a little while. False once this worker has nothing left. */
static bool work_briefly(Worker *worker) {
    Launch *launch = worker->launch;
    u64 work = 0, finished = 0;
    bool busy = true;
    while (work < SLICE && (busy = !stopping(launch) && (worker->running || admit(worker))))
        run_round(worker, &work, &finished);
    __atomic_fetch_add(&launch->finished_blocks, finished, __ATOMIC_RELAXED);
    if (!busy) return false;
    u64 now = launch->random ? worker->worked_ns += SLICE_NS : ptxlab_nanoseconds();
    if (finished || !worker->progressed_at) {
        worker->progressed_at = now;
        worker->starvations = 0;
    } else if (now - worker->progressed_at > (u64)STARVATION_NS << worker->starvations && has_room(worker)) {
        worker->starvations++;
        admit(worker);
    }
    return true;
}

static void *help(void *argument) {
    Worker *worker = argument;
    struct Crew *crew = worker->launch->crew;
    while (work_briefly(worker))
        while (is_backlogged(worker->launch) && !stopping(worker->launch))
            nanosleep(&(struct timespec){0, 1000000}, NULL);
    pthread_mutex_lock(&crew->lock);
    crew->busy_helpers--;
    pthread_cond_signal(&crew->idle);
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

/* Helpers inherit the floating-point environment, and leave signals to the caller. */
static void hire(Launch *launch) {
    struct Crew *crew = launch->crew;
    u64 unclaimed = launch->clusters > launch->next_cluster ? launch->clusters - launch->next_cluster : 0;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_mutex_lock(&crew->lock);
    while (crew->helpers + 1 < launch->threads && crew->helpers < unclaimed) {
        Worker *worker = &crew->workers[crew->helpers + 1];
        worker->launch = launch;
        if (pthread_create(&worker->thread, NULL, help, worker)) break;
        crew->helpers++, crew->busy_helpers++;
    }
    pthread_mutex_unlock(&crew->lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    crew->hired = true;
}

static bool helpers_finish_soon(struct Crew *crew) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + TURN_NS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + TURN_NS) % 1000000000;
    pthread_mutex_lock(&crew->lock);
    while (crew->busy_helpers && !pthread_cond_timedwait(&crew->idle, &crew->lock, &until)) continue;
    bool finished = !crew->busy_helpers;
    pthread_mutex_unlock(&crew->lock);
    return finished;
}

static bool take_turn(Launch *launch) {
    struct Crew *crew = launch->crew;
    u64 started = ptxlab_nanoseconds();
    crew->turn_ns = !crew->turn_ns ? FIRST_TURN_NS : crew->turn_ns < TURN_NS ? 2 * crew->turn_ns : TURN_NS;
    while (work_briefly(crew->workers)) {
        u64 elapsed = ptxlab_nanoseconds() - started;
        if (!crew->hired && elapsed > HELP_AFTER_NS) hire(launch);
        if (elapsed > crew->turn_ns || is_backlogged(launch)) return false;
    }
    return !crew->helpers || helpers_finish_soon(crew);
}

/* Stops the launch. If a block was running on the calling thread, `fault` says where. */
EXPORTED void ptxlab_stop(Launch *launch) {
    struct Crew *crew = launch->crew;
    if (!crew) return;
    bool interrupted = !__atomic_exchange_n(&launch->stopping, 1, __ATOMIC_ACQ_REL);
    for (u32 i = 1; i <= crew->helpers; i++) pthread_join(crew->workers[i].thread, NULL);
    for (u32 i = crew->helpers + 1; i--;) {
        Worker *worker = &crew->workers[i];
        for (Cluster *cluster; (cluster = worker->running ? worker->running : worker->spare); cluster_free(cluster)) {
            if (interrupted && worker->running) locate(cluster, &launch->fault);
            *(worker->running ? &worker->running : &worker->spare) = cluster->next;
        }
    }
    crew->helpers = 0;
}

/* Releases a launch, once its output is taken. */
EXPORTED void ptxlab_end(Launch *launch) {
    struct Crew *crew = launch->crew;
    if (!crew) return;
    ptxlab_stop(launch);
    forget_mappings(launch);
    pthread_mutex_destroy(&crew->lock);
    pthread_cond_destroy(&crew->idle);
    free(crew->output);
    free(crew);
    launch->crew = NULL;
}

/* Starts or continues a launch. True once it is over; it is then released too, unless output is waiting. */
EXPORTED bool ptxlab_advance(Launch *launch) {
    if (!launch->crew) {
        launch->crew = calloc(1, sizeof(struct Crew) + launch->threads * sizeof(Worker));
        if (!launch->crew) return publish(launch, &(Fault){.kind = FAULT_HOST_MEMORY}), true;
        pthread_mutex_init(&launch->crew->lock, NULL);
        pthread_cond_init(&launch->crew->idle, NULL);
        launch->crew->workers[0].launch = launch;
    }
    /* Other libraries in the process may have turned on flush-to-zero or another rounding. */
    fenv_t environment;
    fegetenv(&environment);
    fesetenv(FE_DFL_ENV);
    bool over = launch->watch ? on_turn(launch, take_turn) : take_turn(launch);
    fesetenv(&environment);
    if (over && !launch->output_bytes) ptxlab_end(launch);
    return over;
}
