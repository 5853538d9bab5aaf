#include "metric/parser.h"

#include <ctype.h>
#include <stdarg.h>

#include "base/number.h"
#include "base/text.h"
#include "base/util.h"

int kt_parser_fail(struct kt_parser *parser, const char *format, ...)
{
    char message[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    return kt_fail_usage(parser->err, "column %zu: %s",
                         parser->first_column + (size_t)(parser->at - parser->text), message);
}

int kt_parser_fail_expected(struct kt_parser *parser, const char *what)
{
    if (!*parser->at)
        return kt_parser_fail(parser, "expected %s, but the formula ends", what);
    return kt_parser_fail(parser, "expected %s before '%.20s'", what, parser->at);
}

static void skip_blanks(struct kt_parser *parser)
{
    while (isspace((unsigned char)*parser->at))
        parser->at++;
}

bool kt_parser_accept(struct kt_parser *parser, char symbol)
{
    skip_blanks(parser);
    if (*parser->at != symbol)
        return false;
    parser->at++;
    return true;
}

int kt_parser_expect(struct kt_parser *parser, char symbol)
{
    const char quoted[] = {'\'', symbol, '\'', '\0'};

    return kt_parser_accept(parser, symbol) ? 0 : kt_parser_fail_expected(parser, quoted);
}

static bool accept_word(struct kt_parser *parser, const char *word)
{
    skip_blanks(parser);
    if (!kt_starts_with(parser->at, word))
        return false;

    const char *after = parser->at + strlen(word);
    if (isalnum((unsigned char)*after) || *after == '_')
        return false;
    parser->at = after;
    return true;
}

size_t kt_parser_number(const struct kt_parser *parser, double *number)
{
    char *end;

    if (!isdigit((unsigned char)parser->at[*parser->at == '.']))
        return 0;
    *number = kt_strtod(parser->at, &end);
    return (size_t)(end - parser->at);
}

int kt_parser_push(struct kt_parser *parser, struct kt_node node)
{
    return kt_vec_push(&parser->expr->nodes, node) ? 0 : kt_fail_memory(parser->err);
}

static int descend(struct kt_parser *parser)
{
    if (++parser->depth > KT_EXPR_MAX_DEPTH)
        return kt_parser_fail(parser, "the formula is nested more than %d deep", KT_EXPR_MAX_DEPTH);
    return 0;
}

static int read_signed(struct kt_parser *parser)
{
    bool negative = false;

    while (kt_parser_accept(parser, '-'))
        negative = !negative;
    if (kt_parser_accept(parser, '(')) {
        if (kt_parser_expression(parser) || kt_parser_expect(parser, ')'))
            return -1;
    } else if (parser->operand(parser)) {
        return -1;
    }
    if (!negative)
        return 0;
    return kt_parser_push(
        parser, (struct kt_node){.op = KT_OP_NEGATE, .operands = {kt_parser_last(parser)}});
}

static const struct kt_operator *accept_operator(struct kt_parser *parser, int loosest)
{
    for (const struct kt_operator *each = parser->operators; each->symbol; each++)
        if (each->binding >= loosest && kt_parser_accept(parser, each->symbol))
            return each;
    return NULL;
}

static int read_operators(struct kt_parser *parser, int loosest)
{
    if (descend(parser) || read_signed(parser))
        return -1;
    for (const struct kt_operator *next; (next = accept_operator(parser, loosest));) {
        struct kt_node node = {.op = next->op, .operands = {kt_parser_last(parser)}};
        if (read_operators(parser, next->binding + !next->to_the_right))
            return -1;
        node.operands[1] = kt_parser_last(parser);
        if (kt_parser_push(parser, node))
            return -1;
    }
    parser->depth--;
    return 0;
}

int kt_parser_expression(struct kt_parser *parser)
{
    if (read_operators(parser, 1))
        return -1;
    if (!parser->has_conditional || !accept_word(parser, "if"))
        return 0;

    struct kt_node node = {.op = KT_OP_IF, .operands = {kt_parser_last(parser)}};
    if (read_operators(parser, 1))
        return -1;
    node.operands[1] = kt_parser_last(parser);
    if (!accept_word(parser, "else"))
        return kt_parser_fail_expected(parser, "'else'");
    if (descend(parser) || kt_parser_expression(parser))
        return -1;
    parser->depth--;
    node.operands[2] = kt_parser_last(parser);
    return kt_parser_push(parser, node);
}

int kt_parser_run(struct kt_parser *parser)
{
    parser->at = parser->text;
    if (strnlen(parser->text, KT_EXPR_MAX_LENGTH + 1) > KT_EXPR_MAX_LENGTH)
        return kt_parser_fail(parser, "the formula is longer than %d bytes", KT_EXPR_MAX_LENGTH);
    if (kt_parser_expression(parser))
        return -1;
    skip_blanks(parser);
    if (*parser->at == ')')
        return kt_parser_fail(parser, "this ')' closes nothing");
    return *parser->at ? kt_parser_fail_expected(parser, "an operator") : 0;
}
