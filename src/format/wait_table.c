/*
 * Every wait ends in the scheduler, by way of a system call and a library. So waits are summed by
 * the innermost frame that is none of those, and by its nearest callers, since that frame is often
 * still a helper that serves all of a program's waits. A task can be kept off its CPU anywhere, so
 * runnable time has one row for each reason, which names a function only if that has most of it.
 */
#include "format/wait_table.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

#define WAKER_PREFIX "[woken by "
#define SHOWN_CALLERS 2
#define MOST_KEYS 16
/* A table for people leaves out the rows that would read 0.0%. */
#define LEAST_SHARE 0.0005

static const char *const library_files[] = {
    "libc.so*",  "libc-*",   "libpthread*",   "ld-*",         "libstdc++*", "libc++*",
    "libgcc_s*", "libgomp*", "\\[vdso]",      "threading.py", "queue.py",   "selectors.py",
    "socket.py", "ssl.py",   "subprocess.py", "node:*",       NULL};
static const char *const library_functions[] = {
    "__*",    "pthread_*", "std::*", "core::*", "runtime.*", "syscall.*", "internal/*",
    "sync.*", "java.*",    "jdk.*",  "sun.*",   "Kernel#*",  "Thread::*", NULL};

/* One row of the table. Its strings are interned, so equal ones are the same pointer. */
struct place {
    const char *reason, *function, *callers;
    const char *keys[MOST_KEYS];
};

/* Whatever has the largest part of a sum. */
struct leader {
    const char *text;
    double ns;
};

struct sum {
    uint32_t place;
    double ns;
    struct leader cause, function;
};

struct sums {
    struct kt_intern strings, places, parts;
    KT_VEC(struct sum) by_place;
    KT_VEC(double) by_part;
    uint8_t *familiarities; /* by frame; 0 until it is known */
    double total_ns;
};

static void sums_free(struct sums *sums)
{
    kt_intern_free(&sums->strings);
    kt_intern_free(&sums->places);
    kt_intern_free(&sums->parts);
    kt_vec_free(&sums->by_place);
    kt_vec_free(&sums->by_part);
    free(sums->familiarities);
}

static bool matches_any(const char *const *patterns, const char *text)
{
    for (; text && *patterns; patterns++)
        if (!fnmatch(*patterns, text, 0))
            return true;
    return false;
}

/* How well the program's author would know a frame. */
enum familiarity {
    SCHEDULER = 1,
    MARKER,
    KERNEL,
    LIBRARY,
    NATIVE,
    INTERPRETED_LIBRARY,
    INTERPRETED,
};

static enum familiarity familiarity_of(const struct kt_frame *frame)
{
    const bool interpreted = kt_frame_is_in_runtime(frame->kind);
    const char *file = interpreted ? frame->source_file : frame->module_path;

    if (frame->kind == KT_FRAME_MARKER)
        return MARKER;
    if (frame->kind == KT_FRAME_KERNEL)
        return strstr(frame->function, "schedule") ? SCHEDULER : KERNEL;
    if (matches_any(library_files, file ? basename(file) : NULL) ||
        matches_any(library_functions, frame->function))
        return interpreted ? INTERPRETED_LIBRARY : LIBRARY;
    return interpreted ? INTERPRETED : NATIVE;
}

/* The index of the innermost of the most familiar frames. There is at least one frame. */
static size_t find_familiar(struct sums *sums, const struct kt_profile *profile,
                            const uint32_t *frames, size_t depth)
{
    uint8_t *known = sums->familiarities;
    size_t best = 0;

    for (size_t i = 0; i < depth; i++) {
        if (!known[frames[i]])
            known[frames[i]] = familiarity_of(kt_profile_frame(profile, frames[i]));
        best = known[frames[i]] >= known[frames[best]] ? i : best;
    }
    return best;
}

/* The number of frames that are the waiting task's own. The waker's follow them. */
static size_t own_depth(const struct kt_profile *profile, const struct kt_row *row)
{
    size_t depth = 0;

    while (depth < row->depth &&
           !kt_starts_with(kt_profile_frame(profile, row->frames[depth])->function, WAKER_PREFIX))
        depth++;
    return depth;
}

