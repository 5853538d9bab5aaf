/* Reads LIKWID's perfmon_ARCH_events.txt. */
#include <strings.h>

#include "base/text.h"
#include "base/util.h"
#include "event/likwid.h"
#include "event/table.h"

#define BLANKS " \t"

struct preset {
    const char *name, *options;
};

struct reader {
    struct kt_event_table *table;
    struct kt_error *err;
    const char *line, *word; /* the word last read, for the column of an error */
    char *rest;
    const char *counters; /* of the last EVENT_ line; NULL before the first */
    uint64_t code;
    size_t first_entry; /* the first one under that line */
    KT_VEC(struct preset) presets;
};

static const char *next_word(struct reader *reader)
{
    char *word = reader->rest + strspn(reader->rest, BLANKS);

    reader->word = word;
    reader->rest = word + strcspn(word, BLANKS);
    if (*reader->rest)
        *reader->rest++ = '\0';
    return word;
}

static int read_number(struct reader *reader, bool required, uint64_t *value)
{
    const char *word = next_word(reader);

    if ((!*word && !required) || kt_likwid_number(word, value))
        return 0;
    return kt_fail(reader->err, "expected a hexadecimal number, not '%s'", word);
}

/* A preset may stand before or after its UMASK_ line, so both lines end here. */
static void join_presets(struct reader *reader)
{
    for (size_t i = reader->first_entry; i < reader->table->likwid.count; i++) {
        struct kt_likwid_entry *entry = &reader->table->likwid.items[i];
        KT_VEC_EACH (preset, &reader->presets)
            if (!*entry->presets && !strcasecmp(preset->name, entry->name))
                entry->presets = preset->options;
    }
    reader->first_entry = reader->table->likwid.count;
}

static int read_event(struct reader *reader, const char *name)
{
    (void)name;
    join_presets(reader);
    if (read_number(reader, true, &reader->code))
        return -1;
    const char *counters = next_word(reader);
    reader->counters = kt_intern_string(&reader->table->strings, *counters ? counters : "PMC");
    return reader->counters ? 0 : kt_fail_memory(reader->err);
}

static int read_umask(struct reader *reader, const char *name)
{
    struct kt_likwid_entry entry = {.name = kt_intern_string(&reader->table->strings, name),
                                    .counters = reader->counters,
                                    .presets = "",
                                    .code = reader->code};

    if (!reader->counters)
        return kt_fail(reader->err, "a UMASK_ line needs an EVENT_ line above it");
    if (read_number(reader, true, &entry.umask) || read_number(reader, false, &entry.extra[0]) ||
        read_number(reader, false, &entry.extra[1]))
        return -1;
    return entry.name && kt_vec_push(&reader->table->likwid, entry) ? 0
                                                                    : kt_fail_memory(reader->err);
}

static int read_preset(struct reader *reader, const char *name)
{
    const struct preset preset = {name,
                                  kt_intern_string(&reader->table->strings, kt_trim(reader->rest))};

    return preset.options && kt_vec_push(&reader->presets, preset) ? 0
                                                                   : kt_fail_memory(reader->err);
}

static int read_line(struct reader *reader, char *line)
{
    /* OPTIONS_ lines say what LIKWID allows; here the PMU's own fields decide that. */
    static const struct {
        const char *prefix;
        int (*read)(struct reader *reader, const char *name);
    } kinds[] = {{"EVENT_", read_event},
                 {"UMASK_", read_umask},
                 {"DEFAULT_OPTIONS_", read_preset},
                 {"OPTIONS_", NULL}};

    line[strcspn(line, "#")] = '\0';
    reader->line = reader->rest = line;
    const char *word = next_word(reader);
    for (size_t i = 0; i < KT_COUNT_OF(kinds); i++) {
        const size_t length = strlen(kinds[i].prefix);
        if (!strncasecmp(word, kinds[i].prefix, length))
            return kinds[i].read ? kinds[i].read(reader, word + length) : 0;
    }
    if (!*word || !reader->counters)
        return 0; /* a title may stand above the first event */
    return kt_fail(reader->err, "expected EVENT_, UMASK_, OPTIONS_ or DEFAULT_OPTIONS_, not '%s'",
                   word);
}

int kt_table_read_likwid(struct kt_event_table *table, char *text, const char *path,
                         struct kt_error *err)
{
    struct reader reader = {.table = table, .err = err, .first_entry = table->likwid.count};
    int result = 0;

    for (size_t number = 1; text && !result; number++)
        if (read_line(&reader, strsep(&text, "\n")))
            result = kt_fail_within(err, "%s: line %zu, column %td", path, number,
                                    reader.word - reader.line + 1);
    join_presets(&reader);
    kt_vec_free(&reader.presets);
    return result;
}
