/* The table of branches: how often each was recorded, and mispredicted, by its source and target.
 */
#ifndef KT_FORMAT_BRANCH_TABLE_H
#define KT_FORMAT_BRANCH_TABLE_H

#include "format/table.h"
#include "profile/view.h"

struct kt_branch_table {
    const struct kt_profile *profile; /* borrowed */
    struct kt_view
        view; /* each key is a column; if it weighs by "mispredicted", so does the order */
    enum kt_table_format format;
    size_t limit; /* of rows; 0 for all */
};

/* The most taken come first. The caller checks `out` for errors. */
int kt_branch_table_write(FILE *out, const struct kt_branch_table *table, struct kt_error *err);

#endif