/* Such as "behind batch.slice" or "woken by worker in flush"; empty if the row does not say. */
static void write_cause(struct sums *sums, const struct kt_profile *profile,
                        const struct kt_row *row, char *text, size_t size)
{
    const char *behind = kt_row_label(row, "behind");
    const size_t own = own_depth(profile, row);

    *text = '\0';
    if (behind) {
        snprintf(text, size, "behind %s", behind);
    } else if (own < row->depth) {
        const char *marker = kt_profile_frame(profile, row->frames[own])->function;
        const uint32_t *frames = row->frames + own + 1;
        const size_t depth = row->depth - own - 1;
        const char *name = depth ? kt_profile_frame_name(
                                       profile, frames[find_familiar(sums, profile, frames, depth)])
                                 : "";
        snprintf(text, size, "%.*s%s%s", (int)strlen(marker) - 2, marker + 1,
                 !depth         ? ""
                 : *name == '[' ? " "
                                : " in ",
                 name);
    }
}

/* False when memory runs out. */
static bool find_place(struct sums *sums, const struct kt_wait_table *table,
                       const struct kt_row *row, struct place *place)
{
    const struct kt_profile *profile = table->profile;
    const size_t depth = own_depth(profile, row);
    const size_t at = depth ? find_familiar(sums, profile, row->frames, depth) : 0;
    const uint8_t *known = sums->familiarities;
    char callers[1024] = "";

    for (size_t i = at, shown = 0, used = 0; i-- > 0 && shown < SHOWN_CALLERS;)
        if (known[row->frames[i]] == known[row->frames[at]]) {
            const int length =
                snprintf(callers + used, sizeof(callers) - used, "%s%.400s", shown++ ? " < " : "",
                         kt_profile_frame_name(profile, row->frames[i]));
            used += (size_t)length;
        }
    *place =
        (struct place){.reason = kt_row_label(row, "wait"),
                       .function = depth ? kt_profile_frame_name(profile, row->frames[at]) : NULL,
                       .callers = kt_intern_string(&sums->strings, callers)};
    for (size_t i = 0; i < table->view->key_count; i++)
        place->keys[i] = kt_view_key(table->view, row, i);
    return place->callers;
}

/* Adds to the part of a sum that has this text. `leader` is one of the sum's. */
static bool add_part(struct sums *sums, const struct sum *sum, struct leader *leader,
                     const char *text, double ns)
{
    const struct {
        uint32_t place, is_cause;
        const char *text;
    } part = {sum->place, leader == &sum->cause, kt_intern_string(&sums->strings, text)};
    uint32_t index;

    if (!part.text || kt_intern_add(&sums->parts, &part, sizeof(part), &index) < 0 ||
        (index == sums->by_part.count && !kt_vec_push(&sums->by_part, 0)))
        return false;
    sums->by_part.items[index] += ns;
    if (sums->by_part.items[index] > leader->ns)
        *leader = (struct leader){part.text, sums->by_part.items[index]};
    return true;
}

static bool add_row(struct sums *sums, const struct kt_wait_table *table, const struct kt_row *row,
                    double ns, bool is_runnable)
{
    struct place place;
    char cause[1024];
    uint32_t index;

    if (!find_place(sums, table, row, &place))
        return false;

    const char *function = place.function;
    if (is_runnable)
        place.function = place.callers = NULL;
    if (kt_intern_add(&sums->places, &place, sizeof(place), &index) < 0 ||
        (index == sums->by_place.count &&
         !kt_vec_push(&sums->by_place, ((struct sum){.place = index}))))
        return false;

    struct sum *sum = &sums->by_place.items[index];
    sum->ns += ns;
    sums->total_ns += ns;
    write_cause(sums, table->profile, row, cause, sizeof(cause));
    return (!*cause || add_part(sums, sum, &sum->cause, cause, ns)) &&
           (!function || add_part(sums, sum, &sum->function, function, ns));
}

