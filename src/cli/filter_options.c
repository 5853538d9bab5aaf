#include "cli/filter_options.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "cli/cli.h"
#include "host/cgroup.h"

enum {
    OPTION_WHERE = 0x680,
    OPTION_SINCE,
    OPTION_UNTIL
};

void cli_filter_add_label(struct cli_filter *options, struct kt_label label)
{
    if (!kt_vec_push(&options->labels, label))
        cli_usage_error("out of memory");
    options->filter.where = options->labels.items;
    options->filter.where_count = options->labels.count;
}

/* The samples may be another machine's, so its usual mounts are tried rather than this one's. */
static char *path_from_root(char *path)
{
    static const char *const mounts[] = {"/sys/fs/cgroup/unified", "/sys/fs/cgroup"};

    for (size_t i = 0; i < KT_COUNT_OF(mounts); i++)
        if (kt_cgroup_path_below(path, mounts[i]))
            path += strlen(mounts[i]);
    path += strspn(path, "/");
    while (kt_ends_with(path, "/"))
        path[strlen(path) - 1] = '\0';
    return path;
}

void cli_filter_add_where(struct cli_filter *options, const char *option, char *text)
{
    char *value = strchr(text, '=');

    if (!value || value == text)
        cli_usage_error("%s: '%s' is not KEY=VALUE, such as comm=nginx", option, text);

    const bool excludes = value[-1] == '!' && value - 1 > text;
    if (excludes && !options->can_exclude)
        cli_usage_error("%s: this command takes only KEY=VALUE, not '%s'", option, text);
    value[-excludes] = '\0';
    value++;
    kt_clean_text(value);
    if (!strcmp(text, "cgroup"))
        value = path_from_root(value);
    if (!excludes)
        cli_filter_add_label(options, (struct kt_label){text, value});
    else if (!kt_vec_push(&options->excluded, (struct kt_label){text, value}))
        cli_usage_error("out of memory");
}

/* A date, then perhaps a time of day and a zone; without a zone it is local. -1 if it is not. */
static time_t parse_date(const char *text)
{
    struct tm date = {.tm_isdst = -1}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &date);

    if (rest && (*rest == 'T' || *rest == ' '))
        rest = strptime(rest + 1, "%H:%M", &date);
    if (rest && *rest == ':')
        rest = strptime(rest + 1, "%S", &date);
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, KT_DIGITS);

    const bool local = rest && !*rest;
    const int day = date.tm_mday;
    if (rest && !local)
        rest = strptime(rest, " %z", &zone);
    if (!rest || *rest)
        return -1;
    const time_t seconds = local ? mktime(&date) : timegm(&date) - zone.tm_gmtoff;
    return date.tm_mday == day ? seconds : -1;
}

uint64_t cli_parse_time(const char *option, const char *text)
{
    const uint64_t now = kt_clock_ns(CLOCK_REALTIME), latest = INT64_MAX / KT_NS_PER_SECOND;
    const time_t date = parse_date(text);
    struct kt_error ignored;
    uint64_t number;

    if (!strcmp(text, "now"))
        return now;
    if (date >= 0 && (uint64_t)date <= latest)
        return KT_MAX((uint64_t)date * KT_NS_PER_SECOND, 1);
    /* Nobody means a billion seconds ago, so such a number is a Unix time even without its '@'. */
    if (!kt_parse_u64(text + (*text == '@'), *text == '@' ? 0 : 1000000000, latest, &number,
                      &ignored))
        return KT_MAX(number * KT_NS_PER_SECOND, 1);
    if (kt_parse_duration(text, KT_NS_PER_SECOND, &number, &ignored))
        cli_usage_error("%s: '%s' is not a time; write one like 10m (ago), 2025-03-01, "
                        "'2025-03-01 14:30', 2025-03-01T14:30:00Z or @1740839400",
                        option, text);
    return number < now ? now - number : 1;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct cli_filter *options = state->input;

    switch (key) {
    case OPTION_WHERE:
        cli_filter_add_where(options, "--where", text);
        return 0;
    case OPTION_SINCE:
        options->filter.since_unix_ns = cli_parse_time("--since", text);
        return 0;
    case OPTION_UNTIL:
        options->filter.until_unix_ns = cli_parse_time("--until", text);
        return 0;
    case ARGP_KEY_END:
        if (options->filter.until_unix_ns &&
            options->filter.since_unix_ns >= options->filter.until_unix_ns)
            cli_usage_error("--since is not before --until");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option filter_options[] = {
    {"where", OPTION_WHERE, "KEY=VALUE", 0,
     "Keep only what has this label; a cgroup includes those below it. Repeatable", 0},
    {"since", OPTION_SINCE, "TIME", 0, "Start at this date, or this long ago, such as 10m", 0},
    {"until", OPTION_UNTIL, "TIME", 0, "End at this date, or this long ago", 0},
    {0},
};

const struct argp cli_filter_argp = {.options = filter_options, .parser = parse_option};

void cli_filter_free(struct cli_filter *options)
{
    kt_vec_free(&options->labels);
    kt_vec_free(&options->excluded);
}
