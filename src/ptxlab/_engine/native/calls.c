/* Calls. Registers live in a frame on the host's heap; locals and arguments on each lane's own stack. */
#include "scheduler.h"

/* Of one warp's called frames together, so that a deep recursion of a huge function is an error too. */
enum { MAX_FRAME_BYTES = 64 << 20, MOST_BUILTIN_ARGUMENTS = 5 };

_Static_assert(sizeof(Frame) <= FRAME_HEADER_BYTES, "registers would overlap the header");

Frame *frame_new(u64 register_bytes) {
    void *allocation = calloc(1, 64 + FRAME_HEADER_BYTES + register_bytes);
    if (!allocation) return NULL;
    Frame *frame = (Frame *)round_up((u64)allocation, 64);
    frame->allocation = allocation;
    frame->register_bytes = (u32)register_bytes;
    return frame;
}

void frame_free(Warp *w, Frame *frame) {
    EVENT(w, frame_free, frame);
    free(frame->allocation);
}

/* Of a deep stack, it keeps the innermost calls and the kernel's own. */
void trace(Fault *fault, const Frame *frame) {
    for (fault->callers = 0; frame->depth; frame = frame->caller) {
        if (fault->callers < MAX_CALLERS) fault->callers++;
        fault->caller[fault->callers - 1] = frame->resume - 1;
    }
}

/* Local addresses are offsets, so the stacks can move as they grow. */
bool reserve_stack(Warp *w, u64 bytes) {
    if (bytes <= w->local_stride) return true;
    /* An odd number of cache lines keeps the lanes out of each other's cache sets. */
    u64 stride = round_up(bytes > 2 * w->local_stride ? bytes : 2 * w->local_stride, 64) | 64;
    char *local = calloc(LANES, stride);
    if (!local) return false;
    for (u32 lane = 0; w->local && lane < LANES; lane++) {
        memcpy(local + lane * stride, local_memory(w, lane), w->local_stride);
        EVENT(w, fresh, w->block->launch, local + lane * stride, stride);
        EVENT(w, copied, w->block->launch, local + lane * stride, local_memory(w, lane), w->local_stride);
    }
    EVENT(w, released, w->local, LANES * w->local_stride);
    free(w->local);
    w->local = local;
    w->local_stride = stride;
    return true;
}

EXPORTED u32 ptxlab_grow_stack(Warp *w, u64 *pc, u64 top, u32 lane) {
    w->pc = pc;
    if (top > MAX_STACK_BYTES) return fail(w, lane, (Fault){.kind = FAULT_STACK, .size = top});
    return reserve_stack(w, top) || fail(w, lane, (Fault){.kind = FAULT_HOST_MEMORY});
}

static const struct Copy *copies(const struct CallSite *site) { return (const struct Copy *)(site + 1); }

static void copy(char *to, const char *from, u64 size) {
    if (size == 4)
        memcpy(to, from, 4);
    else if (size == 8)
        memcpy(to, from, 8);
    else
        memcpy(to, from, size);
}

static void pass(Launch *launch, char *to, const char *from, u64 size) {
    copy(to, from, size);
    EVENT(launch, copied, launch, to, from, size);
}

static bool call_builtin(Warp *w, u64 builtin, Path back) {
    const struct CallSite *site = w->operand;
    EACH_LANE(lane, back.lanes) {
        u64 arguments[MOST_BUILTIN_ARGUMENTS] = {0}, result = 0;
        char *locals = local_memory(w, lane) + back.frame->locals;
        for (u64 i = site->results; i < site->copies; i++)
            copy((char *)&arguments[i - site->results], locals + copies(site)[i].caller, copies(site)[i].size);
        if (!run_builtin(w, builtin, lane, arguments, &result)) return false;
        if (site->results) copy(locals + copies(site)->caller, (char *)&result, copies(site)->size);
        Launch *launch = w->block->launch;
        if (site->results) EVENT(launch, written, launch, locals + copies(site)->caller, copies(site)->size);
        if (builtin == BUILTIN_MALLOC && result && w->listener) {
            __atomic_store_n(&launch->program->heap->listener, w->listener, __ATOMIC_RELAXED);
            EVENT(w, allocated, launch, (char *)result, arguments[0]);
        }
        w->budget -= 4 * LANES;
    }
    add_path(w, back);
    return true;
}

/* Any other stack has a size that the driver knows, and makes room for. */
static bool is_recursive(const Frame *frame, const struct CallSite *site) {
    while (frame && frame->site != site) frame = frame->caller;
    return frame;
}

