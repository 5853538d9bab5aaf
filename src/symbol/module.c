/* Tries each source of names for an address in turn, and loads each at its first use. */
#include "symbol/module.h"

#include <fcntl.h>
#include <limits.h>

#include "base/map.h"
#include "base/util.h"
#include "symbol/cfi.h"
#include "symbol/debug_file.h"
#include "symbol/dwarf.h"
#include "symbol/go_table.h"
#include "symbol/plt.h"
#include "symbol/symtab.h"

/* A full table, or else MiniDebugInfo and .dynsym, each of which omits what the other has. */
struct symbols {
    struct kt_symtab tables[2];
    bool loaded;
};

#define MAX_KNOWN_FUNCTIONS 4096

/* Most new addresses lie in a function that was named before. */
struct known_function {
    uint32_t size;
    uint32_t linkage_name_at; /* in `name`; 0 for none */
    char name[];
};

/* All that is read on demand, and given back by kt_module_trim. */
struct tables {
    struct symbols by_kind[2];
    struct kt_elf mini_debug;
    struct kt_map known; /* by address */
    struct kt_cfi functions;
    struct kt_go_table *go;
    struct kt_dwarf *dwarf;
    bool functions_loaded, go_loaded, dwarf_loaded;
};

struct kt_module {
    struct kt_elf elf, debug, shared_debug;
    bool debug_info;
    bool may_fetch;
    bool caller_checks;
    kt_debug_file_opener *open_debug_file;
    struct tables tables;
    KT_VEC(char *) strings; /* of the last lookup */
    int root_fd;            /* kept only for the files of split DWARF; or -1 */
    char path[];
};

static bool has_dwarf(const struct kt_elf *elf)
{
    return kt_elf_section(elf, ".debug_info") || kt_elf_section(elf, ".zdebug_info");
}

static const struct kt_elf *dwarf_file(const struct kt_module *module)
{
    return has_dwarf(&module->elf) ? &module->elf : &module->debug;
}

static bool lacks_names(const struct kt_module *module)
{
    return !kt_elf_is_open(&module->debug) && (!kt_elf_section_of_type(&module->elf, SHT_SYMTAB) ||
                                               (module->debug_info && !has_dwarf(&module->elf)));
}

int kt_module_open(int fd, const char *path, const struct kt_module_options *options,
                   struct kt_module **module, struct kt_error *err)
{
    KT_AUTO_FREE struct kt_module *opened = calloc(1, sizeof(*opened) + strlen(path) + 1);

    if (!opened)
        return kt_fail_memory(err);
    if (kt_elf_open(&opened->elf, fd, err))
        return kt_fail_within(err, "cannot read names from '%s'", path);
    memcpy(opened->path, path, strlen(path) + 1);
    opened->debug_info = options->debug_info;
    opened->may_fetch = options->debuginfod;
    opened->caller_checks = options->caller_checks;
    opened->open_debug_file = options->open_debug_file ?: kt_debug_file_open;

    const struct kt_debug_search search = {options->root_fd, opened->open_debug_file};
    if (lacks_names(opened))
        kt_debug_file_find(&opened->elf, path, &search, &opened->debug);
    if (opened->debug_info)
        kt_debug_file_find_shared(dwarf_file(opened), path, &search, &opened->shared_debug);
    opened->root_fd = opened->debug_info && has_dwarf(dwarf_file(opened))
                          ? fcntl(options->root_fd, F_DUPFD_CLOEXEC, 0)
                          : -1;
    *module = KT_TAKE(opened);
    return 0;
}

static void forget_strings(struct kt_module *module)
{
    KT_VEC_EACH (string, &module->strings)
        free(*string);
    module->strings.count = 0;
}

void kt_module_trim(struct kt_module *module)
{
    struct tables *tables = &module->tables;

    for (size_t kind = 0; kind < KT_COUNT_OF(tables->by_kind); kind++)
        for (size_t i = 0; i < KT_COUNT_OF(tables->by_kind[kind].tables); i++)
            kt_symtab_free(&tables->by_kind[kind].tables[i]);
    kt_elf_close(&tables->mini_debug);
    kt_map_free(&tables->known, free);
    kt_cfi_free(&tables->functions);
    free(tables->go);
    kt_dwarf_free(tables->dwarf);
    *tables = (struct tables){0};
    forget_strings(module);
    kt_vec_free(&module->strings);
}

