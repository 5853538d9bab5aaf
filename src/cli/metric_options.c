#include "cli/metric_options.h"

#include "cli/cli.h"

enum {
    OPTION_METRICS = 0x4d00,
    OPTION_METRIC
};

static const struct argp_option option_table[] = {
    {NULL, 'M', "NAME[,NAME]", 0,
     "Show these metrics or groups. Built in: ipc, branch, cache, tlb, stalls, os", 0},
    {"metrics", OPTION_METRICS, "PATH", 0,
     "Load a perf JSON file or folder, or a LIKWID group; without -M, show all of a file's metrics",
     0},
    {"metric", OPTION_METRIC, "NAME=EXPR", 0, "Show a metric in perf's expression language", 0},
    {0},
};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp sets the type */
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct cli_metric_options *options = state->input;

    switch (key) {
    case 'M':
        return kt_vec_push(&options->names, argument) ? 0 : ENOMEM;
    case OPTION_METRICS:
        return kt_vec_push(&options->paths, argument) ? 0 : ENOMEM;
    case OPTION_METRIC:
        return kt_vec_push(&options->definitions, argument) ? 0 : ENOMEM;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp cli_metric_argp = {.options = option_table, .parser = parse_option};

bool cli_metrics_given(const struct cli_metric_options *options)
{
    return options->names.count || options->paths.count || options->definitions.count;
}

int cli_metrics_select(const struct cli_metric_options *options, unsigned origins,
                       struct kt_metrics **metrics, struct kt_error *err)
{
    KT_CLEANUP(kt_metrics_freep) struct kt_metrics *made = NULL;

    if (kt_metrics_open(&cli_notices, &made, err))
        return -1;
    KT_VEC_EACH (path, &options->paths)
        if (kt_metrics_load(made, *path, err))
            return -1;
    KT_VEC_EACH (definition, &options->definitions)
        if (kt_metrics_define(made, *definition, err))
            return -1;
    KT_VEC_EACH (names, &options->names)
        if (kt_metrics_select(made, *names, err))
            return -1;
    if (kt_metrics_select_all(made, KT_METRICS_DEFINED | (options->names.count ? 0 : origins), err))
        return -1;
    *metrics = KT_TAKE(made);
    return 0;
}

int cli_metrics_open(const struct cli_metric_options *options, struct kt_metrics **metrics,
                     struct kt_error *err)
{
    KT_CLEANUP(kt_metrics_freep) struct kt_metrics *made = NULL;

    *metrics = NULL;
    if (!cli_metrics_given(options))
        return 0;
    if (cli_metrics_select(options, KT_METRICS_FROM_FILE, &made, err))
        return -1;
    if (!kt_metrics_count(made) && options->paths.count)
        return kt_fail_usage(err,
                             "no metric is chosen: name some with -M; "
                             "'ktally list --metrics %s' shows them",
                             *options->paths.items);
    *metrics = KT_TAKE(made);
    return 0;
}

void cli_metric_options_free(struct cli_metric_options *options)
{
    kt_vec_free(&options->names);
    kt_vec_free(&options->paths);
    kt_vec_free(&options->definitions);
}
