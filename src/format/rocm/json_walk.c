#include "format/rocm/json_walk.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define MAX_VALUE_SIZE (4 << 20)
#define MAX_DEPTH 256
#define MAX_SAFE_DIGITS 18

static int next(struct kt_json_walk *walk)
{
    const int byte = getc_unlocked(walk->stream);

    walk->line += byte == '\n';
    walk->column = byte == '\n' ? 0 : walk->column + 1;
    return byte;
}

static int peek(struct kt_json_walk *walk)
{
    return ungetc(getc_unlocked(walk->stream), walk->stream);
}

static int peek_token(struct kt_json_walk *walk)
{
    while (isspace(peek(walk)))
        next(walk);
    return peek(walk);
}

static int fail_expected(struct kt_json_walk *walk, const char *what)
{
    if (ferror(walk->stream))
        return kt_fail_errno(walk->err, errno, "cannot read");
    return feof(walk->stream) ? kt_fail(walk->err, "the JSON is cut off")
                              : kt_fail(walk->err, "bad JSON: expected %s", what);
}

static int expect(struct kt_json_walk *walk, char wanted)
{
    peek_token(walk);
    return next(walk) == wanted ? 0 : fail_expected(walk, (char[]){'\'', wanted, '\'', '\0'});
}

static int keep(struct kt_json_walk *walk, bool keeping, int byte)
{
    if (!keeping)
        return 0;
    if (walk->text.count >= MAX_VALUE_SIZE)
        return kt_fail(walk->err, "a record is longer than %d MiB", MAX_VALUE_SIZE >> 20);
    return kt_vec_push(&walk->text, (char)byte) ? 0 : kt_fail_memory(walk->err);
}

/* Reads on from just after the opening quote. */
static int scan_string(struct kt_json_walk *walk, bool keeping)
{
    for (bool escaped = false;;) {
        const int byte = next(walk);
        if (byte == EOF)
            return fail_expected(walk, "'\"'");
        if (keep(walk, keeping, byte))
            return -1;
        if (byte == '"' && !escaped)
            return 0;
        escaped = byte == '\\' && !escaped;
    }
}

static bool is_in_word(int byte)
{
    return isalnum(byte) || byte == '-' || byte == '+' || byte == '.';
}

/* Reads on from just after the first byte of a number, true, false or null. */
static int scan_word(struct kt_json_walk *walk, bool keeping, bool digits)
{
    const size_t start = walk->text.count - keeping;

    for (int byte; is_in_word(byte = peek(walk)); digits = digits && isdigit(byte))
        if (keep(walk, keeping, next(walk)))
            return -1;
    const size_t length = walk->text.count - start;
    if (!keeping || !digits || length <= MAX_SAFE_DIGITS)
        return 0;
    if (keep(walk, true, '"'))
        return -1;
    memmove(walk->text.items + start + 1, walk->text.items + start, length);
    walk->text.items[start] = '"';
    return keep(walk, true, '"');
}

static int scan_value(struct kt_json_walk *walk, bool keeping)
{
    int64_t depth = 0;

    walk->text.count = 0;
    peek_token(walk);
    do {
        const int byte = next(walk);
        if (byte == EOF ||
            (!depth && !is_in_word(byte) && byte != '"' && byte != '{' && byte != '['))
            return fail_expected(walk, "a value");
        if (keep(walk, keeping, byte) || (byte == '"' && scan_string(walk, keeping)) ||
            (is_in_word(byte) && scan_word(walk, keeping, isdigit(byte))))
            return -1;
        depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
        if (keeping && depth > MAX_DEPTH)
            return kt_fail(walk->err, "the JSON is nested more than %d deep", MAX_DEPTH);
    } while (depth);
    return 0;
}

int kt_json_walk_skip(struct kt_json_walk *walk)
{
    return scan_value(walk, false);
}

json_t *kt_json_walk_take(struct kt_json_walk *walk)
{
    json_error_t fault;

    if (scan_value(walk, true))
        return NULL;
    json_t *value = json_loadb(walk->text.items, walk->text.count, JSON_DECODE_ANY, &fault);
    if (!value)
        kt_error_set(walk->err, false, 0, "bad JSON in the value that ends here: %s", fault.text);
    return value;
}

static int step_into_member(struct kt_json_walk *walk, kt_json_step *step, void *context)
{
    if (peek_token(walk) != '"')
        return fail_expected(walk, "a key");
    json_auto_t *key = kt_json_walk_take(walk);
    return !key || expect(walk, ':') ? -1 : step(walk, json_string_value(key), context);
}

static int walk_items(struct kt_json_walk *walk, const char brackets[2], kt_json_step *step,
                      void *context)
{
    if (expect(walk, brackets[0]))
        return -1;
    for (bool first = true; peek_token(walk) != brackets[1]; first = false)
        if ((!first && expect(walk, ',')) ||
            (brackets[0] == '{' ? step_into_member(walk, step, context)
                                : step(walk, NULL, context)))
            return -1;
    return expect(walk, brackets[1]);
}

int kt_json_walk_object(struct kt_json_walk *walk, kt_json_step *step, void *context)
{
    return walk_items(walk, "{}", step, context);
}

int kt_json_walk_array(struct kt_json_walk *walk, kt_json_step *step, void *context)
{
    return walk_items(walk, "[]", step, context);
}

int kt_json_walk_end(struct kt_json_walk *walk)
{
    return peek_token(walk) == EOF && !ferror(walk->stream)
               ? 0
               : fail_expected(walk, "the end of the file");
}
