#include "symbol/symtab.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "symbol/search.h"

/* How far back to look: for a function that has others inside it, and among aliases. */
#define MAX_NEIGHBOURS 32
#define VERSION_HIDDEN 0x8000

static size_t symbol_size(const struct kt_elf *elf)
{
    return elf->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

struct kt_elf_records kt_symbol_records(const struct kt_symbol_source *source)
{
    return (struct kt_elf_records){source->elf, source->offset, source->size,
                                   .record_size = symbol_size(source->elf)};
}

bool kt_symbol_next(struct kt_elf_records *records, Elf64_Sym *symbol)
{
    const void *record = kt_elf_next_record(records);
    const Elf32_Sym *narrow = record;

    if (!record)
        return false;
    if (records->elf->is_64_bit)
        *symbol = *(const Elf64_Sym *)record;
    else
        *symbol = (Elf64_Sym){narrow->st_name,  narrow->st_info,  narrow->st_other,
                              narrow->st_shndx, narrow->st_value, narrow->st_size};
    return true;
}

/* A GNU hash table ends with the chain of its highest bucket, whose last word is odd. */
static uint64_t count_by_gnu_hash(const struct kt_elf *elf, uint64_t address)
{
    const struct kt_elf_segment *segment = kt_elf_segment_at(elf, address);
    struct {
        uint32_t bucket_count, first_symbol, bloom_words, bloom_shift;
    } header;
    uint64_t last = 0;

    if (!address || !segment || !kt_elf_read_at(elf, address, &header, sizeof(header)))
        return 0;
    const uint64_t buckets = address - segment->address + segment->offset + sizeof(header) +
                             (elf->is_64_bit ? 8ULL : 4ULL) * header.bloom_words;
    struct kt_elf_records words = {elf, buckets, 4ULL * header.bucket_count, .record_size = 4};
    for (const uint32_t *word; (word = kt_elf_next_record(&words));)
        last = KT_MAX(last, *word);
    if (last < header.first_symbol)
        return 0;

    const uint64_t chain = buckets + 4 * (header.bucket_count + last - header.first_symbol);
    words = (struct kt_elf_records){elf, chain, KT_MIN(elf->size - chain, KT_ELF_MAX_LOAD),
                                    .record_size = 4};
    for (const uint32_t *word; (word = kt_elf_next_record(&words)) && !(*word & 1);)
        last++;
    return last + 1;
}

static bool find_by_dynamic_segment(const struct kt_elf *elf, struct kt_symbol_source *source)
{
    const uint64_t symbols = kt_elf_dynamic(elf, DT_SYMTAB), hash = kt_elf_dynamic(elf, DT_HASH);
    const uint64_t strings = kt_elf_dynamic(elf, DT_STRTAB);
    const struct kt_elf_segment *symbol_home = kt_elf_segment_at(elf, symbols);
    const struct kt_elf_segment *string_home = kt_elf_segment_at(elf, strings);
    uint32_t sizes[2];

    if (!symbols || !symbol_home || !string_home)
        return false;
    const uint64_t count = hash && kt_elf_read_at(elf, hash, sizes, sizeof(sizes))
                               ? sizes[1]
                               : count_by_gnu_hash(elf, kt_elf_dynamic(elf, DT_GNU_HASH));
    *source = (struct kt_symbol_source){
        elf, symbols - symbol_home->address + symbol_home->offset, count * symbol_size(elf),
        strings - string_home->address + string_home->offset, false};
    return count != 0;
}

bool kt_symbol_source_find(const struct kt_elf *elf, uint32_t type, struct kt_symbol_source *source)
{
    const struct kt_elf_section *symbols = kt_elf_section_of_type(elf, type);

    if (!symbols || symbols->link >= elf->sections.count)
        return type == SHT_DYNSYM && find_by_dynamic_segment(elf, source);
    *source =
        (struct kt_symbol_source){elf, symbols->offset, symbols->size,
                                  elf->sections.items[symbols->link].offset, type == SHT_SYMTAB};
    return true;
}

void kt_symbol_source_name(const struct kt_symbol_source *source, uint64_t index,
                           char name[KT_MAX_NAME])
{
    const size_t size = symbol_size(source->elf);
    uint32_t at;

    *name = '\0';
    if (index < source->size / size &&
        kt_elf_read(source->elf, source->offset + index * size, &at, sizeof(at)))
        kt_elf_read_string(source->elf, source->strings + at, name, KT_MAX_NAME);
}

void kt_symbol_source_each(const struct kt_symbol_source *source,
                           void (*visit)(const char *name, uint64_t address, void *context),
                           void *context)
{
    struct kt_elf_records symbols = kt_symbol_records(source);
    char name[64];

    for (Elf64_Sym symbol; kt_symbol_next(&symbols, &symbol);) {
        if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) == STT_FILE)
            continue;
        kt_elf_read_string(source->elf, source->strings + symbol.st_name, name, sizeof(name));
        visit(name, symbol.st_value, context);
    }
}

