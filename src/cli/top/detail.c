/* The opened cgroup of model.h: its processes, counted, and its functions, sampled. */
#include "cli/top/model.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "profile/functions.h"
#include "profile/merge.h"

/* Past this many distinct stacks the profile starts afresh, so that memory stays bounded. */
#define MAX_STACKS 200000

static bool is_opened(const struct cli_top *top, const char *cgroup)
{
    const char *path = cgroup + (*cgroup == '/');
    const size_t length = kt_bill_name_length(&top->bill, path);

    return length == strlen(top->detail.cgroup) && !strncmp(path, top->detail.cgroup, length);
}

int cli_top_enter(struct cli_top *top, struct kt_error *err)
{
    struct cli_top_detail *detail = &top->detail;
    KT_AUTO_FREE char *child = NULL;

    if (detail->cgroup || !top->lines.count || !top->lines.items[top->selected].row->is_cgroup)
        return 0;
    top->follows = true;
    detail->cgroup = strdup(top->lines.items[top->selected].row->name);
    detail->profile = kt_profile_new();
    detail->labels = top->lines.items[top->selected].row->labels;
    if (!kt_labels_keep(&detail->strings, &detail->labels) || !detail->cgroup || !detail->profile ||
        !(child = kt_format("%s/child", detail->cgroup)))
        return kt_fail_memory(err);
    detail->with_descendants = is_opened(top, child);
    if (cli_top_open_sampler(top, (struct kt_sampler_options){0}, &detail->sampler,
                             &detail->failure))
        detail->sampler = NULL;
    return 0;
}

void cli_top_leave(struct cli_top *top)
{
    struct cli_top_detail *detail = &top->detail;

    if (detail->sampler)
        kt_sampler_free(detail->sampler);
    kt_profile_freep(&detail->profile);
    free(detail->cgroup);
    kt_intern_free(&detail->strings);
    *detail = (struct cli_top_detail){0};
}

int cli_top_sample(struct cli_top *top, struct kt_error *err)
{
    struct cli_top_detail *detail = &top->detail;
    const struct kt_filter filter = {.where = &(struct kt_label){"cgroup", detail->cgroup},
                                     .where_count = 1,
                                     .regroup = detail->with_descendants};

    if (!detail->sampler)
        return 0;
    if (kt_profile_row_count(detail->profile) > MAX_STACKS) {
        kt_profile_free(detail->profile);
        detail->profile = kt_profile_new();
    }
    KT_CLEANUP(kt_profile_freep) struct kt_profile *drained = kt_profile_new();
    if (!drained || !detail->profile)
        return kt_fail_memory(err);
    if (kt_sampler_drain(detail->sampler, drained, err))
        return -1;
    return kt_profile_merge(detail->profile, drained, &filter, err);
}

static int compare_processes(const void *left, const void *right)
{
    const struct kt_count_row *a = left, *b = right;

    return a->cpu_ns != b->cpu_ns ? KT_COMPARE(b->cpu_ns, a->cpu_ns)
                                  : KT_COMPARE(a->key.pid, b->key.pid);
}

int cli_top_list_processes(const struct cli_top *top, size_t limit, struct kt_table *table,
                           struct kt_error *err)
{
    KT_AUTO_VEC KT_VEC(struct kt_count_row) rows = {0};

    KT_VEC_EACH (row, &top->processes.rows) {
        if (row->key.kind == KT_ROW_TASKS && row->cpu_ns && is_opened(top, row->key.cgroup) &&
            !kt_vec_push(&rows, *row))
            return kt_fail_memory(err);
    }
    if (rows.count)
        qsort(rows.items, rows.count, sizeof(*rows.items), compare_processes);
    rows.count = KT_MIN(rows.count, limit);

    kt_table_column(table, (struct kt_column){"   CPU%", .decimals = 1});
    kt_table_column(table, (struct kt_column){.name = "    PID"});
    kt_table_column(table, (struct kt_column){.name = "COMMAND"});
    KT_VEC_EACH (row, &rows) {
        kt_table_real(table, 100.0 * (double)row->cpu_ns / (double)top->processes.elapsed_ns);
        kt_table_integer(table, row->key.pid);
        kt_table_text(table, row->key.comm);
    }
    return 0;
}

/* The profile also holds descendants that have their own line; they keep their label. */
static bool is_own(const struct cli_top *top, const struct kt_function *function)
{
    return !function->keys[0] || is_opened(top, function->keys[0]);
}

int cli_top_list_functions(const struct cli_top *top, size_t limit, struct kt_table *table,
                           double *samples, struct kt_error *err)
{
    const struct kt_profile *profile = top->detail.profile;
    KT_CLEANUP(kt_functions_free) struct kt_functions functions = {0};
    struct kt_view view;

    *samples = 0;
    if (kt_view_init(&view, profile, NULL, 0, NULL, err))
        return -1;
    view = (struct kt_view){(const char *[]){"cgroup"}, 1, .keys_optional = true, view.column};
    if (kt_functions_build(&functions, profile, &view, KT_FUNCTIONS_ALL, NULL, err))
        return -1;
    KT_VEC_EACH (function, &functions.rows)
        *samples += is_own(top, function) ? function->self_weight : 0;

    kt_table_column(table, (struct kt_column){"  SELF%", .decimals = 1});
    kt_table_column(table, (struct kt_column){" TOTAL%", .decimals = 1});
    kt_table_column(table, (struct kt_column){.name = "FUNCTION"});
    KT_VEC_EACH (function, &functions.rows) {
        if (!limit || !is_own(top, function))
            continue;
        limit--;
        kt_table_real(table, 100 * function->self_weight / *samples);
        kt_table_real(table, 100 * function->total_weight / *samples);
        kt_table_text(table, function->name);
    }
    return 0;
}
