/* Saved perf stat output: finds its layout, and gathers its counts into a sheet for each span. */
#include <math.h>

#include "base/text.h"
#include "format/stat/record.h"
#include "host/workload.h"

#define MAX_LINE 16384
#define MAX_EVENTS 4096
#define MAX_CELLS (16 << 20)
#define LINES_TO_TRY 200
#define RUN_HEADING "Performance counter stats for"

/* A run or an interval. */
struct span {
    size_t first, end; /* records */
    double seconds;
};

struct saved {
    struct kt_stat_reader reader;
    enum kt_stat_outcome (*read)(struct kt_stat_reader *reader, const char *line,
                                 struct kt_stat_record *record);
    KT_VEC(const char *) lines;
    KT_VEC(struct kt_stat_record) records;
    KT_VEC(struct span) spans;
    bool within_run, new_run;
    double clock; /* the last interval's end */
    size_t foreign, first_foreign;
    const struct kt_notices *notices;
};

/* The kernel's own scales, by which perf's metrics see the counts as they were counted. */
static const struct {
    const char *unit;
    double scale;
} scales[] = {{"msec", 1e-6}, {"Joules", 0x1p-32}, {"MiB", 0x1p-14}};

static void free_saved(struct saved *saved)
{
    kt_intern_free(&saved->reader.strings);
    kt_vec_free(&saved->lines);
    kt_vec_free(&saved->records);
    kt_vec_free(&saved->spans);
}

static bool is_heading(const char *line)
{
    return kt_starts_with(line, RUN_HEADING) ||
           (*line == '#' && kt_starts_with(line + strspn(line, "# "), "time ") &&
            strstr(line, "counts"));
}

static size_t count_csv_lines(struct saved *saved, char separator)
{
    size_t found = 0, tried = 0;

    saved->reader.separator = separator;
    KT_VEC_EACH (line, &saved->lines) {
        struct kt_stat_record record = {0};
        if (strchr(*line, separator))
            found += kt_stat_read_csv(&saved->reader, *line, &record) == KT_STAT_COUNT;
        if (found && ++tried == LINES_TO_TRY)
            break;
    }
    return found;
}

static void find_layout(struct saved *saved)
{
    size_t most = 0;
    char best = 0;

    saved->read = kt_stat_read_table;
    KT_VEC_EACH (line, &saved->lines) {
        if (**line == '{' && strstr(*line, "\"counter-value\""))
            saved->read = kt_stat_read_json;
        saved->reader.has_headings |= is_heading(*line);
    }
    if (saved->read == kt_stat_read_json || saved->reader.has_headings)
        return;
    for (const char *separator = ";\t|,:!#@~^&"; *separator; separator++) {
        const size_t found = count_csv_lines(saved, *separator);
        if (found > most)
            most = found, best = *separator;
    }
    saved->reader.separator = best;
    if (best)
        saved->read = kt_stat_read_csv;
}

static int add_record(struct saved *saved, const struct kt_stat_record *record)
{
    const size_t index = saved->records.count;

    if (!index || saved->new_run || saved->records.items[index - 1].stamp != record->stamp) {
        const double end = record->stamp ? kt_stat_decimal(record->stamp) : NAN;
        struct span span = {.first = index};
        /* What follows the intervals without a time of its own is their summary. */
        span.seconds = isnan(end) ? saved->clock : end > saved->clock ? end - saved->clock : end;
        saved->clock = isnan(end) ? 0 : end;
        saved->new_run = false;
        if (!kt_vec_push(&saved->spans, span))
            return kt_fail_memory(saved->reader.err);
    }
    saved->spans.items[saved->spans.count - 1].end = index + 1;
    return kt_vec_push(&saved->records, *record) ? 0 : kt_fail_memory(saved->reader.err);
}

