/* Carrying one profile's events, frames and rows into another: what merging and cutting share. */
#ifndef KT_PROFILE_COPY_H
#define KT_PROFILE_COPY_H

#include "profile/times.h"

/* Set the first three fields, and zero the rest. */
struct kt_copy {
    struct kt_profile *into;
    const struct kt_profile *from;
    bool starts_times; /* even if neither has any, so that each source is placed at its span */
    uint32_t columns[2 * KT_PROFILE_MAX_EVENTS]; /* of `into`, by column of `from` */
    uint32_t *frame_ids;                         /* by frame of `from`: its new id + 1 */
    double adopted_period;       /* of the event that takes in folded counts, or 0 */
    double gpu_factor;           /* for the GPU totals of `from`, where they need one; else 0 */
    struct kt_timeless timeless; /* of `from` */
    KT_VEC(uint32_t) levels;     /* the columns of `from` that are levels */
    /* The row at hand. */
    size_t row_from;
    uint32_t row_into;
    KT_VEC(uint32_t) stack;
};

typedef bool kt_row_test(void *context, const struct kt_row *row);

/* Adds all but the rows. `will_copy`, if given, says which rows are going to follow. */
int kt_copy_begin(struct kt_copy *copy, kt_row_test *will_copy, void *context,
                  struct kt_error *err);

/* Makes this row of `from` the one at hand. */
int kt_copy_take_row(struct kt_copy *copy, size_t index, struct kt_error *err);

/* Finds or adds the row of `into` that has its stack and these labels. */
int kt_copy_aim(struct kt_copy *copy, const struct kt_label *labels, size_t count,
                struct kt_error *err);

/* These add to that row: one amount, in a column of `from`; or all that the row at hand holds. */
int kt_copy_value(struct kt_copy *copy, struct kt_value value, struct kt_span when,
                  struct kt_error *err);
int kt_copy_values(struct kt_copy *copy, struct kt_error *err);

/* Adds only its levels, which have no times; and says whether it has any. */
int kt_copy_levels(struct kt_copy *copy, struct kt_error *err);
bool kt_copy_has_levels(const struct kt_copy *copy);

/* Visits its other amounts. */
int kt_copy_visit(const struct kt_copy *copy, kt_amount_visitor *visit, void *context,
                  struct kt_error *err);

int kt_copy_end(struct kt_copy *copy, struct kt_error *err);
void kt_copy_free(struct kt_copy *copy);

#endif