void kt_module_free(struct kt_module *module)
{
    if (!module)
        return;
    kt_module_trim(module);
    kt_elf_close(&module->elf);
    kt_elf_close(&module->debug);
    kt_elf_close(&module->shared_debug);
    kt_close_descriptor(&module->root_fd);
    free(module);
}

const char *kt_module_build_id(const struct kt_module *module)
{
    return module->elf.build_id;
}

bool kt_module_is_overwritten(struct kt_module *module)
{
    return kt_elf_is_overwritten(&module->elf);
}

uint64_t kt_module_unpacked_bytes(const struct kt_module *module)
{
    return module->tables.mini_debug.size;
}

bool kt_module_address_of(const struct kt_module *module, uint64_t offset, uint64_t *address)
{
    const struct kt_elf_segment *segment = kt_elf_segment_at_offset(&module->elf, offset);

    if (segment)
        *address = offset - segment->offset + segment->address;
    return segment;
}

static void fetch_debug_files(struct kt_module *module)
{
    char id[2 * KT_ELF_MAX_BUILD_ID + 1];

    module->may_fetch = false;
    if (lacks_names(module))
        kt_debug_file_fetch(module->elf.build_id, module->open_debug_file, &module->debug);
    if (module->debug_info && !kt_elf_is_open(&module->shared_debug) &&
        kt_debug_file_shared_id(dwarf_file(module), id))
        kt_debug_file_fetch(id, module->open_debug_file, &module->shared_debug);
}

static bool begin_lookup(struct kt_module *module)
{
    forget_strings(module);
    if (!module->caller_checks && kt_elf_is_overwritten(&module->elf))
        return false;
    if (module->may_fetch)
        fetch_debug_files(module);
    return true;
}

/* A copy that lasts until the next lookup, or NULL. */
static const char *keep(struct kt_module *module, const char *text, const char *suffix)
{
    char *copy;

    if (asprintf(&copy, "%s%s", text, suffix) < 0)
        return NULL;
    if (kt_vec_push(&module->strings, copy))
        return copy;
    free(copy);
    return NULL;
}

static struct kt_symbol make_symbol(struct kt_module *module, const char *name, const char *suffix)
{
    struct kt_symbol symbol = {.name = keep(module, name, suffix)};
    char demangled[KT_MAX_NAME];

    if (symbol.name && kt_demangle(name, demangled)) {
        symbol.linkage_name = symbol.name;
        symbol.name = keep(module, demangled, suffix);
    }
    return symbol;
}

static void load_symbols(struct kt_module *module, enum kt_symbol_kind kind)
{
    struct symbols *symbols = &module->tables.by_kind[kind];
    struct kt_elf *mini_debug = &module->tables.mini_debug;
    struct kt_symbol_source source;

    symbols->loaded = true;
    if (kt_symbol_source_find(&module->debug, SHT_SYMTAB, &source) ||
        kt_symbol_source_find(&module->elf, SHT_SYMTAB, &source)) {
        kt_symtab_load(&symbols->tables[0], &source, kind);
        if (symbols->tables[0].entries.count)
            return;
    }
    if (kt_symbol_source_find(&module->elf, SHT_DYNSYM, &source))
        kt_symtab_load(&symbols->tables[0], &source, kind);
    if ((kt_elf_is_open(mini_debug) || kt_debug_file_unpack(&module->elf, mini_debug)) &&
        kt_symbol_source_find(mini_debug, SHT_SYMTAB, &source))
        kt_symtab_load(&symbols->tables[1], &source, kind);
}

