/* Finds the process's Python, or starts one. Nothing links to libpython, so one build serves every version. */
#include "bridge.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

struct Python python;
EXPORTED struct {
    pthread_mutex_t lock;
    bool is_embedded;
} ptxlab_interpreter = {PTHREAD_MUTEX_INITIALIZER, false};
PROCESS_WIDE(ptxlab_interpreter);

static enum { UNTRIED, READY, FAILED } state;
static int (*is_finalizing)(void);
static char path[PATH_MAX];

/* Now, since the program may change its directory. */
__attribute__((constructor)) static void find_own_path(void) {
    Dl_info info;
    if (!dladdr(path, &info) || !realpath(info.dli_fname, path)) strcpy(path, "ptxlab's library");
}

const char *own_path(void) { return path; }
bool is_hosted(void) { return !ptxlab_interpreter.is_embedded; }

static bool bind_api(void) {
#define BIND(result, name, ...)                                                                                        \
    if (!(python.name = dlsym(RTLD_DEFAULT, #name))) return false;
    PYTHON_API(BIND)
    is_finalizing = dlsym(RTLD_DEFAULT, "Py_IsFinalizing") ?: dlsym(RTLD_DEFAULT, "_Py_IsFinalizing");
    return true;
}

/* Asks a Python for two strings: its executable, and its shared library. False if it has no ptxlab. */
static bool question_with(const char *command, char *option, char *answer, size_t capacity) {
    char *arguments[] = {(char *)command, option, "-m", "ptxlab._driver.embedding", NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) return false;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child;
    bool started = !posix_spawnp(&child, command, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    size_t size = 0;
    for (ssize_t got;
         size < capacity - 2 && (got = TEMP_FAILURE_RETRY(read(ends[0], answer + size, capacity - 2 - size))) > 0;)
        size += (size_t)got;
    close(ends[0]);
    if (started) TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    answer[size] = answer[size + 1] = 0;
    return strlen(answer) < size;
}

/* The environment may be what gives it ptxlab, or what hides that, as in a build that pip has isolated. */
static bool question(const char *command, char *answer, size_t capacity) {
    return question_with(command, "-P", answer, capacity) || question_with(command, "-I", answer, capacity);
}

static bool question_beside_command(char *answer, size_t capacity) {
    char command[PATH_MAX + 16], found[PATH_MAX + 16];
    for (const char *folder = getenv("PATH"); folder && *folder;) {
        int length = (int)strcspn(folder, ":");
        snprintf(command, sizeof command, "%.*s/ptxlab", length, folder);
        if (!access(command, X_OK) && realpath(command, found)) {
            strcpy(strrchr(found, '/'), "/python3");
            return question(found, answer, capacity);
        }
        folder += length + (folder[length] == ':');
    }
    return false;
}

static bool find_python(char *answer, size_t capacity) {
    const char *chosen = getenv("PTXLAB_PYTHON");
    if (chosen && *chosen) return question(chosen, answer, capacity);
    /* An installed library is under PREFIX/lib/python3.N/, and its Python is PREFIX/bin/python3.N. */
    char command[PATH_MAX + 16];
    for (const char *at = path; (at = strstr(at, "/lib/python3")); at++) {
        snprintf(command, sizeof command, "%.*s/bin/%.*s", (int)(at - path), path, (int)strcspn(at + 5, "/"), at + 5);
        if (question(command, answer, capacity)) return true;
    }
#ifdef EDITABLE_PYTHON
    if (question(EDITABLE_PYTHON, answer, capacity)) return true;
#endif
    return question_beside_command(answer, capacity) || question("python3", answer, capacity);
}

static __thread int held_for_fork;
static void before_fork(void) { held_for_fork = python.PyGILState_Ensure(), python.PyOS_BeforeFork(); }
static void in_parent(void) { python.PyOS_AfterFork_Parent(), python.PyGILState_Release(held_for_fork); }
static void in_child(void) { python.PyOS_AfterFork_Child(), python.PyGILState_Release(held_for_fork); }

/* An interpreter that we have started is never finalised, so Python's own exit handlers do not run. */
static void at_exit(void) { call_python(&(struct Entry){"ptxlab_exit", NULL}, &(struct Call){0}); }

static bool embed(void) {
    static char answer[2 * PATH_MAX + 2];
    if (!find_python(answer, sizeof answer)) {
        fprintf(stderr,
                "ptxlab: %s needs a Python that has ptxlab, and %s. Run the program with `ptxlab exec`, or set "
                "PTXLAB_PYTHON to that Python.\n",
                path, getenv("PTXLAB_PYTHON") ? "PTXLAB_PYTHON is not one" : "found none");
        return false;
    }
    const char *library = answer + strlen(answer) + 1;
    if (!bind_api() && !(dlopen(library, RTLD_NOW | RTLD_GLOBAL) && bind_api())) {
        fprintf(stderr,
                "ptxlab: a program that is not Python needs the shared library of %s: %s. Install it (Debian's "
                "package is libpython3.N), or use a Python built with --enable-shared.\n",
                answer, dlerror());
        return false;
    }
    /* The locale and Ctrl-C stay the program's. Importing `signal` takes Ctrl-C, so that is got over with here. */
    char *locale = strdup(setlocale(LC_CTYPE, NULL));
    struct sigaction on_interrupt;
    sigaction(SIGINT, NULL, &on_interrupt);
    void *(*decode)(const char *, size_t *) = dlsym(RTLD_DEFAULT, "Py_DecodeLocale");
    void (*set_program)(void *) = dlsym(RTLD_DEFAULT, "Py_SetProgramName");
    if (decode && set_program) set_program(decode(answer, NULL));
    python.Py_InitializeEx(0);
    ((int (*)(const char *, void *))dlsym(RTLD_DEFAULT, "PyRun_SimpleStringFlags"))("import _signal", NULL);
    sigaction(SIGINT, &on_interrupt, NULL);
    setlocale(LC_CTYPE, locale);
    free(locale);
    python.PyEval_SaveThread();
    pthread_atfork(before_fork, in_parent, in_child);
    atexit(at_exit);
    ptxlab_interpreter.is_embedded = true;
    return true;
}

static bool has_ended(void) { return is_finalizing && is_finalizing(); }

int reach_python(void) {
    if (__atomic_load_n(&state, __ATOMIC_ACQUIRE) == UNTRIED) {
        pthread_mutex_lock(&ptxlab_interpreter.lock);
        if (state == UNTRIED) {
            bool is_there = bind_api() && (python.Py_IsInitialized() || has_ended());
            __atomic_store_n(&state, is_there || embed() ? READY : FAILED, __ATOMIC_RELEASE);
        }
        pthread_mutex_unlock(&ptxlab_interpreter.lock);
    }
    return state == FAILED ? CANNOT_START : has_ended() || !python.Py_IsInitialized() ? HAS_ENDED : 0;
}
