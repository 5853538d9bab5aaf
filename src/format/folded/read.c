#include "format/folded.h"

#include <ctype.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

#define NO_COUNT "does not end in a space and a count, as 'main;work 12' does"

/* Splits "QUALNAME (FILE:LINE)" in place, if joining the parts would give the same text. */
static void split_source(char *name, struct kt_frame *frame)
{
    char *open = strstr(name, " ("), *colon = strrchr(name, ':');

    if (!open || open == name || !colon || colon < open + 5)
        return;

    const size_t digits = strspn(colon + 1, KT_DIGITS);
    if (!digits || digits > 9 || (digits > 1 && colon[1] == '0') ||
        strcmp(colon + 1 + digits, ")") != 0)
        return;
    *colon = '\0';
    frame->kind = kt_frame_kind_of_source(open + 2);
    if (frame->kind == KT_FRAME_NATIVE) {
        *colon = ':';
        return;
    }
    *open = '\0';
    frame->source_file = open + 2;
    frame->line = (uint32_t)strtoul(colon + 1, NULL, 10);
}

static struct kt_frame parse_frame(char *name)
{
    struct kt_frame frame = {.function = name};

    if (kt_ends_with(name, "_[k]") && name[4]) {
        name[strlen(name) - 4] = '\0';
        frame.kind = KT_FRAME_KERNEL;
    } else if (kt_ends_with(name, "_[j]")) {
        frame.kind = KT_FRAME_JIT;
    } else if (!strcmp(name, "[truncated]") || !strcmp(name, "[lost]")) {
        frame.kind = KT_FRAME_MARKER;
    } else {
        split_source(name, &frame);
    }
    return frame;
}

static int push_frame(struct kt_folded_reader *reader, char *name, struct kt_error *err)
{
    uint32_t id;
    const int added = kt_intern_add(&reader->names, name, strlen(name), &id);

    if (added < 0 || (added && !kt_vec_push(&reader->frames, 0)))
        return kt_fail_memory(err);
    if (added) {
        const struct kt_frame frame = parse_frame(name);
        if (kt_profile_add_frame(reader->profile, &frame, &reader->frames.items[id], err))
            return -1;
    }
    return kt_vec_push(&reader->stack, reader->frames.items[id]) ? 0 : kt_fail_memory(err);
}

/* Why `word` is not a count, or NULL. */
static const char *parse_count(const char *word, double *count)
{
    char *end;

    *count = kt_strtod(word, &end);
    if (end != word && *end == ',' && !end[strspn(end, KT_DIGITS ",.")])
        return "has a comma in its count; write counts like 1234 or 0.5";
    if (end == word || *end || word[strspn(word, KT_DIGITS ".eE+-")])
        return NO_COUNT;
    if (*count < 0)
        return "has a negative count; compare two profiles with --diff";
    return *count < 0x1p63 ? NULL : "has a count past the limit of 2^63";
}

/* Whether a number and one space come before the count. A name that ends in a number gets two. */
static bool follows_a_count(const char *line, const char *count)
{
    const char *start = count - (count > line);

    while (start > line && strchr(KT_DIGITS ".", start[-1]))
        start--;
    return start > line && isdigit((unsigned char)*start) && isspace((unsigned char)start[-1]);
}

static int read_line(struct kt_folded_reader *reader, char *line, struct kt_error *err)
{
    struct kt_event_columns columns;
    struct kt_value value;

    /* py-spy writes a sample with no frames as a space and its count. */
    const bool spaced = *line == ' ';
    line = kt_trim(line);
    char *word = line + strlen(line);
    while (word > line && !isspace((unsigned char)word[-1]))
        word--;
    const char *fault = parse_count(word, &value.amount);
    if (word == line && !spaced)
        fault = NO_COUNT;
    /* A comment may end in a number too, as "# taken in 2024" does. */
    const bool prose = kt_starts_with(line, "# ") && !strchr(line, ';');
    if (!*line || (*line == '#' && fault) || prose)
        return 0;
    if (fault)
        return kt_fail(err, "'%.60s%s' %s", line, strlen(line) > 60 ? "..." : "", fault);

    reader->stacks_read++;
    reader->two_count_stacks += follows_a_count(line, word);
    *word = '\0';
    reader->stack.count = 0;
    for (char *name; (name = strsep(&line, ";"));)
        if (push_frame(reader, kt_trim(name), err))
            return -1;
    if (kt_profile_add_event(reader->profile, "samples", "count", false, 0, &columns, err))
        return -1;
    value.column = columns.total;
    const struct kt_sample sample = {reader->stack.items, reader->stack.count, .values = &value,
                                     .value_count = 1};
    return kt_profile_add_sample(reader->profile, &sample, err);
}

static int end_line(struct kt_folded_reader *reader, struct kt_error *err)
{
    const size_t length = reader->line.count;

    reader->lines_read++;
    reader->line.count = 0;
    if (!length)
        return 0;
    reader->line.items[length] = '\0';
    if (read_line(reader, reader->line.items, err))
        return kt_fail_within(err, "line %zu", reader->lines_read);
    return 0;
}

/* One line cannot tell a second count from a name such as "worker 12", but a whole file can. */
static int end_text(struct kt_folded_reader *reader, struct kt_error *err)
{
    if (end_line(reader, err))
        return -1;
    if (!reader->stacks_read || reader->two_count_stacks < reader->stacks_read)
        return 0;
    if (reader->stacks_read > 1)
        return kt_fail(err, "every line has two counts, as in a differential file; give the two "
                            "profiles to --diff, or if the first number is part of a name, put two "
                            "spaces after it");
    if (reader->notices)
        kt_notice(reader->notices, "a folded line ends in two numbers; the first is taken as part "
                                   "of the name, not as the count of a differential file");
    return 0;
}

int kt_folded_read(struct kt_folded_reader *reader, const char *piece, size_t size,
                   struct kt_error *err)
{
    if (!size)
        return end_text(reader, err);
    for (const char *end = piece + size, *stop; piece < end; piece = stop + 1) {
        stop = memchr(piece, '\n', (size_t)(end - piece)) ?: end;
        const size_t length = (size_t)(stop - piece);
        if (reader->line.count + length > KT_FOLDED_MAX_LINE)
            return kt_fail(err, "line %zu is longer than the limit of %zu MiB",
                           reader->lines_read + 1, KT_FOLDED_MAX_LINE >> 20);
        if (!kt_vec_reserve(&reader->line, reader->line.count + length + 1))
            return kt_fail_memory(err);
        memcpy(reader->line.items + reader->line.count, piece, length);
        reader->line.count += length;
        if (stop == end)
            break;
        if (end_line(reader, err))
            return -1;
    }
    return 0;
}

void kt_folded_reader_free(struct kt_folded_reader *reader)
{
    kt_vec_free(&reader->line);
    kt_intern_free(&reader->names);
    kt_vec_free(&reader->frames);
    kt_vec_free(&reader->stack);
}
