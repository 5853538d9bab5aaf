/* The answers that are profiles. They use the writers of `ktally report`. */
#include "fleet/explorer/answers.h"
#include "format/flame/flame.h"
#include "format/function_table.h"
#include "format/pprof.h"
#include "profile/wall.h"

/* Periods whose lengths differ by more than this are compared by their amounts a second. */
#define UNEQUAL_LENGTHS 1.05

struct study {
    struct kt_profile *profile, *base;
    struct kt_view view;
    struct kt_diff diff;
    struct kt_formula_list formulas;
    struct kt_rates rates;
    struct kt_cgroup_efficiencies counted;
};

static void study_free(struct study *study)
{
    kt_formula_list_free(&study->formulas);
    kt_cgroup_efficiencies_free(&study->counted);
    kt_profile_free(study->profile);
    kt_profile_free(study->base);
}

static int load_from_clickhouse(const char *url, const struct kt_filter *filter,
                                struct kt_profile **profile, struct kt_error *err)
{
    *profile = kt_profile_new();
    return *profile ? kt_clickhouse_load_profile(url, filter, *profile, err) : kt_fail_memory(err);
}

static int load_by_function(const struct kt_asking *asking, const struct kt_filter *filter,
                            struct kt_profile **profile, struct kt_error *err)
{
    struct kt_archive *archive = asking->archive;

    if (archive->clickhouse ? load_from_clickhouse(archive->clickhouse, filter, profile, err)
                            : kt_stores_sum(&archive->stores, filter, asking->question->stride,
                                            &asking->notices, asking->progress, profile, err))
        return -1;
    return kt_profile_derive_wall(*profile, err);
}

static int compare(const struct kt_asking *asking, struct study *study, struct kt_error *err)
{
    if (load_by_function(asking, &asking->question->base, &study->base, err))
        return -1;
    if (kt_diff_init(&study->diff, study->profile, &study->view, study->base, err)) {
        err->usage = true;
        return -1;
    }

    const double after = (double)kt_profile_measured_ns(study->profile);
    const double before = (double)kt_profile_measured_ns(study->base);
    if (KT_MAX(before, after) <= UNEQUAL_LENGTHS * KT_MIN(before, after))
        return 0;
    kt_notice(&asking->notices, "the two sides have samples for different lengths of time, so "
                                "their amounts a second are compared");
    return kt_diff_per_second(&study->diff, study->profile, err);
}

/* Usage outlives profiles, so a bill may well cover more time than its flame graph. */
static void remark_on_span(const struct kt_asking *asking, const struct study *study)
{
    const struct kt_span span = kt_profile_span(study->profile);
    char from[KT_TIME_TEXT_SIZE];

    if (!kt_profile_row_count(study->profile))
        kt_notice(&asking->notices, "there are no samples of this row in this period");
    else if (study->rates.first_unix_ns &&
             span.start_unix_ns > study->rates.first_unix_ns + KT_NS_PER_SECOND)
        kt_notice(&asking->notices, "the bill begins earlier than the profiles, which begin at %s",
                  kt_spell_time(from, span.start_unix_ns));
}

static int prepare(const struct kt_asking *asking, struct study *study, struct kt_error *err)
{
    const struct kt_filter *filter = &asking->question->filter;

    if (load_by_function(asking, filter, &study->profile, err) ||
        kt_view_init(&study->view, study->profile, filter->keys, filter->key_count,
                     asking->question->value, err) ||
        (asking->question->compares && compare(asking, study, err)) ||
        kt_formula_list_add_builtin(&study->formulas, study->profile, err))
        return -1;
    if (kt_find_rates(asking, &study->rates, err))
        kt_notice(&asking->notices, "the functions have no prices: %s", err->message);
    study->rates.cpu_hour.given &= kt_profile_cpu_column(study->profile) != KT_NO_COLUMN;
    study->rates.gib_hour.given &=
        kt_profile_level_column(study->profile, KT_NO_COLUMN) != KT_NO_COLUMN;
    remark_on_span(asking, study);
    return 0;
}

