/* Memory of unknown extent, checked against the process's mappings.
 *
 * They are read afresh for each launch, since a stale one would mean a segfault. The list is in ascending order, and
 * reading stops at the address that is wanted, which usually comes before the many lines for libraries. */
#include <sched.h>
#include <stdio.h>

#include "scheduler.h"

struct Mappings {
    FILE *file;
    u64 read_up_to, count, capacity;
    struct Allocation *readable;
};

static bool read_next(struct Mappings *mappings) {
    char line[512], *rest;
    if (!mappings->file || !fgets(line, sizeof line, mappings->file)) return false;
    int last = strchr(line, '\n') ? '\n' : 0;
    while (last != '\n' && last != EOF) last = getc(mappings->file);
    u64 start = strtoull(line, &rest, 16);
    u64 end = strtoull(rest + 1, &rest, 16);
    /* Parts of the kernel's own pages cannot be read, whatever they say. */
    if (rest[1] == 'r' && !strstr(rest, " [v") && start >= mappings->read_up_to) {
        if (mappings->count == mappings->capacity) {
            void *grown = realloc(mappings->readable, (2 * mappings->capacity + 64) * sizeof(struct Allocation));
            if (!grown) return false;
            mappings->readable = grown;
            mappings->capacity = 2 * mappings->capacity + 64;
        }
        mappings->readable[mappings->count++] =
            (struct Allocation){.start = start, .size = end - start, .writable = rest[2] == 'w'};
    }
    if (end > mappings->read_up_to) mappings->read_up_to = end;
    return true;
}

bool find_mapping(Launch *launch, u64 address, struct Allocation *found) {
    while (__atomic_exchange_n(&launch->mappings_lock, 1, __ATOMIC_ACQUIRE)) sched_yield();
    if (!launch->mappings) {
        launch->mappings = calloc(1, sizeof(struct Mappings));
        if (launch->mappings) launch->mappings->file = fopen("/proc/self/maps", "re");
    }
    struct Mappings *mappings = launch->mappings;
    while (mappings && mappings->read_up_to <= address && read_next(mappings)) continue;
    const struct Allocation *mapping = mappings ? search(mappings->readable, mappings->count, address, 1) : NULL;
    if (mapping) *found = *mapping;
    __atomic_store_n(&launch->mappings_lock, 0, __ATOMIC_RELEASE);
    return mapping;
}

void forget_mappings(Launch *launch) {
    if (!launch->mappings) return;
    if (launch->mappings->file) fclose(launch->mappings->file);
    free(launch->mappings->readable);
    free(launch->mappings);
    launch->mappings = NULL;
}
