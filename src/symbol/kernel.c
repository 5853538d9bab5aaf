#include "symbol/kernel.h"

#include <errno.h>
#include <limits.h>

#include "base/hash.h"
#include "base/infile.h"
#include "base/intern.h"
#include "base/text.h"
#include "base/util.h"
#include "symbol/bpf_programs.h"
#include "symbol/name.h"
#include "symbol/search.h"

#define MAX_LINE 1024
#define MAX_MODULE_LIST (1 << 20)
/* kallsyms gives no sizes. No function is larger than this, and none shares a module's last page.
 */
#define MAX_FUNCTION_BYTES (256 << 10)
#define PAGE_BYTES 4096
/* Checking for new modules and BPF programs is cheap, and happens about once a drain. */
#define CHECK_EVERY_NS (50 * KT_NS_PER_MS)
/* Reading kallsyms again takes the kernel a tenth of a second. */
#define REREAD_EVERY_NS (300 * KT_NS_PER_SECOND)

struct entry {
    uint64_t address;
    uint32_t name;   /* in the table's text; an empty name marks where code ends */
    uint16_t module; /* id + 1, or 0 */
    bool local;
};

struct table {
    KT_VEC(struct entry) entries;
    KT_VEC(char) text;
    struct kt_intern modules;
};

struct line {
    uint64_t address;
    char type;
    const char *name, *module;
    char text[MAX_LINE];
};

/* The kernel's own code is listed first and never changes. The rest is read only if needed. */
struct kt_kernel_symbols {
    char *path;
    struct kt_notices notices;
    FILE *stream; /* paused between the two parts */
    struct table core, rest;
    bool core_read, rest_read, unavailable;
    struct kt_bpf_programs programs;
    bool programs_listed;
    uint64_t modules_now, modules_read; /* hashes of the list of modules */
    uint64_t checked_at, read_at;
};

struct kt_kernel_symbols *kt_kernel_symbols_new(const char *path, const struct kt_notices *notices)
{
    KT_AUTO_FREE struct kt_kernel_symbols *symbols = calloc(1, sizeof(*symbols));

    if (!symbols || !(symbols->path = strdup(path)))
        return NULL;
    if (notices)
        symbols->notices = *notices;
    return KT_TAKE(symbols);
}

static void free_table(struct table *table)
{
    kt_vec_free(&table->entries);
    kt_vec_free(&table->text);
    kt_intern_free(&table->modules);
}

void kt_kernel_symbols_free(struct kt_kernel_symbols *symbols)
{
    if (!symbols)
        return;
    kt_close_stream(&symbols->stream);
    free_table(&symbols->core);
    free_table(&symbols->rest);
    kt_bpf_programs_free(&symbols->programs);
    free(symbols->path);
    free(symbols);
}

/* Skips to the next `ADDRESS TYPE NAME[\t[MODULE]]` that names code. */
static bool next_function(FILE *stream, struct line *line)
{
    while (fgets_unlocked(line->text, sizeof(line->text), stream)) {
        char *type = strchr(line->text, ' ');
        if (!type || !type[1] || !strchr("tTwW", type[1]) || type[2] != ' ')
            continue;
        char *name = type + 3, *end = name + strcspn(name, "\t\n");
        /* These mark padding, and the bounds of groups of functions. */
        if (*name == '$' || kt_starts_with(name, "__pfx_"))
            continue;
        line->module = NULL;
        if (*end == '\t' && end[1] == '[') {
            line->module = end + 2;
            end[2 + strcspn(end + 2, "]")] = '\0';
        }
        *end = '\0';
        if (kt_ends_with(name, "_text_start") || kt_ends_with(name, "_text_end"))
            continue;
        line->address = strtoull(line->text, NULL, 16);
        line->type = type[1];
        line->name = name;
        return true;
    }
    return false;
}

static bool add_entry(struct table *table, const struct line *line)
{
    const bool ends_code = !strcmp(line->name, "_etext") || !strcmp(line->name, "_einittext");
    const char *name = ends_code ? "" : line->name;
    const size_t size = strlen(name) + 1;
    uint32_t module = 0;

    if (line->module &&
        kt_intern_add(&table->modules, line->module, strlen(line->module), &module) < 0)
        return false;
    const struct entry entry = {line->address, table->text.count, line->module ? module + 1 : 0,
                                line->type == 't'};
    if (!kt_vec_reserve(&table->text, table->text.count + size))
        return false;
    memcpy(table->text.items + table->text.count, name, size);
    table->text.count += size;
    return kt_vec_push(&table->entries, entry);
}

static void give_up(struct kt_kernel_symbols *symbols, const char *cause)
{
    kt_notice(&symbols->notices, "kernel frames have no names: %s: %s", symbols->path, cause);
    symbols->unavailable = true;
}

static bool open_stream(struct kt_kernel_symbols *symbols)
{
    symbols->stream = fopen(symbols->path, "re");
    if (!symbols->stream)
        give_up(symbols, strerror(errno));
    return symbols->stream;
}

