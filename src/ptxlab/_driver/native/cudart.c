/* libcudart. A function that is written out here takes the place of the forwarder that setup.py would generate. */
#include "bridge.h"

#include <pthread.h>

enum { LAST_CODE = 999 };

/* nvcc's code registers its kernels before `main`, or inside `dlopen`. That is no time to start Python or to import,
 * so registrations wait here for the first real call. */
typedef struct Registration {
    struct Entry *entry;
    struct Call call;
    struct Registration *next;
} Registration;

static Registration *waiting, **end = &waiting;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool has_delivered;

static void postpone(struct Entry *entry, const struct Call *call) {
    Registration *added = malloc(sizeof *added);
    if (!added) abort();
    *added = (Registration){entry, *call, NULL};
    pthread_mutex_lock(&lock);
    __atomic_store_n(end, added, __ATOMIC_RELEASE), end = &added->next;
    pthread_mutex_unlock(&lock);
}

/* Removes those of one fat binary, or just one. True if there were any. */
static bool withdraw(word binary, const Registration *only) {
    bool found = false;
    pthread_mutex_lock(&lock);
    Registration **link = &waiting;
    while (*link && !(only && found))
        if (only ? *link == only : (*link)->call.arguments[0] == binary) {
            Registration *removed = *link;
            __atomic_store_n(link, removed->next, __ATOMIC_RELEASE);
            if (end == &removed->next) end = link;
            free(removed), found = true;
        } else {
            link = &(*link)->next;
        }
    pthread_mutex_unlock(&lock);
    return found;
}

/* The lock is never held over a call, which may wait for Python's. So two threads may deliver the same registration,
 * which is harmless, but neither goes on before all have arrived. */
static long forward(struct Entry *entry, struct Call *call) {
    while (__atomic_load_n(&waiting, __ATOMIC_ACQUIRE)) {
        pthread_mutex_lock(&lock);
        Registration *first = waiting, copy = first ? *first : (Registration){0};
        has_delivered = true;
        pthread_mutex_unlock(&lock);
        long failure = first ? call_python(copy.entry, &copy.call) : 0;
        if (failure) return failure;
        if (first) withdraw(0, first);
    }
    return call_python(entry, call);
}

