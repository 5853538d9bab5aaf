/*
 * ClickHouse's roll-ups: the samples of the whole fleet, summed over 2 or 10 minutes, an hour or a
 * day.
 *
 * Rows may arrive late or twice, so a roll-up is never added to. It is made in one go, and notes a
 * fingerprint of the rows that its period had just before. It counts only while the period still
 * has that fingerprint; otherwise the rows themselves are read. So roll-ups change no answer.
 */
#ifndef KT_FLEET_CLICKHOUSE_ROLLUPS_H
#define KT_FLEET_CLICKHOUSE_ROLLUPS_H

#include "fleet/sinks/clickhouse_query.h"
#include "profile/merge.h"

#define KT_ROLLUP_LEVELS 4

/* Seconds, the shortest first. Each divides the next, and periods begin at their multiples. */
extern const uint32_t kt_rollup_lengths[KT_ROLLUP_LEVELS];

/* The rows whose intervals ended from the second `start` up to, but not in, the second `end`. */
struct kt_period {
    uint64_t start, end;
    uint64_t fingerprint; /* the sum of their start_ns, repeats included */
    uint64_t earliest_ns; /* the least start_ns, which the table's index can use */
};

struct kt_rollup {
    uint64_t id; /* the period's start in the upper half, and chance in the lower */
    uint64_t seconds, fingerprint;
};

/* What the server has between two times. A zeroed one is empty. */
struct kt_survey {
    KT_VEC(struct kt_period) slots;   /* the shortest periods that have rows, in order */
    KT_VEC(struct kt_rollup) rollups; /* the whole ones, in the order of their ids */
};

/* These two take the bounds of a filter, where 0 means none. */
int kt_survey_rollups(struct kt_query *query, uint64_t since_unix_ns, uint64_t until_unix_ns,
                      struct kt_survey *survey, struct kt_error *err);
int kt_survey_slots(struct kt_query *query, uint64_t since_unix_ns, uint64_t until_unix_ns,
                    struct kt_survey *survey, struct kt_error *err);
void kt_survey_free(struct kt_survey *survey);

/* Whether a slot is the first in its period of this length. */
static inline bool kt_survey_begins(const struct kt_survey *survey, size_t slot, uint32_t seconds)
{
    const struct kt_period *slots = survey->slots.items;

    return !slot || slots[slot - 1].start / seconds != slots[slot].start / seconds;
}

/* The period that has such a slot as its first. */
struct kt_period kt_survey_period(const struct kt_survey *survey, size_t slot, uint32_t seconds);

/* A roll-up of the period, or NULL. It has the period's fingerprint if any has. */
const struct kt_rollup *kt_survey_find(const struct kt_survey *survey,
                                       const struct kt_period *period);

/* Where samples are read from. Both tables have the columns that a profile needs. */
enum kt_source {
    KT_SOURCE_ROLLUPS,
    KT_SOURCE_ROWS,
    KT_SOURCE_COUNT,
};

/* Roll-ups, and the rows between them, which together hold each sample once. */
struct kt_cover {
    KT_VEC(uint64_t) rollups;
    KT_VEC(struct kt_period) gaps;
};

/*
 * Fills a zeroed cover for the time from `start_ns` up to `end_ns`. Roll-ups lie within those, but
 * a gap takes in the whole slot at either end.
 */
int kt_cover_make(const struct kt_survey *survey, uint64_t start_ns, uint64_t end_ns,
                  struct kt_cover *cover, struct kt_error *err);
void kt_cover_free(struct kt_cover *cover);

static inline bool kt_cover_uses(const struct kt_cover *cover, enum kt_source source)
{
    return source == KT_SOURCE_ROLLUPS ? cover->rollups.count : cover->gaps.count;
}

/* The source as it follows FROM, with each row once. */
const char *kt_source_table(enum kt_source source);

/*
 * Begins a query for each stack's samples and total under the hash of some keys. The caller writes
 * the keys, ")) AS hash", conditions and "GROUP BY pair". A pair is the hash xor the stack's id.
 */
void kt_source_put_sums(FILE *sql, enum kt_source source);

/* Writes " AND ..." to keep the cover's part of a source. */
void kt_cover_put(FILE *sql, const struct kt_cover *cover, enum kt_source source);

/* Whether roll-ups have every label that the filter tests or sums by. */
bool kt_rollups_serve(const struct kt_filter *filter);

/* Makes the roll-up of one of the survey's periods, and adds it to the survey. */
int kt_rollup_make(struct kt_query *query, struct kt_survey *survey, const struct kt_period *period,
                   struct kt_error *err);

#endif
