/* Follows undefined bits through an instruction that works across lanes, such as a product on tensor cores.
 *
 * Its handler is run with those bits all 0, and again with them all 1, which is a NaN in every format. What differs is
 * undefined. Registers and memory are then put back. */
#include "values.h"

enum { MOST_PROBED_BYTES = 4096 };

static void fill_registers(const Step *step, u64 bits) {
    for (const Operand *o = step->operands + step->site->sources; o < step->operands + step->site->destinations; o++)
        EACH_LANE(lane, shadow_of(step, o)->lanes) {
            u64 mask = mask_of(step, o, lane);
            set_lane(step, o, lane, (value_of(step, o, lane) & ~mask) | (bits & mask));
        }
}

static void fill_memory(const Range *ranges, u64 count, char byte) {
    for (const Range *r = ranges; r < ranges + count; r++)
        for (u32 at = 0; !r->writes && at < r->size; at++)
            if (mark_at(r->host + at) != DEFINED) r->host[at] = byte;
}

static void move_ranges(const Range *ranges, u64 count, char *copy, bool restores) {
    for (const Range *r = ranges; r < ranges + count; copy += r->size, r++)
        for (u32 at = 0; at < r->size; at++)
            if (!restores)
                copy[at] = r->host[at];
            else if (r->host[at] != copy[at])
                r->host[at] = copy[at];
}

static void move_registers(const Step *step, Masks *copy, bool restores) {
    for (u32 i = step->site->sources; i < step->site->end; i++) {
        char *lanes = register_of(step, &step->operands[i]);
        memcpy(restores ? lanes : (char *)copy[i], restores ? (char *)copy[i] : lanes,
               register_bytes(&step->operands[i]));
    }
}

static bool can_run_again(const Step *step, u64 bytes) {
    const Site *site = step->site;
    for (u32 i = site->guards; i < site->sources; i++)
        for (u32 j = site->destinations; j < site->end; j++)
            if (step->operands[i].shadow && step->operands[i].shadow == step->operands[j].shadow) return false;
    return site->flags & IS_ALIGNED && !(site->flags & (IS_DEFERRED | ALLOCATES)) && !site->guards &&
           site->effect <= EFFECT_REACH && step->active == ~0u && bytes <= MOST_PROBED_BYTES;
}

/* `ranges` are those that it has reached, if it has run. False if it cannot be probed. */
bool probe(const Step *step, const Range *ranges, u64 count, u32 origin) {
    const Site *site = step->site;
    u64 bytes = 0;
    for (const Range *r = ranges; r < ranges + count; r++) bytes += r->size;
    if (!can_run_again(step, bytes)) return false;
    Masks saved[site->end + 1], results[2][site->end + 1];
    char memory[MOST_PROBED_BYTES], written[2][MOST_PROBED_BYTES];
    u64 record[site->fields + 2];
    memcpy(record, step->pc, (1 + site->fields) * sizeof(u64));
    record[1 + site->fields] = (u64)step->s->watch->stop;
    move_registers(step, saved, false);
    move_ranges(ranges, count, memory, false);
    step->s->is_probing = true;
    for (u32 pass = 0; pass < 2; pass++) {
        fill_registers(step, -(u64)pass);
        fill_memory(ranges, count, (char)-(int)pass);
        step->s->watch->engine->run_handlers(step->w, record, step->frame, ~0u);
        for (u32 i = site->destinations; i < site->end; i++)
            EACH_LANE(lane, ~0u) results[pass][i][lane] = value_of(step, &step->operands[i], lane);
        move_ranges(ranges, count, written[pass], false);
        move_registers(step, saved, true);
        move_ranges(ranges, count, memory, true);
    }
    step->s->is_probing = false;
    define(step, ~0u);
    for (u32 i = site->destinations; i < site->end; i++)
        EACH_LANE(lane, ~0u) {
            u64 changed = results[0][i][lane] ^ results[1][i][lane];
            if (count)
                taint(step, &step->operands[i], lane, changed, origin);
            else if (changed)
                taint(step, &step->operands[i], lane, whole_elements(changed, site->element > 1 ? site->element : 64),
                      origin | COMPUTED);
        }
    for (u64 i = 0, at = 0; i < count; at += ranges[i++].size)
        for (u32 byte = 0; ranges[i].writes && byte < ranges[i].size; byte++) {
            bool is_undefined = written[0][at + byte] != written[1][at + byte];
            bool is_global = ranges[i].space == SPACE_GLOBAL;
            if (is_undefined && is_global) report_use(step, REASON_STORE, first(ranges[i].lanes), origin);
            mark(step->s, ranges[i].host + byte, 1, is_undefined && !is_global ? origin : DEFINED);
        }
    return true;
}