static int longest_first(const void *left, const void *right)
{
    const struct sum *one = left, *other = right;

    return one->ns != other->ns ? (one->ns < other->ns ? 1 : -1)
                                : (int)one->place - (int)other->place;
}

static bool find_columns(const struct kt_profile *profile, uint32_t *asleep, uint32_t *runnable)
{
    struct kt_error absent;

    return !kt_profile_find_column(profile, "off-cpu", asleep, &absent) &&
           !kt_profile_find_column(profile, "runnable", runnable, &absent);
}

bool kt_profile_has_waits(const struct kt_profile *profile)
{
    uint32_t asleep, runnable;

    return find_columns(profile, &asleep, &runnable);
}

/* The reason has a column of its own. */
static bool has_key_column(const struct kt_wait_table *table, size_t index)
{
    return strcmp(table->view->keys[index], "wait") != 0;
}

static void fill(struct kt_table *out, const struct kt_wait_table *table, const struct sums *sums)
{
    kt_table_column(out, (struct kt_column){"seconds", .decimals = 3});
    kt_table_column(out, (struct kt_column){"share_pct", "share", "%", 1});
    kt_table_column(out, (struct kt_column){.name = "wait"});
    for (size_t i = 0; i < table->view->key_count; i++)
        if (has_key_column(table, i))
            kt_table_column(out, (struct kt_column){.name = table->view->keys[i]});
    kt_table_column(out, (struct kt_column){.name = "function"});
    kt_table_column(out, (struct kt_column){.name = "callers", .heading = "called from"});
    kt_table_column(out, (struct kt_column){"cause_pct", "of it", "%", 0});
    kt_table_column(out, (struct kt_column){.name = "cause"});

    for (size_t row = 0; row < sums->by_place.count && (!table->limit || row < table->limit);
         row++) {
        const struct sum *sum = &sums->by_place.items[row];
        const struct place *place = kt_intern_bytes(&sums->places, sum->place);
        if (table->format == KT_TABLE_TEXT && sum->ns < LEAST_SHARE * sums->total_ns)
            break;
        kt_table_real(out, sum->ns / KT_NS_PER_SECOND);
        kt_table_real(out, 100 * sum->ns / sums->total_ns);
        kt_table_text(out, place->reason);
        for (size_t i = 0; i < table->view->key_count; i++)
            if (has_key_column(table, i))
                kt_table_text(out, place->keys[i]);
        kt_table_text(out, sum->function.ns > sum->ns / 2 ? sum->function.text : "[many]");
        kt_table_text(out, place->callers);
        kt_table_real(out, sum->cause.text ? 100 * sum->cause.ns / sum->ns : NAN);
        kt_table_text(out, sum->cause.text);
    }
}

int kt_wait_table_write(FILE *out, const struct kt_wait_table *table, struct kt_error *err)
{
    KT_CLEANUP(sums_free) struct sums sums = {0};
    KT_CLEANUP(kt_table_free) struct kt_table cells = {0};
    const struct kt_profile *profile = table->profile;
    uint32_t asleep, runnable;

    if (!find_columns(profile, &asleep, &runnable))
        return kt_fail_usage(err, "the profile has no waits; record it with --off-cpu");
    if (table->view->key_count > MOST_KEYS)
        return kt_fail_usage(err, "the table of waits takes at most %d keys", MOST_KEYS);
    if (!(sums.familiarities = calloc(kt_profile_frame_count(profile) + 1, 1)))
        return kt_fail_memory(err);
    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        const double ns = row.values[asleep] + row.values[runnable];
        if (ns > 0 && !add_row(&sums, table, &row, ns, row.values[asleep] == 0))
            return kt_fail_memory(err);
    }
    if (sums.by_place.count)
        qsort(sums.by_place.items, sums.by_place.count, sizeof(struct sum), longest_first);
    fill(&cells, table, &sums);
    return kt_table_write(&cells, table->format, true, out, err);
}
