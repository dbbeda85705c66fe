/* libcuda. A function that is written out here takes the place of the forwarder that setup.py would generate. */
#include "bridge.h"

#define FORWARD(symbol)                                                                                                \
    EXPORTED long symbol(WORDS) {                                                                                      \
        static struct Entry entry = {#symbol, NULL};                                                                   \
        return call_python(&entry, THIS_CALL);                                                                         \
    }
#include "forwarders.h"

/* NVTX looks for this in the library that NVTX_INJECTION64_PATH names. */
FORWARD(InitializeInjectionNvtxExtension)

/* By which a recorder knows that this is no GPU. */
EXPORTED const int ptxlab_driver = 1;

/* Callers print the text without checking the status, so there is one even when there is no Python. */
static long describe(struct Entry *entry, word code, const char **text) {
    if (text) *text = "ptxlab is not running";
    return call_python(entry, &(struct Call){.arguments = {code, (word)text}});
}

EXPORTED long cuGetErrorName(word code, const char **text) {
    static struct Entry entry = {"cuGetErrorName", NULL};
    return describe(&entry, code, text);
}

EXPORTED long cuGetErrorString(word code, const char **text) {
    static struct Entry entry = {"cuGetErrorString", NULL};
    return describe(&entry, code, text);
}

/* A large struct is passed differently on each processor, so Python gets its address. */
typedef struct {
    word words[8];
} IpcHandle;

static long open_memory(word address, IpcHandle *handle, word flags) {
    static struct Entry entry = {"cuIpcOpenMemHandle", NULL};
    return call_python(&entry, &(struct Call){.arguments = {address, (word)handle, flags}});
}

EXPORTED long cuIpcOpenMemHandle(word address, IpcHandle handle, word flags) {
    return open_memory(address, &handle, flags);
}
EXPORTED long cuIpcOpenMemHandle_v2(word address, IpcHandle handle, word flags) {
    return open_memory(address, &handle, flags);
}

EXPORTED long cuIpcOpenEventHandle(word event, IpcHandle handle) {
    static struct Entry entry = {"cuIpcOpenEventHandle", NULL};
    return call_python(&entry, &(struct Call){.arguments = {event, (word)&handle}});
}

/* PyTorch asks this twice for each tensor. Its operators can wake a context without a call, but not put one to sleep.
 */
EXPORTED long cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
    static struct Entry entry = {"cuDevicePrimaryCtxGetState", NULL};
    static __thread struct {
        word state;
        int device;
        unsigned flags;
    } active;
    word state = state_of_contexts();
    if (flags && is_active && active.state == state && active.device == device) {
        *flags = active.flags;
        *is_active = 1;
        return 0;
    }
    long failure = ask_python(&entry, &(struct Call){.arguments = {(word)device, (word)flags, (word)is_active}});
    if (!failure && flags && is_active && *is_active) active = (__typeof__(active)){state, device, *flags};
    return failure;
}
