/* ktally list: events and metrics, and how a spec is encoded. */
#include "cli/cli.h"
#include "cli/event_options.h"
#include "cli/metric_options.h"
#include "format/event_list.h"
#include "format/metric_list.h"

enum {
    OPTION_ENCODE = 0x4c00,
};

struct list_options {
    struct cli_events events;
    struct cli_metric_options metrics;
    const char *word;
    bool encode, json;
};

static const struct argp_option options[] = {
    {"encode", OPTION_ENCODE, NULL, 0,
     "Print each event of -e or --hwc as a perf_event_attr in JSON", 0},
    {"json", 'j', NULL, 0, "One JSON object a line", 0},
    {0},
};

// NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature.
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct list_options *list = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &list->events;
        state->child_inputs[1] = &list->metrics;
        return 0;
    case OPTION_ENCODE:
        list->encode = true;
        return 0;
    case 'j':
        list->json = true;
        return 0;
    case ARGP_KEY_ARG:
        if (list->word)
            cli_usage_error("list takes one search word; quote '%s %s'", list->word, argument);
        list->word = argument;
        return 0;
    case ARGP_KEY_END:
        if (list->encode && !list->events.specs.count)
            cli_usage_error("--encode needs events, as in: ktally list --encode -e cycles:u");
        if (list->word && list->events.specs.count)
            cli_usage_error("unexpected '%s'; give each event with -e or --hwc", list->word);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_child children[] = {
    {.argp = &cli_events_argp}, {.argp = &cli_metric_argp}, {0}};

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[WORD]",
    .doc = "Show the events that this machine can count and the built-in metrics, or those that "
           "mention WORD. With a metric option, show only those metrics.\v"
           "Examples:\n"
           "  ktally list\n"
           "  ktally list cache\n"
           "  ktally list --event-table pmu-events/arch/x86 branch\n"
           "  ktally list --encode -e '{cycles,instructions}:u'\n"
           "  ktally list --encode --hwc cycles,hi,insts,100003\n"
           "  ktally list --metrics skx-metrics.json -j",
    .children = children,
};

static int list_chosen_metrics(const struct list_options *list, struct kt_error *err)
{
    KT_CLEANUP(kt_metrics_freep) struct kt_metrics *metrics = NULL;

    /* Without -M a folder's metrics are all shown too, which `stat` would not do. */
    if (cli_metrics_select(&list->metrics, KT_METRICS_FROM_FILE | KT_METRICS_FROM_FOLDER, &metrics,
                           err))
        return -1;
    return kt_metric_list_write(stdout, metrics, list->word, list->json, err);
}

static int list_everything(const struct list_options *list, struct kt_error *err)
{
    KT_CLEANUP(kt_metrics_freep) struct kt_metrics *metrics = NULL;
    struct kt_event_listing listing = {.word = list->word, .json = list->json};
    KT_AUTO_FREE char *text = NULL;
    size_t size = 0;

    if (kt_event_listing_write(stdout, list->events.catalog, &listing, err) ||
        kt_metrics_open(&cli_notices, &metrics, err) ||
        kt_metrics_select_all(metrics, KT_METRICS_BUILT_IN, err))
        return -1;

    /* The heading is printed only above metrics that the word finds. */
    KT_AUTO_FCLOSE FILE *found = open_memstream(&text, &size);
    if (!found)
        return kt_fail_memory(err);
    if (kt_metric_list_write(found, metrics, list->word, list->json, err))
        return -1;
    if (fflush(found))
        return kt_fail_memory(err);
    if (size && !list->json)
        printf("%sMetrics, for -M\n", listing.shown ? "\n" : "");
    fputs(text, stdout);
    fflush(stdout);
    if (listing.hidden)
        cli_say(
            "left out %zu hardware events that this machine cannot count; 'ktally doctor' says why",
            listing.hidden);
    if (!listing.shown && !size)
        cli_say("no event or metric mentions '%s'", list->word);
    return 0;
}

static int run(struct list_options *list, struct kt_error *err)
{
    const bool encode = list->events.specs.count;

    if (cli_events_resolve(&list->events, NULL, err) ||
        (encode && kt_event_encodings_write(stdout, &list->events.list, err)))
        return -1;
    if (cli_metrics_given(&list->metrics))
        return list_chosen_metrics(list, err);
    return encode ? 0 : list_everything(list, err);
}

int cli_list(int argc, char **argv)
{
    struct list_options list = {.events.encode_only = true};
    struct kt_error err;

    cli_parse(&parser, argc, argv, &list);
    const int result = run(&list, &err) || cli_flush(&err);
    cli_events_free(&list.events);
    cli_metric_options_free(&list.metrics);
    return result ? cli_fail(&err) : 0;
}
