/* The facts about a machine that formulas name, such as #smt_on. */
#ifndef KT_METRIC_LITERAL_H
#define KT_METRIC_LITERAL_H

#include <stdbool.h>
#include <stddef.h>

enum kt_literal {
    KT_LITERAL_SMT_ON,
    KT_LITERAL_CORE_WIDE,
    KT_LITERAL_TARGET_CPU,
    KT_LITERAL_NUM_CPUS,
    KT_LITERAL_NUM_CPUS_ONLINE,
    KT_LITERAL_NUM_CORES,
    KT_LITERAL_NUM_DIES,
    KT_LITERAL_NUM_PACKAGES,
    KT_LITERAL_NUM_NODES,
    KT_LITERAL_SLOTS,
    KT_LITERAL_HAS_PMEM,
    KT_LITERAL_SYSTEM_TSC_FREQ,
    KT_LITERAL_SOURCE_COUNT, /* stands in where a reading does not say */
    KT_LITERAL_COUNT,
};

/* The literal with this name, without its '#' and in any case, or -1. */
int kt_literal_find(const char *name, size_t length);
const char *kt_literal_name(enum kt_literal literal);

/* Its value on this machine, or NaN if the machine does not say. */
double kt_literal_probe(enum kt_literal literal);

#endif
