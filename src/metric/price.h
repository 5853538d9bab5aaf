/* What things cost: prices from options or from an INI price sheet, all in one currency. */
#ifndef KT_METRIC_PRICE_H
#define KT_METRIC_PRICE_H

#include "base/error.h"
#include "base/vec.h"

struct kt_price {
    bool given;
    double amount; /* 0 unless given */
};

struct kt_event_price {
    char *event;
    double amount; /* of one count, or of one of the event's unit where it has one */
};

/* Owns its strings. A zeroed one has no prices. */
struct kt_prices {
    struct kt_price cpu_hour, gib_hour, host_hour;
    KT_VEC(struct kt_event_price) events;
    char currency[16]; /* only a label; may be empty */
};

/* A finite number that is not negative. */
int kt_price_parse(const char *text, double *amount, struct kt_error *err);

/*
 * Sets or replaces one price by its option's name: cpu-hour, gib-hour, host-hour, currency, or
 * event-price, whose value is EVENT=PRICE or EVENT=PRICE/COUNT.
 */
int kt_prices_set(struct kt_prices *prices, const char *name, const char *value,
                  struct kt_error *err);

/* Fills in, from a price sheet, the prices that are not set yet. An error names the line. */
int kt_prices_load(struct kt_prices *prices, const char *path, struct kt_error *err);

/* NULL if the event has no price. */
struct kt_event_price *kt_prices_find_event(const struct kt_prices *prices, const char *event);

bool kt_prices_given(const struct kt_prices *prices);
void kt_prices_free(struct kt_prices *prices);

#endif
