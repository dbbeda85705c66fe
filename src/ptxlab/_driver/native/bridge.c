/* Carries one call into Python and back, leaving the interpreter as the program had it. */
#include "bridge.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <unistd.h>

EXPORTED __thread word ptxlab_thread;
EXPORTED word ptxlab_threads;
EXPORTED word ptxlab_changes = 1;
PROCESS_WIDE(ptxlab_thread);
PROCESS_WIDE(ptxlab_threads);
PROCESS_WIDE(ptxlab_changes);

enum { FILE_INPUT = 257 };

/* The program's Python may not be the one that has ptxlab. It then borrows the package, as a last resort. */
static const char BOOTSTRAP[] = "import importlib.util, os, sys\n"
                                "path = os.fsdecode(path)\n"
                                "if not importlib.util.find_spec('ptxlab'):\n"
                                "    sys.path += filter(None, [path.rpartition('/ptxlab/_driver/')[0], "
                                "*os.environ.get('PTXLAB_SITE', '').split(':')])\n"
                                "try:\n"
                                "    from ptxlab." LAYER ".entry import resolve\n"
                                "except (ImportError, SyntaxError, OSError) as error:\n"
                                "    os.write(2, os.fsencode(f'ptxlab: {path} needs ptxlab in {sys.executable} "
                                "({error}). Install it there.\\n'))\n";

typedef struct {
    Object *type, *value, *traceback;
} Exception;

static Exception take_exception(void) {
    Exception taken;
    python.PyErr_Fetch(&taken.type, &taken.value, &taken.traceback);
    return taken;
}

static int raise_now(void *kept) {
    Exception *exception = kept;
    python.PyErr_Restore(exception->type, exception->value, exception->traceback);
    free(exception);
    return -1;
}

/* What escapes is meant for the program, as KeyboardInterrupt is. It is raised at its next line of Python. */
static long pass_on_exception(void) {
    Exception taken = take_exception(), *kept = is_hosted() ? malloc(sizeof taken) : NULL;
    if (kept) *kept = taken, python.Py_AddPendingCall(raise_now, kept);
    return INTERRUPTED;
}

static long call_with_lock(struct Entry *entry, struct Call *call) {
    static Object *globals;
    if (!globals) {
        Object *fresh = python.Py_BuildValue("{sy}", "path", own_path());
        if (!fresh || !python.PyRun_StringFlags(BOOTSTRAP, FILE_INPUT, fresh, fresh, NULL)) return pass_on_exception();
        globals = fresh;
    }
    if (!entry->callable) {
        Object *resolve = python.PyDict_GetItemString(globals, "resolve");
        if (!resolve) return CANNOT_START;
        if (!(entry->callable = python.PyObject_CallFunction(resolve, "ss", LIBRARY, entry->name)))
            return pass_on_exception();
    }
    Object *words = python.PyBytes_FromStringAndSize(call, sizeof *call);
    Object *result = words ? python.PyObject_CallFunctionObjArgs(entry->callable, words, NULL) : NULL;
    long value = result ? python.PyLong_AsLong(result) : pass_on_exception();
    python.Py_DecRef(words), python.Py_DecRef(result);
    return value;
}

/* Destructors run after Python has ended. All is about to be released anyway, so they need not hear of it. */
static bool only_cleans_up(const char *name) {
    static const char *const verbs[] = {"Free",  "Destroy",     "Release",     "Unload",     "Unregister", "Detach",
                                        "Close", "Synchronize", "PushCurrent", "PopCurrent", "SetCurrent"};
    for (size_t i = 0; i < sizeof verbs / sizeof *verbs; i++)
        if (strstr(name, verbs[i])) return true;
    return false;
}

long ask_python(struct Entry *entry, struct Call *call) {
    int error_number = errno, failure = reach_python();
    if (failure) return failure == HAS_ENDED && only_cleans_up(entry->name) ? 0 : failure;
    call->thread = ptxlab_thread ?: (ptxlab_thread = __atomic_add_fetch(&ptxlab_threads, 1, __ATOMIC_RELAXED));
    int lock = python.PyGILState_Ensure();
    Exception pending = take_exception();
    /* A collection would run the program's finalisers, and their calls, in the middle of this one. */
    bool was_collecting = is_hosted() && python.PyGC_Disable();
    long result = call_with_lock(entry, call);
    if (was_collecting) python.PyGC_Enable();
    python.PyErr_Restore(pending.type, pending.value, pending.traceback);
    python.PyGILState_Release(lock);
    errno = error_number;
    return result;
}

word state_of_contexts(void) { return __atomic_load_n(&ptxlab_changes, __ATOMIC_ACQUIRE); }
static void count_change(void) { __atomic_add_fetch(&ptxlab_changes, 1, __ATOMIC_RELEASE); }
__attribute__((constructor)) static void count_forks(void) { pthread_atfork(NULL, NULL, count_change); }

/* A process in which a kernel went wrong fails, whatever it says itself. glibc lets a handler call `exit` again. */
static void fail_if_marked(int status, void *unused) {
    const char *journal = getenv("PTXLAB_JOURNAL");
    char mark[PATH_MAX];
    (void)unused;
    if (!journal) return;
    snprintf(mark, sizeof mark, "%s/%d.failed", journal, getpid());
    if (!unlink(mark) && !status) exit(1);
}
__attribute__((constructor)) static void watch_exit(void) { on_exit(fail_if_marked, NULL); }

/* Before, since a callback can ask in the middle of the call. */
long call_python(struct Entry *entry, struct Call *call) {
    count_change();
    long result = ask_python(entry, call);
    count_change();
    return result;
}
