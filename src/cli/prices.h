/* The price options that cost, top and agent share. */
#ifndef KT_CLI_PRICES_H
#define KT_CLI_PRICES_H

#include <argp.h>

/*
 * Fills a zeroed struct kt_prices from --cpu-hour, --gib-hour, --host-hour, --event-price and
 * --prices. An option wins over the sheet, whatever their order.
 */
extern const struct argp cli_prices_argp;

#endif
