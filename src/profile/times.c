#include "profile/times.h"

#include "profile/view.h"
#include "profile/wall.h"

bool kt_profile_has_times(const struct kt_profile *profile)
{
    const struct kt_timeline *timeline = kt_profile_timeline(profile);
    const struct kt_span span = kt_profile_span(profile);

    return timeline->slice_ns && span.start_unix_ns && timeline->blur_ns < span.duration_ns;
}

struct kt_timeless kt_profile_timeless(const struct kt_profile *profile)
{
    const uint32_t wall = kt_profile_wall(profile).column;
    struct kt_timeless timeless = {0};

    for (uint32_t column = 0; column < kt_profile_column_count(profile); column++)
        timeless.columns[column] = column == wall || kt_profile_is_level(profile, column);
    return timeless;
}

int kt_profile_visit_amounts(const struct kt_profile *profile, size_t row,
                             const struct kt_timeless *skipped, kt_amount_visitor *visit,
                             void *context, struct kt_error *err)
{
    const struct kt_timeline *timeline = kt_profile_timeline(profile);
    const struct kt_moments moments = kt_timeline_row(timeline, row);
    const double *values = kt_profile_row(profile, row).values;
    const size_t width = kt_profile_column_count(profile);
    double timed[2 * KT_PROFILE_MAX_EVENTS];

    for (size_t column = 0; column < width; column++)
        timed[column] = 0;
    KT_VEC_EACH (moment, &moments) {
        timed[moment->column] += moment->amount;
        if (!skipped->columns[moment->column] &&
            visit(context, (struct kt_value){moment->column, moment->amount},
                  kt_timeline_span(timeline, moment->first, moment->end), err))
            return -1;
    }
    for (uint32_t column = 0; column < width; column++) {
        const struct kt_value rest = {column, values[column] - timed[column]};
        /* Fractions that are added in another order leave a trace, which is no amount. */
        if (!skipped->columns[column] && rest.amount > values[column] * 1e-14 &&
            visit(context, rest, kt_profile_span(profile), err))
            return -1;
    }
    return 0;
}
