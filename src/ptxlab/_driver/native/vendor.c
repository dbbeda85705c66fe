/* cuBLAS and NVIDIA's other libraries. They have only the forwarders that setup.py generates. */
#include "bridge.h"

/* Floats travel apart from integers. cuRAND has up to two. */
#define LONG_LIST WORDS, word q, word r, word s, word t, word u, word v, word w, word x, double first, double second
#define LONG_LIST_NAMES a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x

/* Passed beside the arguments, so that each of thousands of forwarders compiles to a store and a jump. */
static __thread struct Entry *called;

__attribute__((noipa)) static long forward(LONG_LIST) {
    struct Call call = {.arguments = {LONG_LIST_NAMES}};
    memcpy(call.reals, (double[]){first, second}, sizeof call.reals);
    return call_python(called, &call);
}

#define FORWARD(symbol)                                                                                                \
    EXPORTED long symbol(LONG_LIST) {                                                                                  \
        static struct Entry entry = {#symbol, NULL};                                                                   \
        called = &entry;                                                                                               \
        return forward(LONG_LIST_NAMES, first, second);                                                                \
    }
#include "forwarders.h"
