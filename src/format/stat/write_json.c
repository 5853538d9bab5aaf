/* The layout of perf stat -j, spacing included, since scripts also search it as text. */
#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdarg.h>

#include "base/text.h"
#include "format/stat/line.h"

static const char *const grades[] = {
    [KT_GRADE_GOOD] = "good",
    [KT_GRADE_LESS_GOOD] = "less good",
    [KT_GRADE_NEARLY_BAD] = "nearly bad",
    [KT_GRADE_BAD] = "bad",
};

struct object {
    FILE *out;
    bool begun, out_of_memory;
};

KT_PRINTF(3, 4) static void put(struct object *object, const char *key, const char *format, ...)
{
    va_list arguments;

    fprintf(object->out, "%s\"%s\" : ", object->begun ? ", " : "{", key);
    object->begun = true;
    va_start(arguments, format);
    vfprintf(object->out, format, arguments);
    va_end(arguments);
}

static void put_string(struct object *object, const char *key, const char *text)
{
    if (!text)
        return;

    json_auto_t *string = json_string(text);
    KT_AUTO_FREE char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    object->out_of_memory |= !quoted;
    put(object, key, "%s", quoted ? quoted : "null");
}

static void put_label(struct object *object, const char *key, const char *text)
{
    put_string(object, key, *text ? text : NULL);
}

static void put_keys(struct object *object, const struct kt_stat_line *line)
{
    const struct kt_sheet_row *row = line->row;

    if (isdigit((unsigned char)*line->sheet->stamp))
        put(object, "interval", "%s", line->sheet->stamp);
    if (row->place)
        put_string(object, row->place_kind,
                   row->place + (kt_starts_with(row->place, "CPU") ? 3 : 0));
    if (row->cpus)
        put(object, "aggregate-number", "%d", row->cpus);
    put_string(object, "thread", row->task);
    put_string(object, "comm", row->comm);
    if (row->pid)
        put(object, "pid", "%d", row->pid);
    if (row->tid)
        put(object, "tid", "%d", row->tid);
}

static void put_figure(struct object *object, const struct kt_stat_figure *figure)
{
    char note[512];

    put_string(object, "metric-name", figure->name);
    if (isnan(figure->value))
        put(object, "metric-value", "null");
    else
        put(object, "metric-value", figure->name ? "%.15g" : "%f", figure->value);
    put_string(object, "metric-unit", figure->unit);
    put_string(object, "metric-threshold", grades[figure->grade]);
    if (figure->name)
        put_label(object, "metric-groups", figure->groups);
    if (isnan(figure->value)) {
        snprintf(note, sizeof(note), "n/a: %s", figure->why);
        put_string(object, "metric-error", note);
    }
}

bool kt_stat_json_line(const struct kt_stat_writer *writer, const struct kt_stat_line *line)
{
    static const struct kt_stat_figure none = {.unit = ""};
    struct object object = {.out = writer->out};

    put_keys(&object, line);
    if (line->event && kt_stat_no_count(line))
        put_string(&object, "counter-value", kt_stat_no_count(line));
    else if (line->event)
        put(&object, "counter-value", "\"%f\"", line->count);
    if (line->event) {
        put_string(&object, "unit", line->event->unit);
        put_string(&object, "event", line->event->name);
    }
    put_string(&object, "cgroup", line->row->cgroup);
    if (line->event && line->sheet->runs > 1)
        put(&object, "variance", "%.2f", line->cell->spread * 100);
    if (line->event)
        put(&object, "event-runtime", "%" PRIu64, line->cell->running_ns);
    if (line->event || line->running < 1)
        put(&object, "pcnt-running", "%.2f", line->running * 100);
    put_figure(&object, line->figure ? line->figure : &none);
    put_label(&object, "systemd-unit", kt_labels_text(line->row->workload, "unit"));
    put_label(&object, "container", kt_labels_text(line->row->workload, "container"));
    put_label(&object, "pod", kt_labels_text(line->row->workload, "pod"));
    fputs("}\n", writer->out);
    return !object.out_of_memory;
}
