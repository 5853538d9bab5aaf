/* ktally agent: profiles and accounts all the time. */
#include "fleet/agent.h"

#include <signal.h>
#include <sys/utsname.h>

#include "base/number.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/event_options.h"
#include "cli/pod_options.h"
#include "cli/prices.h"
#include "cli/run.h"
#include "cli/settings.h"
#include "cli/sink_options.h"
#include "cli/supervisor.h"
#include "host/kernel.h"
#include "host/machine.h"

#define SECONDS(count) ((count)*KT_NS_PER_SECOND)
#define DEFAULT_COUNTS "{cycles,instructions},context-switches"

enum {
    INTERVAL = 0xa00,
    COUNT,
    ESTIMATE,
    UNWIND,
    OFF_CPU,
    WAKERS,
    MEMORY,
    INLINE,
    MAX_STACKS,
    TABLE_BUDGET,
    MAX_MEMORY,
    MAX_OVERHEAD,
    HOST,
    LABEL,
    LEAST_PRIVILEGE,
    CONFIG,
    STORE,
    MAX_SIZE,
    MAX_AGE,
    KEEP_USAGE,
    LISTEN,
    MAX_CGROUPS,
    LINGER,
};

static const struct argp_option own_options[] = {
    {"config", CONFIG, "FILE", 0, "An INI file of long options; the command line wins", 0},
    {"interval", INTERVAL, "DURATION", 0, "The length of each profile (default 10s)", 0},
    {"freq", 'F', "HZ", 0, "Samples a second on each busy CPU (default 19)", 0},
    {"count", COUNT, "SPEC[,SPEC]", 0, "Count these events without sampling them; repeatable", 0},
    {"estimate", ESTIMATE, "SPEC[,SPEC]", 0,
     "The same, but in turns and scaled when --max-overhead needs it; repeatable", 0},
    {"unwind", UNWIND, "auto|fp", 0, "Unwind from tables (default), or by frame pointers", 0},
    {"off-cpu", OFF_CPU, NULL, 0, "Also measure blocked time", 0},
    {"wakers", WAKERS, NULL, 0, "Also show who ended each wait; it makes waits exact, and costly",
     0},
    {"memory", MEMORY, NULL, 0, "Also sample which code holds memory", 0},
    {"inline", INLINE, NULL, 0, "Show inlined functions; debug info takes much memory", 0},
    {"max-stacks", MAX_STACKS, "N", 0,
     "Distinct stacks that the kernel holds between drains (default: by the rate)", 0},
    {"table-budget", TABLE_BUDGET, "SIZE", 0, "Kernel memory for unwind tables (default 16M)", 0},
    {"max-memory", MAX_MEMORY, "SIZE", 0, "For all of its processes and maps (default 256M)", 0},
    {"max-overhead", MAX_OVERHEAD, "PERCENT", 0,
     "Its budget, as a share of the machine's CPUs (default 0.25). Past it, it samples less and "
     "counts estimated events in turns",
     0},
    {"host", HOST, "NAME", 0, "This host's name in the fleet (default: its own)", 0},
    {"label", LABEL, "KEY=VALUE", 0, "A label for all of this host's data; repeatable", 0},
    {"least-privilege", LEAST_PRIVILEGE, NULL, 0,
     "Give up CAP_SYS_ADMIN at the start, unless kernel.perf_event_paranoid is above 2", 0},
    {NULL, 0, NULL, 0, "Store:", 5},
    {"store", STORE, "DIR", 0, "Keep each interval here; it is also the queue for back ends", 0},
    {"max-size", MAX_SIZE, "SIZE", 0, "Remove the oldest profiles past this (default 1G)", 0},
    {"max-age", MAX_AGE, "DURATION", 0, "Remove intervals older than this (default 7d)", 0},
    {"keep-usage", KEEP_USAGE, "DURATION", 0,
     "Keep usage this long, rolled up by the hour and the day (default 400d)", 0},
    {NULL, 0, NULL, 0, "Prometheus:", 6},
    {"listen", LISTEN, "ADDR:PORT", 0,
     "Serve /metrics and /healthz here, or 'none' (default 127.0.0.1:9469)", 0},
    {"max-cgroups", MAX_CGROUPS, "N", 0, "Fold further cgroups into their parents (default 1000)",
     0},
    {"linger", LINGER, "DURATION", 0, "Keep a removed cgroup's series this long (default 5m)", 0},
    {0},
};

