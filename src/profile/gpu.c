/* A GPU's sampling interval: as text, and as the weight of a profile's samples. */
#include "profile/gpu.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "profile/parts.h"
#include "profile/view.h"

static const char *const unit_names[] = {
    [KT_GPU_CYCLES] = "cycles",
    [KT_GPU_MICROSECONDS] = "us",
    [KT_GPU_INSTRUCTIONS] = "instructions",
};

struct kt_gpu_interval_text kt_gpu_interval_text(struct kt_gpu_interval interval)
{
    struct kt_gpu_interval_text written;

    snprintf(written.text, sizeof(written.text), "%" PRIu64 "%s", interval.length,
             unit_names[interval.unit]);
    return written;
}

int kt_gpu_interval_parse(const char *text, struct kt_gpu_interval *interval, struct kt_error *err)
{
    const size_t digits = strspn(text, KT_DIGITS);
    const char *unit = text + digits + strspn(text + digits, " ");
    const uint64_t length = digits ? strtoull(text, NULL, 10) : 0;

    for (size_t i = 0; length && length < UINT64_MAX && i < KT_COUNT_OF(unit_names); i++) {
        if (!strcmp(unit, unit_names[i])) {
            *interval = (struct kt_gpu_interval){length, (enum kt_gpu_unit)i};
            return 0;
        }
    }
    return kt_fail_usage(
        err, "'%.40s' is no sampling interval; write 1048576cycles, 512us or 4096instructions",
        text);
}

int kt_gpu_interval_agree(struct kt_gpu_interval *known, struct kt_gpu_interval more,
                          struct kt_error *err)
{
    if (!more.length)
        return 0;
    if (known->length && (known->length != more.length || known->unit != more.unit))
        return kt_fail(err, "the GPU's sampling interval is given as both %s and %s",
                       kt_gpu_interval_text(*known).text, kt_gpu_interval_text(more).text);
    *known = more;
    return 0;
}

struct kt_gpu_interval kt_profile_gpu_interval(const struct kt_profile *profile)
{
    return profile->gpu_interval;
}

void kt_profile_set_gpu_interval(struct kt_profile *profile, struct kt_gpu_interval interval)
{
    profile->gpu_interval = interval;
}

uint32_t kt_profile_gpu_column(const struct kt_profile *profile)
{
    KT_VEC_EACH (event, &profile->events)
        if (!strcmp(event->name, KT_GPU_SAMPLES) && profile->totals.items[event->columns.total] > 0)
            return event->columns.total;
    return KT_NO_COLUMN;
}

int kt_profile_check_gpu_intervals(const struct kt_profile *first, const struct kt_profile *second,
                                   struct kt_error *err)
{
    const struct kt_gpu_interval one = first->gpu_interval, other = second->gpu_interval;

    if (!one.length || !other.length)
        return kt_fail(err,
                       "the sampling interval of a GPU run is not known, so its samples cannot be "
                       "weighed against another's; import each run with --interval");
    if (one.unit != other.unit)
        return kt_fail(err,
                       "GPU runs that were sampled every %s and every %s cannot be weighed against "
                       "each other; sample both in one unit",
                       kt_gpu_interval_text(one).text, kt_gpu_interval_text(other).text);
    return 0;
}

bool kt_profile_is_gpu_total(const struct kt_profile *profile, uint32_t column)
{
    return kt_profile_is_gpu_column(profile, column) &&
           kt_profile_column_event(profile, column)->columns.total == column;
}

static void scale_column(struct kt_profile *profile, uint32_t column, double factor)
{
    profile->totals.items[column] *= factor;
    for (size_t row = 0; row < kt_profile_row_count(profile); row++) {
        const struct kt_moments moments = kt_timeline_row(&profile->timeline, row);
        profile->values.items[row * profile->totals.count + column] *= factor;
        for (uint32_t i = 0; i < moments.count; i++)
            if (moments.items[i].column == column)
                moments.items[i].amount *= factor;
    }
}

void kt_profile_recount_gpu(struct kt_profile *profile, uint64_t length)
{
    const double factor = (double)profile->gpu_interval.length / (double)length;

    for (uint32_t column = 0; column < profile->totals.count; column++)
        if (kt_profile_is_gpu_total(profile, column))
            scale_column(profile, column, factor);
    profile->gpu_interval.length = length;
}
