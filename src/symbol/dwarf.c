#include "symbol/dwarf.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <endian.h>
#include <gelf.h>

#include "base/text.h"
#include "base/util.h"
#include "symbol/search.h"

#define MAX_NESTING 256

struct range {
    uint64_t start, end;
    uint64_t owner; /* a unit's index, or the offset of a function's entry */
};

typedef KT_VEC(struct range) ranges;

struct unit {
    Dwarf_Die entry;
    ranges functions;
    bool indexed;
};

struct handles {
    Elf *elf;
    Dwarf *dwarf;
};

/* libdw's own searches need .debug_aranges, which clang omits, and walk a unit for each address. */
struct kt_dwarf {
    struct handles main, shared;
    KT_VEC(struct unit) units;
    ranges unit_ranges;
};

/*
 * libdw inflates every section that it knows, so the large ones that naming never reads are hidden
 * from it. So is the link to the shared file, which it would open and map without any check.
 */
static bool is_unwanted(const char *name)
{
    static const char *const prefixes[] = {".debug_loc",     ".debug_mac",       ".debug_pub",
                                           ".debug_frame",   ".debug_aranges",   ".debug_types",
                                           ".gnu.debuglto_", ".gnu_debugaltlink"};

    for (size_t i = 0; i < KT_COUNT_OF(prefixes); i++)
        if (kt_starts_with(name, prefixes[i]))
            return true;
    return false;
}

/* The memory that libdw would take for a section. */
static uint64_t size_when_read(const struct kt_elf *file, Elf_Scn *handle)
{
    const struct kt_elf_section *section = &file->sections.items[elf_ndxscn(handle)];
    GElf_Chdr packing;
    uint64_t claimed;

    if ((section->flags & SHF_COMPRESSED) && gelf_getchdr(handle, &packing))
        return packing.ch_size;
    /* The older way to compress: "ZLIB", then the size. */
    if (kt_starts_with(section->name, ".zdebug_") &&
        kt_elf_read(file, section->offset + 4, &claimed, sizeof(claimed)))
        return KT_MAX(be64toh(claimed), section->size);
    return strstr(section->name, "debug") ? section->size : 0;
}

/* libdw trusts a string to end inside its section, of which it has a copy in memory. */
static void end_strings(Elf *elf, const struct kt_elf *file)
{
    for (size_t i = 0; i < file->sections.count; i++) {
        const char *name = file->sections.items[i].name;
        const bool has_strings = !strstr(name, "_offsets") &&
                                 (strstr(name, "debug_str") || strstr(name, "debug_line_str") ||
                                  strstr(name, "debug_info"));
        Elf_Data *data = has_strings ? elf_getdata(elf_getscn(elf, i), NULL) : NULL;
        if (data && data->d_buf && data->d_size)
            ((char *)data->d_buf)[data->d_size - 1] = '\0';
    }
}

static bool begin(struct handles *handles, const struct kt_elf *file)
{
    uint64_t inflated = 0;
    GElf_Shdr header;

    handles->elf = elf_begin(file->fd, ELF_C_READ, NULL);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(handles->elf, section));) {
        const size_t index = elf_ndxscn(section);
        if (!gelf_getshdr(section, &header))
            return false;
        if (index >= file->sections.count || is_unwanted(file->sections.items[index].name)) {
            header.sh_type = SHT_NOBITS;
            gelf_update_shdr(section, &header);
        } else {
            const uint64_t size = size_when_read(file, section);
            inflated += KT_MIN(size, UINT32_MAX);
        }
    }
    if (handles->elf && inflated <= KT_ELF_MAX_LOAD)
        handles->dwarf = dwarf_begin_elf(handles->elf, DWARF_C_READ, NULL);
    if (handles->dwarf)
        end_strings(handles->elf, file);
    return handles->dwarf;
}

static bool add_ranges(ranges *list, Dwarf_Die *entry, uint64_t owner)
{
    Dwarf_Addr base, start, end;

    /* Code that the linker discarded is left at address 0, or 1 in a list of ranges. */
    for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;)
        if (start > 1 && start < end && !kt_vec_push(list, (struct range){start, end, owner}))
            return false;
    return true;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct range *a = left, *b = right;

    /* Where functions were merged, the linker kept the first, and the search finds the last. */
    return a->start != b->start ? KT_COMPARE(a->start, b->start) : KT_COMPARE(b->owner, a->owner);
}

static void sort_ranges(ranges *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof(*list->items), compare_ranges);
}

static const struct range *range_at(const ranges *list, uint64_t address)
{
    const size_t count = KT_COUNT_UP_TO(list, start, address);

    return count && address < list->items[count - 1].end ? &list->items[count - 1] : NULL;
}

static bool index_units(struct kt_dwarf *dwarf)
{
    struct unit unit = {0};
    uint8_t type;

    for (Dwarf_CU *at = NULL;
         !dwarf_get_units(dwarf->main.dwarf, at, &at, NULL, &type, &unit.entry, NULL);) {
        if (type != DW_UT_compile && type != DW_UT_skeleton)
            continue;
        if (!add_ranges(&dwarf->unit_ranges, &unit.entry, dwarf->units.count) ||
            !kt_vec_push(&dwarf->units, unit))
            return false;
    }
    sort_ranges(&dwarf->unit_ranges);
    return true;
}

