#include "cli/event_options.h"

#include <errno.h>

#include "cli/cli.h"

enum {
    OPTION_HWC = 0x4500,
    OPTION_EVENT_TABLE,
};

static const struct argp_option options[] = {
    {"event", 'e', "SPEC[,SPEC]", 0,
     "Events in perf syntax, PERF_COUNT_* or libpfm names, or LIKWID strings; repeatable", 0},
    {"hwc", OPTION_HWC, "LIST", 0, "Counters and intervals, as in gprofng's -h", 0},
    {"event-table", OPTION_EVENT_TABLE, "PATH", 0,
     "Vendor events: perf JSON (a file or folder) or a LIKWID table; repeatable", 0},
    {0},
};

// NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature.
static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct cli_events *events = state->input;
    const struct cli_event_spec spec = {.text = argument, .hwc = key == OPTION_HWC};

    switch (key) {
    case 'e':
    case OPTION_HWC:
        return kt_vec_push(&events->specs, spec) ? 0 : ENOMEM;
    case OPTION_EVENT_TABLE:
        return kt_vec_push(&events->tables, argument) ? 0 : ENOMEM;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp cli_events_argp = {.options = options, .parser = parse_option};

int cli_events_resolve(struct cli_events *events, const char *fallback, struct kt_error *err)
{
    const char *sysfs = secure_getenv("SYSFS_PATH"); /* perf's name for another machine's tree */

    if (kt_event_catalog_open(sysfs ? sysfs : "/sys", &cli_notices, &events->catalog, err))
        return -1;
    KT_VEC_EACH (path, &events->tables)
        if (kt_event_catalog_add_table(events->catalog, *path, err))
            return -1;
    KT_VEC_EACH (spec, &events->specs)
        if ((spec->hwc ? kt_event_list_parse_hwc
                       : kt_event_list_parse)(&events->list, events->catalog, spec->text, err))
            return -1;
    if (fallback && !events->list.events.count &&
        kt_event_list_parse(&events->list, events->catalog, fallback, err))
        return -1;
    return events->encode_only ? 0 : kt_event_list_check(&events->list, err);
}

void cli_events_free(struct cli_events *events)
{
    kt_event_list_free(&events->list);
    kt_event_catalog_free(events->catalog);
    kt_vec_free(&events->specs);
    kt_vec_free(&events->tables);
    events->catalog = NULL;
}
