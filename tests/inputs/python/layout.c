/*
 * Built against one CPython's own headers, this prints each field that ktally has wrong for the
 * program that it is given.
 */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#include "../runtimes/layout.h"
#include "python_format.h"

#if PY_MINOR_VERSION < 11
static void check_versioned(const struct kt_python_layout *layout)
{
    CHECK(layout->interpreter_threads, offsetof(PyInterpreterState, tstate_head));
    CHECK(layout->thread_frame, offsetof(PyThreadState, frame));
    CHECK(layout->frame_previous, offsetof(PyFrameObject, f_back));
    CHECK(layout->frame_code, offsetof(PyFrameObject, f_code));
    CHECK(layout->frame_instruction, offsetof(PyFrameObject, f_lasti));
    CHECK(layout->code_name, offsetof(PyCodeObject, co_name));
#if PY_MINOR_VERSION == 9
    CHECK(layout->code_lines, offsetof(PyCodeObject, co_lnotab));
#else
    CHECK(layout->code_lines, offsetof(PyCodeObject, co_linetable));
    CHECK(layout->thread_cframe, offsetof(PyThreadState, cframe));
    CHECK(layout->cframe_previous, offsetof(CFrame, previous));
#endif
}
#else
static void check_versioned(const struct kt_python_layout *layout)
{
    CHECK(layout->interpreter_threads, offsetof(PyInterpreterState, threads.head));
    CHECK(layout->frame_previous, offsetof(_PyInterpreterFrame, previous));
    CHECK(layout->frame_owner, offsetof(_PyInterpreterFrame, owner));
    CHECK(layout->code_name, offsetof(PyCodeObject, co_qualname));
    CHECK(layout->code_lines, offsetof(PyCodeObject, co_linetable));
    CHECK(layout->code_first_traceable, offsetof(PyCodeObject, _co_firsttraceable));
    CHECK(layout->code_size, offsetof(PyCodeObject, co_code_adaptive));
    CHECK(KT_PYTHON_OWNED_BY_GENERATOR, FRAME_OWNED_BY_GENERATOR);
    CHECK(KT_PYTHON_FIRST_C_OWNER, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#if PY_MINOR_VERSION == 11
    CHECK(layout->frame_is_entry, offsetof(_PyInterpreterFrame, is_entry));
#else
    CHECK(layout->code_first_line + KT_PYTHON_SERIAL_AFTER_LINE,
          offsetof(PyCodeObject, co_version));
#endif
#if PY_MINOR_VERSION < 13
    CHECK(layout->thread_cframe, offsetof(PyThreadState, cframe));
    CHECK(layout->cframe_previous, offsetof(_PyCFrame, previous));
    CHECK(layout->cframe_frame, offsetof(_PyCFrame, current_frame));
    CHECK(layout->frame_code, offsetof(_PyInterpreterFrame, f_code));
    CHECK(layout->frame_instruction, offsetof(_PyInterpreterFrame, prev_instr));
#else
    CHECK(layout->thread_frame, offsetof(PyThreadState, current_frame));
    CHECK(layout->frame_code, offsetof(_PyInterpreterFrame, f_executable));
    CHECK(layout->frame_instruction, offsetof(_PyInterpreterFrame, instr_ptr));
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
    CHECK(layout->frame_copy, offsetof(_PyInterpreterFrame, tlbc_index));
    CHECK(layout->code_copies, offsetof(PyCodeObject, co_tlbc));
    CHECK(KT_PYTHON_COPIES_AT, offsetof(_PyCodeArray, entries));
#endif
}
#endif

static size_t state_of(PyASCIIObject string)
{
    uint32_t state;

    memcpy(&state, &string.state, sizeof(state));
    return state;
}

static void check_layout(const struct kt_python_layout *layout, uint64_t runtime)
{
    const unsigned kind_bit = layout->string_kind_bit;

    CHECK(layout->minor_version, PY_MINOR_VERSION);
    CHECK(layout->interpreters - runtime, offsetof(_PyRuntimeState, interpreters.head));
    CHECK(layout->interpreters - runtime + 8, offsetof(_PyRuntimeState, interpreters.main));
    CHECK(layout->interpreter_next, offsetof(PyInterpreterState, next));
    CHECK(layout->thread_next, offsetof(PyThreadState, next));
    CHECK(layout->thread_id, offsetof(PyThreadState, thread_id));
    CHECK(layout->code_first_line, offsetof(PyCodeObject, co_firstlineno));
    CHECK(layout->code_file, offsetof(PyCodeObject, co_filename));
    CHECK(layout->object_length, offsetof(PyASCIIObject, length));
    CHECK(layout->object_length, offsetof(PyVarObject, ob_size));
    CHECK(layout->bytes_contents, offsetof(PyBytesObject, ob_sval));
    CHECK(layout->string_state, offsetof(PyASCIIObject, state));
    CHECK(layout->ascii_text, sizeof(PyASCIIObject));
    CHECK(layout->wide_text, sizeof(PyCompactUnicodeObject));
    CHECK(4UL << kind_bit, state_of((PyASCIIObject){.state.kind = PyUnicode_4BYTE_KIND}));
    CHECK(8UL << kind_bit, state_of((PyASCIIObject){.state.compact = 1}));
    CHECK(16UL << kind_bit, state_of((PyASCIIObject){.state.ascii = 1}));
    check_versioned(layout);
}

int main(int argc, char **argv)
{
    struct kt_python_layout layout;

    check_layout(&layout, detect(argc, argv, "_PyRuntime", &layout, sizeof(layout)));
    return wrong;
}
