/* Which bytes of the host hold undefined values. This outlasts launches, since device memory does. */
#include <pthread.h>

#include "watch.h"

/* By page. NULL stands for one that is all defined, and `untouched` for one that was never written.
 * The marks are followed by the undefined bits of each byte that is PARTLY_WRITTEN. */
static Map pages;
static uint8_t untouched[MARKED_PAGE];
static u64 last_number;
static uint8_t *last_page;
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

const uint8_t *marks_at(const char *host) {
    u64 number = (u64)host / MARKED_PAGE;
    if (number != last_number) {
        void **found = map_find(&pages, number);
        last_number = number;
        last_page = found ? *found : NULL;
    }
    return last_page ? last_page + (u64)host % MARKED_PAGE : NULL;
}

static bool replace_page(const char *host, uint8_t *page) {
    last_number = (u64)host / MARKED_PAGE;
    void **slot = map_add(&pages, last_number);
    if (!slot) {
        last_number = 0;
        return false;
    }
    if (*slot != untouched) free(*slot);
    *slot = page;
    last_page = page;
    return true;
}

static uint8_t *own_marks(const char *host) {
    const uint8_t *marks = marks_at(host);
    if (marks && last_page != untouched) return (uint8_t *)marks;
    uint8_t *page = malloc(2 * MARKED_PAGE);
    if (!page || !replace_page(host, memset(page, marks ? NEVER_WRITTEN : DEFINED, MARKED_PAGE))) return NULL;
    return page + (u64)host % MARKED_PAGE;
}

static u64 within_page(const char *host, u64 size) {
    u64 room = MARKED_PAGE - (u64)host % MARKED_PAGE;
    return size < room ? size : room;
}

bool set_marks(char *host, u64 size, uint8_t mark) {
    for (u64 part; size; host += part, size -= part) {
        part = within_page(host, size);
        if (!marks_at(host) && mark == DEFINED) continue;
        if (part == MARKED_PAGE && (mark == DEFINED || mark == NEVER_WRITTEN)) {
            if (!replace_page(host, mark == DEFINED ? NULL : untouched)) return false;
            continue;
        }
        uint8_t *marks = own_marks(host);
        if (!marks) return false;
        memset(marks, mark, part);
    }
    return true;
}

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
        if (!source || last_page == untouched) {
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

/* For the driver. Each returns false if the host has no memory. */
EXPORTED bool ptxlab_mark(char *host, u64 size, bool is_written) {
    lock_marks();
    bool done = (is_written && !pages.count) || set_marks(host, size, is_written ? DEFINED : NEVER_WRITTEN);
    unlock_marks();
    return done;
}

EXPORTED bool ptxlab_copy_marks(char *to, const char *from, u64 size) {
    lock_marks();
    bool done = copy_marks(to, from, size);
    unlock_marks();
    return done;
}

void on_released(char *host, u64 size) { ptxlab_mark(host, size, true); }
