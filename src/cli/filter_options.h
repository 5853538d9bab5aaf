/* The options --where, --since and --until. */
#ifndef KT_CLI_FILTER_OPTIONS_H
#define KT_CLI_FILTER_OPTIONS_H

#include <argp.h>

#include "base/vec.h"
#include "profile/merge.h"

/* Filled by cli_filter_argp, from zero. The strings are the command line's. */
struct cli_filter {
    struct kt_filter filter;
    KT_VEC(struct kt_label) labels; /* what filter.where points to */
    bool can_exclude;               /* the command takes KEY!=VALUE, and applies these: */
    KT_VEC(struct kt_label) excluded;
};

extern const struct argp cli_filter_argp;

/* For option parsers, so these exit on wrong usage. `text` is split in place. */
void cli_filter_add_where(struct cli_filter *options, const char *option, char *text);
void cli_filter_add_label(struct cli_filter *options, struct kt_label label);
uint64_t cli_parse_time(const char *option, const char *text);

void cli_filter_free(struct cli_filter *options);

#endif
