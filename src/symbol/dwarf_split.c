#include "symbol/dwarf_split.h"

#include <dwarf.h>
#include <limits.h>

#include "base/cursor.h"

/* The numbers of a package's columns. The last means macros before DWARF 5. */
enum {
    COLUMN_INFO = 1,
    COLUMN_ABBREV = 3,
    COLUMN_STR_OFFSETS = 6,
    COLUMN_RNGLISTS = 8,
    MAX_COLUMNS = 8,
};

/* DWARF 5 took these attributes over from a GNU extension, under new numbers. */
static Dwarf_Attribute *either(Dwarf_Die *entry, unsigned name, unsigned gnu_name,
                               Dwarf_Attribute *attribute)
{
    return dwarf_attr(entry, name, attribute) ? attribute : dwarf_attr(entry, gnu_name, attribute);
}

/* Empty if it does not fit. */
static struct kt_bytes slice(struct kt_bytes whole, uint64_t offset, uint64_t size)
{
    if (offset >= whole.size)
        return (struct kt_bytes){0};
    return (struct kt_bytes){(char *)whole.data + offset, KT_MIN(size, whole.size - offset)};
}

static uint64_t number_at(struct kt_bytes bytes, uint64_t offset, size_t size)
{
    return kt_cursor_unsigned(&(struct kt_cursor){bytes.data, bytes.size, offset, false}, size);
}

static bool load(struct kt_dwarf_splits *splits, const char *path,
                 struct kt_dwarf_sections *sections)
{
    KT_AUTO_CLOSE int fd = splits->opener.open(splits->opener.context, path);
    KT_CLEANUP(kt_elf_close) struct kt_elf elf = {0};
    struct kt_error ignored;

    if (fd >= 0 && !kt_elf_open(&elf, fd, &ignored) &&
        kt_dwarf_sections_load(sections, &elf, ".dwo", splits->budget))
        return true;
    kt_dwarf_sections_free(sections);
    return false;
}

/*
 * A package's index is a header, a hash table of unit ids, the row of each id, the kind of each
 * column, and then an offset and a size for each row and column. Rows count from 1.
 */
static bool find_in_package(const struct kt_dwarf_sections *package, uint64_t id,
                            struct kt_dwarf_sections *unit)
{
    const struct kt_bytes index = package->of[KT_DWARF_CU_INDEX];
    const uint64_t version = number_at(index, 0, 2), columns = number_at(index, 4, 4);
    const uint64_t rows = number_at(index, 8, 4), slots = number_at(index, 12, 4);
    const uint64_t ids_at = 16, rows_at = ids_at + 8 * slots, kinds_at = rows_at + 4 * slots;
    uint64_t slot = 0;

    if (kinds_at > index.size || columns > MAX_COLUMNS)
        return false;
    while (slot < slots && number_at(index, ids_at + 8 * slot, 8) != id)
        slot++;
    if (slot == slots)
        return false;

    const uint64_t row = number_at(index, rows_at + 4 * slot, 4);
    *unit = (struct kt_dwarf_sections){.of[KT_DWARF_STR] = package->of[KT_DWARF_STR]};
    for (uint64_t column = 0; column < columns; column++) {
        const uint64_t kind = number_at(index, kinds_at + 4 * column, 4);
        const uint64_t offset_at = kinds_at + 4 * (row * columns + column);
        const int section = kind == COLUMN_INFO                       ? KT_DWARF_INFO
                            : kind == COLUMN_ABBREV                   ? KT_DWARF_ABBREV
                            : kind == COLUMN_STR_OFFSETS              ? KT_DWARF_STR_OFFSETS
                            : kind == COLUMN_RNGLISTS && version >= 5 ? KT_DWARF_RNGLISTS
                                                                      : -1;
        if (section >= 0)
            unit->of[section] = slice(package->of[section], number_at(index, offset_at, 4),
                                      number_at(index, offset_at + 4 * rows * columns, 4));
    }
    return true;
}

/* The part of one of the program's sections that an attribute of the skeleton points to. */
static struct kt_bytes from_base(struct kt_bytes section, Dwarf_Attribute *base)
{
    Dwarf_Word offset = 0;

    dwarf_formudata(base, &offset);
    return slice(section, offset, UINT64_MAX);
}

/* Adds to `sections` what stayed in the program, and finds the unit with this id there. */
static bool begin(const struct kt_dwarf_splits *splits, Dwarf_Die *skeleton, uint64_t id,
                  struct kt_dwarf_sections sections, struct kt_dwarf_split *split)
{
    Dwarf_Attribute base;
    uint64_t found_id;
    uint8_t type;

    sections.of[KT_DWARF_ADDR] =
        from_base(splits->program->of[KT_DWARF_ADDR],
                  either(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &base));
    sections.of[KT_DWARF_RANGES] = from_base(splits->program->of[KT_DWARF_RANGES],
                                             dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &base));
    if (kt_dwarf_reader_begin(&split->reader, &sections))
        for (Dwarf_CU *at = NULL;
             !dwarf_get_units(split->reader.dwarf, at, &at, NULL, &type, &split->entry, NULL);)
            if (type == DW_UT_split_compile &&
                !dwarf_cu_info(at, NULL, NULL, NULL, NULL, &found_id, NULL, NULL) && found_id == id)
                return true;
    kt_dwarf_reader_end(&split->reader);
    return false;
}

static bool begin_in_file(struct kt_dwarf_splits *splits, Dwarf_Die *skeleton, uint64_t id,
                          const char *path, struct kt_dwarf_split *split)
{
    if (load(splits, path, &split->owned) && begin(splits, skeleton, id, split->owned, split))
        return true;
    kt_dwarf_sections_free(&split->owned);
    return false;
}

/* Where the compiler wrote it, or else beside the program. */
static bool begin_in_own_file(struct kt_dwarf_splits *splits, Dwarf_Die *skeleton, uint64_t id,
                              struct kt_dwarf_split *split)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(either(skeleton, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
    const char *folder = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
    char path[PATH_MAX];

    if (!name)
        return false;
    const bool in_folder = folder && *name != '/';
    const char *slash = strrchr(name, '/');
    snprintf(path, sizeof(path), "%s%s%s", in_folder ? folder : "", in_folder ? "/" : "", name);
    return begin_in_file(splits, skeleton, id, path, split) ||
           begin_in_file(splits, skeleton, id, slash ? slash + 1 : name, split);
}

struct kt_dwarf_split *kt_dwarf_split_open(struct kt_dwarf_splits *splits, Dwarf_Die *skeleton)
{
    KT_AUTO_FREE struct kt_dwarf_split *split = calloc(1, sizeof(*split));
    struct kt_dwarf_sections packed;
    uint64_t id;

    if (!split || dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL))
        return NULL;
    if (!splits->package_tried)
        load(splits, NULL, &splits->package);
    splits->package_tried = true;
    if ((find_in_package(&splits->package, id, &packed) &&
         begin(splits, skeleton, id, packed, split)) ||
        begin_in_own_file(splits, skeleton, id, split))
        return KT_TAKE(split);
    return NULL;
}

void kt_dwarf_split_free(struct kt_dwarf_split *split)
{
    if (!split)
        return;
    kt_dwarf_reader_end(&split->reader);
    kt_dwarf_sections_free(&split->owned);
    free(split);
}

void kt_dwarf_splits_free(struct kt_dwarf_splits *splits)
{
    kt_dwarf_sections_free(&splits->package);
}
