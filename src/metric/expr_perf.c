/* perf's metric language. */
#include <ctype.h>
#include <math.h>

#include "base/text.h"
#include "base/util.h"
#include "event/generic.h"
#include "metric/parser.h"

#define MAX_NAME 512

static const struct kt_operator operators[] = {
    {'|', false, KT_OP_OR, 1},
    {'^', false, KT_OP_XOR, 2},
    {'&', false, KT_OP_AND, 3},
    {'<', false, KT_OP_LESS, 4},
    {'>', false, KT_OP_GREATER, 4},
    {'+', false, KT_OP_ADD, 5},
    {'-', false, KT_OP_SUBTRACT, 5},
    {'*', false, KT_OP_MULTIPLY, 6},
    {'/', false, KT_OP_DIVIDE, 6},
    {'%', false, KT_OP_INTEGER_MODULO, 6},
    {0},
};

/* Each takes two values, or else one name. */
static const struct {
    const char *name;
    enum kt_op op;
} functions[] = {
    {"min", KT_OP_MIN},
    {"max", KT_OP_MAX},
    {"d_ratio", KT_OP_D_RATIO},
    {"source_count", KT_OP_SOURCE_COUNT},
    {"has_event", KT_OP_HAS_EVENT},
    {"strcmp_cpuid_str", KT_OP_CPU_ID},
};

static size_t name_length(const char *text)
{
    const char *end = text;

    for (;;) {
        if (*end == '\\' && end[1])
            end += 2;
        else if (isalnum((unsigned char)*end) || (*end && strchr("_.:@?", *end)))
            end++;
        else
            return (size_t)(end - text);
    }
}

struct dashed_name {
    const char *text;
    size_t length;
};

static void offer_generic(const struct kt_event_info *info, void *context)
{
    struct dashed_name *name = context;
    const char *const spellings[] = {info->name, info->alias};

    for (size_t i = 0; i < KT_COUNT_OF(spellings) && spellings[i]; i++) {
        const size_t length = strlen(spellings[i]);
        if (length > name->length && !strncasecmp(name->text, spellings[i], length) &&
            (name->text[length] == ':' || !name_length(name->text + length)))
            name->length = length + name_length(name->text + length);
    }
}

/*
 * perf wants page\-faults, but nobody who types page-faults means a subtraction. Only the usual
 * names count, so that branches-misses remains one.
 */
static size_t whole_name_length(const char *text)
{
    struct dashed_name name = {text, name_length(text)};

    if (text[name.length] == '-' && isalpha((unsigned char)text[name.length + 1]))
        kt_generic_each(offer_generic, &name);
    return name.length;
}

/* '@' stands for '/', and '?' for the number of a POWER chip, which is 0 everywhere else. */
static int read_name(struct kt_parser *parser, const char *what, char name[MAX_NAME])
{
    const size_t length = whole_name_length(parser->at);

    *name = '\0';
    if (!length)
        return kt_parser_fail_expected(parser, what);
    if (length >= MAX_NAME)
        return kt_parser_fail(parser, "the name is longer than %d bytes", MAX_NAME - 1);
    for (const char *end = parser->at + length; parser->at < end; parser->at++) {
        if (*parser->at == '\\')
            *name++ = *++parser->at;
        else
            *name++ = *parser->at == '@' ? '/' : *parser->at == '?' ? '0' : *parser->at;
    }
    *name = '\0';
    return 0;
}

static int push_named(struct kt_parser *parser, struct kt_node node, const char *name)
{
    node.name = kt_intern_string(parser->context, name);
    return node.name ? kt_parser_push(parser, node) : kt_fail_memory(parser->err);
}

static int read_literal(struct kt_parser *parser)
{
    const size_t length = name_length(parser->at + 1);
    const int literal = kt_literal_find(parser->at + 1, length);

    if (literal < 0)
        return kt_parser_fail(parser, "unknown literal '%.*s'", (int)KT_MIN(length + 1, 64),
                              parser->at);
    parser->at += length + 1;
    return kt_parser_push(parser, (struct kt_node){.op = KT_OP_LITERAL, .literal = literal});
}

static int read_call(struct kt_parser *parser, enum kt_op op)
{
    struct kt_node node = {.op = op};
    char name[MAX_NAME];

    if (!kt_op_arity(op)) {
        parser->at += strspn(parser->at, " \t\n");
        if (read_name(parser, "a name", name) || kt_parser_expect(parser, ')'))
            return -1;
        return push_named(parser, node, name);
    }
    for (size_t i = 0; i < 2; i++) {
        if (kt_parser_expression(parser) || kt_parser_expect(parser, i ? ')' : ','))
            return -1;
        node.operands[i] = kt_parser_last(parser);
    }
    return kt_parser_push(parser, node);
}

static bool touches_dash(const struct kt_parser *parser, const char *start)
{
    return (*parser->at == '-' && isalpha((unsigned char)parser->at[1])) ||
           (start > parser->text + 1 && start[-1] == '-' && isalnum((unsigned char)start[-2]));
}

static int read_word(struct kt_parser *parser)
{
    const char *start = parser->at;
    char name[MAX_NAME];

    if (read_name(parser, "a number, an event or '('", name))
        return -1;

    const struct kt_node node = {.op = KT_OP_NAME, .dashed = touches_dash(parser, start)};
    if (kt_parser_accept(parser, '(') && strcmp(name, "if") != 0) {
        for (size_t i = 0; i < KT_COUNT_OF(functions); i++)
            if (!strcmp(name, functions[i].name))
                return read_call(parser, functions[i].op);
        parser->at = start;
        return kt_parser_fail(parser, "unknown function '%.64s'", name);
    }
    if (!strcmp(name, "if") || !strcmp(name, "else")) {
        parser->at = start;
        return kt_parser_fail_expected(parser, "a value");
    }
    if (!strcmp(name, "NaN"))
        return kt_parser_push(parser, (struct kt_node){.op = KT_OP_NUMBER, .number = NAN});
    return push_named(parser, node, name);
}

static int read_operand(struct kt_parser *parser)
{
    struct kt_node node = {.op = KT_OP_NUMBER};
    const size_t length = kt_parser_number(parser, &node.number);

    if (*parser->at == '#')
        return read_literal(parser);
    /* A name may begin with a digit: the longer reading wins. */
    if (!length || length < name_length(parser->at))
        return read_word(parser);
    parser->at += length;
    return kt_parser_push(parser, node);
}

int kt_expr_parse_perf(struct kt_expr *expr, const char *text, size_t first_column,
                       struct kt_intern *strings, struct kt_error *err)
{
    struct kt_parser parser = {.operators = operators,
                               .has_conditional = true,
                               .operand = read_operand,
                               .context = strings,
                               .expr = expr,
                               .text = text,
                               .first_column = first_column,
                               .err = err};

    return kt_parser_run(&parser);
}
