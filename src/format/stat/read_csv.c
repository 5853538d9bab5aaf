/*
 * A line of perf stat -x. perf quotes nothing, so with a comma as the separator an event's terms
 * and a decimal comma spill into further fields, and each part is found by its shape.
 */
#include <csv.h>
#include <ctype.h>
#include <math.h>

#include "base/text.h"
#include "event/generic.h"
#include "event/modifiers.h"
#include "format/stat/record.h"

#define MAX_FIELDS 64

struct fields {
    struct kt_stat_reader *reader;
    const char *items[MAX_FIELDS];
    size_t count, at;
};

static const char *field(const struct fields *fields, size_t index)
{
    return index < fields->count ? fields->items[index] : "";
}

static void add_field(void *text, size_t length, void *context)
{
    struct fields *fields = context;

    if (fields->count < MAX_FIELDS)
        fields->items[fields->count++] = length ? kt_stat_keep(fields->reader, text, length) : "";
}

static void split(struct fields *fields, const char *line)
{
    struct csv_parser parser;

    csv_init(&parser, 0);
    csv_set_delim(&parser, (unsigned char)fields->reader->separator);
    fields->reader->out_of_memory |=
        csv_parse(&parser, line, strlen(line), add_field, NULL, fields) != strlen(line);
    csv_fini(&parser, add_field, NULL, fields);
    csv_free(&parser);
}

/* Takes the fields before `end` as the one that they were. */
static const char *take(struct fields *fields, size_t end)
{
    char text[4096] = "";

    for (size_t used = 0, first = fields->at; fields->at < end && used < sizeof(text); fields->at++)
        used += (size_t)snprintf(text + used, sizeof(text) - used, "%.*s%s", fields->at != first,
                                 &fields->reader->separator, field(fields, fields->at));
    fields->at = end;
    return kt_stat_keep(fields->reader, text, strlen(text));
}

static const char *take_number(struct fields *fields)
{
    const bool spills = fields->reader->separator == ',' &&
                        kt_is_digits(field(fields, fields->at)) &&
                        kt_is_digits(field(fields, fields->at + 1));

    return take(fields, fields->at + 1 + spills);
}

static bool is_count(const char *text)
{
    return kt_stat_begins_count(text) && !kt_stat_is_thread(text);
}

static void read_keys(struct fields *fields, struct kt_stat_record *record)
{
    if (kt_stat_is_stamp(field(fields, fields->at)))
        record->stamp = take(fields, fields->at + 1);
    if ((record->place_kind = kt_stat_place_kind(field(fields, fields->at)))) {
        record->place = take(fields, fields->at + 1);
        if (strcmp(record->place_kind, "cpu") != 0)
            record->cpus = (int)strtol(take(fields, fields->at + 1), NULL, 10) & INT16_MAX;
    }

    size_t end = fields->at;
    while (*field(fields, end) && !is_count(field(fields, end)))
        end++;
    if (end > fields->at)
        record->task = take(fields, end);
}

/* Under -x: a tracepoint's name and an event's modifiers are fields too, and are no cgroup. */
static size_t end_of_colons(const struct fields *fields)
{
    const char *head = field(fields, fields->at), *next = field(fields, fields->at + 1);
    struct kt_generic generic;
    const bool subsystem = !kt_generic_find(head, &generic) && !strchr(head, '.') &&
                           isalpha((unsigned char)*next) && !kt_modifiers_only(next);
    const size_t end = fields->at + 1 + subsystem;

    return end + kt_modifiers_only(field(fields, end));
}

static size_t end_of_event(const struct fields *fields)
{
    size_t slashes = 0;

    if (fields->reader->separator == ':' && !strchr(field(fields, fields->at), '/'))
        return end_of_colons(fields);
    if (kt_starts_with(field(fields, fields->at), "mem:"))
        return fields->at + 1;
    for (size_t i = fields->at; i < fields->count; i++) {
        for (const char *at = fields->items[i]; (at = strchr(at, '/')); at++)
            slashes++;
        if (slashes % 2 == 0)
            return i + 1;
    }
    return fields->at + 1;
}

/* Where the running time is: before a percentage, best one with perf's two decimals. */
static size_t find_running(const struct fields *fields)
{
    size_t loose = 0;

    for (size_t i = fields->at; i + 1 < fields->count; i++) {
        const char *percent = fields->items[i + 1];
        if (!(kt_stat_grouped(fields->items[i]) >= 0) || !(kt_stat_decimal(percent) <= 100))
            continue;
        if (!kt_is_digits(percent) ||
            (kt_is_digits(field(fields, i + 2)) && strlen(field(fields, i + 2)) == 2))
            return i;
        loose = loose ? loose : i;
    }
    return loose;
}

static void read_tail(struct fields *fields, size_t running, struct kt_stat_record *record)
{
    size_t end = running;

    if (end > fields->at && kt_ends_with(fields->items[end - 1], "%")) { /* the variance */
        end--;
        end -= end > fields->at && !strpbrk(fields->items[end], ".,") &&
               kt_is_digits(fields->items[end - 1]);
    }
    if (end > fields->at && *fields->items[fields->at])
        record->cgroup = take(fields, end);
    fields->at = running;
    record->cell.running_ns = (uint64_t)fmin(kt_stat_grouped(take(fields, running + 1)), 1e19);

    const bool spills = strlen(field(fields, fields->at + 1)) == 2;
    const double percent =
        kt_stat_decimal(spills ? take_number(fields) : take(fields, fields->at + 1));
    record->cell.running = fmin(percent / 100, 1);

    const double figure = kt_stat_decimal(take_number(fields));
    if (!strcmp(field(fields, fields->at), "CPUs utilized") && figure > 0)
        record->cpus_utilized = figure;
}

/* A further figure has neither event nor running time. With both, the count has been damaged. */
static enum kt_stat_outcome read_countless(struct fields *fields)
{
    const char *event = field(fields, fields->at + 1);

    if (!*event || !strcmp(event, "msec"))
        event = field(fields, fields->at + 2);
    if (!*event)
        return KT_STAT_DERIVED;
    if (!find_running(fields))
        return KT_STAT_FOREIGN;
    return kt_fail(fields->reader->err, "'%.80s' has no count", event);
}

enum kt_stat_outcome kt_stat_read_csv(struct kt_stat_reader *reader, const char *line,
                                      struct kt_stat_record *record)
{
    struct fields fields = {.reader = reader};

    split(&fields, line);
    read_keys(&fields, record);
    if (fields.count < fields.at + 3)
        return KT_STAT_FOREIGN;
    if (!*field(&fields, fields.at))
        return read_countless(&fields);

    const char *count = take_number(&fields);
    record->unit = take(&fields, fields.at + 1);
    record->event = take(&fields, end_of_event(&fields));
    if (!*record->event || kt_stat_begins_count(record->unit) ||
        !isnan(kt_stat_decimal(record->event)))
        return KT_STAT_FOREIGN;

    const size_t running = find_running(&fields);
    if (!running)
        return kt_fail(reader->err,
                       "the running time and share do not follow '%.80s'; "
                       "is the line cut short?",
                       record->event);
    read_tail(&fields, running, record);
    return kt_stat_set_count(reader, record, count) ? KT_STAT_BAD : KT_STAT_COUNT;
}
