/* Evaluates a linked expression in one pass. What is missing is NaN, and keeps its cause. */
#ifndef KT_METRIC_EVALUATE_H
#define KT_METRIC_EVALUATE_H

#include "metric/expr.h"
#include "metric/metrics.h"

/* All that a formula may ask for. */
struct kt_world {
    const struct kt_metric_source *source;
    const double *literals; /* by enum kt_literal; NULL if the machine is unknown */
    const char *cpu_id;
};

/* One node's result. */
struct kt_slot {
    double value;
    double running;
    uint32_t cause; /* the node where a NaN began */
};

/* Fills one slot a node. */
void kt_expr_evaluate(const struct kt_expr *expr, const struct kt_world *world,
                      struct kt_slot *slots);

/* Says why node `cause` has no value. */
void kt_expr_explain(const struct kt_expr *expr, const struct kt_world *world,
                     const struct kt_slot *slots, uint32_t cause, char *why, size_t size);

/*
 * Given slots from a world where no event has a value, marks the nodes on which `root` depends.
 * The untaken branch of a condition that is already settled is left out.
 */
void kt_expr_mark_needed(const struct kt_expr *expr, const struct kt_slot *slots, uint32_t root,
                         bool *needed);

#endif
