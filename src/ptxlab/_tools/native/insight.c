/* One thread's trace, and the counts of a profile. */
#include "watch.h"

enum { BANKS = 32, BANK_BYTES = 4, SECTOR_BYTES = 32 };

static void append(State *s, u64 word) {
    s->watch->trace = grown(s, s->watch->trace, s->watch->trace_words, sizeof word);
    s->watch->trace[s->watch->trace_words++] = word;
}

/* Outputs are read when the thread has come to its next instruction, since a collective writes them late. */
void trace_step(const Step *step) {
    State *s = step->s;
    u32 lane = s->watch->traced_thread % LANES;
    bool is_traced =
        state_of(step->w)->block->number == s->watch->traced_block && step->w->index == s->watch->traced_thread / LANES;
    if (!is_traced || !(step->lanes >> lane & 1)) return;
    if (s->traced) append(s, ~0ull);
    for (u32 i = s->traced ? s->traced->destinations : 0; s->traced && i < s->traced->end; i++)
        append(s, value_of(step, &s->operands[s->traced->operands + i], lane));
    append(s, (u64)number_of(s, step->site) << 1 | (step->active >> lane & 1));
    for (u32 i = 0; i < step->site->destinations; i++) append(s, value_of(step, &step->operands[i], lane));
    s->traced = step->active >> lane & 1 && step->site->end > step->site->destinations ? step->site : NULL;
}

void count_step(const Step *step) {
    struct Counts *counts = &step->s->watch->counts[number_of(step->s, step->site)];
    bool is_branch = step->site->effect == EFFECT_BRANCH;
    bool diverges = is_branch && step->active && step->active != step->lanes;
    for (u32 i = step->site->sources; is_branch && i < step->site->destinations; i++)
        EACH_LANE(lane, step->active)
            diverges |=
                value_of(step, &step->operands[i], lane) != value_of(step, &step->operands[i], first(step->active));
    counts->warps++;
    counts->divergences += diverges;
    counts->threads += (u64)__builtin_popcount(is_branch ? step->lanes : step->active);
}

static bool add_new(u64 *seen, u32 *count, u64 value) {
    for (u32 i = 0; i < *count; i++)
        if (seen[i] == value) return false;
    seen[(*count)++] = value;
    return true;
}

/* A host array counts as aligned, as it would be on a GPU. */
static u64 sector_of(const Launch *launch, u64 host) {
    for (const struct Allocation *a = launch->arguments; a < launch->arguments + launch->argument_count; a++)
        if (host - a->start < a->size) return (host - a->start % SECTOR_BYTES) / SECTOR_BYTES;
    return host / SECTOR_BYTES;
}

/* The banks serve 128 bytes at a time, so lanes with 8 bytes go in halves and those with 16 in quarters. */
static u32 conflicts_among(const Targets *targets, u32 size) {
    u32 words = (size + BANK_BYTES - 1) / BANK_BYTES;
    u32 together = LANES / words;
    u32 conflicts = 0;
    for (u32 start = 0; start < LANES; start += together) {
        u64 seen[LANES];
        u32 count = 0, loads[BANKS] = {0}, most = 1;
        EACH_LANE(lane, targets->shared & (u32)all_bits(together) << start)
            for (u32 i = 0; i < words; i++) {
                u64 word = (u64)targets->hosts[lane] / BANK_BYTES + i;
                if (add_new(seen, &count, word) && ++loads[word % BANKS] > most) most = loads[word % BANKS];
            }
        conflicts += most - 1;
    }
    return conflicts;
}

void count_request(State *s, const Site *site, const Targets *targets, u32 size) {
    struct Counts *counts = &s->watch->counts[number_of(s, site)];
    u64 seen[LANES];
    u32 sectors = 0;
    EACH_LANE(lane, targets->global) add_new(seen, &sectors, sector_of(s->launch, (u64)targets->hosts[lane]));
    counts->global_requests += !!targets->global;
    counts->sectors += sectors;
    if (targets->shared) {
        counts->shared_requests++;
        counts->conflicts += conflicts_among(targets, size);
    }
}
