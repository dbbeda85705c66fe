/* Spreads a launch's clusters of blocks over host threads.
 *
 * The calling thread is a worker too, but returns to Python every few milliseconds, which is where Ctrl-C, timeouts
 * and progress are handled. Helpers start only once a launch proves long, and end with it, so a fork finds none.
 * Neither has any effect on the order of operations: for that, a launch gives way when all of its workers rest. */
#include <fenv.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "crew.h"

enum {
    TURN_NS = 20000000,
    /* Turns grow to that from this, so that a kernel that is worth fusing is soon found. */
    FIRST_TURN_NS = TURN_NS / 8,
    HELP_AFTER_NS = 200000,
    OUTPUT_BACKLOG = 1 << 16,
};

EXPORTED u64 ptxlab_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (u64)now.tv_sec * 1000000000 + (u64)now.tv_nsec;
}

void publish(Launch *launch, const Fault *fault) {
    if (!__atomic_exchange_n(&launch->stopping, 1, __ATOMIC_ACQ_REL)) launch->fault = *fault;
}

EXPORTED const struct Services ptxlab_services = {publish, run_handlers, ptxlab_translate};

/* Always false, so that callers can return it. */
bool fail(Warp *w, u32 lane, Fault fault) {
    fault.pc = w->pc;
    trace(&fault, w->frame);
    name_thread(w, lane, &fault);
    publish(w->block->launch, &fault);
    EVENT(w, failed, w, lane);
    w->ask = ASK_FAULT;
    w->failed = 1;
    return false;
}

/* A fault that a handler has found. Python puts the two numbers into the text. */
EXPORTED u32 ptxlab_complain(Warp *w, u64 *pc, u32 lane, u32 kind, const char *text, u64 number, u64 other) {
    Fault fault = {.kind = kind, .address = number, .size = other};
    strncpy(fault.text, text, sizeof fault.text - 1);
    w->pc = pc;
    return fail(w, lane, fault);
}

void print(Launch *launch, const char *text, size_t size) {
    struct Crew *crew = launch->crew;
    pthread_mutex_lock(&crew->lock);
    u64 needed = launch->output_bytes + size;
    char *grown = needed > crew->output_capacity ? realloc(crew->output, 2 * needed) : NULL;
    if (grown) {
        crew->output = grown;
        crew->output_capacity = 2 * needed;
    }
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

/* While one thread alone runs kernels in the process, their atomics need no lock. The first that meets it waits for
 * the end of its turn, and nobody is alone after that. */
static u32 turns_in_progress, helpers_at_work;
static bool is_someone_alone, is_memory_shared;

static void leave_solitude(Launch *launch) {
    if (launch->is_alone) __atomic_store_n(&is_someone_alone, false, __ATOMIC_SEQ_CST);
    launch->is_alone = 0;
}

/* With other threads, or with another process. */
EXPORTED void ptxlab_share_memory(void) {
    __atomic_store_n(&is_memory_shared, true, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&is_someone_alone, __ATOMIC_SEQ_CST)) sched_yield();
}

static void begin_turn(Launch *launch) {
    if (__atomic_fetch_add(&turns_in_progress, 1, __ATOMIC_SEQ_CST)) {
        ptxlab_share_memory();
    } else if (!launch->listener) {
        __atomic_store_n(&is_someone_alone, true, __ATOMIC_SEQ_CST);
        launch->is_alone = 1;
        if (__atomic_load_n(&is_memory_shared, __ATOMIC_SEQ_CST) || __atomic_load_n(&helpers_at_work, __ATOMIC_SEQ_CST))
            leave_solitude(launch);
    }
}

static void end_turn(Launch *launch) {
    leave_solitude(launch);
    __atomic_fetch_sub(&turns_in_progress, 1, __ATOMIC_SEQ_CST);
}

static void forget_other_threads(void) { is_someone_alone = false; }

__attribute__((constructor)) static void prepare_for_forks(void) { pthread_atfork(NULL, NULL, forget_other_threads); }