/* The part of /proc/modules that changes only on a load or an unload: names and addresses. */
static uint64_t hash_modules(const struct kt_kernel_symbols *symbols)
{
    const char *slash = strrchr(symbols->path, '/');
    KT_AUTO_FREE char *text = NULL;
    struct kt_error ignored;
    char path[PATH_MAX];
    uint64_t hash = 0;

    snprintf(path, sizeof(path), "%.*smodules", slash ? (int)(slash + 1 - symbols->path) : 0,
             symbols->path);
    if (kt_read_text(path, MAX_MODULE_LIST, &text, &ignored))
        return 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *address = strstr(line, " 0x");
        if (address)
            hash += kt_hash(line, strcspn(line, " ")) * (strtoull(address, NULL, 16) | 1);
    }
    return hash;
}

static void read_core(struct kt_kernel_symbols *symbols)
{
    struct line line;

    symbols->core_read = true;
    if (!open_stream(symbols))
        return;
    while (!symbols->unavailable && next_function(symbols->stream, &line)) {
        if (!line.address)
            give_up(symbols, "addresses are hidden; run as root or with CAP_SYSLOG, and set "
                             "kernel.kptr_restrict below 2");
        else if (!add_entry(line.module ? &symbols->rest : &symbols->core, &line))
            give_up(symbols, "out of memory");
        else if (line.module || !strcmp(line.name, "_etext"))
            break;
    }
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    return KT_COMPARE(a->address, b->address);
}

static void read_rest(struct kt_kernel_symbols *symbols)
{
    const struct table *core = &symbols->core;
    const uint64_t core_end =
        core->entries.count ? core->entries.items[core->entries.count - 1].address : 0;
    struct table *rest = &symbols->rest;
    struct line line;

    if (!symbols->stream) {
        free_table(rest);
        if (!open_stream(symbols))
            return;
    }
    while (!symbols->unavailable && next_function(symbols->stream, &line)) {
        const bool known = line.module
                               ? symbols->programs_listed && kt_starts_with(line.name, "bpf_prog_")
                               : line.address <= core_end;
        if (!known && !add_entry(rest, &line))
            give_up(symbols, "out of memory");
    }
    kt_close_stream(&symbols->stream);
    symbols->stream = NULL;
    if (rest->entries.count)
        qsort(rest->entries.items, rest->entries.count, sizeof(struct entry), compare_entries);
    symbols->rest_read = true;
    symbols->read_at = symbols->checked_at;
    symbols->modules_read = symbols->modules_now;
}

static bool is_better(const struct table *table, const struct entry *entry,
                      const struct entry *other)
{
    const char *name = table->text.items + entry->name;
    const char *other_name = table->text.items + other->name;

    if (!*name || !*other_name)
        return !*name;
    return entry->local != other->local ? other->local : kt_is_plainer_name(name, other_name);
}

static const char *find(const struct table *table, uint64_t address, const char **module)
{
    const size_t count = KT_COUNT_UP_TO(&table->entries, address, address);
    const struct entry *entries = table->entries.items;

    if (!count)
        return NULL;
    const struct entry *best = &entries[count - 1];
    const bool followed = count < table->entries.count && entries[count].module == best->module &&
                          entries[count].address - best->address <= MAX_FUNCTION_BYTES;
    if (!followed && address / PAGE_BYTES != best->address / PAGE_BYTES)
        return NULL;
    for (size_t i = count - 1; i-- > 0 && entries[i].address == best->address;)
        if (is_better(table, &entries[i], best))
            best = &entries[i];
    if (!table->text.items[best->name])
        return NULL;
    *module = best->module ? kt_intern_bytes(&table->modules, best->module - 1) : NULL;
    return table->text.items + best->name;
}

static const char *find_outside_core(struct kt_kernel_symbols *symbols, uint64_t address,
                                     const char **module)
{
    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);

    if (!symbols->checked_at || now - symbols->checked_at >= CHECK_EVERY_NS) {
        symbols->checked_at = now;
        symbols->programs_listed = kt_bpf_programs_update(&symbols->programs);
        symbols->modules_now = hash_modules(symbols);
    }
    const char *name = kt_bpf_programs_name(&symbols->programs, address);
    if (name) {
        *module = "bpf";
        return name;
    }
    /* Trampolines, and programs that we may not list, come and go with nothing to show it. */
    if (!symbols->rest_read || symbols->modules_now != symbols->modules_read ||
        now - symbols->read_at >= REREAD_EVERY_NS)
        read_rest(symbols);
    return symbols->unavailable ? NULL : find(&symbols->rest, address, module);
}

const char *kt_kernel_symbols_name(struct kt_kernel_symbols *symbols, uint64_t address,
                                   const char **module)
{
    *module = NULL;
    if (!symbols->core_read)
        read_core(symbols);
    if (symbols->unavailable)
        return NULL;
    const char *name = find(&symbols->core, address, module);
    return name ? name : find_outside_core(symbols, address, module);
}
