/* How a profile is shown: which column is the weight, and which labels head each stack. */
#ifndef KT_PROFILE_VIEW_H
#define KT_PROFILE_VIEW_H

#include "profile/profile.h"

struct kt_view {
    const char *const *keys; /* borrowed */
    size_t key_count;
    bool keys_optional; /* a row that lacks a key goes without it, rather than under [none] */
    uint32_t column;    /* KT_NO_COLUMN only for a profile with no events, and so no rows */
    bool chosen;        /* the user named the column */
};

/*
 * Sets up the view for --by and --value. With `keys` NULL the key is comm, where rows have it.
 * With `value` NULL the weight is the first event's usual one.
 */
int kt_view_init(struct kt_view *view, const struct kt_profile *profile, const char *const *keys,
                 size_t key_count, const char *value, struct kt_error *err);

/* What stands for the row's key number `index`: never empty, and NULL to leave it out. */
const char *kt_view_key(const struct kt_view *view, const struct kt_row *row, size_t index);

/*
 * The total column of the event with this name, or else of the only one that matches without
 * regard to case, modifiers, or '-' and '_'. "samples" is the first event's count of samples.
 */
int kt_profile_find_column(const struct kt_profile *profile, const char *name, uint32_t *column,
                           struct kt_error *err);

/*
 * The event of `profile` that measures the same as `event`, which is one of `owner`'s: that of the
 * same name, or else the only one that differs just in spelling or rate. NULL if there is none.
 */
const struct kt_profile_event *kt_profile_same_event(const struct kt_profile *profile,
                                                     const struct kt_profile *owner,
                                                     const struct kt_profile_event *event);

/* Fails, naming the labels that there are, if the profile has rows and none has this one. */
int kt_profile_check_key(const struct kt_profile *profile, const char *key, struct kt_error *err);

/* The event's samples; or its total, if it was not sampled, or not all at one rate, or is weighed.
 */
uint32_t kt_profile_usual_weight(const struct kt_profile *profile,
                                 const struct kt_profile_event *event);

/* "samples" for a column that counts samples, and otherwise its event's unit. */
const char *kt_profile_column_unit(const struct kt_profile *profile, uint32_t column);

/* Whether it holds only counts of an event that has no name, as from folded stacks. */
bool kt_profile_is_nameless(const struct kt_profile *profile);

/* Whether the column was read at a GPU's samples. */
bool kt_profile_is_gpu_column(const struct kt_profile *profile, uint32_t column);

/* Whether the column is a level's total, or its samples. */
bool kt_profile_is_level(const struct kt_profile *profile, uint32_t column);

/* The total column of `wanted`'s event if that is a level, or else of the first; or KT_NO_COLUMN.
 */
uint32_t kt_profile_level_column(const struct kt_profile *profile, uint32_t wanted);

/* What a byte costs if it is held for the profile's whole span. */
double kt_profile_byte_price(const struct kt_profile *profile, double gib_hour);

/* Half of the 95% interval of sampled bytes, as a share of them. It is 0 with no samples. */
double kt_relative_error(double samples);

#define KT_NS_PER_CPU_HOUR 3.6e12

/* The total column of the first CPU clock, or KT_NO_COLUMN. */
uint32_t kt_profile_cpu_column(const struct kt_profile *profile);

#endif
