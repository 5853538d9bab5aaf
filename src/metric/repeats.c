/* Rows of different runs are matched by the names that they are shown under. */
#include "metric/repeats.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

void kt_repeats_free(struct kt_repeats *repeats)
{
    kt_intern_free(&repeats->rows);
    kt_vec_free(&repeats->cells);
}

/* Welford's update, which keeps its precision where a sum of squares would not. */
static void add_value(struct kt_moments *moments, double value)
{
    const double distance = value - moments->mean;

    moments->mean += distance / ++moments->count;
    moments->squares += distance * (value - moments->mean);
}

/* The standard error of the mean, as a share of the mean. */
static double spread_of(const struct kt_moments *moments)
{
    if (moments->count < 2 || !moments->mean)
        return 0;
    return sqrt(moments->squares / (moments->count - 1) / moments->count) / moments->mean;
}

/* A sheet's strings are clean, so none holds a line break. */
static char *name_of(const struct kt_sheet_row *row)
{
    return kt_format("%s\n%s\n%s", row->place ? row->place : "", row->task ? row->task : "",
                     row->cgroup ? row->cgroup : "");
}

int kt_repeats_add(struct kt_repeats *repeats, const struct kt_sheet *run, struct kt_error *err)
{
    const size_t events = run->events.count;

    add_value(&repeats->seconds, run->seconds);
    KT_VEC_EACH (row, &run->rows) {
        KT_AUTO_FREE char *name = name_of(row);
        uint32_t id;
        if (!name || kt_intern_add(&repeats->rows, name, strlen(name), &id) < 0)
            return kt_fail_memory(err);
        while (repeats->cells.count < (id + 1) * events)
            if (!kt_vec_push(&repeats->cells, (struct kt_repeated_cell){0}))
                return kt_fail_memory(err);
        for (size_t i = 0; i < events; i++) {
            struct kt_repeated_cell *cell = &repeats->cells.items[id * events + i];
            if (isnan(row->values[i]))
                cell->uncounted++;
            else
                add_value(&cell->values, row->values[i]);
        }
    }
    return 0;
}

int kt_repeats_average(const struct kt_repeats *repeats, struct kt_sheet *total,
                       struct kt_error *err)
{
    const size_t events = total->events.count;

    total->runs = (uint64_t)repeats->seconds.count;
    total->seconds = repeats->seconds.mean;
    total->seconds_spread = spread_of(&repeats->seconds);
    KT_VEC_EACH (row, &total->rows) {
        KT_AUTO_FREE char *name = name_of(row);
        uint32_t id;
        if (!name)
            return kt_fail_memory(err);
        if (!kt_intern_find(&repeats->rows, name, strlen(name), &id))
            return kt_fail(err, "the runs' sum has a row that no run has");
        for (size_t i = 0; i < events; i++) {
            struct kt_repeated_cell cell = repeats->cells.items[id * events + i];
            if (!cell.values.count)
                continue;
            while (cell.values.count + cell.uncounted < repeats->seconds.count)
                add_value(&cell.values, 0);
            row->values[i] = cell.values.mean;
            row->cells[i].running_ns /= total->runs;
            row->cells[i].spread = spread_of(&cell.values);
        }
    }
    return 0;
}