static bool enter(Warp *w, const struct Function *callee, Path back) {
    struct CallSite *site = w->operand;
    Frame *caller = back.frame;
    u32 lane = first(back.lanes);
    u32 top = 0;
    EACH_LANE(each, back.lanes) top = w->stack_top[each] > top ? w->stack_top[each] : top;
    u64 locals = round_up(top, callee->local_align);
    u64 arguments = locals + callee->local_bytes;
    u64 end = arguments + site->bytes;
    if (caller->depth >= MAX_CALL_DEPTH || w->frame_bytes > MAX_FRAME_BYTES)
        return fail(w, lane, (Fault){.kind = FAULT_STACK, .address = caller->depth});
    u64 stack_bytes = caller->stack_bytes + callee->stack_bytes;
    u64 limit = w->block->launch->stack_limit;
    if (limit && stack_bytes > limit && is_recursive(caller, site))
        return fail(w, lane, (Fault){.kind = FAULT_STACK, .address = caller->depth + 1, .extent = limit});
    if (!ptxlab_grow_stack(w, w->pc, end, lane)) return false;
    Frame *frame = frame_new(callee->register_bytes);
    if (!frame) return fail(w, lane, (Fault){.kind = FAULT_HOST_MEMORY});
    w->frame_bytes += frame->register_bytes;
    frame->caller = caller;
    frame->site = site;
    frame->stack_bytes = (u32)stack_bytes;
    frame->resume = back.pc;
    frame->resume_rank = back.rank;
    frame->lanes = back.lanes;
    frame->depth = caller->depth + 1;
    frame->locals = (u32)locals;
    frame->arguments = (u32)arguments;
    memcpy(frame->caller_top, w->stack_top, sizeof w->stack_top);
    EACH_LANE(each, back.lanes) {
        char *stack = local_memory(w, each);
        EVENT(w, fresh, w->block->launch, stack + locals, end - locals);
        for (const struct Copy *c = copies(site) + site->results; c < copies(site) + site->copies; c++)
            pass(w->block->launch, stack + arguments + c->callee, stack + caller->locals + c->caller, c->size);
        w->stack_top[each] = (u32)end;
    }
    w->budget -= (s32)callee->cost + 4 * LANES;
    add_path(w, (Path){.pc = callee->entry, .frame = frame, .lanes = back.lanes});
    return true;
}

/* Each asking lane calls the function whose address it has deposited. */
bool call(Warp *w, Frame *caller) {
    Path back = onward(w, caller, 0);
    const struct Program *program = w->block->launch->program;
    while (w->asking) {
        u32 lane = first(w->asking);
        u32 address = w->deposit32[lane];
        u32 index = (address - FUNCTION_BASE) / FUNCTION_STEP;
        if (address % FUNCTION_STEP || index >= program->function_count ||
            program->functions[index].shape != ((struct CallSite *)w->operand)->shape)
            return fail(w, lane, (Fault){.kind = FAULT_CALLEE, .address = address});
        const struct Function *callee = &program->functions[index];
        back.lanes = 0;
        EACH_LANE(each, w->asking) back.lanes |= (u32)(w->deposit32[each] == address) << each;
        if (!(callee->builtin ? call_builtin(w, callee->builtin, back) : enter(w, callee, back))) return false;
        w->asking &= ~back.lanes;
    }
    return true;
}

static void leave_frame(Warp *w, Frame *frame, u32 lanes) {
    frame->lanes &= ~lanes;
    if (frame->lanes) return;
    w->frame_bytes -= frame->register_bytes;
    frame_free(w, frame);
}

void return_from(Warp *w, Frame *frame, u32 lanes) {
    EACH_LANE(lane, lanes) {
        char *stack = local_memory(w, lane);
        for (const struct Copy *c = copies(frame->site); c < copies(frame->site) + frame->site->results; c++)
            pass(w->block->launch, stack + frame->caller->locals + c->caller, stack + frame->arguments + c->callee,
                 c->size);
        w->stack_top[lane] = frame->caller_top[lane];
    }
    u32 rank = frame->resume_rank;
    add_path(w, (Path){.pc = frame->resume, .frame = frame->caller, .lanes = lanes, .rank = rank, .block_rank = rank});
    leave_frame(w, frame, lanes);
}

void leave_frames(Warp *w, Frame *frame, u32 lanes) {
    while (frame->caller) {
        Frame *caller = frame->caller;
        leave_frame(w, frame, lanes);
        frame = caller;
    }
}
