/* ktally serve: the explorer, for a browser. */
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/number.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/prices.h"
#include "cli/report_sources.h"
#include "fleet/explorer/explorer.h"

#define LEAST_BYTES (64 << 20)

enum {
    OPTION_CLICKHOUSE = 0x100,
    OPTION_LISTEN,
    OPTION_TOKEN_FILE,
    OPTION_ALLOW_HOST,
    OPTION_MAX_MEMORY,
    OPTION_TIMEOUT,
};

struct options {
    struct kt_explorer_options explorer;
    struct kt_prices prices;
    KT_VEC(const char *) stores;
    KT_VEC(const char *) hosts;
};

static const struct argp_option option_list[] = {
    {"clickhouse", OPTION_CLICKHOUSE, "URL", 0, "Show a fleet, from this server", 0},
    {"listen", OPTION_LISTEN, "ADDR:PORT", 0, "Serve here (default: 127.0.0.1:9470)", 0},
    {"token-file", OPTION_TOKEN_FILE, "FILE", 0,
     "Take the token from FILE, rather than make and print a new one", 0},
    {"allow-host", OPTION_ALLOW_HOST, "NAME", 0,
     "Answer requests for this host name too, as behind a proxy. Repeatable", 0},
    {"max-memory", OPTION_MAX_MEMORY, "SIZE", 0,
     "For each query. A quarter of it may hold profiles that were read (default: 2G)", 0},
    {"timeout", OPTION_TIMEOUT, "DURATION", 0, "End a query after this long (default: 5m)", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct options *options = state->input;
    struct kt_explorer_options *explorer = &options->explorer;
    struct kt_error err;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->prices;
        return 0;
    case ARGP_KEY_ARG:
        if (cli_report_is_url(text))
            cli_usage_error("a store is a folder; give a server's URL to --clickhouse");
        return kt_vec_push(&options->stores, text) ? 0 : ENOMEM;
    case OPTION_CLICKHOUSE:
        explorer->clickhouse = text;
        return 0;
    case OPTION_LISTEN:
        explorer->listen = text;
        return 0;
    case OPTION_TOKEN_FILE:
        explorer->token_file = text;
        return 0;
    case OPTION_ALLOW_HOST:
        if (!*text || strpbrk(text, ":/"))
            cli_usage_error("--allow-host: give a name alone, such as ktally.example.org");
        return kt_vec_push(&options->hosts, text) ? 0 : ENOMEM;
    case OPTION_MAX_MEMORY:
        cli_check_option(kt_parse_size(text, &explorer->max_bytes, &err), "--max-memory", &err);
        if (explorer->max_bytes < LEAST_BYTES)
            cli_usage_error("--max-memory: give at least %dM", LEAST_BYTES >> 20);
        return 0;
    case OPTION_TIMEOUT:
        cli_check_option(kt_parse_duration(text, KT_NS_PER_SECOND, &explorer->timeout_ns, &err),
                         "--timeout", &err);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options = option_list,
    .parser = parse_option,
    .args_doc = "STORE...\n--clickhouse URL",
    .doc = "Explore what agents have recorded, in a browser: cost and usage over time, and flame "
           "graphs with a price on each function. It only reads, and prints the address to open."
           "\vExamples:\n"
           "  ktally serve /var/lib/ktally\n"
           "  ktally serve canary-store/ stable-store/ --cpu-hour 0.04\n"
           "  ktally serve --clickhouse http://127.0.0.1:8123 --token-file token",
    .children =
        (const struct argp_child[]){
            {&cli_prices_argp, 0, "To price the usage anew, by CPU and memory:", 1}, {0}},
};

/* A store that is named twice would be billed twice. */
static void check_stores_differ(const struct options *options)
{
    for (size_t i = 0; i < options->stores.count; i++) {
        KT_AUTO_FREE char *path = realpath(options->stores.items[i], NULL);
        for (size_t j = 0; path && j < i; j++) {
            KT_AUTO_FREE char *earlier = realpath(options->stores.items[j], NULL);
            if (earlier && !strcmp(path, earlier))
                cli_usage_error("the store '%s' is given twice", options->stores.items[i]);
        }
    }
}

static void check_usage(const struct options *options)
{
    if (!options->stores.count == !options->explorer.clickhouse)
        cli_usage_error("give either an agent's store, such as /var/lib/ktally, or --clickhouse");
    cli_prices_check_anew(&options->prices);
    check_stores_differ(options);
}

/* Under sudo it keeps only the right to read, which another user's store needs. */
static int shed_privileges(struct kt_error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {{0}};

    if (!syscall(SYS_capget, &header, held)) {
        const uint32_t kept = held[0].effective & CAP_TO_MASK(CAP_DAC_READ_SEARCH);
        const struct __user_cap_data_struct least[_LINUX_CAPABILITY_U32S_3] = {
            {.effective = kept, .permitted = kept}};
        if (!syscall(SYS_capset, &header, least) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
            return 0;
    }
    return kt_fail_errno(err, errno, "cannot give up privileges");
}

/* There is nothing to save, and the queries' processes end with this one. */
static void quit(int signal_number)
{
    (void)signal_number;
    _exit(0);
}

static int serve(const struct kt_explorer_options *options, struct kt_error *err)
{
    struct kt_explorer *explorer;

    if (shed_privileges(err) || kt_explorer_open(options, &explorer, err))
        return -1;
    signal(SIGINT, quit);
    signal(SIGTERM, quit);
    if (!kt_explorer_is_local(explorer))
        cli_say("other machines can reach this address, and the token and the data travel "
                "unencrypted; put a TLS proxy or an SSH tunnel in front");
    /* A token that lasts must not end up in a service's log. */
    printf("http://%s/%s%s\n", kt_explorer_address(explorer), options->token_file ? "" : "?token=",
           options->token_file ? "" : kt_explorer_token(explorer));
    if (!cli_flush(err)) {
        cli_say("open that address in a browser; Ctrl-C stops serving");
        kt_explorer_run(explorer, err);
    }
    kt_explorer_free(explorer);
    return -1;
}

int cli_serve(int argc, char **argv)
{
    struct options options = {.explorer = {.listen = "127.0.0.1:9470",
                                           .max_bytes = (uint64_t)2 << 30,
                                           .timeout_ns = 300 * KT_NS_PER_SECOND}};
    struct kt_explorer_options *explorer = &options.explorer;
    struct kt_error err;

    cli_parse(&parser, argc, argv, &options);
    check_usage(&options);
    explorer->stores = options.stores.items;
    explorer->store_count = options.stores.count;
    explorer->hosts = options.hosts.items;
    explorer->host_count = options.hosts.count;
    explorer->prices = &options.prices;
    serve(explorer, &err);
    kt_vec_free(&options.stores);
    kt_vec_free(&options.hosts);
    kt_prices_free(&options.prices);
    return cli_fail(&err);
}
