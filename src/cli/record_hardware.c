#include "cli/record_hardware.h"

#include "base/number.h"
#include "cli/cli.h"
#include "profile/view.h"

enum {
    OPTION_MEM_LATENCY = 0x5400,
};

static const struct argp_option options[] = {
    {"mem-latency", OPTION_MEM_LATENCY, "CYCLES", OPTION_ARG_OPTIONAL,
     "Sample memory accesses with the CPU's own event, for the value weight and the keys data and "
     "source. Loads that wait less are passed over (default 30 on Intel)",
     0},
    {"branches", 'b', NULL, 0,
     "Count taken and mispredicted branches from the CPU's records; the default event is cycles:P",
     0},
    {0},
};

// NOLINTNEXTLINE(readability-non-const-parameter): argp fixes the signature.
static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct cli_hardware *hardware = state->input;
    struct kt_error err;
    uint64_t cycles = 0;

    switch (key) {
    case OPTION_MEM_LATENCY:
        if (text)
            cli_check_option(kt_parse_u64(text, 1, UINT16_MAX, &cycles, &err), "--mem-latency",
                             &err);
        hardware->latency = true;
        hardware->least_cycles = (unsigned)cycles;
        return 0;
    case 'b':
        hardware->branches = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp cli_hardware_argp = {.options = options, .parser = parse_option};

int cli_hardware_resolve(const struct cli_hardware *hardware, const struct cli_output *output,
                         struct cli_events *events, struct kt_sampler_options *sampling,
                         struct kt_error *err)
{
    if (output->value && !strcmp(output->value, KT_WEIGHT_VALUE))
        sampling->keys |= KT_KEY_SOURCE;

    const bool finds_accesses =
        hardware->latency ||
        (sampling->keys & (KT_KEY_SOURCE | KT_KEY_NODE) && !events->specs.count);
    const char *fallback = hardware->branches ? "cycles:P" : finds_accesses ? NULL : "cpu-clock";
    sampling->keys |= finds_accesses ? KT_KEY_SOURCE | KT_KEY_DATA : 0;
    sampling->weight_leads = finds_accesses;
    sampling->branches = hardware->branches;
    if (cli_events_resolve(events, fallback, err) ||
        (hardware->branches &&
         kt_event_list_ready_for_branches(&events->list, events->catalog, err)))
        return -1;
    if (!finds_accesses)
        return 0;
    return kt_event_list_add_accesses(&events->list, events->catalog, hardware->least_cycles, err)
               ?: kt_event_list_check(&events->list, err);
}

static bool lacks(const struct kt_profile *profile, const char *value)
{
    struct kt_error absent;
    uint32_t column;

    return kt_profile_find_column(profile, value, &column, &absent) ||
           kt_profile_totals(profile)[column] <= 0;
}

void cli_hardware_summary(const struct kt_profile *profile,
                          const struct kt_sampler_options *sampling)
{
    if (!kt_profile_row_count(profile))
        return;
    if ((sampling->keys & KT_KEY_SOURCE) && lacks(profile, KT_WEIGHT_VALUE))
        cli_say("no sample had a latency, so 'weight' is 0; --value EVENT weighs by an event");
    if (sampling->branches && lacks(profile, KT_TAKEN_VALUE))
        cli_say("no sample had a branch record");
    else if (sampling->branches && lacks(profile, KT_MISPREDICTED_VALUE) &&
             lacks(profile, KT_PREDICTED_VALUE))
        cli_say("this CPU's branch records do not say which were mispredicted");
}
