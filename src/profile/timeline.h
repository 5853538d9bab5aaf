/*
 * When the amounts of a profile's rows fell. Time is cut into slices, counted from an origin. They
 * begin at 10 ms, and grow to 20 ms, 100 ms, 200 ms, 1 s and so on whenever there are too many
 * moments, so memory stays in proportion to the number of rows however long the run is.
 */
#ifndef KT_PROFILE_TIMELINE_H
#define KT_PROFILE_TIMELINE_H

#include <stdint.h>

#include "base/util.h"
#include "base/vec.h"

#define KT_FINEST_SLICE_NS (10 * KT_NS_PER_MS)

/* Zero where unknown, as for folded files. */
struct kt_span {
    uint64_t start_unix_ns, duration_ns;
};

/* A part of one value of a row. It is spread evenly over its slices; only waits have several. */
struct kt_moment {
    int32_t first, end; /* the slices from `first` up to, but not including, `end` */
    uint32_t column;
    double amount;
};

/* A row's moments are in no order, and several may have the same slices and column. */
struct kt_moments {
    struct kt_moment *items;
    uint32_t count, capacity;
};

/* A zeroed timeline keeps no times. */
struct kt_timeline {
    uint64_t origin_unix_ns, slice_ns;
    uint64_t blur_ns; /* the longest span of a source that had no times of its own */
    KT_VEC(struct kt_moments) rows;
    size_t count;       /* of all moments */
    size_t value_count; /* of the rows' columns that have moments, as last counted */
    size_t allowance;   /* the moments that it may have beyond two for each of those values */
};

void kt_timeline_start(struct kt_timeline *timeline, uint64_t origin_unix_ns);
void kt_timeline_free(struct kt_timeline *timeline);

/* False when memory runs out. */
bool kt_timeline_add(struct kt_timeline *timeline, uint32_t row, uint32_t column, double amount,
                     struct kt_span when);

/* Makes the slices at least this long. */
void kt_timeline_coarsen(struct kt_timeline *timeline, uint64_t slice_ns);

/* Sorts by slices and then by column, and joins the moments that are alike in both. */
void kt_moments_compact(struct kt_moments *moments);

/* In compacted moments: where those end that have the same slices as the one at `first`. */
uint32_t kt_moments_group_end(const struct kt_moments *moments, uint32_t first);

static inline struct kt_moments kt_timeline_row(const struct kt_timeline *timeline, size_t row)
{
    return row < timeline->rows.count ? timeline->rows.items[row] : (struct kt_moments){0};
}

/* The slice whose start is nearest to this time. */
int64_t kt_timeline_nearest(const struct kt_timeline *timeline, uint64_t unix_ns);

/* The time that the slices from `first` up to `end` take. */
struct kt_span kt_timeline_span(const struct kt_timeline *timeline, int64_t first, int64_t end);

#endif
