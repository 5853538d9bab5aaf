/*
 * A profile holds a branch as a stack of two places, the source and then the target, each a frame
 * and those inlined into it. The table names a place by its innermost frame, and sums all branches
 * between the same two lines. Code without lines is told apart by its offsets.
 */
#include "format/branch_table.h"

#include <inttypes.h>
#include <math.h>

#define MOST_KEYS 16

enum value {
    TAKEN,
    MISPREDICTED,
    PREDICTED,
    VALUE_COUNT,
};

/* The strings are the profile's, so equal ones are the same pointer. There is no padding. */
struct place {
    const char *function, *module, *source_file;
    uint64_t line, offset; /* at most one is set */
};

struct branch {
    struct place ends[2];
    const char *keys[MOST_KEYS];
};

struct sum {
    uint32_t branch;
    double rank;
    double values[VALUE_COUNT];
};

struct sums {
    uint32_t columns[VALUE_COUNT];
    struct kt_intern branches;
    KT_VEC(struct sum) by_branch;
};

static void sums_free(struct sums *sums)
{
    kt_intern_free(&sums->branches);
    kt_vec_free(&sums->by_branch);
}

static struct place place_of(const struct kt_profile *profile, uint32_t id)
{
    const struct kt_frame *frame = kt_profile_frame(profile, id);
    const bool has_line = frame->source_file && frame->line;

    return (struct place){kt_profile_frame_name(profile, id), frame->module_path,
                          has_line ? frame->source_file : NULL, has_line ? frame->line : 0,
                          has_line ? 0 : frame->address};
}

/* A row with one place, such as [lost], has it at both ends. */
static struct branch branch_of(const struct kt_branch_table *table, const struct kt_row *row)
{
    size_t target = row->depth - 1;

    while (target && kt_profile_frame(table->profile, row->frames[target])->inlined)
        target--;

    struct branch branch = {.ends = {place_of(table->profile, row->frames[target ? target - 1 : 0]),
                                     place_of(table->profile, row->frames[row->depth - 1])}};
    for (size_t i = 0; i < table->view.key_count; i++)
        branch.keys[i] = kt_view_key(&table->view, row, i);
    return branch;
}

/* False when memory runs out. */
static bool add_row(struct sums *sums, const struct kt_branch_table *table,
                    const struct kt_row *row)
{
    const struct branch branch = branch_of(table, row);
    uint32_t index;

    if (kt_intern_add(&sums->branches, &branch, sizeof(branch), &index) < 0 ||
        (index == sums->by_branch.count &&
         !kt_vec_push(&sums->by_branch, ((struct sum){.branch = index}))))
        return false;

    struct sum *sum = &sums->by_branch.items[index];
    for (size_t i = 0; i < VALUE_COUNT; i++)
        sum->values[i] += row->values[sums->columns[i]];
    sum->rank =
        sum->values[table->view.column == sums->columns[MISPREDICTED] ? MISPREDICTED : TAKEN];
    return true;
}

static int highest_first(const void *left_item, const void *right_item)
{
    const struct sum *left = left_item, *right = right_item;

    return KT_COMPARE(right->rank, left->rank)
               ?: KT_COMPARE(right->values[TAKEN], left->values[TAKEN])
                      ?: KT_COMPARE(left->branch, right->branch);
}

static void add_columns(struct kt_table *cells, const struct kt_branch_table *table)
{
    static const char *const people[] = {"from", "from line", "to", "to line", NULL};
    static const char *const scripts[] = {"from_function",
                                          "from_file",
                                          "from_source_file",
                                          "from_line",
                                          "from_offset",
                                          "to_function",
                                          "to_file",
                                          "to_source_file",
                                          "to_line",
                                          "to_offset",
                                          NULL};

    kt_table_column(cells, (struct kt_column){.name = "taken"});
    kt_table_column(cells, (struct kt_column){"taken_pct", "share", "%", 2});
    kt_table_column(cells, (struct kt_column){.name = "mispredicted"});
    kt_table_column(cells, (struct kt_column){"mispredicted_pct", "rate", "%", 1});
    for (size_t i = 0; i < table->view.key_count; i++)
        kt_table_column(cells, (struct kt_column){.name = table->view.keys[i]});
    for (const char *const *name = table->format == KT_TABLE_TEXT ? people : scripts; *name; name++)
        kt_table_column(cells, (struct kt_column){.name = *name});
}

