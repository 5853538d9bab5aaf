#include "base/number.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <strings.h>

#include "base/util.h"

struct unit {
    const char *name;
    uint64_t factor;
};

double kt_strtod(const char *text, char **end)
{
    /* For "C", glibc hands out a static object: this neither allocates nor fails. */
    return strtod_l(text, end, newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

int kt_parse_u64(const char *text, uint64_t min, uint64_t max, uint64_t *value,
                 struct kt_error *err)
{
    char *end;

    errno = 0;
    *value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
    if (!isdigit((unsigned char)*text) || *end || errno || *value < min || *value > max)
        return kt_fail_usage(err, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text,
                             min, max);
    return 0;
}

static bool parse_quantity(const char *text, const struct unit *units, size_t unit_count,
                           uint64_t *value)
{
    char *end;
    const double number = kt_strtod(text, &end);

    if (!isdigit((unsigned char)*text) && *text != '.')
        return false;
    end += *end == ' ';
    for (size_t i = 0; i < unit_count; i++) {
        const double total = number * (double)units[i].factor + 0.5;
        if (!strcasecmp(end, units[i].name) && total >= 1 && total < 0x1p62) {
            *value = (uint64_t)total;
            return true;
        }
    }
    return false;
}

int kt_parse_duration(const char *text, uint64_t bare_ns, uint64_t *ns, struct kt_error *err)
{
    const struct unit units[] = {
        {"", bare_ns},
        {"us", 1000},
        {"ms", KT_NS_PER_MS},
        {"s", KT_NS_PER_SECOND},
        {"m", 60 * KT_NS_PER_SECOND},
        {"h", 3600 * KT_NS_PER_SECOND},
        {"d", 86400 * KT_NS_PER_SECOND},
    };

    if (!parse_quantity(text, units, KT_COUNT_OF(units), ns))
        return kt_fail_usage(err, "'%s' is not a duration; write one like 500ms, 10s, 5m or 1h",
                             text);
    return 0;
}

int kt_parse_size(const char *text, uint64_t *bytes, struct kt_error *err)
{
    static const struct unit units[] = {
        {"", 1},
        {"B", 1},
        {"K", 1ULL << 10},
        {"KB", 1ULL << 10},
        {"KiB", 1ULL << 10},
        {"M", 1ULL << 20},
        {"MB", 1ULL << 20},
        {"MiB", 1ULL << 20},
        {"G", 1ULL << 30},
        {"GB", 1ULL << 30},
        {"GiB", 1ULL << 30},
    };

    if (!parse_quantity(text, units, KT_COUNT_OF(units), bytes))
        return kt_fail_usage(err, "'%s' is not a size; write one like 512K, 64M or 2G", text);
    return 0;
}
