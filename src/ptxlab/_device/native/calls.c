/* A system call fails on a protected page, and raises no signal. So libc's ways to read and write come here first. */
#define _GNU_SOURCE
#include "history.h"

#include <dlfcn.h>
#include <errno.h>

/* Each takes up to six words, and libc's own declarations are kept out. */
typedef long Function(u64, u64, u64, u64, u64, u64);
typedef struct {
    void *start;
    size_t size;
} Buffer;

static long call_with(Function **real, const char *name, const u64 *words, const Buffer *buffers, u64 count,
                      bool writes, void *caller) {
    if (!*real) *real = (Function *)dlsym(RTLD_NEXT, name);
    if (!is_guarding()) count = 0;
    for (u64 i = 0; i < count; i++) open_for_call(buffers[i].start, buffers[i].size, writes, caller);
    long result = (*real)(words[0], words[1], words[2], words[3], words[4], words[5]);
    int error = errno;
    for (u64 i = 0; i < count; i++) close_after_call(buffers[i].start, buffers[i].size);
    errno = error;
    return result;
}

#define WRAP(name, buffers, count, writes)                                                                             \
    EXPORTED long wrapped_##name(u64 a, u64 b, u64 c, u64 d, u64 e, u64 f) __asm__(#name);                             \
    long wrapped_##name(u64 a, u64 b, u64 c, u64 d, u64 e, u64 f) {                                                    \
        static Function *real;                                                                                         \
        return call_with(&real, #name, (u64[]){a, b, c, d, e, f}, buffers, count, writes,                              \
                         __builtin_return_address(0));                                                                 \
    }
#define ONE(start, size) (&(Buffer){(void *)(start), size})
#define OF_FILE(name, writes) WRAP(name, ONE(b, c), 1, writes)
#define OF_STREAM(name, writes) WRAP(name, ONE(a, (b) * (c)), 1, writes)
#define OF_VECTOR(name, writes) WRAP(name, (Buffer *)b, b && (int)c > 0 ? (u32)c : 0, writes)
#define OF_PATH(name, path) WRAP(name, ONE(path, path &&is_guarding() ? strlen((char *)path) + 1 : 0), 1, false)

OF_PATH(open, a)
OF_PATH(open64, a)
OF_PATH(openat, b)
OF_PATH(openat64, b)
OF_PATH(fopen, a)
OF_PATH(fopen64, a)
OF_FILE(read, true)
OF_FILE(pread, true)
OF_FILE(pread64, true)
OF_FILE(recv, true)
OF_FILE(recvfrom, true)
OF_FILE(__read_chk, true)
OF_FILE(__pread_chk, true)
OF_FILE(__pread64_chk, true)
OF_FILE(__recv_chk, true)
OF_FILE(write, false)
OF_FILE(pwrite, false)
OF_FILE(pwrite64, false)
OF_FILE(send, false)
OF_FILE(sendto, false)
OF_STREAM(fread, true)
OF_STREAM(fread_unlocked, true)
OF_STREAM(fwrite, false)
OF_STREAM(fwrite_unlocked, false)
WRAP(__fread_chk, ONE(a, (c) * (d)), 1, true)
OF_VECTOR(readv, true)
OF_VECTOR(preadv, true)
OF_VECTOR(preadv64, true)
OF_VECTOR(writev, false)
OF_VECTOR(pwritev, false)
OF_VECTOR(pwritev64, false)
