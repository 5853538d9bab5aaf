/* Walks a sheet into lines, the same for every layout. */
#include <math.h>

#include "base/text.h"
#include "format/stat/line.h"

struct pass {
    struct kt_stat_writer *writer;
    struct kt_stat_widths widths;
    bool out_of_memory;
};

bool kt_stat_shows_unit(const struct kt_stat_figure *figure)
{
    const char *bracket = strrchr(figure->name, '[');

    return *figure->unit && !(bracket && kt_starts_with(bracket + 1, figure->unit));
}

static void put(struct pass *pass, const struct kt_stat_line *line)
{
    if (pass->writer->layout == KT_STAT_TABLE)
        kt_stat_table_line(pass->writer, line, &pass->widths);
    else if (pass->writer->layout == KT_STAT_CSV)
        kt_stat_csv_line(pass->writer, line);
    else
        pass->out_of_memory |= !kt_stat_json_line(pass->writer, line);
}

static void put_event(struct pass *pass, struct kt_stat_line line, size_t index)
{
    const struct kt_sheet *sheet = line.sheet;
    const double value = line.row->values[index];
    struct kt_ratio ratios[KT_MAX_RATIOS + 1];
    size_t count = kt_ratios_of(sheet->ratio_events.items, line.row->values, sheet->events.count,
                                index, sheet->seconds * 1e9, ratios);

    line.event = &sheet->events.items[index];
    line.cell = &line.row->cells[index];
    line.count = value * line.event->scale;
    line.running = line.cell->running;
    if (line.event->seconds_each > 0 && !isnan(value))
        ratios[count++] = (struct kt_ratio){
            .value = value * line.event->seconds_each, .label = "seconds", .decimals = 6};
    if (!count)
        put(pass, &line);
    for (size_t i = 0; i < count; i++) {
        const struct kt_stat_figure figure = {.value = ratios[i].value,
                                              .unit = ratios[i].label,
                                              .percent = ratios[i].percent,
                                              .decimals = ratios[i].decimals,
                                              .grade = ratios[i].grade};
        line.figure = &figure;
        put(pass, &line);
        line.event = NULL;
        line.cell = NULL;
    }
}

static void tell_once(struct pass *pass, const char *name, const char *why)
{
    char message[1024];
    uint32_t id;

    snprintf(message, sizeof(message), "%s is n/a: %s", name, why);

    const int fresh = kt_intern_add(&pass->writer->told, message, strlen(message), &id);
    pass->out_of_memory |= fresh < 0;
    if (fresh > 0)
        kt_notice(&pass->writer->notices, "%s", message);
}

static void put_metric(struct pass *pass, struct kt_stat_line line, size_t index)
{
    const struct kt_metric *metric = kt_metrics_get(pass->writer->metrics, index);
    struct kt_metric_value value;

    kt_sheet_evaluate(line.sheet, line.row, pass->writer->metrics, index, &value);
    if (isnan(value.value) && line.row->uncore)
        return; /* it is about the cores, whose rows show it */
    if (isnan(value.value) && pass->writer->layout == KT_STAT_CSV)
        tell_once(pass, metric->name, value.why);

    const struct kt_stat_figure figure = {.value = value.value,
                                          .unit = metric->unit,
                                          .name = metric->name,
                                          .groups = metric->groups,
                                          .why = value.why,
                                          .grade = value.grade};
    line.figure = &figure;
    line.running = value.running;
    put(pass, &line);
}

static void put_row(struct pass *pass, const struct kt_sheet *sheet, const struct kt_sheet_row *row)
{
    const struct kt_stat_line line = {.sheet = sheet, .row = row};

    for (size_t i = 0; i < sheet->events.count; i++)
        if (row->cells[i].present)
            put_event(pass, line, i);
    for (size_t i = 0; i < kt_metrics_count(pass->writer->metrics); i++)
        put_metric(pass, line, i);
}

int kt_stat_write(struct kt_stat_writer *writer, const struct kt_sheet *sheet, struct kt_error *err)
{
    const bool table = writer->layout == KT_STAT_TABLE;
    const bool spaced =
        table && !*sheet->stamp && sheet->events.count + kt_metrics_count(writer->metrics) > 1;
    struct pass pass = {.writer = writer};

    if (table)
        kt_stat_table_begin(writer, sheet, &pass.widths);
    KT_VEC_EACH (row, &sheet->rows) {
        if (spaced && row != sheet->rows.items)
            fputc('\n', writer->out);
        put_row(&pass, sheet, row);
    }
    if (table)
        kt_stat_table_end(writer, sheet);
    writer->sheets++;
    return pass.out_of_memory ? kt_fail_memory(err) : 0;
}

void kt_stat_writer_free(struct kt_stat_writer *writer)
{
    kt_intern_free(&writer->told);
}
