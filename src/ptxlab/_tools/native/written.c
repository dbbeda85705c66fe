/* Which bytes of the host hold undefined values. This outlasts launches, since device memory does. */
#include <pthread.h>

#include "watch.h"

/* A tree over the numbers of pages, which the threads of a team read and extend with no lock. In a leaf, NULL stands
 * for a page that is all defined. A page's own marks are followed by the undefined bits of each PARTLY_WRITTEN byte. */
enum { LEVEL_BITS = 12, WAYS = 1 << LEVEL_BITS };
static void *root[WAYS * 16];
const uint8_t untouched[MARKED_PAGE];
static bool has_marks;
/* Held for a launch's turn, since the driver may free marks. */
static pthread_mutex_t lock;

static void make_lock(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&lock, &attributes);
}

void lock_marks(void) { pthread_mutex_lock(&lock); }
void unlock_marks(void) { pthread_mutex_unlock(&lock); }

__attribute__((constructor)) static void start(void) {
    make_lock();
    pthread_atfork(lock_marks, unlock_marks, make_lock);
}

static inline void *loaded(void **slot) { return __atomic_load_n(slot, __ATOMIC_ACQUIRE); }

/* Returns what is there now, and frees `made` if that is another thread's. */
static void *installed(void **slot, void *expected, void *made) {
    if (!made || __atomic_compare_exchange_n(slot, &expected, made, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        return made;
    free(made);
    return expected;
}

/* NULL if there is none, and it is not to be made or cannot be. */
static inline void **slot_of(const char *host, bool makes) {
    u64 number = (u64)host / MARKED_PAGE;
    void **slot = &root[(number >> 2 * LEVEL_BITS) % (sizeof root / sizeof *root)];
    for (u32 level = 2; level--;) {
        void **node = loaded(slot);
        if (!node && !(makes && (node = installed(slot, NULL, calloc(WAYS, sizeof(void *)))))) return NULL;
        slot = &node[(number >> level * LEVEL_BITS) % WAYS];
    }
    return slot;
}

static inline uint8_t *page_of(const char *host) {
    void **slot = slot_of(host, false);
    return slot ? loaded(slot) : NULL;
}

const uint8_t *marks_at(const char *host) {
    const uint8_t *page = page_of(host);
    return page ? page + (u64)host % MARKED_PAGE : NULL;
}

static bool is_own(const uint8_t *page) { return page && page != untouched; }

static void **made_slot(const char *host) {
    if (!__atomic_load_n(&has_marks, __ATOMIC_RELAXED)) __atomic_store_n(&has_marks, true, __ATOMIC_RELAXED);
    return slot_of(host, true);
}

static uint8_t *own_marks(const char *host) {
    void **slot = made_slot(host);
    uint8_t *page = slot ? loaded(slot) : NULL;
    while (slot && !is_own(page)) {
        uint8_t *made = malloc(MARKS_BYTES);
        if (!made) return NULL;
        page = installed(slot, page, memset(made, page ? NEVER_WRITTEN : DEFINED, MARKED_PAGE));
    }
    return page ? page + (u64)host % MARKED_PAGE : NULL;
}

static u64 within_page(const char *host, u64 size) {
    u64 room = MARKED_PAGE - (u64)host % MARKED_PAGE;
    return size < room ? size : room;
}

/* In a kernel with a race, another thread may be reading the page's marks. So only the driver frees them. */
static bool mark_range(char *host, u64 size, uint8_t mark, bool may_free) {
    for (u64 part; size; host += part, size -= part) {
        part = within_page(host, size);
        uint8_t *page = page_of(host), *uniform = mark == DEFINED ? NULL : (uint8_t *)untouched;
        bool has_uniform = mark == DEFINED || mark == NEVER_WRITTEN;
        if (has_uniform && page == uniform) continue;
        if (has_uniform && part == MARKED_PAGE && (may_free || !is_own(page))) {
            void **slot = made_slot(host);
            if (!slot) return false;
            __atomic_store_n(slot, uniform, __ATOMIC_RELEASE);
            if (is_own(page)) free(page);
            continue;
        }
        uint8_t *marks = own_marks(host);
        if (!marks) return false;
        memset(marks, mark, part);
    }
    return true;
}

bool set_marks(char *host, u64 size, uint8_t mark) { return mark_range(host, size, mark, false); }

uint8_t undefined_bits(const char *host) {
    const uint8_t *marks = marks_at(host);
    return !marks || *marks == DEFINED ? 0 : *marks == PARTLY_WRITTEN ? marks[MARKED_PAGE] : 0xff;
}

bool set_undefined_bits(char *host, uint8_t bits) {
    uint8_t *marks = own_marks(host);
    if (!marks) return false;
    marks[0] = PARTLY_WRITTEN;
    marks[MARKED_PAGE] = bits;
    return true;
}

bool copy_marks(char *to, const char *from, u64 size) {
    for (u64 part; size; to += part, from += part, size -= part) {
        part = within_page(to, within_page(from, size));
        const uint8_t *source = marks_at(from);
        if (!source || page_of(from) == untouched) {
            if (!set_marks(to, part, source ? NEVER_WRITTEN : DEFINED)) return false;
            continue;
        }
        uint8_t *target = own_marks(to);
        if (!target) return false;
        if (memchr(source, PARTLY_WRITTEN, part)) memmove(target + MARKED_PAGE, source + MARKED_PAGE, part);
        memmove(target, source, part);
    }
    return true;
}

void restore_marks(char *host, const uint8_t *saved_page, u32 size) {
    if (!is_own(saved_page)) {
        set_marks(host, size, saved_page ? NEVER_WRITTEN : DEFINED);
        return;
    }
    uint8_t *marks = own_marks(host);
    for (u32 half = 0; marks && half < MARKS_BYTES; half += MARKED_PAGE)
        memcpy(marks + half, saved_page + half + (u64)host % MARKED_PAGE, size);
}

/* For the driver. Each returns false if the host has no memory. */
EXPORTED bool ptxlab_mark(char *host, u64 size, bool is_written) {
    lock_marks();
    bool done = (is_written && !has_marks) || mark_range(host, size, is_written ? DEFINED : NEVER_WRITTEN, true);
    unlock_marks();
    return done;
}

EXPORTED bool ptxlab_copy_marks(char *to, const char *from, u64 size) {
    lock_marks();
    bool done = copy_marks(to, from, size);
    unlock_marks();
    return done;
}

void on_released(char *host, u64 size) { mark_range(host, size, DEFINED, true); }
