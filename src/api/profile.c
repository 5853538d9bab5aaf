#include <math.h>

#include "api/api.h"
#include "base/outfile.h"
#include "format/load.h"
#include "format/save.h"

static const struct kt_profile *inner(const struct ktally_profile *profile)
{
    return (const struct kt_profile *)profile;
}

int ktally_profile_new(struct ktally_profile **profile, struct ktally_error *error)
{
    struct kt_error err;

    *profile = (struct ktally_profile *)kt_profile_new();
    return *profile ? 0 : kt_api_result(kt_fail_memory(&err), &err, error);
}

void ktally_profile_free(struct ktally_profile *profile)
{
    if (profile)
        kt_profile_free((struct kt_profile *)profile);
}

int ktally_profile_read(const char *path, struct ktally_profile **profile,
                        struct ktally_error *error)
{
    struct kt_profile *read;
    struct kt_error err;

    if (kt_profile_load(path, &(struct kt_notices){0}, &read, &err))
        return kt_api_result(-1, &err, error);
    *profile = (struct ktally_profile *)read;
    return 0;
}

static int save(const struct kt_profile *profile, const char *path, struct kt_error *err)
{
    KT_CLEANUP(kt_formula_list_free) struct kt_formula_list ratios = {0};
    KT_CLEANUP(kt_outfile_discard) struct kt_outfile file = {0};
    kt_profile_writer *writer = kt_profile_writer_for(path, err);
    struct kt_view view = {0};
    const struct kt_flame_options options = {.view = &view, .formulas = &ratios};

    if (!writer || kt_view_init(&view, profile, NULL, 0, NULL, err) ||
        kt_formula_list_add_builtin(&ratios, profile, err) || kt_outfile_open(&file, path, err) ||
        writer(file.stream, profile, &options, err))
        return -1;
    return kt_outfile_commit(&file, err);
}

int ktally_profile_write(const struct ktally_profile *profile, const char *path,
                         struct ktally_error *error)
{
    struct kt_error err;

    return kt_api_result(save(inner(profile), path, &err), &err, error);
}

size_t ktally_profile_events(const struct ktally_profile *profile)
{
    return kt_profile_event_count(inner(profile));
}

size_t ktally_profile_rows(const struct ktally_profile *profile)
{
    return kt_profile_row_count(inner(profile));
}

static struct kt_profile_event event_at(const struct ktally_profile *profile, size_t event)
{
    if (event >= ktally_profile_events(profile))
        return (struct kt_profile_event){.columns = {KT_NO_COLUMN, KT_NO_COLUMN}};
    return *kt_profile_event(inner(profile), event);
}

static struct kt_row row_at(const struct ktally_profile *profile, size_t row)
{
    return row < ktally_profile_rows(profile) ? kt_profile_row(inner(profile), row)
                                              : (struct kt_row){0};
}

const char *ktally_profile_event_name(const struct ktally_profile *profile, size_t event)
{
    return event_at(profile, event).name;
}

const char *ktally_profile_label(const struct ktally_profile *profile, size_t row, const char *key)
{
    const struct kt_row found = row_at(profile, row);

    return kt_row_label(&found, key);
}

const char *ktally_profile_frame(const struct ktally_profile *profile, size_t row, size_t level)
{
    const struct kt_row found = row_at(profile, row);

    return level < found.depth ? kt_profile_frame_name(inner(profile), found.frames[level]) : NULL;
}

static double value_at(const struct ktally_profile *profile, size_t row, uint32_t column)
{
    const struct kt_row found = row_at(profile, row);

    return found.values && column != KT_NO_COLUMN ? found.values[column] : NAN;
}

double ktally_profile_value(const struct ktally_profile *profile, size_t row, size_t event)
{
    return value_at(profile, row, event_at(profile, event).columns.total);
}

double ktally_profile_samples(const struct ktally_profile *profile, size_t row, size_t event)
{
    return value_at(profile, row, event_at(profile, event).columns.samples);
}
