/* The table, for people. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "format/stat/line.h"

#define COUNT_WIDTH 18
#define FIGURE_WIDTH 34
#define SHORT_ID 12 /* of a container, as its runtime's tools show it */

static const char *const colours[] = {
    [KT_GRADE_GOOD] = "\033[32m",
    [KT_GRADE_LESS_GOOD] = "\033[33m",
    [KT_GRADE_NEARLY_BAD] = "\033[35m",
    [KT_GRADE_BAD] = "\033[31m",
};

/* Blanks are owed until something follows them, so that no line ends in any. */
struct pen {
    FILE *out;
    int owed;
};

static void put_text(struct pen *pen, const char *text, int width)
{
    if (text && *text) {
        fprintf(pen->out, "%*s%s", pen->owed, "", text);
        pen->owed = 0;
        width -= (int)strlen(text);
    }
    pen->owed += KT_MAX(width, 0);
}

static void put_column(struct pen *pen, const char *text, int width)
{
    put_text(pen, text, width);
    pen->owed += width > 0;
}

static void widen(int *width, const char *text)
{
    *width = KT_MAX(*width, text ? (int)strlen(text) : 0);
}

static void workload_columns(struct kt_labels workload, char container[SHORT_ID + 1],
                             const char *columns[3])
{
    snprintf(container, SHORT_ID + 1, "%.*s", SHORT_ID, kt_labels_text(workload, "container"));
    columns[0] = kt_labels_text(workload, "unit");
    columns[1] = container;
    columns[2] = kt_labels_text(workload, "pod");
}

static void measure_row(const struct kt_sheet_row *row, struct kt_stat_widths *widths)
{
    char container[SHORT_ID + 1];
    const char *columns[3];

    widen(&widths->place, row->place);
    widen(&widths->task, row->task);
    widen(&widths->cgroup, row->cgroup);
    workload_columns(row->workload, container, columns);
    for (size_t i = 0; i < KT_COUNT_OF(columns); i++)
        widen(&widths->workload[i], columns[i]);
}

void kt_stat_table_begin(const struct kt_stat_writer *writer, const struct kt_sheet *sheet,
                         struct kt_stat_widths *widths)
{
    *widths = (struct kt_stat_widths){.unit = 4, .event = 24};
    KT_VEC_EACH (event, &sheet->events) {
        widen(&widths->unit, event->unit);
        widen(&widths->event, event->name);
    }
    KT_VEC_EACH (row, &sheet->rows)
        measure_row(row, widths);
    if (sheet->runs > 1)
        fprintf(writer->out, "\n Performance counter stats for %s (%" PRIu64 " runs):\n\n",
                writer->title, sheet->runs);
    else if (!*sheet->stamp)
        fprintf(writer->out, "\n Performance counter stats for %s:\n\n", writer->title);
    else if (!writer->sheets)
        fprintf(writer->out, "#           time %*s unit events\n",
                COUNT_WIDTH + widths->place + !!widths->place + widths->task + !!widths->task,
                "counts");
}

static void group_digits(char *number, size_t size)
{
    for (size_t end = strspn(number, KT_DIGITS); end > 3 && strlen(number) + 1 < size;) {
        end -= 3;
        memmove(number + end + 1, number + end, strlen(number + end) + 1);
        number[end] = ',';
    }
}

static void put_count(struct pen *pen, const struct kt_stat_writer *writer,
                      const struct kt_stat_line *line)
{
    char count[64] = "";

    if (line->event && kt_stat_no_count(line))
        snprintf(count, sizeof(count), "%s", kt_stat_no_count(line));
    else if (line->event)
        snprintf(count, sizeof(count), "%.*f", kt_stat_decimals(line->event), line->count);
    if (writer->group_digits)
        group_digits(count, sizeof(count));
    pen->owed += KT_MAX(COUNT_WIDTH - (int)strlen(count), 0);
    put_text(pen, count, 0);
    pen->owed++;
}

/* LIKWID's groups repeat names such as CPI. */
static bool has_namesake(const struct kt_metrics *metrics, const struct kt_stat_figure *figure)
{
    size_t count = 0;

    for (size_t i = 0; i < kt_metrics_count(metrics); i++)
        count += !strcmp(kt_metrics_get(metrics, i)->name, figure->name);
    return count > 1;
}

