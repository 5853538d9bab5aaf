/* The fields that all layouts share, as any locale writes them. */
#include "format/stat/record.h"

#include <ctype.h>
#include <math.h>

#include "base/number.h"
#include "base/text.h"

#define MAX_NUMBER 64

const char *kt_stat_keep(struct kt_stat_reader *reader, const char *text, size_t length)
{
    uint32_t id;

    if (kt_intern_add(&reader->strings, text, length, &id) >= 0)
        return kt_intern_bytes(&reader->strings, id);
    reader->out_of_memory = true;
    return "";
}

bool kt_stat_is_stamp(const char *text)
{
    const size_t whole = strspn(text, KT_DIGITS);

    return !strcmp(text, "summary") ||
           (whole && whole < 12 && text[whole] && strchr(".,", text[whole]) &&
            strlen(text + whole + 1) == 9 && kt_is_digits(text + whole + 1));
}

bool kt_stat_begins_count(const char *text)
{
    return isdigit((unsigned char)text[*text == '-']) || !strncasecmp(text, "<not", 4);
}

bool kt_stat_is_thread(const char *text)
{
    const char *dash = strrchr(text, '-');

    return dash && dash != text && kt_is_digits(dash + 1);
}

const char *kt_stat_place_kind(const char *text)
{
    static const struct {
        const char *shape, *kind;
    } places[] = {
        {"CPU#", "cpu"},   {"S#", "socket"},          {"S#-D#", "die"},
        {"S#-C#", "core"}, {"S#-D#-C#", "core"},      {"S#-D#-L#-ID#", "cache"},
        {"N#", "node"},    {"S#-D#-CLS#", "cluster"},
    };

    for (size_t i = 0; i < KT_COUNT_OF(places); i++) {
        const char *shape = places[i].shape, *at = text;
        for (; *shape && (*shape == '#' ? isdigit((unsigned char)*at) : *shape == *at); shape++)
            at += *shape == '#' ? strspn(at, KT_DIGITS) : 1;
        if (!*shape && !*at)
            return places[i].kind;
    }
    return NULL;
}

double kt_stat_decimal(const char *text)
{
    char copy[MAX_NUMBER], *end;

    if (!isdigit((unsigned char)*text) || text[strspn(text, KT_DIGITS ".,eE+-")] ||
        snprintf(copy, sizeof(copy), "%s", text) >= (int)sizeof(copy))
        return NAN;
    if ((end = strchr(copy, ',')))
        *end = '.';

    const double value = kt_strtod(copy, &end);
    return *end || isinf(value) ? NAN : value;
}

/* The length of the mark between groups of digits that `text` begins with, or 0. */
static size_t group_mark(const char *text)
{
    static const char *const marks[] = {",", ".", "'", " ", "\u00a0", "\u2009", "\u202f", "\u2019"};

    for (size_t i = 0; i < KT_COUNT_OF(marks); i++)
        if (kt_starts_with(text, marks[i]))
            return strlen(marks[i]);
    return 0;
}

/* perf never prints three decimals, so a mark before exactly three digits parts thousands. */
double kt_stat_grouped(const char *text)
{
    char plain[MAX_NUMBER];
    size_t used = strspn(text, KT_DIGITS);
    const char *first = text + used, *at = first;
    const size_t mark = group_mark(first);

    if (!used || used > 3 || *text == '0' || strlen(text) >= sizeof(plain))
        return kt_stat_decimal(text);
    memcpy(plain, text, used);
    while (mark && !strncmp(at, first, mark)) {
        const size_t digits = strspn(at + mark, KT_DIGITS);
        /* Indian locales have groups of two before the last. */
        if (digits != 3 && !(digits == 2 && !strncmp(at + mark + digits, first, mark)))
            break;
        memcpy(plain + used, at + mark, digits);
        used += digits;
        at += mark + digits;
    }
    if (at != first && *at == *first)
        return NAN;
    snprintf(plain + used, sizeof(plain) - used, "%s", at);
    return kt_stat_decimal(plain);
}

/* A scaled value always has decimals, so one mark before three digits could be either kind. */
static bool is_ambiguous(const char *text, const char *unit)
{
    const size_t whole = strspn(text, KT_DIGITS);

    return whole <= 3 && *text != '0' && text[whole] && strchr(".,", text[whole]) &&
           strlen(text + whole + 1) == 3 &&
           (!strcmp(unit, "msec") || !strcmp(unit, "Joules") || !strcmp(unit, "MiB"));
}

int kt_stat_set_count(struct kt_stat_reader *reader, struct kt_stat_record *record,
                      const char *text)
{
    record->cell.present = true;
    record->count = NAN;
    if (!strcasecmp(text, "<not supported>") || !strcasecmp(text, "<not counted>")) {
        record->cell.state =
            tolower(text[5]) == 's' ? KT_COUNT_NOT_SUPPORTED : KT_COUNT_NOT_COUNTED;
        return 0;
    }
    if (is_ambiguous(text, record->unit))
        return kt_fail(reader->err,
                       "'%s %s' may have decimals or thousands; write it with two "
                       "decimals, as perf does",
                       text, record->unit);
    record->cell.state = KT_COUNT_COUNTED;
    record->count = kt_stat_grouped(text);
    if (!(record->count < 1e30))
        return kt_fail(reader->err, "'%.40s' is not a count", text);
    return 0;
}
