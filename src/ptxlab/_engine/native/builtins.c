/* The functions that the CUDA driver gives to device code: vprintf, __assertfail, malloc and free. */
#include <stdio.h>

#include "scheduler.h"

enum { LONGEST_FIELD = 1 << 20 };

/* Reads one thread's generic memory, with every check. After a fault it reads zeros. */
typedef struct {
    Warp *w;
    u32 lane;
    bool faulted;
} Reader;

static void fail_reading(Reader *r, Fault fault) {
    fail(r->w, r->lane, fault);
    r->faulted = true;
}

static u64 read_bytes(Reader *r, u64 address, u32 size) {
    u64 value = 0;
    const char *host =
        r->faulted ? NULL : ptxlab_translate(r->w, r->w->pc, address, size, size, SPACE_GENERIC, 0, r->lane);
    if (host) memcpy(&value, host, size);
    r->faulted = !host;
    return value;
}

/* A copy, of at most `most` characters, that the caller frees. NULL after a fault. */
static char *read_string(Reader *r, u64 address, size_t most) {
    size_t length = 0;
    while (length < most && read_bytes(r, address + length, 1)) length++;
    char *text = r->faulted ? NULL : calloc(length + 1, 1);
    for (size_t i = 0; text && i < length; i++) text[i] = (char)read_bytes(r, address + i, 1);
    if (!text && !r->faulted) fail_reading(r, (Fault){.kind = FAULT_HOST_MEMORY});
    return text;
}

/* Arguments lie in one buffer, each aligned to its size. */
static u64 next_argument(Reader *r, u64 *address, u32 size) {
    *address = round_up(*address, size) + size;
    return read_bytes(r, *address - size, size);
}

/* A width or precision: digits, or a star and an argument. */
static int read_field(Reader *r, const char **format, u64 *arguments) {
    long value = 0;
    if (**format == '*') {
        ++*format;
        value = (s32)next_argument(r, arguments, 4);
    }
    for (; **format >= '0' && **format <= '9'; ++*format)
        value = value > LONGEST_FIELD ? value : value * 10 + **format - '0';
    return (int)(value > LONGEST_FIELD ? LONGEST_FIELD : value < -LONGEST_FIELD ? -LONGEST_FIELD : value);
}

/* Prints the conversion after a '%', and moves past it. The host's printf sees only specifications built here. */
static bool convert(Reader *r, const char **format, u64 *arguments, FILE *out) {
    const char *start = *format - 1;
    const char *flags = *format;
    size_t flag_count = strspn(flags, "-+ #0");
    *format += flag_count;
    int width = read_field(r, format, arguments);
    int precision = -1;
    if (**format == '.') {
        ++*format;
        precision = read_field(r, format, arguments);
    }
    size_t shorts = strspn(*format, "h");
    size_t longs = shorts ? 0 : strspn(*format, "lzjtL");
    *format += shorts + longs;
    char kind = **format;
    char specification[24];
    if (!kind || !strchr("diouxXcpsfFeEgGaA", kind)) {
        if (kind == '%') start = (*format)++;
        fwrite(start, 1, (size_t)(*format - start), out);
        return false;
    }
    ++*format;
    bool is_integer = strchr("diouxX", kind);
    const char *size = !is_integer ? "" : longs ? "ll" : shorts > 1 ? "hh" : shorts ? "h" : "";
    snprintf(specification, sizeof specification, "%%%.*s*.*%s%c", flag_count > 8 ? 8 : (int)flag_count, flags, size,
             kind);
    u64 value = next_argument(r, arguments, kind == 'c' || (is_integer && !longs) ? 4 : 8);
    if (kind == 's') {
        char *text = value ? read_string(r, value, precision < 0 ? SIZE_MAX : (size_t)precision) : NULL;
        fprintf(out, specification, width, precision, text ? text : "(null)");
        free(text);
    } else if (kind == 'p') {
        fprintf(out, specification, width, precision, (void *)value);
    } else if (is_integer && longs) {
        fprintf(out, specification, width, precision, (long long)value);
    } else if (is_integer || kind == 'c') {
        fprintf(out, specification, width, precision, (int)value);
    } else {
        double real;
        memcpy(&real, &value, sizeof real);
        fprintf(out, specification, width, precision, real);
    }
    return true;
}

/* As in CUDA, the result is the number of arguments read. */
static u64 device_printf(Reader *r, u64 format_address, u64 arguments) {
    char *format = format_address ? read_string(r, format_address, SIZE_MAX) : NULL;
    char *text = NULL;
    if (!format) return -1ull;
    size_t size = 0;
    u64 converted = 0;
    FILE *out = open_memstream(&text, &size);
    for (const char *at = format; out && *at && !r->faulted;) {
        if (*at++ == '%')
            converted += convert(r, &at, &arguments, out);
        else
            fputc(at[-1], out);
    }
    if (!out || fclose(out)) fail_reading(r, (Fault){.kind = FAULT_HOST_MEMORY});
    if (!r->faulted) print(r->w->block->launch, text, size);
    free(text);
    free(format);
    return converted;
}

/* (condition, file, line, function, character size) */
static void assert_failed(Reader *r, const u64 *arguments) {
    Fault fault = {.kind = FAULT_ASSERT};
    char *condition = read_string(r, arguments[0], 400);
    char *file = read_string(r, arguments[1], 250);
    char *function = read_string(r, arguments[3], 250);
    if (!r->faulted) {
        snprintf(fault.text, sizeof fault.text, "assertion `%s` failed at %s:%u, in %s", condition, file,
                 (u32)arguments[2], function);
        fail_reading(r, fault);
    }
    free(condition);
    free(file);
    free(function);
}

bool run_builtin(Warp *w, u64 builtin, u32 lane, const u64 *arguments, u64 *result) {
    Reader reader = {w, lane, false};
    struct Heap *heap = w->block->launch->program->heap;
    struct HeapBlock block = {0};
    switch (builtin) {
    case BUILTIN_VPRINTF:
        *result = device_printf(&reader, arguments[0], arguments[1]);
        break;
    case BUILTIN_ASSERT:
        assert_failed(&reader, arguments);
        break;
    case BUILTIN_MALLOC:
        *result = heap_allocate(heap, arguments[0]);
        break;
    case BUILTIN_FREE:
        if (!arguments[0] || heap_release(heap, arguments[0])) break;
        heap_find(heap, arguments[0], &block);
        return fail(
            w, lane,
            (Fault){.kind = FAULT_FREE, .address = arguments[0], .freed = block.freed && block.start == arguments[0]});
    }
    return !reader.faulted;
}
