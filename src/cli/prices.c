#include "cli/prices.h"

#include <stdio.h>

#include "cli/cli.h"

enum {
    CPU_HOUR = 0x500,
    GIB_HOUR,
    HOST_HOUR,
    EVENT_PRICE,
    SHEET
};

static const struct argp_option options[] = {
    {"cpu-hour", CPU_HOUR, "PRICE", 0, "The price of one CPU for an hour", 0},
    {"gib-hour", GIB_HOUR, "PRICE", 0, "The price of one GiB of memory for an hour", 0},
    {"host-hour", HOST_HOUR, "PRICE", 0,
     "The machine's price for an hour, split between cgroups and an idle row", 0},
    {"event-price", EVENT_PRICE, "EVENT=PRICE[/N]", 0,
     "Count EVENT, and charge PRICE for each one or for each N; repeatable", 0},
    {"prices", SHEET, "FILE", 0, "Take the prices that no option gives from an INI sheet", 0},
    {0},
};

int cli_prices_set(struct kt_prices *prices, int key, const char *value, struct kt_error *err)
{
    return key == SHEET ? kt_prices_load(prices, value, err)
                        : kt_prices_set(prices, options[key - CPU_HOUR].name, value, err);
}

void cli_prices_check_anew(const struct kt_prices *prices)
{
    if (prices->host_hour.given || prices->events.count)
        cli_usage_error("recorded usage can be priced anew only by cpu-hour and gib-hour; give "
                        "the other prices to the agents");
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct kt_error err;
    char option[32];

    if (key < CPU_HOUR || key > SHEET)
        return ARGP_ERR_UNKNOWN;
    snprintf(option, sizeof(option), "--%s", options[key - CPU_HOUR].name);
    cli_check_option(cli_prices_set(state->input, key, value, &err), option, &err);
    return 0;
}

const struct argp cli_prices_argp = {.options = options, .parser = parse_option};