static const double *amount_of(const struct kt_price *price)
{
    return price->given ? &price->amount : NULL;
}

/* A comparison gets none, since they would describe only one of its sides. */
static int load_counted(const struct kt_asking *asking, struct study *study, struct kt_error *err)
{
    const struct kt_archive *archive = asking->archive;
    const struct kt_filter *filter = &asking->question->filter;
    const struct kt_span span = kt_profile_span(study->profile);

    if (!study->rates.has_ratios || study->base)
        return 0;
    if (archive->clickhouse)
        return kt_load_cgroup_efficiencies(NULL, archive->clickhouse, filter, span, &study->counted,
                                           err);
    for (size_t i = 0; i < archive->stores.count; i++)
        if (kt_load_cgroup_efficiencies(archive->stores.folders[i], NULL, filter, span,
                                        &study->counted, err))
            return -1;
    return 0;
}

int kt_answer_flame(const struct kt_asking *asking, struct kt_error *err)
{
    KT_CLEANUP(study_free) struct study study = {0};

    if (prepare(asking, &study, err) || load_counted(asking, &study, err))
        return -1;

    const struct kt_flame_options options = {.view = &study.view,
                                             .formulas = &study.formulas,
                                             .counted = &study.counted,
                                             .diff = study.base ? &study.diff : NULL,
                                             .cpu_hour = amount_of(&study.rates.cpu_hour),
                                             .gib_hour = amount_of(&study.rates.gib_hour),
                                             .currency = study.rates.currency,
                                             .embedded = asking->question->embedded};
    return kt_flame_write_html(asking->out, study.profile, &options, err);
}

int kt_answer_functions_csv(const struct kt_asking *asking, struct kt_error *err)
{
    KT_CLEANUP(study_free) struct study study = {0};

    if (prepare(asking, &study, err))
        return -1;

    struct kt_function_table table = {.profile = study.profile,
                                      .view = study.view,
                                      .format = KT_TABLE_CSV,
                                      .formulas = &study.formulas,
                                      .diff = study.base ? &study.diff : NULL,
                                      .cpu_hour = amount_of(&study.rates.cpu_hour),
                                      .gib_hour = amount_of(&study.rates.gib_hour)};
    table.order = kt_function_table_usual_order(&table);
    return kt_function_table_write(asking->out, &table, err);
}

struct merging {
    struct kt_profile *into;
    struct kt_filter filter;
};

static int merge_interval(void *context, struct kt_profile **profile, const char *path,
                          struct kt_error *err)
{
    const struct merging *merging = context;

    if (kt_profile_merge(merging->into, *profile, &merging->filter, err))
        return kt_fail_within(err, "cannot merge '%s'", path);
    return 0;
}

/* From the files, since other tools want the addresses, lines and labels that the digest lacks. */
static int load_whole(const struct kt_asking *asking, struct kt_profile **profile,
                      struct kt_error *err)
{
    const struct kt_stores *stores = &asking->archive->stores;
    struct merging merging = { *profile = kt_profile_new(), asking->question->filter};
    const struct kt_profile_walk walk = {NULL, merge_interval, &merging, asking->progress};

    if (!*profile)
        return kt_fail_memory(err);
    merging.filter.regroup = false;
    for (size_t i = 0; i < stores->count; i++)
        if (kt_store_walk_profiles(stores->folders[i], &merging.filter, &asking->notices, &walk,
                                   err))
            return -1;
    return 0;
}

int kt_answer_pprof(const struct kt_asking *asking, struct kt_error *err)
{
    const char *url = asking->archive->clickhouse;
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = NULL;

    if (asking->question->compares)
        return kt_fail_usage(err, "a pprof file cannot hold a comparison; ask for each side");
    if (url ? load_from_clickhouse(url, &asking->question->filter, &profile, err)
            : load_whole(asking, &profile, err))
        return -1;
    return kt_profile_derive_wall(profile, err) ? -1 : kt_pprof_write(asking->out, profile, err);
}
