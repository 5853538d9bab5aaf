/* The table of waits: for what each was, in which of the program's own functions, and for whom. */
#ifndef KT_FORMAT_WAIT_TABLE_H
#define KT_FORMAT_WAIT_TABLE_H

#include "format/table.h"
#include "profile/view.h"

struct kt_wait_table {
    const struct kt_profile *profile;
    const struct kt_view *view; /* only its keys are used */
    enum kt_table_format format;
    size_t limit; /* of rows; 0 for all */
};

/* Whether the profile was recorded with --off-cpu. */
bool kt_profile_has_waits(const struct kt_profile *profile);

/* The longest come first. The caller checks `out` for errors. */
int kt_wait_table_write(FILE *out, const struct kt_wait_table *table, struct kt_error *err);

#endif
