/*
 * A stand-in for CPython 3.13, for guests, which have no real one: it spins with two frames laid
 * out as that version's are. It shows that the walker runs on a kernel, not that a layout is right.
 */
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#include "../../bpf/shared/python_format.h"

struct object {
    _Alignas(8) char bytes[256];
};

const unsigned long Py_Version = 0x030d00f0;
__attribute__((section(".PyRuntime"))) uint64_t _PyRuntime[1024];
void PyEval_EvalCode(void);

static const struct kt_python_layout *const layout = &kt_python_layouts[2];
static uint64_t interpreter[1024];
static struct object thread;

static void set(void *object, size_t offset, uintptr_t value)
{
    memcpy((char *)object + offset, &value, sizeof(value));
}

static uintptr_t make_string(struct object *string, const char *text)
{
    set(string, KT_PYTHON_LENGTH_AT, strlen(text));
    set(string, KT_PYTHON_STRING_STATE_AT, KT_PYTHON_COMPACT | KT_PYTHON_ASCII | 1 << 2);
    memcpy(string->bytes + layout->ascii_text, text, strlen(text) + 1);
    return (uintptr_t)string;
}

/* The frame is the first of the objects. */
static void make_frame(struct object objects[5], const char *name, int line, void *previous)
{
    struct object *frame = &objects[0], *code = &objects[1], *lines = &objects[2];

    set(lines, KT_PYTHON_LENGTH_AT, 2);
    set(lines, KT_PYTHON_BYTES_AT, 0x80); /* one instruction, on the first line */
    set(code, layout->code_first_line, line);
    set(code, layout->code_name, make_string(&objects[3], name));
    set(code, layout->code_file, make_string(&objects[4], "guest.py"));
    set(code, layout->code_lines, (uintptr_t)lines);
    set(frame, layout->frame_code, (uintptr_t)code);
    set(frame, layout->frame_instruction, (uintptr_t)code + layout->code_instructions);
    set(frame, layout->frame_previous, (uintptr_t)previous);
}

__attribute__((noinline)) static void native_leaf(void)
{
    for (volatile int i = 0; i < 1000000; i++)
        ;
}

__attribute__((noinline)) void PyEval_EvalCode(void)
{
    static struct object outer[5], inner[5];
    struct object entry = {0};

    entry.bytes[layout->frame_owner] = KT_PYTHON_OWNED_BY_C_STACK;
    make_frame(outer, "outer", 7, &entry);
    make_frame(inner, "inner", 3, outer);
    set(&thread, layout->thread_frame, (uintptr_t)inner);
    for (const clock_t start = clock(); clock() - start < 2 * CLOCKS_PER_SEC;)
        native_leaf();
    set(&thread, layout->thread_frame, 0);
}

int main(void)
{
    set(_PyRuntime, layout->runtime_interpreters, (uintptr_t)interpreter);
    set(interpreter, layout->interpreter_threads, (uintptr_t)&thread);
    set(&thread, layout->thread_id, (uintptr_t)pthread_self());
    __asm__ volatile("" : : "r"(interpreter), "r"(&thread) : "memory");
    PyEval_EvalCode();
    return 0;
}