/* Takes in headings, comments and the closing times. False for any other line. */
static bool read_frame(struct saved *saved, const char *line)
{
    if (kt_starts_with(line, RUN_HEADING) || kt_starts_with(line, "# started on"))
        saved->new_run = true;
    saved->within_run |= is_heading(line);
    if (kt_stat_begins_count(line) && strstr(line, " seconds time elapsed")) {
        const double seconds =
            kt_stat_decimal(kt_stat_keep(&saved->reader, line, strcspn(line, " ")));
        if (saved->spans.count && !saved->new_run && seconds > 0)
            saved->spans.items[saved->spans.count - 1].seconds = seconds;
        saved->within_run = false;
        saved->new_run = true;
        return true;
    }
    return !*line || *line == '#' || is_heading(line) || kt_ends_with(line, " seconds user") ||
           kt_ends_with(line, " seconds sys");
}

static int read_line(struct saved *saved, const char *line, size_t number)
{
    const bool table = saved->read == kt_stat_read_table;
    struct kt_stat_record record = {0};

    if (read_frame(saved, line) || (saved->reader.has_headings && !saved->within_run && table))
        return 0;

    enum kt_stat_outcome outcome = saved->read(&saved->reader, line, &record);
    /* Between a table's intervals, only a line with a time is perf's. */
    if (table && outcome <= KT_STAT_COUNT && saved->clock && !saved->new_run && !record.stamp)
        outcome = KT_STAT_FOREIGN;
    if (outcome == KT_STAT_BAD)
        return kt_fail_within(saved->reader.err, "line %zu", number);
    if (outcome == KT_STAT_FOREIGN && !saved->foreign++)
        saved->first_foreign = number;
    return outcome == KT_STAT_COUNT ? add_record(saved, &record) : 0;
}

/* Where each record goes. An event that a row has twice, from two groups, gets two columns. */
struct layout {
    struct kt_intern rows, events, taken;
    KT_VEC(uint32_t) row_ids, event_ids;
};

static void free_layout(struct layout *layout)
{
    kt_intern_free(&layout->rows);
    kt_intern_free(&layout->events);
    kt_intern_free(&layout->taken);
    kt_vec_free(&layout->row_ids);
    kt_vec_free(&layout->event_ids);
}

static bool add_event(struct kt_sheet *sheet, const struct kt_stat_record *record)
{
    struct kt_sheet_event event = {.name = record->event, .unit = record->unit, .scale = 1};

    for (size_t i = 0; i < KT_COUNT_OF(scales); i++)
        if (!strcasecmp(event.unit, scales[i].unit))
            event.scale = scales[i].scale;
    return kt_sheet_add_event(sheet, event, kt_ratio_event_named(event.name));
}

static int place_record(struct layout *layout, struct kt_sheet *sheet,
                        const struct kt_stat_record *record, struct kt_error *err)
{
    const char *const labels[] = {record->place, record->task, record->cgroup};
    uint32_t cell[2], ignored;
    int vacant = kt_intern_add(&layout->rows, labels, sizeof(labels), &cell[0]) < 0 ? -1 : 0;

    for (uintptr_t copy = 0; !vacant; copy++) {
        const uintptr_t column[] = {(uintptr_t)record->event, (uintptr_t)record->unit, copy};
        const int fresh = kt_intern_add(&layout->events, column, sizeof(column), &cell[1]);
        if (fresh < 0 || (fresh && !add_event(sheet, record)))
            return kt_fail_memory(err);
        vacant = kt_intern_add(&layout->taken, cell, sizeof(cell), &ignored);
    }
    if (sheet->events.count > MAX_EVENTS ||
        sheet->events.count * kt_intern_count(&layout->rows) > MAX_CELLS)
        return kt_fail(err, "one span has over %d events or %d counts", MAX_EVENTS, MAX_CELLS);
    if (vacant < 0 || !kt_vec_push(&layout->row_ids, cell[0]) ||
        !kt_vec_push(&layout->event_ids, cell[1]))
        return kt_fail_memory(err);
    return 0;
}

