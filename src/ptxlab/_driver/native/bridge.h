/* What the libraries share. Each exported function hands its arguments to Python, which has all the logic. */
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))
/* One copy for the whole process, whichever of the libraries are loaded and however. */
#define PROCESS_WIDE(name) __asm__(".type " #name ", %gnu_unique_object")

typedef unsigned long word;

/* On x86-64 and AArch64, integers, pointers and structs of up to 16 bytes are passed as words in order, so one
 * prototype serves nearly every function. Words beyond its own arguments are read from the stack and ignored.
 * Only cuBLAS needs more than these 16. */
enum { WORD_COUNT = 24 };
#define WORDS                                                                                                          \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m, word n,    \
        word o, word p

struct Call {
    word arguments[WORD_COUNT];
    void *caller;
    word thread;     /* Never reused, unlike the system's numbers. */
    double reals[2]; /* A float is the low half of one. */
};

#define THIS_CALL                                                                                                      \
    (&(struct Call){.arguments = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p},                                     \
                    .caller = __builtin_return_address(0)})

struct Entry {
    const char *name;
    void *callable;
};

/* CUDA's codes, for when Python gives none. */
enum { CANNOT_START = 3, HAS_ENDED = 4, INTERRUPTED = 702 };

/* bridge.c */
long call_python(struct Entry *entry, struct Call *call);
/* The same, for a call that changes no context and no thread's current one. */
long ask_python(struct Entry *entry, struct Call *call);
/* Counts the other calls, and forks. An answer about contexts holds while this stays the same. It is never 0. */
word state_of_contexts(void);

/* interpreter.c */
typedef struct Object Object;
#define PYTHON_API(X)                                                                                                  \
    X(int, Py_IsInitialized, void)                                                                                     \
    X(void, Py_InitializeEx, int)                                                                                      \
    X(void *, PyEval_SaveThread, void)                                                                                 \
    X(int, PyGILState_Ensure, void)                                                                                    \
    X(void, PyGILState_Release, int)                                                                                   \
    X(int, PyGC_Disable, void)                                                                                         \
    X(int, PyGC_Enable, void)                                                                                          \
    X(void, PyErr_Fetch, Object **, Object **, Object **)                                                              \
    X(void, PyErr_Restore, Object *, Object *, Object *)                                                               \
    X(int, Py_AddPendingCall, int (*)(void *), void *)                                                                 \
    X(Object *, Py_BuildValue, const char *, ...)                                                                      \
    X(Object *, PyRun_StringFlags, const char *, int, Object *, Object *, void *)                                      \
    X(Object *, PyDict_GetItemString, Object *, const char *)                                                          \
    X(Object *, PyBytes_FromStringAndSize, const void *, long)                                                         \
    X(Object *, PyObject_CallFunctionObjArgs, Object *, ...)                                                           \
    X(Object *, PyObject_CallFunction, Object *, const char *, ...)                                                    \
    X(long, PyLong_AsLong, Object *)                                                                                   \
    X(void, Py_DecRef, Object *)                                                                                       \
    X(void, PyOS_BeforeFork, void)                                                                                     \
    X(void, PyOS_AfterFork_Parent, void)                                                                               \
    X(void, PyOS_AfterFork_Child, void)

#define DECLARE(result, name, ...) result (*name)(__VA_ARGS__);
extern struct Python {
    PYTHON_API(DECLARE)
} python;

/* 0 if Python can be called, after starting it if need be; otherwise CANNOT_START or HAS_ENDED. */
int reach_python(void);
/* Whether the interpreter is the program's, rather than one that we started. */
bool is_hosted(void);
const char *own_path(void);