static const struct kt_symtab_entry *find_symbol(struct kt_module *module, enum kt_symbol_kind kind,
                                                 uint64_t address, char name[KT_MAX_NAME])
{
    const struct symbols *symbols = &module->tables.by_kind[kind];

    if (!symbols->loaded)
        load_symbols(module, kind);
    const struct kt_symtab_entry *entry = kt_symtab_find(&symbols->tables[0], address, name);
    return entry ? entry : kt_symtab_find(&symbols->tables[1], address, name);
}

static const struct kt_cfi_range *function_before(struct kt_module *module, uint64_t offset)
{
    struct tables *tables = &module->tables;
    struct kt_error ignored;

    if (!tables->functions_loaded) {
        tables->functions_loaded = true;
        if (kt_cfi_read(&tables->functions, &module->elf, true, &ignored))
            kt_cfi_free(&tables->functions);
        kt_cfi_drop_programs(&tables->functions);
    }
    return kt_cfi_range_before(&tables->functions, offset);
}

/* Each of these sets the first symbol and the function's offset, if it knows them. */

static bool name_from_go(struct kt_module *module, uint64_t address, struct kt_code_names *names)
{
    struct tables *tables = &module->tables;
    struct kt_symbol *symbol = &names->symbols[0];
    struct kt_go_function function;
    char text[KT_MAX_NAME];
    uint64_t file;

    if (!tables->go_loaded)
        tables->go = kt_go_table_open(&module->elf);
    tables->go_loaded = true;
    if (!tables->go || !kt_go_function_at(tables->go, address, &function))
        return false;
    kt_elf_read_string(&module->elf, function.name_offset, text, sizeof(text));
    if (!*text)
        return false;
    symbol->name = keep(module, text, "");
    names->function_offset -= address - function.address;
    if (module->debug_info &&
        (symbol->line = kt_go_source(tables->go, &function, address, &file))) {
        kt_elf_read_string(&module->elf, file, text, sizeof(text));
        symbol->source_file = keep(module, text, "");
        symbol->start_line = function.start_line;
    }
    return true;
}

static bool name_from_plt(struct kt_module *module, struct kt_code_names *names)
{
    struct kt_symbol_source source;
    struct kt_plt_entry entry;
    char name[KT_MAX_NAME];

    if (!kt_plt_entry_at(&module->elf, names->function_offset, &entry))
        return false;
    names->function_offset = entry.offset;
    if (entry.symbol && kt_symbol_source_find(&module->elf, SHT_DYNSYM, &source))
        kt_symbol_source_name(&source, entry.symbol, name);
    else if (!entry.resolver || !find_symbol(module, KT_SYMBOLS_CODE, entry.resolver, name))
        return true;
    if (*name)
        names->symbols[0] = make_symbol(module, name, "@plt");
    return true;
}

/* Go's table comes first, and debug info can differ at each address. */
static void remember(struct kt_module *module, const struct kt_symtab_entry *entry,
                     const struct kt_symbol *symbol)
{
    struct kt_map *known = &module->tables.known;
    const char *linkage_name = symbol->linkage_name ? symbol->linkage_name : "";

    if (entry->unsized || !symbol->name || module->debug_info || module->tables.go ||
        kt_map_get(known, entry->address))
        return;
    if (known->count == MAX_KNOWN_FUNCTIONS)
        kt_map_free(known, free);

    const size_t name_size = strlen(symbol->name) + 1, linkage_size = strlen(linkage_name) + 1;
    struct known_function *function = malloc(sizeof(*function) + name_size + linkage_size);
    if (!function || !kt_map_put(known, entry->address, function)) {
        free(function);
        return;
    }
    *function = (struct known_function){entry->size, *linkage_name ? name_size : 0};
    memcpy(function->name, symbol->name, name_size);
    memcpy(function->name + name_size, linkage_name, linkage_size);
}

static bool name_from_memory(const struct kt_module *module, uint64_t address,
                             struct kt_code_names *names)
{
    const struct tables *tables = &module->tables;
    const struct kt_symtab_entry *entry =
        tables->known.count ? kt_symtab_before(&tables->by_kind[KT_SYMBOLS_CODE].tables[0], address)
                            : NULL;
    const struct known_function *function =
        entry ? kt_map_get(&tables->known, entry->address) : NULL;

