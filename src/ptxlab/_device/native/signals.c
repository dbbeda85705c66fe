/* The guard needs two signals, and the program may want them too. It sets its actions as if they were its own. */
#define _GNU_SOURCE
#include "history.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

typedef int Sigaction(int, const struct sigaction *, struct sigaction *);
typedef int Sigmask(int, const sigset_t *, sigset_t *);
typedef void (*Handler)(int);

static struct sigaction programs[2];
static bool are_taken;

static Sigaction *real_sigaction(void) {
    static Sigaction *found;
    if (!found) found = (Sigaction *)dlsym(RTLD_NEXT, "sigaction");
    return found;
}

static struct sigaction *action_for(int number) {
    return are_taken && (number == SIGSEGV || number == SIGTRAP) ? &programs[number == SIGTRAP] : NULL;
}

EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *before) {
    struct sigaction *own = action_for(number);
    if (!own) return real_sigaction()(number, action, before);
    struct sigaction old = *own;
    if (action) *own = *action;
    if (before) *before = old;
    return 0;
}

EXPORTED Handler signal(int number, Handler handler) {
    struct sigaction before;
    if (!action_for(number)) return ((Handler (*)(int, Handler))dlsym(RTLD_NEXT, "signal"))(number, handler);
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, &before);
    return before.sa_handler;
}

static int change_mask(const char *name, Sigmask **real, int how, const sigset_t *given, sigset_t *before) {
    if (!*real) *real = (Sigmask *)dlsym(RTLD_NEXT, name);
    if (!given || how == SIG_UNBLOCK) return (*real)(how, given, before);
    /* Blocked, either would end the process. A thread may be given its mask before the guard starts. */
    sigset_t allowed = *given;
    sigdelset(&allowed, SIGSEGV);
    sigdelset(&allowed, SIGTRAP);
    return (*real)(how, &allowed, before);
}

EXPORTED int pthread_sigmask(int how, const sigset_t *given, sigset_t *before) {
    static Sigmask *real;
    return change_mask("pthread_sigmask", &real, how, given, before);
}

EXPORTED int sigprocmask(int how, const sigset_t *given, sigset_t *before) {
    static Sigmask *real;
    return change_mask("sigprocmask", &real, how, given, before);
}

static void keep_errno(int number, siginfo_t *information, void *context) {
    int error = errno;
    on_signal(number, information, context);
    errno = error;
}

/* False unless this library was preloaded, since the program's calls then go past it. */
bool take_signals(void) {
    const char *preloaded = getenv("LD_PRELOAD");
    if (are_taken || !preloaded || !strstr(preloaded, "libhistory")) return are_taken;
    /* Not on an alternate stack, which is too small for the Python that words a report. */
    struct sigaction ours = {.sa_sigaction = keep_errno, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART};
    real_sigaction()(SIGSEGV, &ours, &programs[0]);
    real_sigaction()(SIGTRAP, &ours, &programs[1]);
    are_taken = true;
    return true;
}

void pass_signal_on(int number, siginfo_t *information, void *context) {
    struct sigaction action = *action_for(number);
    if (action.sa_handler == SIG_IGN && information->si_code <= 0) return;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        real_sigaction()(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        raise(number);
        return;
    }
    if (action.sa_flags & SA_RESETHAND) action_for(number)->sa_handler = SIG_DFL;
    /* The return from our own handler puts the mask back. */
    pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, information, context);
    else
        action.sa_handler(number);
}
