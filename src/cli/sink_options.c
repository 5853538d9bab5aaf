/* Each sink has a run of keys, one for each kind of option, after the keys that all sinks share. */
#include "cli/sink_options.h"

#include "base/number.h"
#include "fleet/sinks/clickhouse.h"

#define MAX_TTL_DAYS 10000

enum {
    URL,
    AUTH_FILE,
    TENANT,
    KIND_COUNT
};
enum {
    BATCH = 0xb00,
    CA_FILE,
    PROFILE_TTL,
    USAGE_TTL,
    FIRST_SINK_KEY
};

static struct argp_option options[FIRST_SINK_KEY - BATCH + KT_SINK_COUNT * KIND_COUNT + 1] = {
    {"batch", BATCH, "N", 0, "Intervals in each ClickHouse insert (default 6)", 0},
    {"ca-file", CA_FILE, "FILE", 0, "Trust these certificates for https", 0},
    {"clickhouse-profile-ttl", PROFILE_TTL, "DURATION", 0,
     "Have ClickHouse delete profiles after this many days, or 'none'", 0},
    {"clickhouse-usage-ttl", USAGE_TTL, "DURATION", 0, "The same for bills", 0},
};

const struct argp cli_sinks_argp = {.options = options};

void cli_sinks_list_options(void)
{
    static const char *const arguments[KIND_COUNT] = {"URL", "FILE", "ID"};
    struct argp_option *next = options + (FIRST_SINK_KEY - BATCH);

    for (int i = 0; i < KT_SINK_COUNT; i++) {
        const struct kt_sink *sink = kt_sinks[i];
        const struct kt_sink_option own[KIND_COUNT] = {sink->url, sink->auth_file, sink->tenant};
        for (int kind = 0; kind < KIND_COUNT; kind++)
            if (own[kind].name)
                *next++ = (struct argp_option){.name = own[kind].name,
                                               .key = FIRST_SINK_KEY + i * KIND_COUNT + kind,
                                               .arg = arguments[kind],
                                               .doc = own[kind].help};
    }
}

/* The server deletes by the day, and its times end in the year 2106. */
static int set_ttl(struct kt_agent_options *agent, int key, const char *value, struct kt_error *err)
{
    const uint64_t day_ns = KT_SECONDS_PER_DAY * KT_NS_PER_SECOND;
    uint32_t days = KT_TTL_NONE;
    uint64_t ns;

    if (strcasecmp(value, "none") != 0) {
        if (kt_parse_duration(value, day_ns, &ns, err))
            return -1;
        if (ns < day_ns || ns > MAX_TTL_DAYS * day_ns)
            return kt_fail_usage(err, "'%s' is not between 1d and %dd, or 'none'", value,
                                 MAX_TTL_DAYS);
        days = (uint32_t)((ns + day_ns - 1) / day_ns);
    }
    for (int i = 0; i < KT_SINK_COUNT; i++)
        *(key == USAGE_TTL ? &agent->sinks[i].usage_ttl_days : &agent->sinks[i].profile_ttl_days) =
            days;
    return 0;
}

int cli_sinks_set(struct kt_agent_options *agent, int key, const char *value, struct kt_error *err)
{
    if (key == BATCH) {
        uint64_t count;
        if (kt_parse_u64(value, 1, KT_MAX_BATCH, &count, err))
            return -1;
        agent->batch = count;
        return 0;
    }
    if (!*value)
        return kt_fail_usage(err, "the value is empty");
    if (key == PROFILE_TTL || key == USAGE_TTL)
        return set_ttl(agent, key, value, err);
    if (key == CA_FILE) {
        for (int i = 0; i < KT_SINK_COUNT; i++)
            agent->sinks[i].ca_file = value;
        return 0;
    }

    struct kt_endpoint *endpoint = &agent->sinks[(key - FIRST_SINK_KEY) / KIND_COUNT];
    const char **fields[KIND_COUNT] = {&endpoint->url, &endpoint->auth_file, &endpoint->tenant};
    const int kind = (key - FIRST_SINK_KEY) % KIND_COUNT;

    *fields[kind] = value;
    return kind == TENANT ? kt_check_label_value(value, err) : 0;
}