static const char doc[] =
    "Profile and account all the time. Each interval goes to the store, to /metrics and to any "
    "back end. CPU time is always sampled. Events from -e are sampled too, and counted for each "
    "cgroup; with no -e, --count or --estimate, the agent estimates " DEFAULT_COUNTS ".\v"
    "Examples:\n"
    "  ktally agent -a --store /var/lib/ktally\n"
    "  ktally report /var/lib/ktally --since 10m -o last.html\n"
    "  ktally agent -a --store /var/lib/ktally --clickhouse http://db:8123 \\\n"
    "      --label region=eu --host-hour 1.53\n"
    "  ktally agent --config /etc/ktally/agent.ini";

enum group {
    OWN,
    TARGET,
    EVENTS,
    PRICES,
    PODS,
    SINKS,
};

static const struct argp own_argp = {.options = own_options};
static const struct argp_child groups[] = {
    [OWN] = {&own_argp, 0, "Measuring:", 2},
    [TARGET] = {&cli_target_argp, 0, "Target (one is required):", 1},
    [EVENTS] = {&cli_events_argp, 0, "Events:", 3},
    [PRICES] = {&cli_prices_argp, 0, "Prices:", 4},
    [PODS] = {&cli_pods_argp, 0, "Pods and containers:", 4},
    [SINKS] = {&cli_sinks_argp, 0, "Back ends:", 7},
    {0},
};

struct options {
    struct cli_settings settings;
    const char *config;
    bool least_privilege;
    struct kt_agent_options agent;
    struct cli_target target;
    struct cli_events sampled, counted;
    KT_VEC(const char *) counts, estimates;
    bool estimated[KT_USAGE_MAX_EVENTS];
    struct kt_prices prices;
    struct utsname machine;
    struct cli_supervisor supervisor;
};

static void options_free(struct options *options)
{
    cli_settings_free(&options->settings);
    cli_target_free(&options->target);
    cli_events_free(&options->sampled);
    cli_events_free(&options->counted);
    kt_vec_free(&options->counts);
    kt_vec_free(&options->estimates);
    kt_prices_free(&options->prices);
}

static int set_interval(struct kt_agent_options *agent, const char *value, struct kt_error *err)
{
    if (kt_parse_duration(value, SECONDS(1), &agent->interval_ns, err))
        return -1;
    if (agent->interval_ns < 10 * KT_NS_PER_MS || agent->interval_ns > SECONDS(3600))
        return kt_fail_usage(err, "'%s' is not between 10ms and 1h", value);
    return 0;
}

static int set_max_overhead(struct kt_agent_options *agent, const char *value, struct kt_error *err)
{
    char *end;

    agent->max_overhead = kt_strtod(value, &end);
    end += strspn(end, " ");
    if ((*end && strcmp(end, "%") != 0) || !(agent->max_overhead > 0 && agent->max_overhead <= 100))
        return kt_fail_usage(err, "'%s' is not a percentage above 0 and up to 100, such as 0.25",
                             value);
    return 0;
}

static int set_label(struct kt_identity *identity, char *value, struct kt_error *err)
{
    char *key = strsep(&value, "=");

    if (!value)
        return kt_fail_usage(err, "'%s' is not KEY=VALUE", key);
    return kt_identity_set(identity, kt_trim(key), kt_trim(value), err);
}

static int set_count(size_t *count, const char *value, uint64_t max, struct kt_error *err)
{
    uint64_t number;

    if (kt_parse_u64(value, 1, max, &number, err))
        return -1;
    *count = number;
    return 0;
}

static int set_max_stacks(struct kt_sampler_options *sampler, const char *value,
                          struct kt_error *err)
{
    size_t count;

