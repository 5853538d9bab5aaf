#include "symbol/dwarf.h"

#include <dwarf.h>

#include "base/text.h"
#include "symbol/dwarf_split.h"
#include "symbol/search.h"

#define MAX_NESTING 256

struct range {
    uint64_t start, end;
    uint64_t owner; /* a unit's index, or the offset of a function's entry */
};

typedef KT_VEC(struct range) ranges;

struct unit {
    Dwarf_Die entry; /* has the lines; that of a split unit is only a skeleton */
    struct kt_dwarf_split *split;
    uint64_t split_base; /* what a split unit's lists of ranges count from */
    ranges functions;
    bool is_skeleton, indexed;
};

struct file {
    struct kt_dwarf_sections sections;
    struct kt_dwarf_reader reader;
};

/* libdw's own searches need .debug_aranges, which clang omits, and walk a unit for each address. */
struct kt_dwarf {
    struct file main, shared;
    struct kt_dwarf_splits splits;
    uint64_t budget; /* the bytes of sections that may still be loaded */
    KT_VEC(struct unit) units;
    ranges unit_ranges;
};

static bool begin(struct kt_dwarf *dwarf, struct file *file, const struct kt_elf *elf)
{
    return kt_dwarf_sections_load(&file->sections, elf, "", &dwarf->budget) &&
           kt_dwarf_reader_begin(&file->reader, &file->sections);
}

static void end(struct file *file)
{
    kt_dwarf_reader_end(&file->reader);
    kt_dwarf_sections_free(&file->sections);
}

/* Steps through the code of an entry. Zero it to start. */
struct range_cursor {
    ptrdiff_t at;
    Dwarf_Addr base, start, end;
};

static bool next_range(const struct unit *unit, Dwarf_Die *entry, struct range_cursor *cursor)
{
    cursor->at = dwarf_ranges(entry, cursor->at, &cursor->base, &cursor->start, &cursor->end);
    /* libdw does not know the skeleton of a split unit, and so takes its base for 0. */
    if (unit->split_base && !cursor->base && dwarf_hasattr(entry, DW_AT_ranges)) {
        cursor->start += unit->split_base;
        cursor->end += unit->split_base;
    }
    return cursor->at > 0;
}

static bool holds(const struct unit *unit, Dwarf_Die *entry, uint64_t address)
{
    for (struct range_cursor code = {0}; next_range(unit, entry, &code);)
        if (address >= code.start && address < code.end)
            return true;
    return false;
}

static bool add_ranges(ranges *list, const struct unit *unit, Dwarf_Die *entry, uint64_t owner)
{
    /* Code that the linker discarded is left at address 0, or 1 in a list of ranges. */
    for (struct range_cursor code = {0}; next_range(unit, entry, &code);)
        if (code.start > 1 && code.start < code.end &&
            !kt_vec_push(list, (struct range){code.start, code.end, owner}))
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
         !dwarf_get_units(dwarf->main.reader.dwarf, at, &at, NULL, &type, &unit.entry, NULL);) {
        if (type != DW_UT_compile && type != DW_UT_skeleton)
            continue;
        unit.is_skeleton = type == DW_UT_skeleton;
        if (!add_ranges(&dwarf->unit_ranges, &unit, &unit.entry, dwarf->units.count) ||
            !kt_vec_push(&dwarf->units, unit))
            return false;
    }
    sort_ranges(&dwarf->unit_ranges);
    return true;
}

struct kt_dwarf *kt_dwarf_open(const struct kt_elf *elf, const struct kt_elf *shared)
{
    struct kt_dwarf *dwarf = malloc(sizeof(*dwarf));

    if (!dwarf)
        return NULL;
    *dwarf =
        (struct kt_dwarf){.budget = KT_ELF_MAX_LOAD,
                          .splits = {.program = &dwarf->main.sections, .budget = &dwarf->budget}};
    if (!begin(dwarf, &dwarf->main, elf) || !index_units(dwarf)) {
        kt_dwarf_free(dwarf);
        return NULL;
    }
    if (kt_elf_is_open(shared) && begin(dwarf, &dwarf->shared, shared))
        dwarf_setalt(dwarf->main.reader.dwarf, dwarf->shared.reader.dwarf);
    return dwarf;
}

void kt_dwarf_follow_splits(struct kt_dwarf *dwarf, struct kt_dwarf_opener opener)
{
    dwarf->splits.opener = opener;
}

void kt_dwarf_free(struct kt_dwarf *dwarf)
{
    if (!dwarf)
        return;
    KT_VEC_EACH (unit, &dwarf->units) {
        kt_vec_free(&unit->functions);
        kt_dwarf_split_free(unit->split);
    }
    kt_vec_free(&dwarf->units);
    kt_vec_free(&dwarf->unit_ranges);
    kt_dwarf_splits_free(&dwarf->splits);
    end(&dwarf->main);
    end(&dwarf->shared);
    free(dwarf);
}

/* Lambdas and the methods of local classes lie inside other functions' entries. */
static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_class_type ||
           tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

static bool index_functions(struct unit *unit, Dwarf_Die *parent, unsigned depth)
{
    Dwarf_Die entry;

    if (depth > MAX_NESTING || dwarf_child(parent, &entry))
        return true;
    do {
        const int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_subprogram &&
            !add_ranges(&unit->functions, unit, &entry, dwarf_dieoffset(&entry)))
            return false;
        if (may_hold_functions(tag) && !index_functions(unit, &entry, depth + 1))
            return false;
    } while (!dwarf_siblingof(&entry, &entry));
    return true;
}

static void index_unit(struct kt_dwarf *dwarf, struct unit *unit)
{
    if (unit->is_skeleton && dwarf->splits.opener.open) {
        unit->is_skeleton = false;
        unit->split = kt_dwarf_split_open(&dwarf->splits, &unit->entry);
        if (unit->split)
            dwarf_lowpc(&unit->entry, &unit->split_base);
    }
    unit->indexed = index_functions(unit, unit->split ? &unit->split->entry : &unit->entry, 0);
    if (!unit->indexed)
        kt_vec_free(&unit->functions);
    sort_ranges(&unit->functions);
}

/* Moves `scope` in to the inlined call or block that holds `address`. */
static bool enter_scope(const struct unit *unit, Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die entry;

    if (dwarf_child(scope, &entry))
        return false;
    do {
        const int tag = dwarf_tag(&entry);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            holds(unit, &entry, address)) {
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

static uint32_t start_line_of(Dwarf_Die *function)
{
    int line;

    return dwarf_decl_line(function, &line) ? 0 : (uint32_t)line;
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
    if (!unit->indexed)
        index_unit(dwarf, unit);
    symbols[0] = (struct kt_symbol){0};
    range = range_at(&unit->functions, address);
    const struct kt_dwarf_reader *reader = unit->split ? &unit->split->reader : &dwarf->main.reader;
    if (range && dwarf_offdie(reader->dwarf, range->owner, &scope)) {
        symbols[0].name = name_of(&scope);
        symbols[0].start_line = start_line_of(&scope);
        while (enter_scope(unit, &scope, address)) {
            if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
                continue;
            const char *name = name_of(&scope);
            set_call_site(unit, &scope, &symbols[count - 1]);
            if (!name || count == KT_MAX_INLINE_DEPTH)
                return count;
            symbols[count++] =
                (struct kt_symbol){.name = name, .start_line = start_line_of(&scope)};
        }
    }
    set_line(unit, address, &symbols[count - 1]);
    return count;
}
