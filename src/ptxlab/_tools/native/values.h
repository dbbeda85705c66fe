/* What values.c offers to probing.c. */
#pragma once
#include "watch.h"

typedef u64 Masks[LANES];

/* A frame's shadows are followed by their masks. The first shadow is no register's, and its origin is a site there. */
static inline u64 *masks_of(const Step *step, const Operand *o) {
    return ((Masks *)(shadows_of(step) + step->site->shadows))[o->shadow];
}
static inline Shadow *shadow_of(const Step *step, const Operand *o) { return shadows_of(step) + o->shadow; }
static inline u32 register_bytes(const Operand *o) { return o->kind > OPERAND_NEGATED ? 0 : o->bits * LANES / 8; }
static inline uint8_t mark_at(const char *host) { return marks_at(host) ? *marks_at(host) : DEFINED; }

static inline u64 mask_of(const Step *step, const Operand *o, u32 lane) {
    const Shadow *shadow = shadow_of(step, o);
    return !(shadow->lanes >> lane & 1) ? 0 : shadow->unset >> lane & 1 ? all_bits(o->bits) : masks_of(step, o)[lane];
}

static inline void define(const Step *step, u32 lanes) {
    for (const Operand *o = step->operands + step->site->destinations; o < step->operands + step->site->end; o++) {
        shadow_of(step, o)->lanes &= ~lanes;
        shadow_of(step, o)->unset &= ~lanes;
    }
}

void taint(const Step *step, const Operand *o, u32 lane, u64 mask, u32 origin); /* After `define`. */
void mark(State *s, char *host, u64 size, u32 value);
void report_use(const Step *step, u32 reason, u32 lane, u32 origin);
void set_lane(const Step *step, const Operand *o, u32 lane, u64 value);
u64 whole_elements(u64 mask, u32 bits);

bool probe(const Step *step, const Range *ranges, u64 count, u32 origin);
