/* What operations have done to each byte of the devices' address space, and the guard against the host. */
#pragma once
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "layouts.h"

#define EXPORTED __attribute__((visibility("default")))

/* Some bytes of a page, which one operation was the last to access in one way. */
typedef struct Record {
    struct Record *next;
    struct Stamp stamp;
    uint8_t kind;
    uint8_t low, high; /* The words of the mask that it has. */
    bool is_whole;     /* It then keeps none. */
    u64 words[];
} Record;

typedef struct Page {
    struct Page *next;
    u64 address;
    Record *records;
    bool is_seen_by_host, is_listed;
    int protection;
    u32 holders; /* System calls and single steps that need it open. */
    u32 steps;
} Page;

static inline u64 word_of(const Record *record, u32 index) {
    if (index < record->low || index >= record->high) return 0;
    return record->is_whole ? ~0ull : record->words[index - record->low];
}

/* history.c. All but the lock itself need it held. */
void lock_history(void);
void unlock_history(void);
bool holds_history(void);
Page *find_page(u64 address);

/* guard.c */
bool is_host_memory(u64 address);
void review_later(Page *page);
void stop_guarding(Page *page);
void open_for_call(const void *start, size_t size, bool writes, void *caller);
void close_after_call(const void *start, size_t size);
bool is_guarding(void);
void on_signal(int number, siginfo_t *information, void *context);

/* signals.c */
bool take_signals(void);
void pass_signal_on(int number, siginfo_t *information, void *context);
