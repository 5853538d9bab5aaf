/* The operator parser behind both formula languages. A dialect gives operators and operands. */
#ifndef KT_METRIC_PARSER_H
#define KT_METRIC_PARSER_H

#include "metric/expr.h"

struct kt_operator {
    char symbol; /* 0 ends a table */
    bool to_the_right;
    enum kt_op op;
    int binding; /* from 1, the loosest */
};

struct kt_parser {
    const struct kt_operator *operators;
    bool has_conditional;
    int (*operand)(struct kt_parser *parser); /* reads one, and pushes it last */
    void *context;

    struct kt_expr *expr;
    const char *text, *at;
    size_t first_column;
    unsigned depth;
    struct kt_error *err;
};

/* Reads the whole of `text`. */
int kt_parser_run(struct kt_parser *parser);

/* The rest are for a dialect's `operand`. */
int kt_parser_expression(struct kt_parser *parser);
int kt_parser_push(struct kt_parser *parser, struct kt_node node);

/* Skips blanks, and steps over `symbol` if it is next. */
bool kt_parser_accept(struct kt_parser *parser, char symbol);
int kt_parser_expect(struct kt_parser *parser, char symbol);

/* Both fail, pointing at the current column. */
int kt_parser_fail(struct kt_parser *parser, const char *format, ...) KT_PRINTF(2, 3);
int kt_parser_fail_expected(struct kt_parser *parser, const char *what);

/* The length of the number that is next, or 0. */
size_t kt_parser_number(const struct kt_parser *parser, double *number);

static inline uint32_t kt_parser_last(const struct kt_parser *parser)
{
    return (uint32_t)parser->expr->nodes.count - 1;
}

#endif
