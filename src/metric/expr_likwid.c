/* The formulas of LIKWID's group files. */
#include <ctype.h>
#include <math.h>

#include "base/text.h"
#include "base/util.h"
#include "metric/parser.h"

struct event_set {
    const struct kt_likwid_counter *counters;
    size_t count;
};

static const struct kt_operator operators[] = {
    {'+', false, KT_OP_ADD, 1},
    {'-', false, KT_OP_SUBTRACT, 1},
    {'*', false, KT_OP_MULTIPLY, 2},
    {'/', false, KT_OP_DIVIDE, 2},
    {'%', false, KT_OP_MODULO, 2},
    {'^', true, KT_OP_POWER, 3},
    {0},
};

static int compare_numbers(const void *a, const void *b)
{
    return KT_COMPARE(*(const double *)a, *(const double *)b);
}

static double least(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare_numbers);
    return values[0];
}

static double greatest(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare_numbers);
    return values[count - 1];
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof(*values), compare_numbers);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double sum(double *values, size_t count)
{
    for (size_t i = 1; i < count; i++)
        values[0] += values[i];
    return values[0];
}

static double mean(double *values, size_t count)
{
    return sum(values, count) / (double)count;
}

static double variance(double *values, size_t count)
{
    double centre = 0;

    for (size_t i = 0; i < count; i++)
        centre += values[i] / (double)count;
    for (size_t i = 0; i < count; i++)
        values[i] = (values[i] - centre) * (values[i] - centre);
    return mean(values, count);
}

static double reciprocal(double value)
{
    return 1 / value;
}

#define FUNCTION(f)                                                                                \
    {                                                                                              \
        .op = KT_OP_FUNCTION, .function = (f)                                                      \
    }
#define REDUCE(f)                                                                                  \
    {                                                                                              \
        .op = KT_OP_REDUCE, .reduce = (f)                                                          \
    }
#define LITERAL(l)                                                                                 \
    {                                                                                              \
        .op = KT_OP_LITERAL, .literal = (l)                                                        \
    }

static const struct {
    const char *name;
    struct kt_node node;
} words[] = {
    {"time", {.op = KT_OP_SECONDS, .name = "duration_time"}},
    {"true", {.op = KT_OP_NUMBER, .number = 1}},
    {"false", {.op = KT_OP_NUMBER, .number = 0}},
    {"num_sockets", LITERAL(KT_LITERAL_NUM_PACKAGES)},
    {"num_numadomains", LITERAL(KT_LITERAL_NUM_NODES)},
    {"abs", FUNCTION(fabs)},
    {"floor", FUNCTION(floor)},
    {"ceil", FUNCTION(ceil)},
    {"sin", FUNCTION(sin)},
    {"cos", FUNCTION(cos)},
    {"tan", FUNCTION(tan)},
    {"asin", FUNCTION(asin)},
    {"acos", FUNCTION(acos)},
    {"atan", FUNCTION(atan)},
    {"arcsin", FUNCTION(asin)},
    {"arccos", FUNCTION(acos)},
    {"arctan", FUNCTION(atan)},
    {"sqrt", FUNCTION(sqrt)},
    {"cbrt", FUNCTION(cbrt)},
    {"log", FUNCTION(log)},
    {"exp", FUNCTION(exp)},
    {"min", REDUCE(least)},
    {"max", REDUCE(greatest)},
    {"sum", REDUCE(sum)},
    {"avg", REDUCE(mean)},
    {"mean", REDUCE(mean)},
    {"median", REDUCE(median)},
    {"var", REDUCE(variance)},
};

static bool is_word(const char *text, size_t length, const char *word)
{
    return !strncasecmp(text, word, length) && !word[length];
}

static int read_call(struct kt_parser *parser, struct kt_node call)
{
    if (kt_parser_expect(parser, '(') || kt_parser_expression(parser))
        return -1;
    for (size_t count = 1; call.op == KT_OP_REDUCE && kt_parser_accept(parser, ','); count++) {
        struct kt_node list = {.op = KT_OP_LIST, .operands = {kt_parser_last(parser)}};
        if (count == KT_EXPR_MAX_ARGUMENTS)
            return kt_parser_fail(parser, "more than %d arguments", KT_EXPR_MAX_ARGUMENTS);
        if (kt_parser_expression(parser))
            return -1;
        list.operands[1] = kt_parser_last(parser);
        if (kt_parser_push(parser, list))
            return -1;
    }
    call.operands[0] = kt_parser_last(parser);
    return kt_parser_expect(parser, ')') ? -1 : kt_parser_push(parser, call);
}

/* A counter is named with its options, or without them where that leaves no doubt. */
static const struct kt_likwid_counter *find_counter(const struct event_set *set, const char *text,
                                                    size_t length)
{
    const struct kt_likwid_counter *bare = NULL;
    size_t bare_count = 0;

    for (const struct kt_likwid_counter *each = set->counters; each < set->counters + set->count;
         each++) {
        if (is_word(text, length, each->name))
            return each;
        if (!strncasecmp(text, each->name, length) && each->name[length] == ':')
            bare = each, bare_count++;
    }
    return bare_count == 1 ? bare : NULL;
}

static int push_inverse_clock(struct kt_parser *parser)
{
    struct kt_node inverse = FUNCTION(reciprocal);

    if (kt_parser_push(parser, (struct kt_node)LITERAL(KT_LITERAL_SYSTEM_TSC_FREQ)))
        return -1;
    inverse.operands[0] = kt_parser_last(parser);
    return kt_parser_push(parser, inverse);
}

static int read_word(struct kt_parser *parser, size_t length)
{
    const struct event_set *set = parser->context;
    const char *word = parser->at;
    const struct kt_likwid_counter *counter = set->count ? find_counter(set, word, length) : NULL;

    parser->at += length;
    if (counter) {
        /* LIKWID gives energy in Joules, and everything else as it was counted. */
        const enum kt_op op = strncasecmp(word, "PWR", 3) ? KT_OP_EVENT : KT_OP_SCALED_EVENT;
        return kt_parser_push(parser, (struct kt_node){.op = op, .name = counter->event});
    }
    if (is_word(word, length, "inverseClock"))
        return push_inverse_clock(parser);
    for (size_t i = 0; i < KT_COUNT_OF(words); i++)
        if (is_word(word, length, words[i].name))
            return kt_op_arity(words[i].node.op) ? read_call(parser, words[i].node)
                                                 : kt_parser_push(parser, words[i].node);
    parser->at = word;
    return kt_parser_fail(parser, "'%.*s' is not a counter of the EVENTSET",
                          (int)KT_MIN(length, 64), word);
}

static int read_operand(struct kt_parser *parser)
{
    struct kt_node node = {.op = KT_OP_NUMBER};
    size_t length = kt_parser_number(parser, &node.number);

    if (length) {
        parser->at += length;
        return kt_parser_push(parser, node);
    }
    while (isalnum((unsigned char)parser->at[length]) ||
           (parser->at[length] && strchr("_:=", parser->at[length])))
        length++;
    return length ? read_word(parser, length)
                  : kt_parser_fail_expected(parser, "a number, a counter or '('");
}

int kt_expr_parse_likwid(struct kt_expr *expr, const char *text, size_t first_column,
                         const struct kt_likwid_counter *counters, size_t counter_count,
                         struct kt_error *err)
{
    struct event_set set = {counters, counter_count};
    struct kt_parser parser = {.operators = operators,
                               .operand = read_operand,
                               .context = &set,
                               .expr = expr,
                               .text = text,
                               .first_column = first_column,
                               .err = err};

    return kt_parser_run(&parser);
}
