/* A line of perf stat -j. */
#include <ctype.h>
#include <jansson.h>
#include <math.h>

#include "base/text.h"
#include "format/stat/record.h"

/* perf writes bare numbers with the locale's decimal comma, and figures as "nan" or "inf". */
static void mend(char *line)
{
    bool quoted = false;

    for (char *at = line; *at; at++) {
        if (quoted && *at == '\\' && at[1])
            at++;
        else if (*at == '"')
            quoted = !quoted;
        else if (!quoted && at > line && *at == ',' && isdigit((unsigned char)at[-1]) &&
                 isdigit((unsigned char)at[1]))
            *at = '.';
        else if (!quoted && (kt_starts_with(at, "nan") || kt_starts_with(at, "inf")))
            at[0] = '0', at[1] = '.', at[2] = '0';
    }
}

static const char *text_of(struct kt_stat_reader *reader, const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text && *text ? kt_stat_keep(reader, text, strlen(text)) : NULL;
}

static double number_of(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    if (json_is_string(value))
        return kt_stat_decimal(json_string_value(value));
    return json_is_number(value) && json_number_value(value) >= 0 ? json_number_value(value) : NAN;
}

static void read_keys(struct kt_stat_reader *reader, const json_t *object,
                      struct kt_stat_record *record)
{
    static const char *const kinds[] = {"cpu", "core", "socket", "die", "cluster", "cache", "node"};
    const double interval = number_of(object, "interval");
    const double cpus = fmax(number_of(object, "aggregate-number"), number_of(object, "counters"));
    char text[80];

    if (interval < 1e10) {
        snprintf(text, sizeof(text), "%.0f.%09.0f", trunc(interval),
                 fmin(fmod(interval, 1) * 1e9, 999999999));
        record->stamp = kt_stat_keep(reader, text, strlen(text));
    }
    for (size_t i = 0; i < KT_COUNT_OF(kinds); i++) {
        const char *place = text_of(reader, object, kinds[i]);
        if (!place)
            continue;
        snprintf(text, sizeof(text), "%s%s", kt_is_digits(place) ? "CPU" : "", place);
        record->place = kt_stat_keep(reader, text, strlen(text));
        record->place_kind = kinds[i];
    }
    record->cpus = cpus < INT16_MAX ? (int)cpus : 0;
    record->task = text_of(reader, object, "thread");
    record->cgroup = text_of(reader, object, "cgroup");
}

static int read_count(struct kt_stat_reader *reader, const json_t *object,
                      struct kt_stat_record *record)
{
    const char *text = text_of(reader, object, "counter-value");

    if (text && *text == '<')
        return kt_stat_set_count(reader, record, text);
    record->count = number_of(object, "counter-value");
    record->cell.present = true;
    record->cell.state = KT_COUNT_COUNTED;
    return record->count < 1e30 ? 0 : kt_fail(reader->err, "the counter-value is not a count");
}

enum kt_stat_outcome kt_stat_read_json(struct kt_stat_reader *reader, const char *line,
                                       struct kt_stat_record *record)
{
    KT_AUTO_FREE char *mended = strdup(line);
    json_error_t fault;

    if (!mended)
        return kt_fail_memory(reader->err);
    if (!strstr(line, "\"counter-value\""))
        return strstr(line, "\"metric") ? KT_STAT_DERIVED : KT_STAT_FOREIGN;
    mend(mended);

    json_auto_t *object =
        json_loads(mended, JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, &fault);
    if (!object)
        return kt_fail(reader->err, "column %d: %s", fault.column, fault.text);
    if (!(record->event = text_of(reader, object, "event")))
        return kt_fail(reader->err, "the count has no event");
    if (!(record->unit = text_of(reader, object, "unit")))
        record->unit = "";
    read_keys(reader, object, record);
    record->cell.running_ns = (uint64_t)fmin(fmax(number_of(object, "event-runtime"), 0), 1e19);
    record->cell.running = fmin(number_of(object, "pcnt-running") / 100, 1);

    const char *figure = text_of(reader, object, "metric-unit");
    if (figure && !strcmp(figure, "CPUs utilized"))
        record->cpus_utilized = fmax(number_of(object, "metric-value"), 0);
    return read_count(reader, object, record) ? KT_STAT_BAD : KT_STAT_COUNT;
}