static void put_place_for_people(struct kt_table *cells, const struct place *place)
{
    char at[320] = "";

    if (place->line)
        snprintf(at, sizeof(at), "%.255s:%" PRIu64, basename(place->source_file), place->line);
    else if (place->offset && place->module)
        snprintf(at, sizeof(at), "%.255s+0x%" PRIx64, basename(place->module), place->offset);
    kt_table_text(cells, place->function);
    kt_table_text(cells, at);
}

static void put_count(struct kt_table *cells, bool is_known, double count)
{
    if (is_known && count == floor(count) && count < 0x1p63)
        kt_table_integer(cells, (int64_t)count);
    else
        kt_table_real(cells, is_known ? count : NAN);
}

static void put_place_for_scripts(struct kt_table *cells, const struct place *place)
{
    kt_table_text(cells, place->function);
    kt_table_text(cells, place->module);
    kt_table_text(cells, place->source_file);
    put_count(cells, place->line, (double)place->line);
    put_count(cells, place->offset, (double)place->offset);
}

static void put_sum(struct kt_table *cells, const struct kt_branch_table *table,
                    const struct sums *sums, const struct sum *sum)
{
    const struct branch *branch = kt_intern_bytes(&sums->branches, sum->branch);
    const double whole = kt_profile_totals(table->profile)[sums->columns[TAKEN]];
    /* Some CPUs do not say how they predicted, and that is not a rate of 0. */
    const double judged = sum->values[MISPREDICTED] + sum->values[PREDICTED];

    put_count(cells, true, sum->values[TAKEN]);
    kt_table_real(cells, 100 * sum->values[TAKEN] / whole);
    put_count(cells, judged > 0, sum->values[MISPREDICTED]);
    kt_table_real(cells, judged > 0 ? 100 * sum->values[MISPREDICTED] / judged : NAN);
    for (size_t i = 0; i < table->view.key_count; i++)
        kt_table_text(cells, branch->keys[i]);
    for (size_t i = 0; i < KT_COUNT_OF(branch->ends); i++)
        (table->format == KT_TABLE_TEXT ? put_place_for_people
                                        : put_place_for_scripts)(cells, &branch->ends[i]);
}

static int sum_up(struct sums *sums, const struct kt_branch_table *table, struct kt_error *err)
{
    static const char *const names[VALUE_COUNT] = {KT_TAKEN_VALUE, KT_MISPREDICTED_VALUE,
                                                   KT_PREDICTED_VALUE};

    for (size_t i = 0; i < VALUE_COUNT; i++)
        if (kt_profile_find_column(table->profile, names[i], &sums->columns[i], err))
            return kt_fail_usage(
                err,
                "the profile has no branches; record it with --branches, and keep it as .pb.gz");
    if (table->view.key_count > MOST_KEYS)
        return kt_fail_usage(err, "the table of branches takes at most %d keys", MOST_KEYS);
    for (size_t i = 0; i < kt_profile_row_count(table->profile); i++) {
        const struct kt_row row = kt_profile_row(table->profile, i);
        if (row.depth && row.values[sums->columns[TAKEN]] > 0 && !add_row(sums, table, &row))
            return kt_fail_memory(err);
    }
    if (sums->by_branch.count)
        qsort(sums->by_branch.items, sums->by_branch.count, sizeof(struct sum), highest_first);
    return 0;
}

int kt_branch_table_write(FILE *out, const struct kt_branch_table *table, struct kt_error *err)
{
    KT_CLEANUP(sums_free) struct sums sums = {0};
    KT_CLEANUP(kt_table_free) struct kt_table cells = {0};

    if (sum_up(&sums, table, err))
        return -1;

    const size_t shown = KT_MIN(sums.by_branch.count, table->limit ?: SIZE_MAX);
    add_columns(&cells, table);
    for (size_t i = 0; i < shown; i++)
        put_sum(&cells, table, &sums, &sums.by_branch.items[i]);
    if (kt_table_write(&cells, table->format, true, out, err))
        return -1;
    if (table->format == KT_TABLE_TEXT && shown < sums.by_branch.count)
        fprintf(out, "... and %zu more\n", sums.by_branch.count - shown);
    return 0;
}
