/* Catches the host at memory that an operation has used, before it has waited for that operation.
 *
 * Such pages are protected. An access to their other bytes is let through by a single step, and a system call by the
 * functions of calls.c. Operations use the same addresses, so while one runs a fault only opens pages. */
#define _GNU_SOURCE
#include "history.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    OPEN = PROT_READ | PROT_WRITE,
    /* After so many harmless accesses, a page stays open until the next operation uses it. */
    MOST_STEPS = 2048,
    /* Each run of protected pages is a mapping of its own, and a process can have some 65,000. */
    MOST_RUNS = 1024,
    OPENED_AT_ONCE = 256,
    MOST_STEPPED_PAGES = 32,
};

typedef void Reporter(const struct Clash *clash, void *place);
typedef struct {
    u64 *items;
    u64 count, room;
} List;

static Reporter *reporter;
static List regions;        /* A start and an end for each. */
static List known;          /* The host's clock. */
static List guarded, stale; /* Addresses of pages. The first may have some that are open again. */
static u32 operations_at_work;
static __thread u64 stepped[MOST_STEPPED_PAGES];
static __thread u32 stepped_count;

/* If the host has no memory, the guard sees less. */
static bool append(List *list, u64 item) {
    if (list->count == list->room) {
        u64 *more = realloc(list->items, (2 * list->room + 16) * sizeof item);
        if (!more) return false;
        list->items = more;
        list->room = 2 * list->room + 16;
    }
    list->items[list->count++] = item;
    return true;
}

bool is_guarding(void) { return __atomic_load_n(&guarded.count, __ATOMIC_RELAXED) && !holds_history(); }

bool is_host_memory(u64 address) {
    for (u64 i = 0; i + 1 < regions.count; i += 2)
        if (address >= regions.items[i] && address < regions.items[i + 1]) return true;
    return false;
}

static bool is_awaited(const Record *record) {
    return record->stamp.chain < known.count && record->stamp.time <= known.items[record->stamp.chain];
}

static int protection_for(const Page *page) {
    int protection = OPEN;
    if (!reporter || page->holders || page->steps >= MOST_STEPS) return OPEN;
    for (const Record *record = page->records; record; record = record->next)
        if (!is_awaited(record)) protection &= record->kind & TOUCH_WRITE ? PROT_NONE : PROT_READ;
    return protection;
}

void review_later(Page *page) { append(&stale, page->address); }

static void protect(u64 start, u64 end, int protection) {
    if (start == end || mprotect((void *)start, end - start, protection)) return;
    for (u64 address = start; address < end; address += TOUCHED_PAGE) {
        Page *page = find_page(address);
        page->protection = protection;
        if (protection != OPEN && !page->is_listed) page->is_listed = append(&guarded, address);
    }
}

static int compare(const void *a, const void *b) {
    return (*(const u64 *)a > *(const u64 *)b) - (*(const u64 *)a < *(const u64 *)b);
}

/* Gives the stale pages the protection that they need, neighbours together. */
static void review(void) {
    u64 start = 0, end = 0;
    u32 runs = 0;
    int wanted = OPEN;
    if (!stale.count) return;
    qsort(stale.items, stale.count, sizeof(u64), compare);
    for (u64 i = 0; i < stale.count; i++) {
        const Page *page = find_page(stale.items[i]);
        int protection = page && runs < MOST_RUNS ? protection_for(page) : OPEN;
        if (!page || page->address < end || protection == page->protection) continue;
        if (page->address != end || protection != wanted) {
            protect(start, end, wanted);
            start = page->address;
            wanted = protection;
            runs += protection != OPEN;
        }
        end = page->address + TOUCHED_PAGE;
    }
    protect(start, end, wanted);
    stale.count = 0;
}

static void review_all(void) {
    for (u64 i = 0; i < guarded.count; i++) append(&stale, guarded.items[i]);
    review();
    u64 kept = 0;
    for (u64 i = 0; i < guarded.count; i++) {
        Page *page = find_page(guarded.items[i]);
        if (page) page->is_listed = page->protection != OPEN;
        if (page && page->is_listed) guarded.items[kept++] = page->address;
    }
    guarded.count = kept;
}

void stop_guarding(Page *page) {
    if (page->protection != OPEN) protect(page->address, page->address + TOUCHED_PAGE, OPEN);
}

static void learn(u32 chain, u64 time) {
    while (known.count <= chain)
        if (!append(&known, 0)) return;
    if (known.items[chain] < time) known.items[chain] = time;
}

static bool find_clash(const Page *page, u64 start, u64 end, bool writes, struct Clash *clash) {
    for (const Record *record = page->records; record; record = record->next) {
        if (is_awaited(record) || !(writes || record->kind & TOUCH_WRITE)) continue;
        for (u64 at = start > page->address ? start - page->address : 0; at < TOUCHED_PAGE && page->address + at < end;
             at++)
            if (word_of(record, (u32)at / 64) >> at % 64 & 1) {
                *clash = (struct Clash){record->stamp, page->address + at, record->kind, writes ? TOUCH_WRITE : 0,
                                        !!(record->kind & TOUCH_SIGNAL)};
                return true;
            }
    }
    return false;
}

/* Reports each operation that an access clashes with. From then on it counts as awaited, so it is reported once. */
static void judge(u64 address, u64 start, u64 end, bool writes, void *place) {
    struct Clash clash;
    for (Page *page; reporter && (page = find_page(address)) && find_clash(page, start, end, writes, &clash);) {
        Reporter *report = reporter;
        learn(clash.earlier.chain, clash.earlier.time);
        review_all();
        unlock_history();
        report(&clash, place);
        lock_history();
        if (clash.earlier.chain >= known.count) return;
    }
}

