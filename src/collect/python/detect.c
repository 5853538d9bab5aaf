#include "collect/python/detect.h"

#include "base/text.h"
#include "base/util.h"
#include "python_format.h"
#include "symbol/symtab.h"

/* The addresses of the symbols that tell a CPython and its kind of build, or 0. */
struct marks {
    uint64_t evaluator, runtime, version, free_threaded, traces_references;
};

/* From 3.13, _PyRuntime begins by listing its own offsets. */
struct debug_offsets {
    char cookie[8];
    uint64_t version, free_threaded;
    uint64_t runtime_size, runtime_finalizing, runtime_interpreters;
    uint64_t interpreter_size, interpreter_id, interpreter_next, interpreter_threads;
};

static void note_mark(const char *name, uint64_t address, void *context)
{
    struct marks *marks = context;
    const struct {
        const char *name;
        uint64_t *address;
    } wanted[] = {
        {"PyEval_EvalCode", &marks->evaluator},
        {"_PyRuntime", &marks->runtime},
        {"Py_Version", &marks->version},
        {"_Py_DecRefShared", &marks->free_threaded},
        {"_Py_ForgetReference", &marks->traces_references},
    };

    for (size_t i = 0; i < KT_COUNT_OF(wanted); i++)
        if (!strcmp(name, wanted[i].name))
            *wanted[i].address = address;
}

static struct marks find_marks(const struct kt_elf *elf)
{
    static const uint32_t types[] = {SHT_DYNSYM, SHT_SYMTAB};
    struct kt_symbol_source source;
    struct marks marks = {0};

    for (size_t i = 0; i < KT_COUNT_OF(types) && !(marks.evaluator && marks.version); i++)
        if (kt_symbol_source_find(elf, types[i], &source))
            kt_symbol_source_each(&source, note_mark, &marks);
    return marks;
}

static bool agrees_with_file(const struct kt_python_layout *layout, const struct kt_elf *elf,
                             uint64_t runtime)
{
    struct debug_offsets own;

    if (!kt_elf_read_at(elf, runtime, &own, sizeof(own)) ||
        memcmp(own.cookie, "xdebugpy", sizeof(own.cookie)) != 0)
        return true;
    return own.runtime_interpreters == layout->runtime_interpreters &&
           own.interpreter_next == layout->interpreter_next &&
           own.interpreter_threads == layout->interpreter_threads;
}

static int find_layout(const struct kt_elf *elf, const struct marks *marks, uint32_t version)
{
    if (!elf->is_64_bit || !marks->runtime || marks->free_threaded || marks->traces_references)
        return -1;
    for (size_t i = 0; i < KT_PYTHON_LAYOUT_COUNT; i++)
        if (version >> 16 == (3U << 8 | kt_python_layouts[i].minor_version) &&
            agrees_with_file(&kt_python_layouts[i], elf, marks->runtime))
            return (int)i;
    return -1;
}

static struct kt_python_finding refuse(const struct marks *marks, uint32_t version)
{
    struct kt_python_finding finding = {0};
    char name[48] = "a Python older than 3.11";

    if (version)
        snprintf(name, sizeof(name), "%sPython %u.%u", marks->free_threaded ? "free-threaded " : "",
                 version >> 24, version >> 16 & 255);
    snprintf(finding.problem, sizeof(finding.problem),
             "it is %s, and Python frames need a standard 64-bit build of 3.%u to 3.%u", name,
             kt_python_layouts[0].minor_version,
             kt_python_layouts[KT_PYTHON_LAYOUT_COUNT - 1].minor_version);
    return finding;
}

/* Spares other files a pass over their symbols. Every version that can be walked has the section.
 */
static bool may_be_python(const struct kt_elf *elf, const char *path)
{
    const char *name = basename(path);

    return kt_elf_section(elf, ".PyRuntime") || kt_starts_with(name, "python") ||
           kt_starts_with(name, "libpython");
}

struct kt_python_finding kt_python_detect(const struct kt_elf *elf, const char *path)
{
    const struct marks marks = may_be_python(elf, path) ? find_marks(elf) : (struct marks){0};
    const struct kt_elf_segment *code = kt_elf_segment_at(elf, marks.evaluator);
    uint32_t version = 0;

    if (!marks.evaluator || !code)
        return (struct kt_python_finding){0};
    if (marks.version)
        kt_elf_read_at(elf, marks.version, &version, sizeof(version));

    const int layout = find_layout(elf, &marks, version);
    const int64_t state_at = (int64_t)(marks.runtime - (code->address - code->offset));
    if (layout < 0 || state_at != (int32_t)state_at)
        return refuse(&marks, version);
    return (struct kt_python_finding){
        .runtime = {(int32_t)state_at, KT_RUNTIME_PYTHON, (uint8_t)layout}};
}
