/* The inside of a kt_metrics, shared by the files that load, link and plan its metrics. */
#ifndef KT_METRIC_DEFINITION_H
#define KT_METRIC_DEFINITION_H

#include "event/cpu_id.h"
#include "metric/expr.h"
#include "metric/metrics.h"

/* When a metric's events must not be one group, or its threshold's events not be counted. */
enum kt_constraint {
    KT_CONSTRAINT_NONE,
    KT_CONSTRAINT_NO_GROUP,
    KT_CONSTRAINT_NO_GROUP_WITH_WATCHDOG,
    KT_CONSTRAINT_NO_GROUP_WITH_SMT,
    KT_CONSTRAINT_NO_THRESHOLD_WITH_WATCHDOG,
};

/* Its strings belong to the set. */
struct kt_definition {
    struct kt_metric about;
    struct kt_expr formula, threshold;
    double scale;
    const char *core_pmu; /* the core type of a hybrid CPU that it is meant for, or NULL */
    enum kt_constraint constraint;
    enum kt_metric_origin origin;
    size_t load;     /* which call brought it */
    size_t namesake; /* the index of the one before it with this name, plus 1; or 0 */
    size_t cohort;   /* equal and not 0 for the metrics of one LIKWID group */
    bool needs_smt_off;
    bool hidden, selected;
};

/* A definition with the metrics that it names written out in place, once each. */
struct kt_selection {
    struct kt_metric about;
    size_t definition;
    struct kt_expr program;
    uint32_t root, threshold_root;
    bool has_threshold;
};

struct kt_metrics {
    KT_VEC(struct kt_definition) definitions;
    KT_VEC(struct kt_selection) selections;
    KT_VEC(const char *) event_tables; /* loaded paths that also hold event encodings */
    struct kt_intern strings, names;   /* clean */
    struct kt_intern raw_strings;      /* paths, and the names in formulas */
    KT_VEC(size_t) latest;             /* by id in `names`: the last definition's index */
    double literals[KT_LITERAL_COUNT];
    unsigned given, probed; /* sets of 1 << literal */
    struct kt_cpu_id cpu_id;
    enum kt_metric_origin origin; /* of the load in progress */
    size_t loads;
    struct kt_notices notices;
};

/* Copies the strings of `about` and takes the expressions, even when it fails. */
int kt_metrics_add(struct kt_metrics *metrics, struct kt_definition *definition,
                   struct kt_error *err);

/* The set's cleaned copy of a text, where NULL counts as "". NULL when memory runs out. */
const char *kt_metrics_keep(struct kt_metrics *metrics, const char *text);

int kt_metrics_load_built_in(struct kt_metrics *metrics, struct kt_error *err);
int kt_metrics_load_json(struct kt_metrics *metrics, const char *path, struct kt_error *err);

/* `text` is the content of `path`, and is cut up in place. */
int kt_metrics_load_likwid(struct kt_metrics *metrics, const char *path, char *text,
                           struct kt_error *err);

/* Fills the selection's program. A fault of the formula is a usage error. */
int kt_metrics_link(struct kt_metrics *metrics, struct kt_selection *selection,
                    struct kt_error *err);

/* Looks the literal up on this machine, unless it has a value. */
double kt_metrics_literal(struct kt_metrics *metrics, enum kt_literal literal);

#endif
