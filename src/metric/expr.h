/* The one expression tree that perf's and LIKWID's formulas are read into. */
#ifndef KT_METRIC_EXPR_H
#define KT_METRIC_EXPR_H

#include "base/error.h"
#include "base/intern.h"
#include "metric/literal.h"

#define KT_EXPR_MAX_LENGTH 65536
#define KT_EXPR_MAX_DEPTH 200
#define KT_EXPR_MAX_ARGUMENTS 256

enum kt_op {
    /* No operands. */
    KT_OP_NUMBER,
    KT_OP_LITERAL,
    KT_OP_NAME, /* a metric or an event, until it is linked */
    KT_OP_EVENT,
    KT_OP_SCALED_EVENT, /* in the event's own unit, such as Joules */
    KT_OP_SECONDS,      /* duration_time, user_time or system_time */
    KT_OP_SOURCE_COUNT,
    KT_OP_HAS_EVENT,
    KT_OP_CPU_ID,
    /* One. */
    KT_OP_NEGATE,
    KT_OP_FUNCTION,
    KT_OP_REDUCE, /* of a list, or of one value */
    /* Two. */
    KT_OP_LIST, /* the earlier items, and the last */
    KT_OP_ADD,
    KT_OP_SUBTRACT,
    KT_OP_MULTIPLY,
    KT_OP_DIVIDE,
    KT_OP_D_RATIO,
    KT_OP_INTEGER_MODULO,
    KT_OP_MODULO,
    KT_OP_POWER,
    KT_OP_MIN,
    KT_OP_MAX,
    KT_OP_LESS,
    KT_OP_GREATER,
    KT_OP_AND,
    KT_OP_OR,
    KT_OP_XOR,
    /* Three. */
    KT_OP_IF, /* the value if true, the condition, the value if false */
};

struct kt_node {
    enum kt_op op;
    uint32_t operands[3]; /* indexes of earlier nodes */
    bool dashed;          /* a name that touches a '-', which may have been meant as its own */
    union {
        double number;
        enum kt_literal literal;
        const char *name; /* an event as -e spells it; it belongs to the parser's `strings` */
        double (*function)(double value);
        double (*reduce)(double *values, size_t count);
    };
};

/* Operands come before their operator, so the root is last. A zeroed one is empty. */
struct kt_expr {
    KT_VEC(struct kt_node) nodes;
};

static inline size_t kt_op_arity(enum kt_op op)
{
    return op == KT_OP_IF ? 3 : op >= KT_OP_LIST ? 2 : op >= KT_OP_NEGATE ? 1 : 0;
}

/* A line of a LIKWID EVENTSET. */
struct kt_likwid_counter {
    const char *name;  /* with its options: "PMC3:EDGEDETECT" */
    const char *event; /* as -e spells it: "EVENT:PMC3:EDGEDETECT" */
};

/* Errors give the column, with the start of `text` at `first_column`. The caller frees `expr`. */
int kt_expr_parse_perf(struct kt_expr *expr, const char *text, size_t first_column,
                       struct kt_intern *strings, struct kt_error *err);
int kt_expr_parse_likwid(struct kt_expr *expr, const char *text, size_t first_column,
                         const struct kt_likwid_counter *counters, size_t counter_count,
                         struct kt_error *err);

#endif
