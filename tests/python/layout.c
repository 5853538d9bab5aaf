/* Built against one CPython's own headers, this prints each field that the table has wrong. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>

#include "python_format.h"

static int wrong;

static void check(const char *what, size_t ours, size_t theirs)
{
    if (ours != theirs)
        printf("%s is %zu, not %zu\n", what, theirs, ours);
    wrong |= ours != theirs;
}

#define CHECK(ours, theirs) check(#ours, ours, theirs)

static void check_versioned(const struct kt_python_layout *layout)
{
#if PY_MINOR_VERSION == 11
    CHECK(layout->frame_is_entry, offsetof(_PyInterpreterFrame, is_entry));
#else
    CHECK(layout->frame_is_entry, 0);
    CHECK(KT_PYTHON_OWNED_BY_C_STACK, FRAME_OWNED_BY_CSTACK);
#endif
#if PY_MINOR_VERSION < 13
    CHECK(layout->thread_frame, offsetof(PyThreadState, cframe));
    CHECK(layout->cframe_previous, offsetof(_PyCFrame, previous));
    CHECK(layout->cframe_previous - sizeof(void *), offsetof(_PyCFrame, current_frame));
    CHECK(layout->frame_code, offsetof(_PyInterpreterFrame, f_code));
    CHECK(layout->frame_instruction, offsetof(_PyInterpreterFrame, prev_instr));
#else
    CHECK(layout->thread_frame, offsetof(PyThreadState, current_frame));
    CHECK(layout->cframe_previous, 0);
    CHECK(layout->frame_code, offsetof(_PyInterpreterFrame, f_executable));
    CHECK(layout->frame_instruction, offsetof(_PyInterpreterFrame, instr_ptr));
#endif
}

static void check_layout(const struct kt_python_layout *layout)
{
    CHECK(layout->runtime_interpreters, offsetof(_PyRuntimeState, interpreters.head));
    CHECK(layout->interpreter_next, offsetof(PyInterpreterState, next));
    CHECK(layout->interpreter_threads, offsetof(PyInterpreterState, threads.head));
    CHECK(layout->thread_next, offsetof(PyThreadState, next));
    CHECK(layout->thread_id, offsetof(PyThreadState, thread_id));
    CHECK(layout->frame_previous, offsetof(_PyInterpreterFrame, previous));
    CHECK(layout->frame_owner, offsetof(_PyInterpreterFrame, owner));
    CHECK(layout->code_first_line, offsetof(PyCodeObject, co_firstlineno));
    CHECK(layout->code_file, offsetof(PyCodeObject, co_filename));
    CHECK(layout->code_name, offsetof(PyCodeObject, co_qualname));
    CHECK(layout->code_lines, offsetof(PyCodeObject, co_linetable));
    CHECK(layout->code_first_traceable, offsetof(PyCodeObject, _co_firsttraceable));
    CHECK(layout->code_instructions, offsetof(PyCodeObject, co_code_adaptive));
    CHECK(layout->ascii_text, sizeof(PyASCIIObject));
    CHECK(layout->wide_text, sizeof(PyCompactUnicodeObject));
    check_versioned(layout);
}

static void check_constants(void)
{
    const PyASCIIObject compact = {.state.compact = 1}, ascii = {.state.ascii = 1};
    const PyASCIIObject wide = {.state.kind = PyUnicode_4BYTE_KIND};

    CHECK(KT_PYTHON_LENGTH_AT, offsetof(PyASCIIObject, length));
    CHECK(KT_PYTHON_LENGTH_AT, offsetof(PyVarObject, ob_size));
    CHECK(KT_PYTHON_STRING_STATE_AT, offsetof(PyASCIIObject, state));
    CHECK(KT_PYTHON_BYTES_AT, offsetof(PyBytesObject, ob_sval));
    CHECK(KT_PYTHON_OWNED_BY_GENERATOR, FRAME_OWNED_BY_GENERATOR);
    CHECK(KT_PYTHON_COMPACT, *(const unsigned char *)&compact.state);
    CHECK(KT_PYTHON_ASCII, *(const unsigned char *)&ascii.state);
    CHECK(KT_PYTHON_CHARACTER_SIZE(*(const unsigned char *)&wide.state), 4);
}

int main(void)
{
    check_constants();
    for (size_t i = 0; i < KT_PYTHON_LAYOUT_COUNT; i++) {
        if (kt_python_layouts[i].minor_version == PY_MINOR_VERSION) {
            check_layout(&kt_python_layouts[i]);
            return wrong;
        }
    }
    puts("no layout for Python " PY_VERSION);
    return 1;
}
