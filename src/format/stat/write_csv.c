/* The layout of perf stat -x. */
#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "format/stat/line.h"

/*
 * This layout has no quoting, and scripts cut it at each separator. So a name from outside loses
 * what would shift the fields, and is kept from starting a spreadsheet formula.
 */
static void put_name(const struct kt_stat_writer *writer, const char *name)
{
    const char stand_in = strchr(writer->separator, '_') ? '.' : '_';

    if (kt_starts_formula(name))
        fputc('\'', writer->out);
    while (*name) {
        const bool separates = kt_starts_with(name, writer->separator);
        fputc(separates || *name == '"' ? stand_in : *name, writer->out);
        name += separates ? strlen(writer->separator) : 1;
    }
}

static void put_field(const struct kt_stat_writer *writer, const char *name)
{
    if (!name)
        return;
    put_name(writer, name);
    fputs(writer->separator, writer->out);
}

static void put_count(const struct kt_stat_writer *writer, const struct kt_stat_line *line)
{
    const char *separator = writer->separator;

    if (line->event && kt_stat_no_count(line))
        fputs(kt_stat_no_count(line), writer->out);
    else if (line->event)
        fprintf(writer->out, "%.*f", kt_stat_decimals(line->event), line->count);
    fprintf(writer->out, "%s%s%s%s%s", separator, line->event ? line->event->unit : "", separator,
            line->event ? line->event->name : "", separator);
    put_field(writer, line->row->cgroup);
    if (line->sheet->runs > 1 && line->event)
        fprintf(writer->out, "%.2f%%", line->cell->spread * 100);
    if (line->sheet->runs > 1)
        fputs(separator, writer->out);
    if (line->event)
        fprintf(writer->out, "%" PRIu64, line->cell->running_ns);
    fputs(separator, writer->out);
    if (line->event || line->running < 1)
        fprintf(writer->out, "%.2f", line->running * 100);
    fputs(separator, writer->out);
}

static void put_figure(const struct kt_stat_writer *writer, const struct kt_stat_figure *figure)
{
    if (figure && isnan(figure->value))
        fputs("n/a", writer->out);
    else if (figure && figure->name)
        fprintf(writer->out, "%.12g", figure->value);
    else if (figure)
        fprintf(writer->out, "%.*f", figure->decimals, figure->value);
    fputs(writer->separator, writer->out);
    if (figure && (!figure->name || kt_stat_shows_unit(figure))) {
        put_name(writer, figure->unit);
        fputs(figure->name ? "  " : "", writer->out);
    }
    if (figure && figure->name)
        put_name(writer, figure->name);
}

void kt_stat_csv_line(const struct kt_stat_writer *writer, const struct kt_stat_line *line)
{
    const char *const labels[] = {kt_labels_text(line->row->workload, "unit"),
                                  kt_labels_text(line->row->workload, "container"),
                                  kt_labels_text(line->row->workload, "pod")};

    put_field(writer, *line->sheet->stamp ? line->sheet->stamp : NULL);
    put_field(writer, line->row->place);
    if (line->row->cpus)
        fprintf(writer->out, "%d%s", line->row->cpus, writer->separator);
    put_field(writer, line->row->task);
    put_count(writer, line);
    put_figure(writer, line->figure);
    for (size_t i = 0; writer->labels && i < KT_COUNT_OF(labels); i++) {
        fputs(writer->separator, writer->out);
        put_name(writer, labels[i]);
    }
    fputc('\n', writer->out);
}
