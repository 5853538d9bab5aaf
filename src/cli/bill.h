/* A bill as `cost` prints it. */
#ifndef KT_CLI_BILL_H
#define KT_CLI_BILL_H

#include "cli/meter.h"
#include "format/table.h"
#include "metric/efficiency.h"
#include "metric/group.h"

struct cli_bill_style {
    enum kt_table_format format;
    const char *currency;          /* may be "" */
    const struct cli_meter *meter; /* for events and ratios; NULL for a bill from stored usage */
    const struct kt_bill_keys *by; /* the labels that name the rows; with none, cgroups do */
    uint64_t interval_end_ns;      /* with -I, the time since the start; otherwise 0 */
    const char *start, *end;       /* of a step of past usage; otherwise NULL */
    /* For past usage; otherwise NULL. The columns are the ratios that `overall` has. */
    const struct kt_efficiency *overall, *efficiencies; /* the second has one for each row */
    bool continues;                                     /* an earlier interval has been written */
};

/* Writes the rows, dearest first. */
int cli_bill_write(const struct kt_bill *bill, const struct cli_bill_style *style, FILE *out,
                   struct kt_error *err);

/* How many decimals show four digits of a small amount. */
int cli_bill_decimals(double amount);

#endif
