/* For each page, the latest accesses to its bytes. A new one replaces those that it is ordered after and can stand for,
 * so memory grows with the bytes in use and the streams, and not with the number of operations. */
#define _GNU_SOURCE
#include "history.h"

#include <pthread.h>
#include <sys/mman.h>

enum { FIRST_BUCKETS = 1024 };

static Page **buckets;
static u64 bucket_count, page_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool is_holder;

void lock_history(void) {
    is_holder = true;
    pthread_mutex_lock(&lock);
}

void unlock_history(void) {
    pthread_mutex_unlock(&lock);
    is_holder = false;
}

bool holds_history(void) { return is_holder; }

__attribute__((constructor)) static void start(void) { pthread_atfork(lock_history, unlock_history, unlock_history); }

static Page **link_to(u64 address) {
    Page **link = &buckets[(address / TOUCHED_PAGE * 0x9e3779b97f4a7c15 >> 32) % bucket_count];
    while (*link && (*link)->address != address) link = &(*link)->next;
    return link;
}

Page *find_page(u64 address) { return page_count ? *link_to(address & -(u64)TOUCHED_PAGE) : NULL; }

static bool add_buckets(void) {
    Page **old = buckets;
    u64 old_count = bucket_count;
    u64 count = old_count ? 2 * old_count : FIRST_BUCKETS;
    Page **more = calloc(count, sizeof *more);
    if (!more) return false;
    buckets = more;
    bucket_count = count;
    for (u64 i = 0; i < old_count; i++)
        for (Page *page = old[i], *next; page; page = next) {
            next = page->next;
            page->next = NULL;
            *link_to(page->address) = page;
        }
    free(old);
    return true;
}

static Page *make_page(u64 address) {
    Page *page = find_page(address);
    if (page) return page;
    if (page_count == bucket_count && !add_buckets()) return NULL;
    page = malloc(sizeof *page);
    if (!page) return NULL;
    *page =
        (Page){.address = address, .is_seen_by_host = is_host_memory(address), .protection = PROT_READ | PROT_WRITE};
    *link_to(address) = page;
    page_count++;
    return page;
}

static Record *new_record(struct Stamp stamp, u32 kind, const u64 *words, bool may_be_whole) {
    u32 low = 0, high = TOUCH_WORDS;
    u64 all = may_be_whole ? ~0ull : 0;
    while (low < high && !words[low]) low++;
    while (low < high && !words[high - 1]) high--;
    for (u32 i = 0; i < TOUCH_WORDS; i++) all &= words[i];
    u64 size = ~all ? (high - low) * sizeof(u64) : 0;
    Record *record = malloc(sizeof *record + size);
    if (!record) return NULL;
    *record = (Record){NULL, stamp, (uint8_t)kind, (uint8_t)low, (uint8_t)high, !~all};
    memcpy(record->words, words + low, size);
    return record;
}

/* The offset of a byte that both have, or -1. */
static int first_shared(const Record *a, const Record *b) {
    for (u32 i = a->low > b->low ? a->low : b->low; i < a->high && i < b->high; i++)
        if (word_of(a, i) & word_of(b, i)) return (int)(64 * i) + __builtin_ctzll(word_of(a, i) & word_of(b, i));
    return -1;
}

/* Takes the newer one's bytes out of a record. If the host has no memory for the rest, all stay. */
static void subtract(Record **link, const Record *newer) {
    Record *old = *link;
    u64 words[TOUCH_WORDS], any = 0;
    for (u32 i = 0; !newer->is_whole && i < TOUCH_WORDS; i++) {
        words[i] = word_of(old, i) & ~word_of(newer, i);
        any |= words[i];
    }
    Record *rest = any ? new_record(old->stamp, old->kind, words, false) : NULL;
    if (any && !rest) return;
    if (rest) rest->next = old->next;
    *link = rest ?: old->next;
    free(old);
}

static bool signals_to(u32 kind, u32 other) {
    return kind & TOUCH_SIGNAL && (other & TOUCH_ATOMIC || !(kind & TOUCH_WRITE));
}