static void format_value(const struct kt_stat_figure *figure, char *text, size_t size)
{
    const double magnitude = fabs(figure->value);

    if (isnan(figure->value))
        snprintf(text, size, "%8s", "n/a");
    else if (!figure->name)
        snprintf(text, size, "%*.*f%s", 8 - figure->percent, figure->decimals, figure->value,
                 figure->percent ? "%" : "");
    else if (magnitude && (magnitude < 0.1 || magnitude >= 1e15))
        snprintf(text, size, "%8.3g", figure->value);
    else
        snprintf(text, size, "%8.3f", figure->value);
}

static void put_figure(struct pen *pen, const struct kt_stat_writer *writer,
                       const struct kt_stat_figure *figure)
{
    const char *colour = writer->colour ? colours[figure->grade] : NULL;
    char value[64];
    int used = 0;

    format_value(figure, value, sizeof(value));
    put_text(pen, "# ", 0);
    fprintf(pen->out, "%s%s%s", colour ? colour : "", value, colour ? "\033[0m" : "");
    if (!figure->name || (kt_stat_shows_unit(figure) && !isnan(figure->value)))
        used += fprintf(pen->out, figure->name ? " %s " : " %s", figure->unit);
    if (figure->name)
        used += fprintf(pen->out, " %s", figure->name);
    if (figure->name && has_namesake(writer->metrics, figure))
        used += fprintf(pen->out, " of %s", figure->groups);
    if (isnan(figure->value))
        fprintf(pen->out, " (%s)", figure->why);
    pen->owed = KT_MAX(FIGURE_WIDTH - 10 - used, 0);
}

static void put_keys(struct pen *pen, const struct kt_stat_line *line,
                     const struct kt_stat_widths *widths)
{
    if (*line->sheet->stamp)
        fprintf(pen->out, "%16s ", line->sheet->stamp);
    put_column(pen, line->row->place, widths->place);
    if (line->row->cpus) {
        fprintf(pen->out, "%*d", pen->owed + 4, line->row->cpus);
        pen->owed = 2;
    }
    put_column(pen, line->row->task, widths->task);
}

void kt_stat_table_line(const struct kt_stat_writer *writer, const struct kt_stat_line *line,
                        const struct kt_stat_widths *widths)
{
    struct pen pen = {writer->out, 0};
    char container[SHORT_ID + 1];
    const char *columns[3];

    put_keys(&pen, line, widths);
    put_count(&pen, writer, line);
    put_column(&pen, line->event ? line->event->unit : NULL, widths->unit);
    put_column(&pen, line->event ? line->event->name : NULL, widths->event);
    put_column(&pen, line->row->cgroup, widths->cgroup);
    workload_columns(line->row->workload, container, columns);
    for (size_t i = 0; i < KT_COUNT_OF(columns); i++)
        put_column(&pen, columns[i], widths->workload[i]);
    if (line->figure)
        put_figure(&pen, writer, line->figure);
    else
        pen.owed += FIGURE_WIDTH;
    if (line->sheet->runs > 1 && line->event && !kt_stat_no_count(line)) {
        fprintf(pen.out, "%*s( +-%6.2f%% )", pen.owed + 2, "", line->cell->spread * 100);
        pen.owed = 0;
    }
    if (line->running < 1)
        fprintf(pen.out, "%*s(%.2f%%)", pen.owed + 2, "", fmin(line->running * 100, 99.99));
    fputc('\n', pen.out);
}

void kt_stat_table_end(const struct kt_stat_writer *writer, const struct kt_sheet *sheet)
{
    if (*sheet->stamp)
        return;
    if (sheet->runs > 1)
        fprintf(writer->out, "\n%*.9f +- %.9f seconds time elapsed  ( +-%6.2f%% )\n", COUNT_WIDTH,
                sheet->seconds, sheet->seconds * sheet->seconds_spread,
                sheet->seconds_spread * 100);
    else if (sheet->seconds > 0)
        fprintf(writer->out, "\n%*.9f seconds time elapsed\n", COUNT_WIDTH, sheet->seconds);
    fputc('\n', writer->out);
}