static void work_until_paused(void *argument) {
    Worker *worker = argument;
    Launch *launch = worker->launch;
    struct Crew *crew = launch->crew;
    while (!__atomic_load_n(&crew->is_pausing, __ATOMIC_RELAXED)) {
        if (is_backlogged(launch) && !is_stopping(launch))
            nanosleep(&(struct timespec){0, 1000000}, NULL);
        else if (!work_briefly(worker))
            break;
    }
}

static void *help(void *argument) {
    Worker *worker = argument;
    Launch *launch = worker->launch;
    struct Crew *crew = launch->crew;
    if (launch->listener)
        launch->listener->help(launch, (u32)(worker - crew->workers), work_until_paused, worker);
    else
        work_until_paused(worker);
    pthread_mutex_lock(&crew->lock);
    worker->is_at_work = false;
    pthread_cond_signal(&crew->changed);
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

/* Starts a thread for each worker that has clusters, and for as many others as there are clusters left.
 * Helpers inherit the floating-point environment, and leave signals to the caller. */
static void hire(Launch *launch) {
    struct Crew *crew = launch->crew;
    u64 wanted = launch->clusters > launch->next_cluster ? launch->clusters - launch->next_cluster : 0;
    u32 needed = 0;
    for (u32 i = 1; i < launch->threads; i++)
        if (crew->workers[i].running || crew->workers[i].next < crew->workers[i].end) needed = i;
    if (launch->threads > 1) leave_solitude(launch);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_mutex_lock(&crew->lock);
    while (crew->helpers + 1 < launch->threads && crew->helpers < needed + wanted) {
        Worker *worker = &crew->workers[crew->helpers + 1];
        worker->launch = launch;
        if (pthread_create(&worker->thread, NULL, help, worker)) break;
        __atomic_fetch_add(&helpers_at_work, 1, __ATOMIC_SEQ_CST);
        worker->is_at_work = true;
        crew->helpers++;
    }
    pthread_mutex_unlock(&crew->lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    crew->has_hired = true;
    if (crew->helpers < needed) publish(launch, &(Fault){.kind = FAULT_HOST_MEMORY});
}

static void dismiss(struct Crew *crew) {
    __atomic_store_n(&crew->is_pausing, true, __ATOMIC_RELAXED);
    for (; crew->helpers; crew->helpers--) {
        pthread_join(crew->workers[crew->helpers].thread, NULL);
        __atomic_fetch_sub(&helpers_at_work, 1, __ATOMIC_SEQ_CST);
    }
    crew->is_pausing = false;
}

/* Nothing of the launch runs until it is advanced again. Its clusters then count their instructions afresh. */
static void give_way(Launch *launch) {
    struct Crew *crew = launch->crew;
    dismiss(crew);
    begin_epoch(crew);
    launch->is_crowded = is_crowded(launch);
    for (u32 i = 0; i < launch->threads; i++)
        for (Cluster *cluster = crew->workers[i].running; cluster; cluster = cluster->next) cluster->effort = 0;
    launch->has_given_way = 1;
}

enum State { WORKING, RESTING, DONE };

/* Of the whole crew, with its lock held. */
static enum State state_of(const struct Crew *crew, bool is_caller_done) {
    enum State state = DONE;
    for (u32 i = 0; i <= crew->helpers; i++) {
        bool is_done = i ? !crew->workers[i].is_at_work : is_caller_done;
        if (is_done) continue;
        if (!is_resting(&crew->workers[i])) return WORKING;
        state = RESTING;
    }
    return state;
}

static bool do_all_rest(struct Crew *crew) {
    if (!is_resting(crew->workers)) return false;
    pthread_mutex_lock(&crew->lock);
    enum State state = state_of(crew, false);
    pthread_mutex_unlock(&crew->lock);
    return state == RESTING;
}

/* For a turn at most, once the caller has nothing left. */
static enum State wait_for_helpers(struct Crew *crew) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + TURN_NS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + TURN_NS) % 1000000000;
    pthread_mutex_lock(&crew->lock);
    while (state_of(crew, true) == WORKING && !pthread_cond_timedwait(&crew->changed, &crew->lock, &until)) continue;
    enum State state = state_of(crew, true);
    pthread_mutex_unlock(&crew->lock);
    return state;
}