static void note_clash(struct Entering *op, const Record *old, u32 kind, u64 address) {
    bool is_handshake = signals_to(kind, old->kind) || signals_to(old->kind, kind);
    if (!((kind | old->kind) & TOUCH_WRITE) || (kind & old->kind & TOUCH_ATOMIC && !is_handshake)) return;
    struct Clash clash = {old->stamp, address, old->kind, kind, is_handshake};
    for (struct Clash *known = op->clashes; known < op->clashes + op->clash_count; known++)
        if (known->earlier.actor == old->stamp.actor && known->earlier.chain == old->stamp.chain &&
            known->is_handshake == is_handshake) {
            if (known->earlier.time < old->stamp.time) *known = clash;
            return;
        }
    if (op->clash_count < MOST_CLASHES)
        op->clashes[op->clash_count++] = clash;
    else if (is_handshake)
        op->clashes[address % MOST_CLASHES] = clash;
}

static bool enter(struct Entering *op, const struct Touch *touch) {
    u32 kind = (u32)touch->kind;
    const u64 *clock = kind & TOUCH_EARLY ? op->early_clock : op->clock;
    Page *page = make_page(touch->page);
    Record *record = page ? new_record(op->stamp, kind, touch->words, true) : NULL;
    if (!record) return false;
    for (Record **link = &page->records; *link;) {
        Record *old = *link;
        Record *next = old->next;
        bool is_own = old->stamp.chain == op->stamp.chain && old->stamp.time == op->stamp.time;
        int offset = is_own ? -1 : first_shared(old, record);
        bool is_ordered = old->stamp.chain < op->chains && old->stamp.time <= clock[old->stamp.chain];
        if (offset >= 0 && !is_ordered) note_clash(op, old, kind, page->address + (u64)offset);
        /* A plain write also stands for what it has clashed with, which has been reported. */
        bool stands_for_it = (kind & ~(u32)TOUCH_EARLY) == TOUCH_WRITE || (is_ordered && kind == old->kind);
        if (offset >= 0 && stands_for_it) subtract(link, record);
        if (*link != next) link = &(*link)->next;
    }
    record->next = page->records;
    page->records = record;
    if (page->is_seen_by_host) review_later(page);
    page->steps = 0;
    return true;
}

/* Each of the two returns false if the host has no memory. */
EXPORTED bool ptxlab_enter_touches(struct Entering *op, const struct Touch *touches, u64 count) {
    bool is_done = true;
    lock_history();
    for (u64 i = 0; is_done && i < count; i++) is_done = enter(op, &touches[i]);
    unlock_history();
    return is_done;
}

/* `touch` gathers the runs that fall in one page. */
static bool enter_runs(struct Entering *op, const struct Pattern *pattern, u64 at, u32 axis, struct Touch *touch) {
    if (axis < pattern->dimensions) {
        for (u64 i = 0; i < pattern->sizes[axis]; i++)
            if (!enter_runs(op, pattern, at + i * pattern->strides[axis], axis + 1, touch)) return false;
        return true;
    }
    for (u64 end = at + pattern->width, part; at < end; at += part) {
        u64 page = at & -(u64)TOUCHED_PAGE;
        if (page != touch->page) {
            if (touch->page && !enter(op, touch)) return false;
            *touch = (struct Touch){.page = page, .kind = pattern->kind};
        }
        part = end - at < 64 - at % 64 ? end - at : 64 - at % 64;
        touch->words[(at - page) / 64] |= ~0ull >> (64 - part) << at % 64;
    }
    return true;
}

EXPORTED bool ptxlab_enter_pattern(struct Entering *op, const struct Pattern *pattern) {
    struct Touch touch = {0};
    lock_history();
    bool is_done = enter_runs(op, pattern, pattern->start, 0, &touch) && (!touch.page || enter(op, &touch));
    unlock_history();
    return is_done;
}

EXPORTED void ptxlab_forget(u64 start, u64 size) {
    lock_history();
    for (u64 address = start & -(u64)TOUCHED_PAGE; page_count && address < start + size; address += TOUCHED_PAGE) {
        Page **link = link_to(address);
        Page *page = *link;
        if (!page) continue;
        stop_guarding(page);
        for (Record *record = page->records, *next; record; record = next) {
            next = record->next;
            free(record);
        }
        *link = page->next;
        free(page);
        page_count--;
    }
    unlock_history();
}