    if (set_count(&count, value, 1 << 24, err))
        return -1;
    sampler->max_stacks = (uint32_t)count;
    return 0;
}

static int set_text(struct kt_agent_options *agent, int key, const char *value,
                    struct kt_error *err)
{
    const struct {
        int key;
        const char **field;
    } fields[] = {
        {HOST, &agent->identity.host},
        {STORE, &agent->store.folder},
        {LISTEN, &agent->listen},
    };

    if (!*value)
        return kt_fail_usage(err, "the value is empty");
    for (size_t i = 0; i < KT_COUNT_OF(fields); i++)
        if (fields[i].key == key)
            *fields[i].field = key == LISTEN && !strcmp(value, "none") ? NULL : value;
    return key == HOST ? kt_check_label_value(value, err) : 0;
}

static int set_own(struct options *options, int key, char *value, struct kt_error *err)
{
    struct kt_agent_options *agent = &options->agent;

    switch (key) {
    case CONFIG:
        return 0;
    case INTERVAL:
        return set_interval(agent, value, err);
    case 'F':
        return kt_parse_u64(value, 1, 100000, &agent->sampler.frequency, err);
    case COUNT:
        return kt_vec_push(&options->counts, value) ? 0 : kt_fail_memory(err);
    case ESTIMATE:
        return kt_vec_push(&options->estimates, value) ? 0 : kt_fail_memory(err);
    case UNWIND:
        agent->sampler.frame_pointers_only = !strcmp(value, "fp");
        return agent->sampler.frame_pointers_only || !strcmp(value, "auto")
                   ? 0
                   : kt_fail_usage(err, "'%s' is neither auto nor fp", value);
    case OFF_CPU:
    case WAKERS:
        agent->sampler.off_cpu = true;
        agent->sampler.wakers |= key == WAKERS;
        return 0;
    case MEMORY:
        agent->sampler.memory = true;
        return 0;
    case INLINE:
        agent->sampler.no_inline = false;
        return 0;
    case MAX_STACKS:
        return set_max_stacks(&agent->sampler, value, err);
    case TABLE_BUDGET:
        return kt_parse_size(value, &agent->sampler.table_budget, err);
    case MAX_MEMORY:
        return kt_parse_size(value, &agent->max_memory, err);
    case MAX_OVERHEAD:
        return set_max_overhead(agent, value, err);
    case LEAST_PRIVILEGE:
        options->least_privilege = true;
        return 0;
    case LABEL:
        return set_label(&agent->identity, value, err);
    case MAX_SIZE:
        return kt_parse_size(value, &agent->store.max_bytes, err);
    case MAX_AGE:
        return kt_parse_duration(value, SECONDS(1), &agent->store.max_age_ns, err);
    case KEEP_USAGE:
        return kt_parse_duration(value, SECONDS(1), &agent->store.keep_usage_ns, err);
    case MAX_CGROUPS:
        return set_count(&agent->max_cgroups, value, 1000000, err);
    case LINGER:
        return kt_parse_duration(value, SECONDS(1), &agent->linger_ns, err);
    default:
        return set_text(agent, key, value, err);
    }
}

static int set_option(struct options *options, const struct cli_setting *setting,
                      struct kt_error *err)
{
    const int key = setting->option->key;
    struct argp_state events = {.input = &options->sampled};

    switch (setting->group) {
    case TARGET:
        return cli_target_set(&options->target, key, setting->value, err);
    case PRICES:
        return cli_prices_set(&options->prices, key, setting->value, err);
    case PODS:
        return cli_pods_set(&options->agent.pods, key, setting->value, err);
    case SINKS:
        return cli_sinks_set(&options->agent, key, setting->value, err);
    case EVENTS:
        return cli_events_argp.parser(key, setting->value, &events) ? kt_fail_memory(err) : 0;
    default:
        return key == CONFIG && setting->line ? kt_fail_usage(err, "one file cannot name another")
                                              : set_own(options, key, setting->value, err);
    }
}

