/* Recognises runtimes by their symbols, since a file's name says little. */
#include "collect/runtime/detect.h"

#include <stdarg.h>
#include <string.h>

#include "base/util.h"
#include "symbol/symtab.h"

/* Above the names of the largest runtime, Node, whose full table has 20 MiB. */
#define MAX_NAMES_BYTES (64U << 20)

/* A runtime is told by a symbol that it exports, or by a section if it may be linked statically. */
static const struct {
    const char *symbol, *section;
    kt_runtime_detector *detect;
    const char *problem; /* for one with no detector */
} signs[] = {
    {"PyEval_EvalCode", ".PyRuntime", .detect = kt_python_detect},
    {"_ZN2v82V810GetVersionEv", .detect = kt_v8_detect},
    {"gHotSpotVMStructs", .detect = kt_hotspot_detect},
    {"zend_execute_ex", .detect = kt_php_detect},
    {"ruby_api_version", .detect = kt_ruby_detect},
    {"Perl_runops_standard", .detect = kt_perl_detect},
    {"coreclr_initialize",
     .problem = "it is .NET; set DOTNET_PerfMapEnabled=1 to name its methods"},
    {"enif_alloc",
     .problem = "it is Erlang's BEAM; run it with +JPperf true to name its functions"},
    {"luaJIT_setmode", .problem = "it is LuaJIT, whose Lua frames ktally cannot read"},
};

static size_t names_size(const struct kt_elf *elf, const struct kt_symbol_source *source)
{
    KT_VEC_EACH (section, &elf->sections)
        if (section->type == SHT_STRTAB && section->offset == source->strings)
            return section->size;
    return source->complete ? 0 : kt_elf_dynamic(elf, DT_STRSZ);
}

static Elf64_Sym widen(const struct kt_elf *elf, const void *record)
{
    const Elf32_Sym *narrow = record;

    if (elf->is_64_bit)
        return *(const Elf64_Sym *)record;
    return (Elf64_Sym){.st_name = narrow->st_name,
                       .st_shndx = narrow->st_shndx,
                       .st_value = narrow->st_value,
                       .st_size = narrow->st_size};
}

static void find_in_table(const struct kt_elf *elf, uint32_t type, struct kt_wanted_symbol *wanted,
                          size_t count)
{
    struct kt_symbol_source source;
    bool first_bytes[256] = {0}, missing = false;

    for (size_t i = 0; i < count; i++)
        if (!wanted[i].found)
            missing = first_bytes[(uint8_t)wanted[i].name[0]] = true;
    if (!missing || !kt_symbol_source_find(elf, type, &source))
        return;

    const size_t size = KT_MIN(names_size(elf, &source), MAX_NAMES_BYTES);
    KT_AUTO_FREE char *names = size ? kt_elf_load(elf, source.strings, size) : NULL;
    if (!names)
        return;
    names[size - 1] = '\0';

    struct kt_elf_records records = {elf, source.offset, source.size,
                                     .record_size =
                                         elf->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym)};
    for (const void *record; (record = kt_elf_next_record(&records));) {
        const Elf64_Sym symbol = widen(elf, record);
        if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= size)
            continue;

        const char *name = names + symbol.st_name;
        for (size_t i = 0; first_bytes[(uint8_t)*name] && i < count; i++)
            if (!wanted[i].found && *name == *wanted[i].name && !strcmp(name, wanted[i].name))
                wanted[i] = (struct kt_wanted_symbol){wanted[i].name, true, symbol.st_value,
                                                      symbol.st_size};
    }
}

void kt_runtime_find_symbols(const struct kt_elf *elf, struct kt_wanted_symbol *wanted,
                             size_t count)
{
    find_in_table(elf, SHT_DYNSYM, wanted, count);
    find_in_table(elf, SHT_SYMTAB, wanted, count);
}

struct kt_range kt_runtime_code_range(const struct kt_elf *elf,
                                      const struct kt_wanted_symbol *function)
{
    const struct kt_elf_segment *code =
        function->found ? kt_elf_segment_at(elf, function->address) : NULL;

    if (!code)
        return (struct kt_range){0};
    return (struct kt_range){(uint32_t)(function->address - code->address + code->offset),
                             (uint32_t)function->size};
}

void kt_runtime_refuse(struct kt_runtime_finding *finding, const char *format, ...)
{
    va_list arguments;

    finding->runtime = (struct kt_runtime){0};
    va_start(arguments, format);
    vsnprintf(finding->problem, sizeof(finding->problem), format, arguments);
    va_end(arguments);
}

/* A mapping starts at a page, which may lie before its segment. Later segments take precedence. */
static void describe_segments(const struct kt_elf *elf, struct kt_runtime_layout *layout)
{
    const uint64_t page = (uint64_t)getpagesize();
    size_t count = 0;

    KT_VEC_EACH (segment, &elf->segments) {
        if (segment->type != PT_LOAD || !(segment->flags & PF_X) || count == KT_RUNTIME_SEGMENTS)
            continue;
        layout->segments[count].offsets =
            (struct kt_range){(uint32_t)(segment->offset & -page),
                              (uint32_t)(segment->size + segment->offset % page)};
        layout->segments[count++].shift = segment->address - segment->offset;
    }
}

void kt_runtime_detect(const struct kt_elf *elf, struct kt_runtime_finding *finding)
{
    struct kt_wanted_symbol symbols[KT_COUNT_OF(signs)];

    memset(finding, 0, sizeof(*finding));
    for (size_t i = 0; i < KT_COUNT_OF(signs); i++)
        symbols[i] = (struct kt_wanted_symbol){.name = signs[i].symbol};
    find_in_table(elf, SHT_DYNSYM, symbols, KT_COUNT_OF(symbols));
    for (size_t i = 0; i < KT_COUNT_OF(signs) && !finding->runtime.kind && !*finding->problem;
         i++) {
        if (!symbols[i].found && !(signs[i].section && kt_elf_section(elf, signs[i].section)))
            continue;
        if (signs[i].detect)
            signs[i].detect(elf, finding);
        else
            kt_runtime_refuse(finding, "%s", signs[i].problem);
    }
    if (finding->runtime.kind)
        describe_segments(elf, &finding->layout);
}