static enum State work_for_a_turn(Launch *launch) {
    struct Crew *crew = launch->crew;
    u64 started = ptxlab_nanoseconds();
    if (crew->turn_ns < TURN_NS) crew->turn_ns = crew->turn_ns ? 2 * crew->turn_ns : FIRST_TURN_NS;
    while (work_briefly(crew->workers)) {
        if (do_all_rest(crew)) return RESTING;
        u64 elapsed = ptxlab_nanoseconds() - started;
        if (!crew->has_hired && elapsed > HELP_AFTER_NS) hire(launch);
        if (elapsed > crew->turn_ns || is_backlogged(launch)) return WORKING;
    }
    return crew->helpers ? wait_for_helpers(crew) : DONE;
}

/* True once the launch is over. */
static bool take_turn(Launch *launch) {
    if ((launch->has_given_way || launch->listener) && launch->crew->has_hired) hire(launch);
    launch->has_given_way = 0;
    enum State state = work_for_a_turn(launch);
    if (state == RESTING) give_way(launch);
    if (launch->listener) dismiss(launch->crew);
    return state == DONE;
}

static void free_clusters(Cluster **list) {
    while (*list) {
        Cluster *cluster = *list;
        *list = cluster->next;
        cluster_free(cluster);
    }
}

/* Stops the launch. If a block was running, `fault` says where. */
EXPORTED void ptxlab_stop(Launch *launch) {
    struct Crew *crew = launch->crew;
    if (!crew) return;
    bool is_interrupted = !__atomic_exchange_n(&launch->stopping, 1, __ATOMIC_ACQ_REL);
    dismiss(crew);
    for (u32 i = launch->threads; i--;) {
        Worker *worker = &crew->workers[i];
        if (is_interrupted && worker->running) locate(worker->running, &launch->fault);
        free_clusters(&worker->running);
        free_clusters(&worker->spare);
    }
}

/* Releases a launch, once its output is taken. */
EXPORTED void ptxlab_end(Launch *launch) {
    struct Crew *crew = launch->crew;
    if (!crew) return;
    ptxlab_stop(launch);
    forget_mappings(launch);
    pthread_mutex_destroy(&crew->lock);
    pthread_cond_destroy(&crew->changed);
    free(crew->output);
    free(crew);
    launch->crew = NULL;
}

/* Starts or continues a launch. True once it is over; it is then released too, unless output is waiting. */
EXPORTED bool ptxlab_advance(Launch *launch) {
    if (!launch->crew) {
        launch->crew = calloc(1, sizeof(struct Crew) + launch->threads * sizeof(Worker));
        if (!launch->crew) {
            publish(launch, &(Fault){.kind = FAULT_HOST_MEMORY});
            return true;
        }
        launch->crew->epoch = 1;
        pthread_mutex_init(&launch->crew->lock, NULL);
        pthread_cond_init(&launch->crew->changed, NULL);
        launch->crew->workers[0].launch = launch;
    }
    /* Other libraries in the process may have turned on flush-to-zero or another rounding. */
    fenv_t environment;
    fegetenv(&environment);
    fesetenv(FE_DFL_ENV);
    begin_turn(launch);
    bool over = launch->listener ? launch->listener->turn(launch, take_turn) : take_turn(launch);
    end_turn(launch);
    fesetenv(&environment);
    if (over && !launch->output_bytes) ptxlab_end(launch);
    return over;
}

/* Starts a launch afresh from its blank. `arguments` is as in cudaLaunchKernel, or NULL if they are in place. */
EXPORTED u32 ptxlab_begin(struct Brief *brief, void *const *arguments, u64 gridid) {
    Launch *launch = brief->launch;
    for (u32 i = 0; arguments && i < brief->parameters; i++) {
        if (!arguments[i]) return BRIEF_NULL_ARGUMENT;
        memcpy(brief->blank->parameters + brief->layout[2 * i], arguments[i], brief->layout[2 * i + 1]);
    }
    *launch = *brief->blank;
    launch->gridid = gridid;
    brief->is_over = ptxlab_advance(launch);
    return brief->is_over && !launch->crew && !launch->fault.kind ? BRIEF_SUCCEEDED : BRIEF_NEEDS_ATTENTION;
}
