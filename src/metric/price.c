#include "metric/price.h"

#include <stddef.h>
#include <strings.h>

#include "base/inifile.h"
#include "base/number.h"
#include "base/text.h"
#include "base/util.h"

#define MAX_EVENT_PRICES 256
#define MAX_PRICE 1e15

static const struct hourly {
    const char *name;
    size_t offset;
} hourly_prices[] = {
    {"cpu-hour", offsetof(struct kt_prices, cpu_hour)},
    {"gib-hour", offsetof(struct kt_prices, gib_hour)},
    {"host-hour", offsetof(struct kt_prices, host_hour)},
};

static struct kt_price *hourly_price(struct kt_prices *prices, size_t index)
{
    return (struct kt_price *)((char *)prices + hourly_prices[index].offset);
}

int kt_price_parse(const char *text, double *amount, struct kt_error *err)
{
    char *end;

    *amount = kt_strtod(text, &end);
    if (strchr(text, ','))
        return kt_fail_usage(err, "'%s' has a comma; write prices like 0.04 or 1200", text);
    if (end == text || *end || text[strspn(text, "0123456789.eE+- ")])
        return kt_fail_usage(err, "'%s' is not a price; write a plain number such as 0.04", text);
    if (strchr(text, '-') == text + strspn(text, " "))
        return kt_fail_usage(err, "'%s' is negative; a price must be 0 or more", text);
    if (*amount > MAX_PRICE)
        return kt_fail_usage(err, "'%s' is above the highest price, %g", text, MAX_PRICE);
    return 0;
}

struct kt_event_price *kt_prices_find_event(const struct kt_prices *prices, const char *event)
{
    KT_VEC_EACH (price, &prices->events) {
        if (!strcmp(price->event, event))
            return price;
    }
    return NULL;
}

static int put_event(struct kt_prices *prices, const char *event, double amount,
                     struct kt_error *err)
{
    struct kt_event_price *known = kt_prices_find_event(prices, event);

    if (known) {
        known->amount = amount;
        return 0;
    }
    if (prices->events.count == MAX_EVENT_PRICES)
        return kt_fail_usage(err, "at most %d events can have a price", MAX_EVENT_PRICES);
    KT_AUTO_FREE char *name = strdup(event);
    if (!name || !kt_vec_reserve(&prices->events, prices->events.count + 1))
        return kt_fail_memory(err);
    prices->events.items[prices->events.count++] = (struct kt_event_price){KT_TAKE(name), amount};
    return 0;
}

/* An event's name may hold '=' itself, so the price follows the last one. */
static int set_event(struct kt_prices *prices, const char *text, struct kt_error *err)
{
    KT_AUTO_FREE char *copy = strdup(text);
    double amount, count = 1;

    if (!copy)
        return kt_fail_memory(err);
    char *price = strrchr(copy, '=');
    if (!price || price == copy)
        return kt_fail_usage(err, "'%s' is not EVENT=PRICE or EVENT=PRICE/COUNT", text);
    *price++ = '\0';
    price = kt_ini_unquote(kt_trim(price));

    char *per = strchr(price, '/');
    if (per) {
        *per++ = '\0';
        per = kt_trim(per);
        if (kt_price_parse(per, &count, err) || count < 1)
            return kt_fail_usage(err, "'%s' is not a count; write one like 1000 or 1e9", per);
    }
    if (kt_price_parse(kt_trim(price), &amount, err))
        return -1;
    return put_event(prices, kt_trim(copy), amount / count, err);
}

static int set_currency(struct kt_prices *prices, const char *text, struct kt_error *err)
{
    if (!*text || strlen(text) >= sizeof(prices->currency))
        return kt_fail_usage(err, "'%s' is not a currency; write a code such as USD", text);
    snprintf(prices->currency, sizeof(prices->currency), "%s", text);
    kt_clean_text(prices->currency);
    return 0;
}

int kt_prices_set(struct kt_prices *prices, const char *name, const char *value,
                  struct kt_error *err)
{
    if (!strcmp(name, "event-price"))
        return set_event(prices, value, err);
    if (!strcmp(name, "currency"))
        return set_currency(prices, value, err);
    for (size_t i = 0; i < KT_COUNT_OF(hourly_prices); i++) {
        double amount;
        if (strcmp(name, hourly_prices[i].name) != 0)
            continue;
        if (kt_price_parse(value, &amount, err))
            return -1;
        *hourly_price(prices, i) = (struct kt_price){true, amount};
        return 0;
    }
    return kt_fail_usage(err,
                         "unknown price '%s'; use cpu-hour, gib-hour, host-hour or currency, and "
                         "put events under [events]",
                         name);
}

static size_t count_prices(const struct kt_prices *prices)
{
    return prices->events.count + prices->cpu_hour.given + prices->gib_hour.given +
           prices->host_hour.given;
}

bool kt_prices_given(const struct kt_prices *prices)
{
    return count_prices(prices) > 0;
}

void kt_prices_free(struct kt_prices *prices)
{
    KT_VEC_EACH (price, &prices->events)
        free(price->event);
    kt_vec_free(&prices->events);
    *prices = (struct kt_prices){0};
}

static int set_entry(void *context, const struct kt_ini_entry *entry, struct kt_error *err)
{
    struct kt_prices *prices = context;
    const bool is_event = !strcasecmp(entry->section, "events");
    const size_t before = count_prices(prices) + !!*prices->currency;

    if (!is_event && *entry->section && strcasecmp(entry->section, "prices") != 0)
        return kt_fail_usage(err, "unknown section [%s]; use [prices] or [events]", entry->section);
    if (is_event ? set_event(prices, entry->line, err)
                 : kt_prices_set(prices, entry->name, entry->value, err))
        return -1;
    if (count_prices(prices) + !!*prices->currency == before)
        return kt_fail_usage(err, "'%s' is set twice; keep one", entry->key);
    return 0;
}

static int fill_in(struct kt_prices *prices, struct kt_prices *from, struct kt_error *err)
{
    for (size_t i = 0; i < KT_COUNT_OF(hourly_prices); i++) {
        if (!hourly_price(prices, i)->given)
            *hourly_price(prices, i) = *hourly_price(from, i);
    }
    if (!*prices->currency)
        memcpy(prices->currency, from->currency, sizeof(prices->currency));
    KT_VEC_EACH (price, &from->events) {
        if (!kt_prices_find_event(prices, price->event) &&
            put_event(prices, price->event, price->amount, err))
            return -1;
    }
    return 0;
}

int kt_prices_load(struct kt_prices *prices, const char *path, struct kt_error *err)
{
    KT_CLEANUP(kt_prices_free) struct kt_prices sheet = {0};

    if (kt_ini_read(path, set_entry, &sheet, err))
        return -1;
    if (!kt_prices_given(&sheet))
        return kt_fail_usage(err, "'%s' holds no price; add a line such as cpu-hour = 0.04", path);
    return fill_in(prices, &sheet, err);
}
