#include "metric/sheet.h"

#include <math.h>

void kt_sheet_free(struct kt_sheet *sheet)
{
    KT_VEC_EACH (row, &sheet->rows) {
        free(row->cells);
        free(row->values);
    }
    kt_vec_free(&sheet->rows);
    kt_vec_free(&sheet->events);
    kt_vec_free(&sheet->ratio_events);
    kt_vec_free(&sheet->names);
    kt_intern_free(&sheet->strings);
    *sheet = (struct kt_sheet){0};
}

static bool keep(struct kt_sheet *sheet, const char **text)
{
    return !*text || (*text = kt_intern_clean(&sheet->strings, *text));
}

bool kt_sheet_add_event(struct kt_sheet *sheet, struct kt_sheet_event event,
                        struct kt_ratio_event ratio)
{
    struct kt_event_name name;

    kt_event_name_read(&name, event.name);
    return keep(sheet, &event.name) && keep(sheet, &event.unit) &&
           kt_vec_push(&sheet->names, name) && kt_vec_push(&sheet->ratio_events, ratio) &&
           kt_vec_push(&sheet->events, event);
}

struct kt_sheet_row *kt_sheet_add_row(struct kt_sheet *sheet, struct kt_sheet_row labels)
{
    labels.cells = calloc(sheet->events.count + 1, sizeof(*labels.cells));
    labels.values = calloc(sheet->events.count + 1, sizeof(*labels.values));
    if (!labels.cells || !labels.values || !keep(sheet, &labels.place_kind) ||
        !keep(sheet, &labels.place) || !keep(sheet, &labels.task) || !keep(sheet, &labels.comm) ||
        !keep(sheet, &labels.cgroup) || !kt_labels_keep(&sheet->strings, &labels.workload) ||
        !kt_vec_push(&sheet->rows, labels)) {
        free(labels.cells);
        free(labels.values);
        return NULL;
    }
    for (size_t i = 0; i < sheet->events.count; i++)
        labels.values[i] = NAN;
    return &sheet->rows.items[sheet->rows.count - 1];
}

struct lookup {
    const struct kt_sheet *sheet;
    const struct kt_sheet_row *row;
    size_t metric;
};

static const char *why_missing(const struct kt_sheet_event *event, const struct kt_sheet_cell *cell)
{
    if (!cell->present)
        return event->uncore ? "belongs to a socket, not to this row" : "is not in this row";
    return cell->state == KT_COUNT_NOT_SUPPORTED ? "is not supported" : "was not counted";
}

static struct kt_reading read_cell(void *context, const char *name)
{
    const struct lookup *lookup = context;
    const struct kt_sheet *sheet = lookup->sheet;
    struct kt_reading absent = {.value = NAN, .missing = "is not in the file"};
    const int index = sheet->plan
                          ? kt_plan_find(sheet->plan, lookup->metric, name, &absent)
                          : kt_event_name_find(sheet->names.items, sheet->names.count, name);

    if (index < 0)
        return absent;

    const struct kt_sheet_event *event = &sheet->events.items[index];
    const struct kt_sheet_cell *cell = &lookup->row->cells[index];
    return (struct kt_reading){.value = lookup->row->values[index],
                               .missing = why_missing(event, cell),
                               .scale = event->scale,
                               .running = cell->running,
                               .sources = event->sources,
                               .known = true};
}

void kt_sheet_evaluate(const struct kt_sheet *sheet, const struct kt_sheet_row *row,
                       const struct kt_metrics *metrics, size_t metric,
                       struct kt_metric_value *value)
{
    struct lookup lookup = {sheet, row, metric};

    kt_metrics_evaluate(metrics, metric,
                        &(struct kt_metric_source){read_cell, &lookup, sheet->seconds}, value);
}