#define ENTRY(symbol)                                                                                                  \
    ({                                                                                                                 \
        static struct Entry entry = {#symbol, NULL};                                                                   \
        &entry;                                                                                                        \
    })
#define CALL(symbol, ...) forward(ENTRY(symbol), &(struct Call){.arguments = {__VA_ARGS__}})
#define FORWARD(symbol)                                                                                                \
    EXPORTED long symbol(WORDS) { return forward(ENTRY(symbol), THIS_CALL); }
#include "forwarders.h"

/* The handle of a fat binary is its address. */
EXPORTED word __cudaRegisterFatBinary(word binary) { return binary; }

/* A large library has tens of thousands of symbols, so Python gets those of a fat binary as one table. */
enum { KERNEL, VARIABLE, MANAGED_VARIABLE };
typedef struct {
    word kind, address, name;
} Symbol;
static __thread Symbol *symbols;
static __thread word symbol_count;

static void add_symbol(Symbol symbol) {
    bool is_full = !(symbol_count & (symbol_count - 1));
    if (is_full) symbols = realloc(symbols, (2 * symbol_count + 1) * sizeof *symbols);
    if (!symbols) abort();
    symbols[symbol_count++] = symbol;
}

EXPORTED void __cudaRegisterFunction(word binary, word address, word unused, word name) {
    (void)binary, (void)unused;
    add_symbol((Symbol){KERNEL, address, name});
}
EXPORTED void __cudaRegisterVar(word binary, word address, word unused, word name) {
    (void)binary, (void)unused;
    add_symbol((Symbol){VARIABLE, address, name});
}
EXPORTED void __cudaRegisterManagedVar(word binary, word address, word unused, word name) {
    (void)binary, (void)unused;
    add_symbol((Symbol){MANAGED_VARIABLE, address, name});
}

/* The table is never freed, since a second thread may still be delivering it. */
EXPORTED void __cudaRegisterFatBinaryEnd(word binary) {
    postpone(ENTRY(__cudaRegisterFatBinaryEnd), &(struct Call){.arguments = {binary, (word)symbols, symbol_count}});
    symbols = NULL;
    symbol_count = 0;
}

EXPORTED void __cudaUnregisterFatBinary(word binary) {
    withdraw(binary, NULL);
    if (has_delivered) call_python(ENTRY(__cudaUnregisterFatBinary), &(struct Call){.arguments = {binary}});
}

/* nvcc's code is about to use a managed variable, and would follow a null pointer if this had failed. */
EXPORTED char __cudaInitModule(word binary) {
    long failure = CALL(__cudaInitModule, binary);
    if (failure && failure != HAS_ENDED)
        fputs("ptxlab: the program's managed variables cannot be set up\n", stderr), exit(1);
    return 1;
}

/* <<<...>>> pushes its configuration, and the kernel's stub pops it. They nest if an argument launches a kernel. */
typedef struct {
    unsigned x, y, z;
} Dim3;

enum { MOST_NESTED = 32, MISSING_CONFIGURATION = 52 };
static __thread struct {
    Dim3 grid, block;
    word shared, stream;
} configurations[MOST_NESTED];
static __thread int depth;

EXPORTED unsigned __cudaPushCallConfiguration(Dim3 grid, Dim3 block, word shared, word stream) {
    if (depth == MOST_NESTED)
        fputs("ptxlab: launches are nested too deeply in each other's arguments\n", stderr), exit(1);
    configurations[depth++] = (__typeof__(*configurations)){grid, block, shared, stream};
    return 0;
}

EXPORTED int __cudaPopCallConfiguration(Dim3 *grid, Dim3 *block, word *shared, word *stream) {
    if (!depth) return MISSING_CONFIGURATION;
    __auto_type top = &configurations[--depth];
    *grid = top->grid, *block = top->block, *shared = top->shared, *stream = top->stream;
    return 0;
}

static const char *text_or_excuse(long text) { return text > LAST_CODE ? (const char *)text : "ptxlab is not running"; }
EXPORTED const char *cudaGetErrorName(word code) { return text_or_excuse(CALL(cudaGetErrorName, code)); }
EXPORTED const char *cudaGetErrorString(word code) { return text_or_excuse(CALL(cudaGetErrorString, code)); }

/* A large struct is passed differently on each processor, so Python gets its address. */
typedef struct {
    word words[3];
} Extent;
typedef struct {
    word words[4];
} PitchedPointer;
typedef struct {
    word words[8];
} IpcHandle;
typedef struct {
    int bits[4], kind;
} ChannelFormat;

EXPORTED ChannelFormat cudaCreateChannelDesc(int x, int y, int z, int w, int kind) {
    return (ChannelFormat){{x, y, z, w}, kind};
}
EXPORTED long cudaIpcOpenMemHandle(word out, IpcHandle handle, word flags) {
    return CALL(cudaIpcOpenMemHandle, out, (word)&handle, flags);
}
EXPORTED long cudaIpcOpenEventHandle(word out, IpcHandle handle) {
    return CALL(cudaIpcOpenEventHandle, out, (word)&handle);
}
EXPORTED long cudaMalloc3D(word out, Extent extent) { return CALL(cudaMalloc3D, out, (word)&extent); }
EXPORTED long cudaMalloc3DArray(word out, word format, Extent extent, word flags) {
    return CALL(cudaMalloc3DArray, out, format, (word)&extent, flags);
}
EXPORTED long cudaMallocMipmappedArray(word out, word format, Extent extent, word levels, word flags) {
    return CALL(cudaMallocMipmappedArray, out, format, (word)&extent, levels, flags);
}

#define FILL_ARGUMENTS PitchedPointer target, word value, Extent extent
#define FILL(symbol, stream) CALL(symbol, (word) & target, value, (word) & extent, stream)
EXPORTED long cudaMemset3D(FILL_ARGUMENTS) { return FILL(cudaMemset3D, 0); }
EXPORTED long cudaMemset3D_ptds(FILL_ARGUMENTS) { return FILL(cudaMemset3D_ptds, 0); }
EXPORTED long cudaMemset3DAsync(FILL_ARGUMENTS, word stream) { return FILL(cudaMemset3DAsync, stream); }
EXPORTED long cudaMemset3DAsync_ptsz(FILL_ARGUMENTS, word stream) { return FILL(cudaMemset3DAsync_ptsz, stream); }

#define ASK(symbol, ...) ask_python(ENTRY(symbol), &(struct Call){.arguments = {__VA_ARGS__}})

/* PyTorch's allocator, which `_torch/allocator.py` implements. A failure's code is no address. */
EXPORTED word ptxlab_allocate_tensor(word size, word device, word stream) {
    word address = ASK(ptxlab_allocate_tensor, size, device, stream);
    return address > LAST_CODE ? address : 0;
}
EXPORTED void ptxlab_free_tensor(word address) { ASK(ptxlab_free_tensor, address); }
EXPORTED void ptxlab_record_tensor(word address, word stream) { ASK(ptxlab_record_tensor, address, stream); }

/* PyTorch asks this several times for each tensor. */
EXPORTED long cudaGetDevice(int *device) {
    static __thread word known_at;
    static __thread int known;
    word state = state_of_contexts();
    if (device && known_at == state) {
        *device = known;
        return 0;
    }
    long failure = ASK(cudaGetDevice, (word)device);
    if (!failure) {
        known = *device;
        known_at = state;
    }
    return failure;
}