static int apply(struct options *options, const struct cli_setting *setting, struct kt_error *err)
{
    const struct argp_option *option = setting->option;

    if (!set_option(options, setting, err))
        return 0;
    return setting->line
               ? kt_fail_within(err, "%s:%u: %s", options->config, setting->line, option->name)
               : kt_fail_within(err, "--%s", option->name);
}

static bool names_target(const struct cli_setting *setting)
{
    return setting->group == TARGET && setting->option->key != 'd';
}

/* Labels merge by key. Any target on the command line replaces the file's. */
static bool is_overridden(const struct cli_settings *settings, const struct cli_setting *setting)
{
    KT_VEC_EACH (given, &settings->given)
        if ((given->option == setting->option && given->option->key != LABEL) ||
            (names_target(given) && names_target(setting)))
            return true;
    return false;
}

static int read_options(struct options *options, int argc, char **argv, struct kt_error *err)
{
    struct cli_settings *settings = &options->settings;

    cli_sinks_list_options();
    cli_settings_parse(settings, "[-- COMMAND...]", doc, argc, argv);
    options->target.command = settings->command;
    KT_VEC_EACH (setting, &settings->given)
        if (setting->group == OWN && setting->option->key == CONFIG)
            options->config = setting->value;
    if (options->config && cli_settings_load(settings, options->config, err))
        return -1;
    KT_VEC_EACH (setting, &settings->from_file)
        if (!is_overridden(settings, setting) && apply(options, setting, err))
            return -1;
    KT_VEC_EACH (setting, &settings->given)
        if (apply(options, setting, err))
            return -1;
    return 0;
}

/* They follow the exact events. One that has a price is exact all the same. */
static int add_estimates(struct options *options, struct kt_error *err)
{
    struct kt_event_list *list = &options->counted.list;
    const size_t exact = list->events.count;

    if (!exact && !options->estimates.count && !kt_vec_push(&options->estimates, DEFAULT_COUNTS))
        return kt_fail_memory(err);
    KT_VEC_EACH (text, &options->estimates)
        if (kt_event_list_parse(list, options->counted.catalog, *text, err))
            return -1;
    for (size_t i = exact; i < KT_MIN(list->events.count, KT_USAGE_MAX_EVENTS); i++) {
        options->estimated[i] = !kt_prices_find_event(&options->prices, list->events.items[i].name);
        options->agent.estimated = options->estimated;
    }
    return list->events.count > exact ? kt_event_list_check(list, err) : 0;
}

static int resolve_counted(struct options *options, struct kt_error *err)
{
    struct cli_events *counted = &options->counted;

    KT_VEC_EACH (path, &options->sampled.tables)
        if (!kt_vec_push(&counted->tables, *path))
            return kt_fail_memory(err);
    KT_VEC_EACH (spec, &options->sampled.specs)
        if (!kt_vec_push(&counted->specs, *spec))
            return kt_fail_memory(err);
    KT_VEC_EACH (text, &options->counts)
        if (!kt_vec_push(&counted->specs, (struct cli_event_spec){.text = *text}))
            return kt_fail_memory(err);
    if (cli_events_resolve(counted, NULL, err) || add_estimates(options, err) ||
        kt_prices_add_events(&options->prices, &counted->list, counted->catalog, err))
        return -1;
    KT_VEC_EACH (event, &counted->list.events)
        if (event->kind == KT_EVENT_UNCORE || event->kind == KT_EVENT_DURATION_TIME)
            return kt_fail_usage(err, "'%s' cannot be counted for each cgroup; use 'ktally stat'",
                                 event->name);
    return 0;
}

/* cpu-clock comes first, unless -e names a clock itself. */
static int resolve_sampled(struct options *options, struct kt_error *err)
{
    struct cli_events *sampled = &options->sampled;
    const struct cli_event_spec clock = {.text = "cpu-clock"};
    bool has_clock = false;

    KT_VEC_EACH (spec, &sampled->specs)
        has_clock |= strstr(spec->text, "-clock") || strcasestr(spec->text, "_clock");
    if (!has_clock) {
        if (!kt_vec_push(&sampled->specs, clock))
            return kt_fail_memory(err);
        memmove(sampled->specs.items + 1, sampled->specs.items,
                (sampled->specs.count - 1) * sizeof(clock));
        sampled->specs.items[0] = clock;
    }
    return cli_events_resolve(sampled, NULL, err);
}

