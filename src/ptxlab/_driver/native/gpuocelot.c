/* libgpuocelot. `ptx_run` returns nothing, so a failure has to end the program or at least spoil its exit status. */
#include "bridge.h"

#include <unistd.h>

static void spoil_status(int status, void *unused) {
    (void)unused;
    if (!status) fflush(NULL), _exit(1);
}

EXPORTED void ptx_run(WORDS) {
    static struct Entry entry = {"ptx_run", NULL};
    static bool has_failed;
    long status = call_python(&entry, THIS_CALL);
    if (status == HAS_ENDED)
        fputs("ptxlab: ptx_run was called after Python had ended\n", stderr), fflush(NULL), _exit(1);
    if (status && (status != INTERRUPTED || !is_hosted())) exit(1);
    if (status && !__atomic_exchange_n(&has_failed, true, __ATOMIC_RELAXED)) on_exit(spoil_status, NULL);
}
