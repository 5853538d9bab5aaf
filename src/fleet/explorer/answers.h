/* What the explorer can be asked for. Each of these runs in its query's own process. */
#ifndef KT_FLEET_EXPLORER_ANSWERS_H
#define KT_FLEET_EXPLORER_ANSWERS_H

#include "fleet/explorer/question.h"
#include "fleet/explorer/stores.h"

/* Where the data is. All pointers are borrowed. */
struct kt_archive {
    const char *clickhouse; /* NULL if it is in the stores */
    struct kt_stores stores;
    const struct kt_prices *prices; /* if it has any, they replace the costs that agents charged */
};

struct kt_asking {
    struct kt_archive *archive;
    const struct kt_question *question;
    struct kt_notices notices;
    struct kt_progress *progress;
    FILE *out; /* the caller checks it for errors */
};

typedef int kt_answerer(const struct kt_asking *asking, struct kt_error *err);

/* JSON: the time that the data spans, and its labels. */
kt_answerer kt_answer_about;

/* The bill, step by step: as JSON for the page, or whole as CSV. */
kt_answerer kt_answer_usage, kt_answer_usage_csv;

/* The profile: as the flame graph's page, as CSV with a row for each function, or as pprof. */
kt_answerer kt_answer_flame, kt_answer_functions_csv, kt_answer_pprof;

struct kt_rates {
    struct kt_price cpu_hour, gib_hour;
    char currency[16];
    uint64_t first_unix_ns; /* when that usage begins; 0 if there is none */
    bool has_ratios;        /* its agents counted IPC or a miss rate */
};

/* Finds what a CPU-hour and a GiB-hour cost in the usage that the question chooses. */
int kt_find_rates(const struct kt_asking *asking, struct kt_rates *rates, struct kt_error *err);

#endif
