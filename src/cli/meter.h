/* What cost and top share: a counter on the target whose drains are priced into a bill. */
#ifndef KT_CLI_METER_H
#define KT_CLI_METER_H

#include <sys/utsname.h>

#include "cli/event_options.h"
#include "cli/run.h"
#include "collect/counter.h"
#include "fleet/pods/reservations.h"
#include "metric/cost.h"
#include "metric/ratio.h"

/* Filled by cli_meter_argp: a target, events, prices, pods, --depth and -I. */
struct cli_meter_options {
    struct cli_target target;
    struct cli_events events;
    struct kt_prices prices;
    struct kt_pod_options pods;
    unsigned depth;
    uint64_t interval_ns; /* keeps its value unless -I is given */
};

extern const struct argp cli_meter_argp;

void cli_meter_options_free(struct cli_meter_options *options);

/* A built-in ratio that the counted events can give. */
struct cli_ratio {
    const char *key;
    size_t event;
};

struct cli_meter {
    struct cli_run *run;
    struct utsname machine;
    struct kt_counter *counter;
    struct kt_reservations *reservations; /* NULL unless they are charged */
    struct kt_tariff tariff;
    struct kt_estimator estimator;
    size_t own_event_count; /* the first events, which are there only for their ratios */
    KT_VEC(struct cli_ratio) ratios;
    struct kt_counts span; /* the last drain */
    struct kt_ratio_event *roles;
    double *values; /* room for one row */
    uint64_t idle_ns, failed_reads;
};

/*
 * Opens the run and starts counting; the caller then starts the run. With no -e it counts what IPC
 * and the miss ratios need, where the PMU has it. `by` is a set of enum kt_count_by. The meter
 * borrows the options, and must be closed even if this fails.
 */
int cli_meter_open(struct cli_meter *meter, struct cli_meter_options *options, unsigned by,
                   struct kt_error *err);

/* Adds all since the last call to `bill`. */
int cli_meter_charge(struct cli_meter *meter, struct kt_bill *bill, struct kt_error *err);

/* Sleeps until the next drain, as cli_run_poll does. Some drain ends each interval. */
enum cli_wake cli_meter_poll(const struct cli_meter *meter, uint64_t interval_ns, int fd);

/* Whether the drain that is due now ends an interval. Moves `*due_ns` on if it does. */
bool cli_meter_interval_ends(const struct cli_meter *meter, uint64_t interval_ns, uint64_t *due_ns);

/* An event's total in its own unit, and a ratio, in one row of the bill. NaN if there is none. */
double cli_meter_event(const struct cli_meter *meter, const struct kt_bill_row *row, size_t index);
double cli_meter_ratio(const struct cli_meter *meter, const struct kt_bill *bill,
                       const struct kt_bill_row *row, size_t index);

/* The smallest percentage of its time for which one of the row's events held a counter, or NaN. */
double cli_meter_counted_pct(const struct cli_meter *meter, const struct kt_bill_row *row);

/* Returns the command's exit status, as cli_run_close does. */
int cli_meter_close(struct cli_meter *meter);

#endif
