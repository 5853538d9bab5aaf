#include "profile/merge.h"

#include <string.h>

#include "host/cgroup.h"
#include "profile/copy.h"

enum name_match {
    MATCH_KNOWN = 1 << 0,
    MATCH_FOCUS = 1 << 1,
    MATCH_IGNORE = 1 << 2,
};

struct merge {
    struct kt_copy copy;
    const struct kt_filter *filter;
    uint8_t *matches; /* by name of the source */
};

static void merge_free(struct merge *merge)
{
    free(merge->matches);
    kt_copy_free(&merge->copy);
}

bool kt_filter_covers(const struct kt_filter *filter, struct kt_span span)
{
    return span.start_unix_ns + KT_MAX(span.duration_ns, 1) > filter->since_unix_ns &&
           (!filter->until_unix_ns || span.start_unix_ns < filter->until_unix_ns);
}

static bool label_matches(const struct kt_label *wanted, const char *value)
{
    if (!strcmp(wanted->key, "cgroup"))
        return value && kt_cgroup_path_below(value, wanted->value);
    return !strcmp(wanted->value, value ?: "");
}

bool kt_filter_passes_labels(const struct kt_filter *filter, const struct kt_label *labels,
                             size_t count)
{
    const struct kt_row row = {.labels = labels, .label_count = count};

    for (size_t i = 0; i < filter->where_count; i++) {
        const char *key = filter->where[i].key, *value = kt_row_label(&row, key);
        bool passed = false;
        for (size_t j = 0; !passed && j < filter->where_count; j++)
            passed = !strcmp(filter->where[j].key, key) && label_matches(&filter->where[j], value);
        if (!passed)
            return false;
    }
    return true;
}

static bool pattern_matches(const regex_t *pattern, const char *name)
{
    return pattern && !regexec(pattern, name, 0, NULL, 0);
}

static bool frames_pass(struct merge *merge, const struct kt_row *row)
{
    const struct kt_filter *filter = merge->filter;
    unsigned seen = 0;

    if (!filter->focus && !filter->ignore)
        return true;
    for (size_t i = 0; i < row->depth; i++) {
        const uint32_t id = kt_profile_frame_name_id(merge->copy.from, row->frames[i]);
        const char *name = kt_profile_name(merge->copy.from, id);
        if (!merge->matches[id])
            merge->matches[id] = MATCH_KNOWN |
                                 (pattern_matches(filter->focus, name) ? MATCH_FOCUS : 0) |
                                 (pattern_matches(filter->ignore, name) ? MATCH_IGNORE : 0);
        seen |= merge->matches[id];
    }
    return !(seen & MATCH_IGNORE) && (!filter->focus || (seen & MATCH_FOCUS));
}

static bool row_passes(void *context, const struct kt_row *row)
{
    struct merge *merge = context;

    return kt_filter_passes_labels(merge->filter, row->labels, row->label_count) &&
           frames_pass(merge, row);
}

static bool keeps_key(const struct kt_filter *filter, const char *key)
{
    for (size_t i = 0; i < filter->key_count; i++)
        if (!strcmp(filter->keys[i], key))
            return true;
    return !filter->regroup;
}

size_t kt_filter_keep_labels(const struct kt_filter *filter, const struct kt_row *row,
                             struct kt_label *kept)
{
    size_t count = 0;

    for (size_t i = 0; i < row->label_count; i++)
        if (keeps_key(filter, row->labels[i].key))
            kept[count++] = row->labels[i];
    return count;
}

int kt_profile_merge(struct kt_profile *into, const struct kt_profile *from,
                     const struct kt_filter *filter, struct kt_error *err)
{
    static const struct kt_filter everything;
    KT_CLEANUP(merge_free)
    struct merge merge = {.copy = {.into = into, .from = from}, .filter = filter ?: &everything};
    struct kt_label labels[KT_PROFILE_MAX_LABELS];

    if (!kt_filter_covers(merge.filter, kt_profile_span(from)))
        return 0;
    merge.copy.starts_times = merge.filter->keeps_times;
    merge.matches = calloc(kt_profile_name_count(from) + 1, sizeof(*merge.matches));
    if (!merge.matches)
        return kt_fail_memory(err);
    if (kt_copy_begin(&merge.copy, row_passes, &merge, err))
        return -1;
    for (size_t i = 0; i < kt_profile_row_count(from); i++) {
        const struct kt_row row = kt_profile_row(from, i);
        if (row_passes(&merge, &row) &&
            (kt_copy_take_row(&merge.copy, i, err) ||
             kt_copy_aim(&merge.copy, labels, kt_filter_keep_labels(merge.filter, &row, labels),
                         err) ||
             kt_copy_values(&merge.copy, err)))
            return -1;
    }
    return kt_copy_end(&merge.copy, err);
}
