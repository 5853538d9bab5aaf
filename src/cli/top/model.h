/* What top shows: the last interval's cgroups, and the processes and functions of an opened one. */
#ifndef KT_CLI_TOP_MODEL_H
#define KT_CLI_TOP_MODEL_H

#include "cli/meter.h"
#include "cli/top/waits.h"
#include "collect/sampler.h"
#include "format/table.h"

enum cli_top_quantity {
    CLI_TOP_CPU,
    CLI_TOP_MEMORY,
    CLI_TOP_COST,
    CLI_TOP_UNUSED,
    CLI_TOP_WAIT,
    CLI_TOP_RATIO,
    CLI_TOP_EVENT,
};

/* A column that the cgroups can be sorted by. */
struct cli_top_column {
    const char *key;
    enum cli_top_quantity quantity;
    size_t index; /* of the reason, the ratio or the event */
};

struct cli_top_line {
    const struct kt_bill_row *row;
    double rank;
};

/* The opened cgroup. Stacks are sampled only while there is one. */
struct cli_top_detail {
    char *cgroup;
    struct kt_labels labels;
    struct kt_intern strings; /* of the labels */
    bool with_descendants;    /* --depth charges them to it */
    struct kt_sampler *sampler;
    struct kt_profile *profile;
    struct kt_error failure; /* why there is no sampler */
};

/* Start from a zeroed one, and close it even if opening fails. */
struct cli_top {
    struct cli_meter meter;
    struct cli_meter_options *options; /* borrowed */
    KT_VEC(struct cli_top_column) columns;
    size_t sort;
    bool ascending;
    struct kt_bill bill, next_bill;
    struct kt_counts processes, next_processes;
    KT_VEC(struct cli_top_line) lines; /* the bill's rows, sorted */
    size_t selected;
    bool follows; /* the user has moved, so the selection stays with its cgroup */
    struct cli_top_detail detail;
    struct kt_event_list clock;      /* what both samplers sample */
    struct kt_sampler *wait_sampler; /* NULL without --off-cpu */
    struct cli_top_waits waits, next_waits;
};

/* `sort` is a column's key. The caller starts the run. */
int cli_top_open(struct cli_top *top, struct cli_meter_options *options, const char *sort,
                 bool off_cpu, struct kt_error *err);

/* Drains. With `publish`, the interval is complete and replaces the one on show. */
int cli_top_update(struct cli_top *top, bool publish, struct kt_error *err);

/* Orders the lines again after `sort` or `ascending` has changed. */
void cli_top_sort(struct cli_top *top);

/* Whether the column has anything to say. */
bool cli_top_shows(const struct cli_top *top, const struct cli_top_column *column);
double cli_top_value(const struct cli_top *top, const struct cli_top_column *column,
                     const struct kt_bill_row *row);

/* Returns the command's exit status. */
int cli_top_close(struct cli_top *top);

/* Sets the options' events, keys and notices. The terminal's signals stay with this thread. */
int cli_top_open_sampler(struct cli_top *top, struct kt_sampler_options options,
                         struct kt_sampler **sampler, struct kt_error *err);

/* Opens the selected cgroup. If sampling fails, the processes still show, beside the reason. */
int cli_top_enter(struct cli_top *top, struct kt_error *err);
void cli_top_leave(struct cli_top *top);
int cli_top_sample(struct cli_top *top, struct kt_error *err);

/* Each adds its columns and at most `limit` rows to an empty table. */
int cli_top_list_processes(const struct cli_top *top, size_t limit, struct kt_table *table,
                           struct kt_error *err);
int cli_top_list_functions(const struct cli_top *top, size_t limit, struct kt_table *table,
                           double *samples, struct kt_error *err);

#endif
