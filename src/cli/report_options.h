/* The command line of `report`. */
#ifndef KT_CLI_REPORT_OPTIONS_H
#define KT_CLI_REPORT_OPTIONS_H

#include "cli/filter_options.h"
#include "cli/metric_options.h"
#include "cli/output.h"
#include "format/function_table.h"
#include "profile/cut.h"

/* The strings are the command line's. */
struct cli_report_options {
    KT_VEC(const char *) sources;
    struct cli_filter filter;
    regex_t focus, ignore;
    struct kt_cut cut, base_cut;
    bool compares, per_second;
    bool can_fail;
    double growth_limit; /* as a share, from --fail-over */
    const char *source_folder;
    const char *base; /* NULL to take the base from the same sources */
    struct cli_filter base_filter;
    KT_VEC(const char *) ratios;
    struct cli_metric_options metrics;
    double cpu_hour, gib_hour;
    struct cli_output output;
    struct kt_function_table table; /* as far as options decide it */
    bool wants_table, lists_waits, lists_branches, order_given, limit_given;
};

/* Fills zeroed options, which must then stay in place. Exits on wrong usage. */
void cli_report_parse(struct cli_report_options *options, int argc, char **argv);
void cli_report_options_free(struct cli_report_options *options);

#endif
