/* User space's side of bpf/sample/holdings.h. */
#include "collect/sample/holdings.h"

#include <errno.h>

#include "collect/count/memory.h"
#include "collect/scope_walk.h"
#include "host/cgroup.h"

struct cgroup_sum {
    const char *path;
    double bytes;
};

struct reconciling {
    struct kt_holdings *holdings;
    struct kt_tally *tally; /* NULL for the look at the run's start */
    KT_VEC(struct cgroup_sum) sampled;
    struct kt_error *err;
};

/* A cgroup's figure includes its descendants, so the samples of all of those are taken from it. */
static bool read_unsampled(void *context, struct kt_scope_step *step)
{
    const struct reconciling *reconciling = context;
    double sampled = 0;

    if (!kt_memory_of_cgroup(step->folder, &step->total) && *step->path)
        return false;
    KT_VEC_EACH (sum, &reconciling->sampled)
        sampled += kt_cgroup_path_below(sum->path, step->path) ? sum->bytes : 0;
    step->total -= KT_MIN(step->total, (uint64_t)sampled);
    return true;
}

static bool note_earlier(void *context, const struct kt_scope_step *step, uint64_t own)
{
    const struct reconciling *reconciling = context;

    // NOLINTNEXTLINE(performance-no-int-to-ptr): the table holds numbers here
    return kt_map_put(&reconciling->holdings->earlier, step->id, (void *)(uintptr_t)(own + 1));
}

static int add_marked(struct kt_tally *tally, const struct kt_scope_step *step, const char *marker,
                      uint64_t bytes, struct kt_error *err)
{
    const struct kt_value value = {tally->memory[0].held.total, (double)bytes};

    if (!bytes)
        return 0;
    tally->namer.stack.count = tally->labeller.count = 0;
    kt_labeller_add(&tally->labeller, "cgroup", step->path);
    for (size_t i = 0; tally->labeller.workload && i < step->labels.count; i++)
        kt_labeller_add(&tally->labeller, step->labels.items[i].key, step->labels.items[i].value);
    return kt_namer_push_marker(&tally->namer, marker, err)
               ?: kt_tally_add(tally, &value, 1, (struct kt_span){0}, err);
}

static bool add_rest(void *context, const struct kt_scope_step *step, uint64_t own)
{
    const struct reconciling *reconciling = context;
    const uintptr_t noted = (uintptr_t)kt_map_get(&reconciling->holdings->earlier, step->id);
    const uint64_t earlier = KT_MIN(own, noted ? noted - 1 : 0);

    return !add_marked(reconciling->tally, step, "[before the run]", earlier, reconciling->err) &&
           !add_marked(reconciling->tally, step, "[unattributed]", own - earlier, reconciling->err);
}

static int walk(struct reconciling *reconciling)
{
    const struct kt_scope_visitor visitor = {
        "memory", read_unsampled, reconciling->tally ? add_rest : note_earlier, reconciling, NULL};

    return kt_scope_walk(reconciling->holdings->scope, &visitor, reconciling->err);
}

int kt_holdings_open(struct kt_holdings *holdings, const struct kt_sample_plan *plan,
                     const struct kt_sample_program *program, struct kt_scope *scope,
                     struct kt_error *err)
{
    if (!plan->settings.holds)
        return 0;
    *holdings = (struct kt_holdings){.plan = plan, .program = program, .scope = scope};
    if (kt_heap_probes_update(&holdings->heap, plan, program, err))
        return -1;
    return plan->options.memory ? walk(&(struct reconciling){holdings, .err = err}) : 0;
}

void kt_holdings_close(struct kt_holdings *holdings)
{
    kt_heap_probes_free(&holdings->heap);
    kt_map_free(&holdings->earlier, NULL);
}

int kt_holdings_review(struct kt_holdings *holdings, bool last, struct kt_error *err)
{
    if (!holdings->plan)
        return 0;
    holdings->has_level = last || !holdings->plan->options.one_profile;

    const uint64_t charges = holdings->has_level;
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &charges, .ctx_size_in = sizeof(charges));
    if (bpf_prog_test_run_opts(bpf_program__fd(holdings->program->review_holdings), &run))
        return kt_bpf_fail(err, errno, "go through the sampled memory");
    return last ? 0
                : kt_heap_probes_update(&holdings->heap, holdings->plan, holdings->program, err);
}

/* Equal strings of a profile are one pointer, so that finds a cgroup's sum. */
static int sum_by_cgroup(struct reconciling *reconciling)
{
    const struct kt_profile *profile = reconciling->tally->namer.profile;
    KT_CLEANUP(kt_intern_free) struct kt_intern paths = {0};

    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        const double bytes = row.values[reconciling->tally->memory[0].held.total];
        const char *path = bytes > 0 ? kt_row_label(&row, "cgroup") : NULL;
        uint32_t index;
        if (!path)
            continue;
        if (kt_intern_add(&paths, &path, sizeof(path), &index) < 0 ||
            (index >= reconciling->sampled.count &&
             !kt_vec_push(&reconciling->sampled, ((struct cgroup_sum){path, 0}))))
            return kt_fail_memory(reconciling->err);
        reconciling->sampled.items[index].bytes += bytes;
    }
    return 0;
}

/* From Linux 7.0 the kernel skips a program on a CPU where another task was preempted inside it. */
static int count_skipped(struct kt_holdings *holdings, struct kt_tally *tally, struct kt_error *err)
{
    const uint64_t before = holdings->skipped;
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);

    if (!bpf_obj_get_info_by_fd(bpf_program__fd(holdings->program->on_page_alloc), &info, &size))
        holdings->skipped = info.recursion_misses;
    return kt_tally_loss(tally, "unsampled", "missed_allocations", holdings->skipped - before, err);
}

int kt_holdings_reconcile(struct kt_holdings *holdings, struct kt_tally *tally,
                          struct kt_error *err)
{
    struct reconciling reconciling = {holdings, tally, .err = err};

    if (!holdings->has_level || !holdings->plan->options.memory)
        return 0;

    const int status =
        count_skipped(holdings, tally, err) ?: sum_by_cgroup(&reconciling) ?: walk(&reconciling);
    kt_vec_free(&reconciling.sampled);
    return status;
}

static int keep_holding(void *context, const void *number, const void *value, struct kt_error *err)
{
    const struct kt_holding *holding = value;

    (void)number, (void)err;
    if (holding->key.context)
        kt_tally_await(context, &holding->key);
    return 0;
}

int kt_holdings_keep(const struct kt_holdings *holdings, struct kt_tally *tally,
                     struct kt_error *err)
{
    return holdings->plan ? kt_bpf_read(holdings->program->holdings, keep_holding, tally, err) : 0;
}