/* -x and -j give no elapsed time unless it was counted as an event. */
static void find_seconds(const struct saved *saved, const struct span *span, struct kt_sheet *sheet)
{
    const struct kt_stat_record *clock = NULL;

    sheet->seconds = span->seconds;
    for (size_t i = span->first; i < span->end; i++) {
        const struct kt_stat_record *record = &saved->records.items[i];
        if (kt_starts_with(record->event, "duration_time") && record->count > 0) {
            sheet->seconds = record->count / 1e9;
            return;
        }
        if (record->cpus_utilized > (clock ? clock->cpus_utilized : 0.1) && record->count > 0 &&
            !strcmp(record->unit, "msec"))
            clock = record;
    }
    if (sheet->seconds || !clock)
        return;
    sheet->seconds = clock->count / 1e3 / clock->cpus_utilized;
    kt_notice(saved->notices, "the elapsed time is worked out from the rounded 'CPUs utilized'; "
                              "add -e duration_time to perf stat for the exact one");
}

static int fill_sheet(const struct saved *saved, const struct span *span, struct kt_sheet *sheet)
{
    const struct kt_stat_record *records = saved->records.items + span->first;
    KT_CLEANUP(free_layout) struct layout layout = {0};

    for (size_t i = 0; i < span->end - span->first; i++)
        if (place_record(&layout, sheet, &records[i], saved->reader.err))
            return -1;
    for (size_t i = 0; i < layout.row_ids.count; i++) {
        const struct kt_stat_record *record = &records[i];
        const uint32_t id = layout.row_ids.items[i], event = layout.event_ids.items[i];
        struct kt_workload workload;
        kt_workload_of_path(&workload, record->cgroup ? record->cgroup : "");
        const struct kt_sheet_row labels = {.place_kind = record->place_kind,
                                            .place = record->place,
                                            .cpus = record->cpus,
                                            .task = record->task,
                                            .cgroup = record->cgroup,
                                            .workload = kt_workload_labels(&workload)};
        struct kt_sheet_row *row =
            id < sheet->rows.count ? &sheet->rows.items[id] : kt_sheet_add_row(sheet, labels);
        if (!row)
            return kt_fail_memory(saved->reader.err);
        row->cells[event] = record->cell;
        row->values[event] = record->count / sheet->events.items[event].scale;
    }

    const char *stamp = records->stamp ? records->stamp : "";
    while (stamp[0] == '0' && kt_stat_begins_count(stamp + 1))
        stamp++;
    snprintf(sheet->stamp, sizeof(sheet->stamp), "%s", stamp);
    if (strchr(sheet->stamp, ','))
        *strchr(sheet->stamp, ',') = '.';
    find_seconds(saved, span, sheet);
    return 0;
}

static int read_records(struct saved *saved, char *text, struct kt_error *err)
{
    /* A longer line is none of perf's. Tabs stay, since they may part empty fields. */
    for (char *line; (line = strsep(&text, "\n"));) {
        line += strspn(line, " ");
        for (char *end = line + strlen(line); end > line && end[-1] == ' ';)
            *--end = '\0';
        if (!kt_vec_push(&saved->lines, strlen(line) > MAX_LINE ? "..." : line))
            return kt_fail_memory(err);
    }
    find_layout(saved);
    for (size_t i = 0; i < saved->lines.count; i++)
        if (read_line(saved, saved->lines.items[i], i + 1))
            return -1;
    if (saved->reader.out_of_memory)
        return kt_fail_memory(err);
    if (!saved->records.count)
        return kt_fail(err, "it holds no counts; save them with perf stat -o FILE, since perf "
                            "prints to standard error, and give -x one character");
    return 0;
}

int kt_stat_read(char *text, const struct kt_notices *notices, kt_stat_visitor *visit,
                 void *context, struct kt_error *err)
{
    KT_CLEANUP(free_saved) struct saved saved = {.reader.err = err, .notices = notices};

    if (read_records(&saved, text, err))
        return -1;
    if (saved.foreign)
        kt_notice(notices, "passed over %zu line%s with no count, from line %zu", saved.foreign,
                  saved.foreign == 1 ? "" : "s", saved.first_foreign);
    KT_VEC_EACH (span, &saved.spans) {
        KT_CLEANUP(kt_sheet_free) struct kt_sheet sheet = {0};
        if (fill_sheet(&saved, span, &sheet) || visit(&sheet, context, err))
            return -1;
    }
    return 0;
}
