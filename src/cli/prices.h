/* The price options that cost, top, serve and agent share. */
#ifndef KT_CLI_PRICES_H
#define KT_CLI_PRICES_H

#include <argp.h>

#include "metric/price.h"

/*
 * Fills a zeroed struct kt_prices from --cpu-hour, --gib-hour, --host-hour, --event-price and
 * --prices. An option wins over the sheet, whatever their order.
 */
extern const struct argp cli_prices_argp;

/* Applies the option with this key, and leaves a failure to the caller. */
int cli_prices_set(struct kt_prices *prices, int key, const char *value, struct kt_error *err);

/* Exits with a usage error if one of the prices cannot apply to usage that is already recorded. */
void cli_prices_check_anew(const struct kt_prices *prices);

#endif
