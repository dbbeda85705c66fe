/* The watcher's memory. Nearly all of it goes at once, when the launch ends. */
#include <sys/mman.h>

#include "watch.h"

enum { FIRST_CHUNK = 1 << 14, HUGE_PAGE = 2 << 20, LARGEST_CHUNK = 8 * HUGE_PAGE };

struct Chunk {
    struct Chunk *next;
    u64 size;
};

void give_up(State *s, const char *unsupported) {
    Fault fault = {.kind = unsupported ? FAULT_UNSUPPORTED : FAULT_HOST_MEMORY};
    strncpy(fault.text, unsupported ?: "", sizeof fault.text - 1);
    s->watch->engine->publish(s->launch, &fault);
    longjmp(s->escape, 1);
}

static void add_chunk(State *s) {
    u64 size = !s->chunks ? FIRST_CHUNK : s->chunks->size < LARGEST_CHUNK ? 4 * s->chunks->size : LARGEST_CHUNK;
    struct Chunk *chunk = size < HUGE_PAGE
                              ? calloc(1, size)
                              : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!chunk || chunk == MAP_FAILED) give_up(s, NULL);
    /* Faulting small pages in would take longer than all the checks. */
    if (size >= HUGE_PAGE) madvise(chunk, size, MADV_HUGEPAGE);
    *chunk = (struct Chunk){s->chunks, size};
    s->chunks = chunk;
    s->free_start = (char *)(chunk + 1);
    s->free_end = (char *)chunk + size;
}

void *take(State *s, u32 size) {
    size = (u32)round_up(size, GRAIN);
    void **spare = s->spare[size / GRAIN];
    if (spare) {
        s->spare[size / GRAIN] = *spare;
        return memset(spare, 0, size);
    }
    if (s->free_end - s->free_start < size) add_chunk(s);
    void *taken = s->free_start;
    s->free_start += size;
    return taken;
}

void give_back(State *s, void *memory, u32 size) {
    void **list = &s->spare[round_up(size, GRAIN) / GRAIN];
    if (memory) {
        *(void **)memory = *list;
        *list = memory;
    }
}

void *grown(State *s, void *array, u64 count, u64 size) {
    if (count & (count - 1)) return array;
    void *larger = realloc(array, (count ? 2 * count : 1) * size);
    if (!larger) give_up(s, NULL);
    return larger;
}

void close_storage(State *s) {
    for (struct Chunk *chunk = s->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        if (chunk->size < HUGE_PAGE)
            free(chunk);
        else
            munmap(chunk, chunk->size);
    }
    Map *maps[] = {&s->findings, &s->pages,         &s->locations,   &s->barriers, &s->origin_numbers,
                   &s->touches,  &s->register_tags, &s->memory_tags, &s->births,   &s->claims};
    for (u32 i = 0; i < sizeof maps / sizeof *maps; i++) free(maps[i]->entries);
}

/* Four neighbouring keys share a cache line. */
static struct Entry *entry_for(const Map *map, u64 key) {
    u64 at = ((key >> 2) * 0x9e3779b97f4a7c15 >> 30 & -4ull) | (key & 3);
    at &= map->capacity - 1;
    while (map->entries[at].key && map->entries[at].key != key) at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

void **map_find(const Map *map, u64 key) {
    struct Entry *entry = map->count ? entry_for(map, key) : NULL;
    return entry && entry->key ? &entry->value : NULL;
}

void **map_add(Map *map, u64 key) {
    if (2 * map->count >= map->capacity) {
        Map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 32};
        larger.entries = malloc(larger.capacity * sizeof(struct Entry));
        if (!larger.entries) return NULL;
        /* A fresh page that is read before it is written faults twice, and the second time stops every thread. */
        for (u64 i = 0; i < larger.capacity; i++) ((volatile struct Entry *)larger.entries)[i] = (struct Entry){0};
        for (struct Entry *each = map->entries; each < map->entries + map->capacity; each++)
            if (each->key) *entry_for(&larger, each->key) = *each;
        free(map->entries);
        *map = larger;
    }
    struct Entry *entry = entry_for(map, key);
    if (!entry->key) map->count++;
    entry->key = key;
    return &entry->value;
}

void *map_make(State *s, Map *map, u64 key, u32 size) {
    void **value = map_add(map, key);
    if (!value) give_up(s, NULL);
    if (!*value) *value = take(s, size);
    return *value;
}