static void change_holders(u64 address, int change) {
    Page *page = find_page(address);
    if (!page || !page->is_seen_by_host || (change < 0 && !page->holders)) return;
    page->holders += (u32)change;
    review_later(page);
}

void open_for_call(const void *start, size_t size, bool writes, void *caller) {
    u64 end = (u64)start + size;
    lock_history();
    for (u64 address = (u64)start & -(u64)TOUCHED_PAGE; address < end; address += TOUCHED_PAGE) {
        const Page *page = find_page(address);
        if (page && page->protection != OPEN) judge(address, (u64)start, end, writes, caller);
        change_holders(address, 1);
    }
    review();
    unlock_history();
}

void close_after_call(const void *start, size_t size) {
    lock_history();
    for (u64 address = (u64)start & -(u64)TOUCHED_PAGE; address < (u64)start + size; address += TOUCHED_PAGE)
        change_holders(address, -1);
    review();
    unlock_history();
}

/* The protected pages from here on, since a kernel is likely to go on to those. */
static void open_for_operation(u64 start) {
    u64 end = start;
    for (Page *page; end - start < OPENED_AT_ONCE * TOUCHED_PAGE && (page = find_page(end)) && page->protection != OPEN;
         end += TOUCHED_PAGE)
        review_later(page);
    protect(start, end, OPEN);
}

#ifdef __x86_64__
enum { TRAP_FLAG = 0x100, WRITE_FAULT = 2 };
static void *place_of(const ucontext_t *context) { return (void *)context->uc_mcontext.gregs[REG_RIP]; }
static bool is_write(const ucontext_t *context, const Page *page) {
    return context->uc_mcontext.gregs[REG_ERR] & WRITE_FAULT || page->protection == PROT_READ;
}
static bool set_stepping(ucontext_t *context, bool is_on) {
    greg_t *flags = &context->uc_mcontext.gregs[REG_EFL];
    *flags = is_on ? *flags | TRAP_FLAG : *flags & ~(greg_t)TRAP_FLAG;
    return true;
}
#else
static void *place_of(const ucontext_t *context) { return (void *)context->uc_mcontext.pc; }
static bool is_write(const ucontext_t *context, const Page *page) { return context && page->protection == PROT_READ; }
/* Only a debugger can do that here. */
static bool set_stepping(ucontext_t *context, bool is_on) { return !context && is_on; }
#endif

/* False if the fault is the program's own. */
static bool handle_fault(u64 address, ucontext_t *context) {
    static __thread u64 retried;
    Page *page = find_page(address);
    if (!page || !page->is_seen_by_host) return false;
    if (page->protection == OPEN) {
        /* Another thread may just have opened it. */
        retried = retried == address ? 0 : address;
        return retried;
    }
    retried = 0;
    if (operations_at_work) {
        open_for_operation(page->address);
        return page->protection == OPEN;
    }
    judge(address, address, address + 1, is_write(context, page), place_of(context));
    page = find_page(address);
    if (!page || page->protection == OPEN) return true;
    page->steps++;
    if (stepped_count < MOST_STEPPED_PAGES && set_stepping(context, true)) {
        stepped[stepped_count++] = address;
        page->holders++;
    } else {
        page->steps = MOST_STEPS;
    }
    protect(page->address, page->address + TOUCHED_PAGE, OPEN);
    return page->protection == OPEN;
}

void on_signal(int number, siginfo_t *information, void *context) {
    bool is_ours = !holds_history() && (number == SIGSEGV ? information->si_code == SEGV_ACCERR : stepped_count > 0);
    if (is_ours) {
        lock_history();
        if (number == SIGSEGV) {
            is_ours = handle_fault((u64)information->si_addr, context);
        } else {
            set_stepping(context, false);
            for (; stepped_count; stepped_count--) change_holders(stepped[stepped_count - 1], -1);
            review();
        }
        unlock_history();
    }
    if (!is_ours) pass_signal_on(number, information, context);
}

/* With NULL, it ends. False if it cannot start. */
EXPORTED bool ptxlab_guard(Reporter *report) {
    if (report && (sysconf(_SC_PAGESIZE) != TOUCHED_PAGE || !take_signals())) return false;
    lock_history();
    reporter = report;
    review_all();
    unlock_history();
    return true;
}

/* Whole pages that the host can see, and that hold nothing else. */
EXPORTED void ptxlab_add_host_memory(u64 start, u64 end) {
    lock_history();
    if (append(&regions, start) && !append(&regions, end)) regions.count--;
    unlock_history();
}

EXPORTED void ptxlab_remove_host_memory(u64 start) {
    lock_history();
    for (u64 i = regions.count; i; i -= 2)
        if (regions.items[i - 2] == start) {
            regions.count -= 2;
            memmove(&regions.items[i - 2], &regions.items[regions.count], 2 * sizeof(u64));
            break;
        }
    unlock_history();
}

EXPORTED void ptxlab_host_knows(const u64 *clock, u64 chains) {
    lock_history();
    for (u32 chain = 0; chain < chains; chain++) learn(chain, clock[chain]);
    review_all();
    unlock_history();
}

/* With 1 before an operation's turn, -1 after it, and 0 once its accesses have been entered. */
EXPORTED void ptxlab_at_work(int change) {
    lock_history();
    operations_at_work += (u32)change;
    if (!operations_at_work) review();
    unlock_history();
}
