#include "format/function_source.h"

#include <limits.h>
#include <sys/stat.h>

#include "base/infile.h"
#include "base/text.h"
#include "profile/functions.h"

#define LARGEST_SOURCE ((size_t)64 << 20)
#define CONTEXT_LINES 4
#define TAB_WIDTH 8

struct writer {
    FILE *out;
    const struct kt_function_source *options;
    double whole;
    bool is_time;
    char *rest;      /* of the file's text, from `number` on; NULL past its end */
    uint64_t number; /* of the next line */
};

static bool is_file(const char *path, struct stat *status)
{
    return strcmp(path, "-") != 0 && !stat(path, status) && S_ISREG(status->st_mode);
}

/* The longest end of the recorded path that lies in the folder, or else that path itself. */
static bool find_file(const char *recorded, const char *folder, char path[static PATH_MAX],
                      struct stat *status)
{
    for (const char *tail = recorded; folder && tail; tail = strchr(tail, '/')) {
        tail += *tail == '/';
        snprintf(path, PATH_MAX, "%s/%s", folder, tail);
        if (is_file(path, status))
            return true;
    }
    snprintf(path, PATH_MAX, "%s", recorded);
    return is_file(path, status);
}

/* The caller frees the text, which is NULL if it cannot be had. */
static char *read_source(const struct kt_function_source *options, const char *recorded,
                         char path[static PATH_MAX])
{
    const struct kt_span span = kt_profile_span(options->profile);
    struct kt_error err;
    struct stat status;
    char *text;

    if (!find_file(recorded, options->folder, path, &status)) {
        kt_notice(options->notices, "'%s' is not here; name its project's folder with --source-dir",
                  recorded);
        return NULL;
    }
    if (kt_read_text(path, LARGEST_SOURCE, &text, &err)) {
        kt_notice(options->notices, "%s", err.message);
        return NULL;
    }
    if (span.start_unix_ns &&
        status.st_mtime > (time_t)((span.start_unix_ns + span.duration_ns) / KT_NS_PER_SECOND))
        kt_notice(options->notices, "'%s' is newer than the profile, so its lines may have moved",
                  path);
    return text;
}

/* Tabs keep their width. The rest is cleaned, as a profile can name any file. */
static void write_text(FILE *out, char *text)
{
    size_t used = 0;

    for (char *part; (part = strsep(&text, "\t"));) {
        kt_clean_text(part);
        used += strlen(part);

        const size_t padding = text ? TAB_WIDTH - used % TAB_WIDTH : 0;
        fprintf(out, "%s%*s", part, (int)padding, "");
        used += padding;
    }
}

static void write_weight(const struct writer *writer, double weight)
{
    if (weight <= 0)
        fprintf(writer->out, "%21s", "");
    else if (writer->is_time)
        fprintf(writer->out, "%9.2f ms %7.2f%%", weight / KT_NS_PER_MS,
                100 * weight / writer->whole);
    else
        fprintf(writer->out, "%12.10g %7.2f%%", weight, 100 * weight / writer->whole);
}

/* Lines are written in rising order. `row` is NULL for one that only gives context. */
static void write_line(struct writer *writer, uint64_t number, const struct kt_function *row)
{
    for (; writer->rest && writer->number < number; writer->number++)
        strsep(&writer->rest, "\n");

    char *text = strsep(&writer->rest, "\n");
    writer->number = number + 1;
    if (!row && (!text || (!*text && !writer->rest)))
        return;
    write_weight(writer, row ? row->self_weight : 0);
    write_weight(writer, row ? row->total_weight : 0);
    fprintf(writer->out, "%7ju%s", (uintmax_t)number, text && *text ? "  " : "");
    write_text(writer->out, text);
    fputc('\n', writer->out);
}

/* The rows are those of one file, in order. */
static void write_file(struct writer *writer, const struct kt_function *rows, size_t count)
{
    char path[PATH_MAX];
    KT_AUTO_FREE char *text = read_source(writer->options, rows->identity->source, path);

    writer->rest = text;
    writer->number = 1;
    kt_clean_text(path);
    fprintf(writer->out, "\n%s\n%12s %8s%12s %8s%7s\n", path, "self", "self%", "total", "total%",
            "line");
    for (size_t i = 0; i < count; i++) {
        const uint64_t line = rows[i].identity->line;
        const uint64_t next = i + 1 < count ? rows[i + 1].identity->line : UINT64_MAX;
        const uint64_t first = KT_MAX(line - KT_MIN(line, CONTEXT_LINES), writer->number);

        if (i && text && first > writer->number)
            fprintf(writer->out, "%49s\n", "...");
        for (uint64_t number = first; number <= line + CONTEXT_LINES && number < next; number++)
            if (number == line || writer->rest)
                write_line(writer, number, number == line ? &rows[i] : NULL);
    }
}

/* By file and line. The weight that has no line comes last, and then the rows with no weight. */
static int compare_rows(const void *left_item, const void *right_item)
{
    const struct kt_function *left = left_item, *right = right_item;
    const struct kt_identity *a = left->identity, *b = right->identity;

    return KT_COMPARE(left->total_weight <= 0, right->total_weight <= 0)
               ?: KT_COMPARE(!a->line, !b->line)
               ?: strcmp(a->source ?: "", b->source ?: "") ?: KT_COMPARE(a->line, b->line);
}

int kt_function_source_write(FILE *out, const struct kt_function_source *options,
                             struct kt_error *err)
{
    const struct kt_profile *profile = options->profile;
    const struct kt_view view = {.column = options->column};
    const struct kt_function_query query = {&view, .scope = KT_FUNCTIONS_PIVOT,
                                            .pivot = options->function, .grain = KT_GRAIN_LINE};
    KT_CLEANUP(kt_functions_free) struct kt_functions lines = {0};

    if (kt_functions_query(&lines, profile, &query, err))
        return -1;

    struct kt_function *rows = lines.rows.items;
    size_t count = lines.rows.count, first = 0;
    qsort(rows, count, sizeof(*rows), compare_rows);
    while (count && rows[count - 1].total_weight <= 0)
        count--;
    if (!count)
        return kt_fail(err, "'%s' has none of this event", options->function);
    if (!rows->identity->line)
        return kt_fail(err,
                       "the profile has no lines of '%s'; build it with -g or install its debug "
                       "files, and record to .pb.gz without --no-inline",
                       options->function);

    struct writer writer = {
        out, options, kt_profile_totals(profile)[view.column],
        .is_time = !strcmp(kt_profile_column_unit(profile, view.column), "nanoseconds")};
    fprintf(out, "%s, by %s\n", rows->identity->name,
            kt_profile_column_event(profile, view.column)->name);
    for (size_t end = 0; first < count && rows[first].identity->line; first = end) {
        while (end < count && rows[end].identity->source == rows[first].identity->source)
            end++;
        write_file(&writer, rows + first, end - first);
    }
    if (first < count)
        fprintf(out, "\n%.2f%% more has no line.\n", 100 * rows[first].total_weight / writer.whole);
    return 0;
}