struct kt_dwarf *kt_dwarf_open(const struct kt_elf *elf, const struct kt_elf *shared)
{
    struct kt_dwarf *dwarf = calloc(1, sizeof(*dwarf));

    if (!dwarf || !begin(&dwarf->main, elf) || !index_units(dwarf)) {
        kt_dwarf_free(dwarf);
        return NULL;
    }
    if (kt_elf_is_open(shared) && begin(&dwarf->shared, shared))
        dwarf_setalt(dwarf->main.dwarf, dwarf->shared.dwarf);
    return dwarf;
}

void kt_dwarf_free(struct kt_dwarf *dwarf)
{
    if (!dwarf)
        return;
    KT_VEC_EACH (unit, &dwarf->units)
        kt_vec_free(&unit->functions);
    kt_vec_free(&dwarf->units);
    kt_vec_free(&dwarf->unit_ranges);
    dwarf_end(dwarf->main.dwarf);
    elf_end(dwarf->main.elf);
    dwarf_end(dwarf->shared.dwarf);
    elf_end(dwarf->shared.elf);
    free(dwarf);
}

/* Lambdas and the methods of local classes lie inside other functions' entries. */
static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_class_type ||
           tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

static bool index_functions(ranges *functions, Dwarf_Die *parent, unsigned depth)
{
    Dwarf_Die entry;

    if (depth > MAX_NESTING || dwarf_child(parent, &entry))
        return true;
    do {
        const int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_subprogram && !add_ranges(functions, &entry, dwarf_dieoffset(&entry)))
            return false;
        if (may_hold_functions(tag) && !index_functions(functions, &entry, depth + 1))
            return false;
    } while (!dwarf_siblingof(&entry, &entry));
    return true;
}

/* Moves `scope` in to the inlined call or block that holds `address`. */
static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die entry;

    if (dwarf_child(scope, &entry))
        return false;
    do {
        const int tag = dwarf_tag(&entry);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&entry, address) > 0) {
            *scope = entry;
            return true;
        }
    } while (!dwarf_siblingof(&entry, &entry));
    return false;
}

static const char *string_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;

    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

/* A mangled name has the namespaces and classes in it. In C it is only an internal alias. */
static const char *name_of(Dwarf_Die *entry)
{
    const char *linkage = string_of(entry, DW_AT_linkage_name);
    const char *name = string_of(entry, DW_AT_name);

    if (!linkage)
        linkage = string_of(entry, DW_AT_MIPS_linkage_name);
    if (linkage && (!name || kt_starts_with(linkage, "_Z") || kt_starts_with(linkage, "_R")))
        return linkage;
    return name;
}

static void set_call_site(struct unit *unit, Dwarf_Die *call, struct kt_symbol *caller)
{
    Dwarf_Attribute attribute;
    Dwarf_Files *files;
    Dwarf_Word value;

    if (!dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &value))
        caller->line = (uint32_t)value;
    if (!dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &value) &&
        !dwarf_getsrcfiles(&unit->entry, &files, NULL))
        caller->source_file = dwarf_filesrc(files, value, NULL, NULL);
}

static void set_line(struct unit *unit, uint64_t address, struct kt_symbol *symbol)
{
    Dwarf_Line *line = dwarf_getsrc_die(&unit->entry, address);
    int number;

    if (line && !dwarf_lineno(line, &number)) {
        symbol->source_file = dwarf_linesrc(line, NULL, NULL);
        symbol->line = (uint32_t)number;
    }
}

size_t kt_dwarf_describe(struct kt_dwarf *dwarf, uint64_t address,
                         struct kt_symbol symbols[KT_MAX_INLINE_DEPTH])
{
    const struct range *range = range_at(&dwarf->unit_ranges, address);
    size_t count = 1;
    Dwarf_Die scope;

    if (!range)
        return 0;
    struct unit *unit = &dwarf->units.items[range->owner];
    if (!unit->indexed) {
        unit->indexed = index_functions(&unit->functions, &unit->entry, 0);
        if (!unit->indexed)
            kt_vec_free(&unit->functions);
        sort_ranges(&unit->functions);
    }
    symbols[0] = (struct kt_symbol){0};
    range = range_at(&unit->functions, address);
    if (range && dwarf_offdie(dwarf->main.dwarf, range->owner, &scope)) {
        symbols[0].name = name_of(&scope);
        while (enter_scope(&scope, address)) {
            if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
                continue;
            const char *name = name_of(&scope);
            set_call_site(unit, &scope, &symbols[count - 1]);
            if (!name || count == KT_MAX_INLINE_DEPTH)
                return count;
            symbols[count++] = (struct kt_symbol){.name = name};
        }
    }
    set_line(unit, address, &symbols[count - 1]);
    return count;
}
