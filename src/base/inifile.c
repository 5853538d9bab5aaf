#include "base/inifile.h"

#include <ctype.h>
#include <ini.h>

#include "base/infile.h"
#include "base/text.h"
#include "base/util.h"

#define MAX_FILE_BYTES (1 << 20)
#define MAX_LINE_BYTES 4096

struct reader {
    kt_ini_handler *handler;
    void *context;
    char *rest; /* the text that inih has not had yet */
    const char *line;
    unsigned line_number;
    bool failed;
    struct kt_error *err;
};

static char *bare_line(char *line)
{
    /* Text from a web page has no-break spaces. */
    for (char *at = line; (at = strstr(at, "\xc2\xa0"));)
        at[0] = at[1] = ' ';
    for (char *mark = line; (mark = strpbrk(mark, "#;")); mark++) {
        if (mark == line || isblank((unsigned char)mark[-1])) {
            *mark = '\0';
            break;
        }
    }
    return kt_trim(line);
}

/* Feeds inih, which reports no line to a handler and takes indented lines as continuations. */
static char *next_line(char *buffer, int size, void *context)
{
    struct reader *reader = context;

    if (reader->failed || !reader->rest)
        return NULL;
    reader->line = bare_line(strsep(&reader->rest, "\n"));
    reader->line_number++;
    if (snprintf(buffer, (size_t)size, "%s", reader->line) >= size - 1)
        reader->failed = kt_fail_usage(reader->err, "the line is longer than %d bytes", size - 2);
    return reader->failed ? NULL : buffer;
}

char *kt_ini_unquote(char *value)
{
    const size_t length = strlen(value);

    if (length < 2 || !strchr("\"'", *value) || value[length - 1] != *value)
        return value;
    value[length - 1] = '\0';
    return value + 1;
}

static int take_pair(void *context, const char *section, const char *key, const char *value)
{
    struct reader *reader = context;
    char name[MAX_LINE_BYTES], bare[MAX_LINE_BYTES];

    snprintf(name, sizeof(name), "%s", key + strspn(key, "-"));
    for (char *at = name; *at; at++)
        *at = *at == '_' || *at == ' ' ? '-' : (char)tolower((unsigned char)*at);
    snprintf(bare, sizeof(bare), "%s", value);

    const struct kt_ini_entry entry = {
        section, key, name, kt_ini_unquote(bare), reader->line, reader->line_number};
    reader->failed = reader->handler(reader->context, &entry, reader->err);
    return 1;
}

int kt_ini_read(const char *path, kt_ini_handler *handler, void *context, struct kt_error *err)
{
    KT_AUTO_FREE char *text = NULL;

    if (kt_read_text(path, MAX_FILE_BYTES, &text, err))
        return -1;
    struct reader reader = {handler, context, text, .err = err};
    /* inih's own limit, 200 bytes, is too short for a URL or a list of events. */
    ini_max_line = MAX_LINE_BYTES + 2;
    const int bad_line = ini_parse_stream(next_line, &reader, take_pair, &reader);
    if (bad_line)
        return kt_fail_usage(err, "%s:%d: expected KEY = VALUE, [SECTION] or a # comment", path,
                             bad_line);
    return reader.failed ? kt_fail_within(err, "%s:%u", path, reader.line_number) : 0;
}