static int prepare(struct options *options, struct kt_error *err)
{
    struct kt_agent_options *agent = &options->agent;

    if (options->least_privilege && kt_kernel_shed_admin(err))
        return -1;
    if (!agent->identity.host) {
        uname(&options->machine);
        kt_clean_text(options->machine.nodename);
        agent->identity.host = options->machine.nodename;
    }
    cli_supervisor_find(&options->supervisor);
    /* Each tick gives a sign of life, and two of them may be late. */
    agent->longest_tick_ns = options->supervisor.watchdog_ns / 3;
    agent->sampler.events = &options->sampled.list;
    agent->tariff = (struct kt_tariff){.prices = &options->prices,
                                       .events = &options->counted.list,
                                       .whole_machine = options->target.machine,
                                       .memory_bytes = kt_machine_memory_bytes()};
    if (resolve_counted(options, err) || resolve_sampled(options, err))
        return -1;
    return kt_tariff_check(&agent->tariff, err);
}

static bool is_signalled(void *run)
{
    return cli_run_is_signalled(run);
}

static int measure(struct kt_agent *agent, const struct cli_supervisor *supervisor,
                   struct cli_run *run, struct kt_error *err)
{
    enum cli_wake wake;

    if (cli_run_start(run, err))
        return -1;
    cli_supervisor_tell(supervisor, "READY=1");
    while ((wake = cli_run_poll(run, kt_agent_tick_ns(agent), kt_agent_alarm(agent))) !=
           CLI_WAKE_OVER) {
        if (wake == CLI_WAKE_TICK ? kt_agent_tick(agent, err) : kt_agent_wake(agent, err))
            return -1;
        if (wake == CLI_WAKE_TICK && supervisor->watchdog_ns && !kt_agent_is_stuck(agent))
            cli_supervisor_tell(supervisor, "WATCHDOG=1");
    }
    cli_supervisor_tell(supervisor, "STOPPING=1");
    return kt_agent_finish(agent, is_signalled, run, err);
}

static int open_agent(const struct kt_agent_options *options, const struct cli_run *run,
                      struct kt_agent **agent, struct kt_error *err)
{
    /* A closed socket or a limit on file size must be an error to handle, not the end. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return kt_agent_open(cli_run_scope(run), options, agent, err);
}

int cli_agent(int argc, char **argv)
{
    KT_CLEANUP(options_free)
    struct options options = {
        .settings.groups = groups,
        .agent = {.interval_ns = SECONDS(10),
                  .max_memory = 256 << 20,
                  .max_overhead = 0.25,
                  .sampler = {.frequency = 19, .no_inline = true},
                  .store = {.max_bytes = 1 << 30,
                            .max_age_ns = SECONDS(7 * 86400),
                            .keep_usage_ns = SECONDS(400 * 86400),
                            .notices = cli_notices},
                  .batch = 6,
                  .listen = "127.0.0.1:9469",
                  .max_cgroups = 1000,
                  .linger_ns = SECONDS(300),
                  .notices = cli_notices},
    };
    struct cli_run *run = NULL;
    struct kt_agent *agent = NULL;
    struct kt_error err;

    const bool failed = read_options(&options, argc, argv, &err) || prepare(&options, &err) ||
                        cli_run_open(&options.target, &run, &err) ||
                        open_agent(&options.agent, run, &agent, &err) ||
                        measure(agent, &options.supervisor, run, &err);
    const int failure = failed ? cli_fail(&err) : 0;
    const bool closed = kt_agent_close(agent);
    const int status = cli_run_close(run);
    /* A stuck thread may yet wake, and would find its options freed. */
    if (!closed)
        _exit(failed ? failure : status);
    return failed ? failure : status;
}
