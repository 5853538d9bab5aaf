#include "collect/counter.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "api/api.h"
#include "base/text.h"
#include "metric/sheet.h"

struct task_ids {
    char pid[12], tid[12];
};

struct ktally_counts {
    struct kt_sheet sheet;
    struct task_ids *ids; /* one a row */
    const struct kt_metrics *metrics;
};

struct ktally_counter {
    struct kt_scope *scope;
    struct kt_counter *counter;
    struct kt_counter_options counting;
    struct kt_plan *plan;
    struct ktally_counts counts;
};

KT_DEFINE_CLEANUP(struct ktally_counter, ktally_counter_free)

static int start(struct ktally_counter *made, const struct ktally_options *given,
                 struct ktally_events *events, struct kt_metrics *metrics, struct kt_error *err)
{
    struct ktally_options options;

    if (kt_api_read_options(given, &options, err) ||
        (options.by && kt_sheet_parse_by(options.by, &made->counting.by, err)))
        return -1;
    if (options.flags & KTALLY_OFF_CPU || options.frequency || options.period)
        return kt_fail_usage(err, "a counter takes no frequency, period or KTALLY_OFF_CPU");
    made->counting.events = &events->list;
    made->counting.notices = kt_api_notices(&options);
    made->counts.metrics = metrics;
    if (metrics)
        kt_plan_note_target(metrics, options.flags & KTALLY_MACHINE, made->counting.by);
    if (kt_api_open_scope(&options, &made->scope, err) || kt_event_list_check(&events->list, err) ||
        (metrics && kt_plan_make(metrics, events->catalog, &events->list, &made->plan, err)))
        return -1;
    return kt_counter_open(made->scope, &made->counting, &made->counter, err);
}

int ktally_counter_start(const struct ktally_options *options, struct ktally_events *events,
                         struct ktally_metrics *metrics, struct ktally_counter **counter,
                         struct ktally_error *error)
{
    KT_CLEANUP(ktally_counter_freep) struct ktally_counter *made = calloc(1, sizeof(*made));
    struct kt_error err;

    if (made ? start(made, options, events, (struct kt_metrics *)metrics, &err)
             : kt_fail_memory(&err))
        return kt_api_result(-1, &err, error);
    *counter = KT_TAKE(made);
    return 0;
}

static void clear(struct ktally_counts *counts)
{
    kt_sheet_free(&counts->sheet);
    free(KT_TAKE(counts->ids));
}

void ktally_counter_free(struct ktally_counter *counter)
{
    if (!counter)
        return;
    clear(&counter->counts);
    kt_counter_free(counter->counter);
    kt_plan_free(counter->plan);
    if (counter->scope)
        kt_scope_free(counter->scope);
    free(counter);
}

static int spell_ids(struct ktally_counts *counts, struct kt_error *err)
{
    if (!(counts->ids = calloc(counts->sheet.rows.count + 1, sizeof(*counts->ids))))
        return kt_fail_memory(err);
    for (size_t i = 0; i < counts->sheet.rows.count; i++) {
        snprintf(counts->ids[i].pid, sizeof(counts->ids[i].pid), "%d",
                 counts->sheet.rows.items[i].pid);
        snprintf(counts->ids[i].tid, sizeof(counts->ids[i].tid), "%d",
                 counts->sheet.rows.items[i].tid);
    }
    return 0;
}

static int drain(struct ktally_counter *counter, struct kt_error *err)
{
    const struct kt_counter_options *counting = &counter->counting;
    KT_CLEANUP(kt_counts_free) struct kt_counts span;
    const struct kt_sheet_source source = {counting->events, &span, kt_scope_target_cgroup,
                                           counter->scope};

    kt_counts_init(&span, counting->by, counting->events->events.count);
    clear(&counter->counts);
    if (kt_counter_drain(counter->counter, &span, err))
        return -1;
    kt_scope_tidy(counter->scope);
    if (span.failed_reads)
        kt_notice(&counting->notices, "%" PRIu64 " counter reads failed", span.failed_reads);
    counter->counts.sheet.plan = counter->plan;
    if (kt_sheet_fill(&counter->counts.sheet, &source, err))
        return -1;
    return spell_ids(&counter->counts, err);
}

int ktally_counter_drain(struct ktally_counter *counter, const struct ktally_counts **counts,
                         struct ktally_error *error)
{
    struct kt_error err;

    if (drain(counter, &err))
        return kt_api_result(-1, &err, error);
    *counts = &counter->counts;
    return 0;
}

double ktally_counts_seconds(const struct ktally_counts *counts)
{
    return counts->sheet.seconds;
}

size_t ktally_counts_rows(const struct ktally_counts *counts)
{
    return counts->sheet.rows.count;
}

const char *ktally_counts_label(const struct ktally_counts *counts, size_t row, const char *key)
{
    if (row >= counts->sheet.rows.count)
        return NULL;

    const struct kt_sheet_row *labels = &counts->sheet.rows.items[row];
    const char *place = labels->place;
    const struct kt_label known[] = {
        {"cgroup", labels->cgroup},
        {"comm", labels->comm},
        {"pid", labels->pid ? counts->ids[row].pid : NULL},
        {"tid", labels->tid ? counts->ids[row].tid : NULL},
        {labels->place_kind, place && kt_starts_with(place, "CPU") ? place + 3 : place},
    };
    for (size_t i = 0; i < KT_COUNT_OF(known); i++)
        if (known[i].value && !strcmp(known[i].key, key))
            return known[i].value;
    return NULL;
}

static bool has_cell(const struct ktally_counts *counts, size_t row, size_t event)
{
    return row < counts->sheet.rows.count && event < counts->sheet.events.count;
}

double ktally_counts_value(const struct ktally_counts *counts, size_t row, size_t event)
{
    return has_cell(counts, row, event) ? counts->sheet.rows.items[row].values[event] : NAN;
}

double ktally_counts_running(const struct ktally_counts *counts, size_t row, size_t event)
{
    if (isnan(ktally_counts_value(counts, row, event)))
        return NAN;
    return counts->sheet.rows.items[row].cells[event].running;
}

double ktally_counts_metric(const struct ktally_counts *counts, size_t row, size_t metric,
                            struct ktally_error *error)
{
    struct kt_metric_value value = {.value = NAN, .why = "there is no such row or metric"};

    if (row < counts->sheet.rows.count && metric < kt_metrics_count(counts->metrics))
        kt_sheet_evaluate(&counts->sheet, &counts->sheet.rows.items[row], counts->metrics, metric,
                          &value);
    return kt_api_metric_value(&value, error);
}