static bool make_entry(const struct kt_symbol_source *source, const Elf64_Sym *symbol,
                       enum kt_symbol_kind kind, struct kt_symtab_entry *entry)
{
    const unsigned type = ELF64_ST_TYPE(symbol->st_info);
    const struct kt_elf_section *section = symbol->st_shndx < source->elf->sections.count
                                               ? &source->elf->sections.items[symbol->st_shndx]
                                               : NULL;
    const bool in_code = section && (section->flags & SHF_EXECINSTR);
    const bool wanted = kind == KT_SYMBOLS_DATA ? type == STT_OBJECT
                                                : type == STT_FUNC || type == STT_GNU_IFUNC ||
                                                      (type == STT_NOTYPE && in_code);
    uint64_t size = symbol->st_size;

    if (!wanted || !symbol->st_name || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return false;
    /* Only a table that lists every function shows where a label's code ends. */
    if (!size && in_code && source->complete && symbol->st_value - section->address < section->size)
        size = section->address + section->size - symbol->st_value;
    *entry = (struct kt_symtab_entry){symbol->st_value, ELF64_ST_BIND(symbol->st_info) == STB_LOCAL,
                                      !symbol->st_size, KT_MIN(size, UINT32_MAX), symbol->st_name};
    return size != 0;
}

static int compare_entries(const void *left, const void *right)
{
    const struct kt_symtab_entry *a = left, *b = right;

    /* The search runs backward, so it meets exported names first. */
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return b->local - a->local;
}

bool kt_symtab_load(struct kt_symtab *table, const struct kt_symbol_source *source,
                    enum kt_symbol_kind kind)
{
    const struct kt_elf *elf = source->elf;
    const struct kt_elf_section *versions =
        source->complete ? NULL : kt_elf_section_of_type(elf, SHT_GNU_versym);
    struct kt_elf_records symbols = {elf, source->offset, source->size,
                                     .record_size = symbol_size(elf)};
    struct kt_elf_records version_numbers = {elf, versions ? versions->offset : 0,
                                             versions ? versions->size : 0, .record_size = 2};
    struct kt_symtab_entry entry;

    *table = (struct kt_symtab){.source = *source};
    for (Elf64_Sym symbol; kt_symbol_next(&symbols, &symbol);) {
        const uint16_t *version = kt_elf_next_record(&version_numbers);
        if (!make_entry(source, &symbol, kind, &entry))
            continue;
        /* A name kept only for old programs, such as cfree, ranks with the local ones. */
        entry.local |= version && (*version & VERSION_HIDDEN);
        if (!kt_vec_push(&table->entries, entry)) {
            kt_symtab_free(table);
            return false;
        }
    }
    if (table->entries.count)
        qsort(table->entries.items, table->entries.count, sizeof(entry), compare_entries);
    return true;
}

void kt_symtab_free(struct kt_symtab *table)
{
    kt_vec_free(&table->entries);
}

/* Reads a name without its version, and ranks it: higher is better, and 0 is no name at all. */
static unsigned read_name(const struct kt_symtab *table, const struct kt_symtab_entry *entry,
                          char name[KT_MAX_NAME])
{
    kt_elf_read_string(table->source.elf, table->source.strings + entry->name, name, KT_MAX_NAME);

    char *version = strchr(name, '@');
    const bool is_public = !entry->local && (!version || version[1] == '@');
    if (version)
        *version = '\0';
    /* arm64 marks where code and data begin with $x and $d. */
    if (!*name || (entry->unsized && (*name == '$' || kt_starts_with(name, ".L"))))
        return 0;
    return 1 + is_public + 2 * !entry->unsized;
}

const struct kt_symtab_entry *kt_symtab_before(const struct kt_symtab *table, uint64_t address)
{
    const size_t count = KT_COUNT_UP_TO(&table->entries, address, address);

    return count ? &table->entries.items[count - 1] : NULL;
}

const struct kt_symtab_entry *kt_symtab_find(const struct kt_symtab *table, uint64_t address,
                                             char name[KT_MAX_NAME])
{
    const size_t count = KT_COUNT_UP_TO(&table->entries, address, address);
    const struct kt_symtab_entry *best = NULL;
    char candidate[KT_MAX_NAME];
    uint64_t floor = 0; /* no label reaches across the start of a later function */
    unsigned best_rank = 0;

    for (size_t back = 1; back <= KT_MIN(count, MAX_NEIGHBOURS); back++) {
        const struct kt_symtab_entry *entry = &table->entries.items[count - back];
        const uint64_t start = entry->address;
        if (best && start != best->address && !best->unsized)
            break;
        if (!entry->unsized && address - start >= entry->size) {
            floor = KT_MAX(floor, start + 1);
            if (best && best->unsized && start == best->address)
                return NULL;
            continue;
        }
        if (entry->unsized &&
            (address - start >= entry->size || start < floor || (best && start != best->address)))
            continue;
        const unsigned rank = read_name(table, entry, candidate);
        if (rank > best_rank ||
            (rank && rank == best_rank && kt_is_plainer_name(candidate, name))) {
            memcpy(name, candidate, strlen(candidate) + 1);
            best = entry;
            best_rank = rank;
        }
    }
    return best;
}