    if (!function || address - entry->address >= function->size)
        return false;
    names->symbols[0].name = function->name;
    names->symbols[0].linkage_name =
        function->linkage_name_at ? function->name + function->linkage_name_at : NULL;
    names->function_offset -= address - entry->address;
    names->count = 1;
    return true;
}

static bool name_from_symbols(struct kt_module *module, uint64_t address,
                              struct kt_code_names *names)
{
    char name[KT_MAX_NAME];
    const struct kt_symtab_entry *entry = find_symbol(module, KT_SYMBOLS_CODE, address, name);

    if (!entry)
        return false;
    const uint64_t start = names->function_offset - (address - entry->address);
    if (entry->unsized) {
        /* A label's code ends where an FDE shows that another function begins. */
        const struct kt_cfi_range *function = function_before(module, names->function_offset);
        if (function && function->start > start)
            return false;
    }
    names->symbols[0] = make_symbol(module, name, "");
    names->function_offset = start;
    remember(module, entry, &names->symbols[0]);
    return true;
}

static int open_split_file(void *context, const char *name)
{
    const struct kt_module *module = context;
    const char *slash = strrchr(module->path, '/');
    const int folder = slash && name && *name != '/' ? (int)(slash - module->path) + 1 : 0;
    char path[PATH_MAX];

    if (name)
        snprintf(path, sizeof(path), "%.*s%s", folder, module->path, name);
    else
        snprintf(path, sizeof(path), "%s.dwp", module->path);

    const int fd =
        module->root_fd < 0 ? -1 : module->open_debug_file(module->root_fd, KT_DEBUG_PATH, path);
    return fd < 0 ? module->open_debug_file(-1, KT_DEBUG_PATH, path) : fd;
}

static void add_debug_info(struct kt_module *module, uint64_t address, struct kt_code_names *names)
{
    struct tables *tables = &module->tables;
    struct kt_symbol found[KT_MAX_INLINE_DEPTH];

    if (!tables->dwarf_loaded && has_dwarf(dwarf_file(module))) {
        tables->dwarf = kt_dwarf_open(dwarf_file(module), &module->shared_debug);
        if (tables->dwarf)
            kt_dwarf_follow_splits(tables->dwarf,
                                   (struct kt_dwarf_opener){open_split_file, module});
    }
    tables->dwarf_loaded = true;

    const size_t count = tables->dwarf ? kt_dwarf_describe(tables->dwarf, address, found) : 0;
    for (size_t i = 0; i < count; i++) {
        struct kt_symbol *symbol = &names->symbols[i];
        if ((i || !symbol->name) && found[i].name)
            *symbol = make_symbol(module, found[i].name, "");
        if (!symbol->name)
            return;
        symbol->source_file = found[i].source_file;
        symbol->line = found[i].line;
        symbol->start_line = found[i].start_line ?: symbol->start_line;
        names->count = i + 1;
    }
}

void kt_module_name_code(struct kt_module *module, uint64_t offset, struct kt_code_names *names)
{
    uint64_t address;

    names->count = 0;
    names->symbols[0] = (struct kt_symbol){0};
    names->function_offset = offset;
    if (!kt_module_address_of(module, offset, &address) ||
        name_from_memory(module, address, names) || !begin_lookup(module))
        return;
    if (!name_from_go(module, address, names) && !name_from_plt(module, names) &&
        !name_from_symbols(module, address, names)) {
        const struct kt_cfi_range *function = function_before(module, offset);
        if (function && offset < function->end)
            names->function_offset = function->start;
    }
    names->count = names->symbols[0].name != NULL;
    if (module->debug_info)
        add_debug_info(module, address, names);
}

const char *kt_module_name_data(struct kt_module *module, uint64_t address)
{
    char name[KT_MAX_NAME];

    if (!begin_lookup(module) || !find_symbol(module, KT_SYMBOLS_DATA, address, name))
        return NULL;
    return make_symbol(module, name, "").name;
}
