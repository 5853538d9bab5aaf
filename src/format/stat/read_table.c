/* A line of perf stat's table: [TIME] [PLACE [CPUS]] [THREAD] COUNT [UNIT] EVENT [CGROUP]. */
#include <ctype.h>
#include <math.h>

#include "base/text.h"
#include "format/stat/record.h"

#define MAX_WORDS 32

struct words {
    struct {
        const char *text, *start;
        size_t gap; /* blanks before it */
    } items[MAX_WORDS];
    size_t count, at;
};

static const char *word(const struct words *words, size_t ahead)
{
    return words->at + ahead < words->count ? words->items[words->at + ahead].text : "";
}

static const char *take(struct words *words)
{
    const char *text = word(words, 0);

    words->at++;
    return text;
}

/* Whether a blank at `at` lies inside a word: in "<not counted>", or in "1 234 567". */
static bool joins(const char *start, const char *at)
{
    const size_t length = (size_t)(at - start);

    if (*at != ' ')
        return false;
    if (length == 4 && !strncasecmp(start, "<not", 4))
        return true;
    return *start != '0' && strspn(start, KT_DIGITS " ") > length + 3 &&
           strspn(start, KT_DIGITS) <= 3 && strspn(at + 1, KT_DIGITS) == 3;
}

/* Stops at perf's remarks, which begin with '#' or '('. Old versions put "(msec)" there too. */
static bool split(struct kt_stat_reader *reader, const char *line, struct words *words)
{
    for (const char *at = line;;) {
        const size_t gap = strspn(at, " \t");
        const char *start = at += gap;
        if (!*at || *at == '#' || (*at == '(' && !isalpha((unsigned char)at[1])))
            return true;
        if (words->count == MAX_WORDS)
            return false;
        for (at += strcspn(at, " \t"); joins(start, at);)
            at += 1 + strcspn(at + 1, " \t");
        words->items[words->count].text = kt_stat_keep(reader, start, (size_t)(at - start));
        words->items[words->count].start = start;
        words->items[words->count++].gap = gap;
    }
}

static bool is_count(const char *text)
{
    if (!kt_stat_begins_count(text) || kt_stat_is_thread(text))
        return false;
    for (const char *at = text; *at && *text != '<'; at++)
        if (isalpha((unsigned char)*at) && tolower((unsigned char)*at) != 'e')
            return false;
    return true;
}

static void read_keys(struct kt_stat_reader *reader, struct words *words,
                      struct kt_stat_record *record)
{
    if (kt_stat_is_stamp(word(words, 0)))
        record->stamp = take(words);
    if ((record->place_kind = kt_stat_place_kind(word(words, 0)))) {
        record->place = take(words);
        if (strcmp(record->place_kind, "cpu") != 0 && kt_is_digits(word(words, 0)))
            record->cpus = (int)strtol(take(words), NULL, 10) & INT16_MAX;
    }
    for (size_t last = 0; *word(words, last) && !is_count(word(words, 0)); last++) {
        if (!(reader->has_headings || kt_stat_is_thread(word(words, last))) ||
            !is_count(word(words, last + 1)))
            continue;

        const char *start = words->items[words->at].start;
        const char *end = words->items[words->at + last].start + strlen(word(words, last));
        record->task = kt_stat_keep(reader, start, (size_t)(end - start));
        words->at += last + 1;
        return;
    }
}

/* perf puts one blank before a unit, and more before an event that has none. */
static bool is_unit(const struct words *words, bool aligned)
{
    static const char *const units[] = {"msec", "ns", "Joules", "MiB", "MB", "Bytes"};

    if (!*word(words, 1) || *word(words, 1) == '(')
        return false;
    for (size_t i = 0; i < KT_COUNT_OF(units); i++)
        if (!strcmp(word(words, 0), units[i]))
            return true;
    return aligned && words->items[words->at].gap == 1 && !strpbrk(word(words, 0), "-_.:");
}

static void read_event(struct kt_stat_reader *reader, struct words *words,
                       struct kt_stat_record *record, bool aligned)
{
    record->unit = is_unit(words, aligned) ? take(words) : "";
    record->event = word(words, 0);

    const char *start = words->items[words->at++].start;
    const char *next = word(words, 0);
    if (*next == '(' && kt_ends_with(next, ")")) {
        record->unit = kt_stat_keep(reader, next + 1, strlen(next) - 2);
        words->at++;
    } else if (kt_starts_with(next, "[uncore_") || kt_starts_with(next, "[cpu_")) {
        const char *end = words->items[words->at++].start + strlen(next);
        record->event = kt_stat_keep(reader, start, (size_t)(end - start));
    }
}

/* Under -x' ' a line looks like a table's, but goes on: [VARIANCE] RUNNING_NS PERCENT. */
static bool read_running(const struct words *words, size_t ahead, struct kt_stat_record *record)
{
    ahead += kt_ends_with(word(words, ahead), "%");

    const double percent = kt_stat_decimal(word(words, ahead + 1));
    if (!kt_is_digits(word(words, ahead)) || kt_is_digits(word(words, ahead + 1)) ||
        !(percent <= 100))
        return false;
    record->cell.running_ns = strtoull(word(words, ahead), NULL, 10);
    record->cell.running = percent / 100;
    return true;
}

/* The share ends the line, as "(62.50%)", after any variance in "( +- 1.20% )". */
static double running_share(struct kt_stat_reader *reader, const char *line)
{
    const char *open = strrchr(line, '(');

    if (!open || !kt_ends_with(line, "%)"))
        return 1;

    const double percent = kt_stat_decimal(kt_stat_keep(reader, open + 1, strlen(open) - 3));
    return percent <= 100 ? percent / 100 : 1;
}

enum kt_stat_outcome kt_stat_read_table(struct kt_stat_reader *reader, const char *line,
                                        struct kt_stat_record *record)
{
    struct words words = {0};

    if (!split(reader, line, &words))
        return KT_STAT_FOREIGN;
    read_keys(reader, &words, record);
    if (!is_count(word(&words, 0)))
        return !*word(&words, 0) || strstr(line, " # ") ? KT_STAT_DERIVED : KT_STAT_FOREIGN;

    const char *count = words.items[words.at++].text;
    if (!*word(&words, 0))
        return KT_STAT_FOREIGN;
    read_event(reader, &words, record, strstr(line, "  "));
    record->cell.running = running_share(reader, line);
    if (*word(&words, 0) && !read_running(&words, 0, record)) {
        record->cgroup = word(&words, 0);
        read_running(&words, 1, record);
    }
    return kt_stat_set_count(reader, record, count) ? KT_STAT_BAD : KT_STAT_COUNT;
}
