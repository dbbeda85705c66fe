/* What the history's C shares with Python. It keeps to the subset of C that `state.h` does. */
#pragma once
#include "../../_tools/native/layouts.h"

enum { MOST_CLASHES = 16, MOST_DIMENSIONS = 8 };

/* Operations are in chains, within each of which they are ordered. A clock has a time for each chain. */
struct Stamp {
    u64 time;
    u32 chain;
    u32 actor; /* By which Python knows what it was. */
};

/* Two accesses to one byte that nothing orders. */
struct Clash {
    struct Stamp earlier;
    u64 address;
    u32 earlier_kind;
    u32 kind;
    u64 is_handshake; /* One is meant to be seen by the other, so they are ordered after all. */
};

/* An operation whose accesses are being entered. */
struct Entering {
    struct Stamp stamp;
    u64 *clock;
    u64 *early_clock; /* For accesses with TOUCH_EARLY. */
    u64 chains;
    u64 clash_count;
    struct Clash clashes[MOST_CLASHES];
};

/* Runs of `width` bytes. The dimension with the largest stride comes first. */
struct Pattern {
    u64 start;
    u64 width;
    u64 kind;
    u64 dimensions;
    u64 sizes[MOST_DIMENSIONS];
    u64 strides[MOST_DIMENSIONS];
};
