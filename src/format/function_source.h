/* One function's source, with the weight of each line beside it. */
#ifndef KT_FORMAT_FUNCTION_SOURCE_H
#define KT_FORMAT_FUNCTION_SOURCE_H

#include <stdio.h>

#include "profile/view.h"

/* All pointers are borrowed. */
struct kt_function_source {
    const struct kt_profile *profile;
    uint32_t column;
    const char *function; /* for kt_identities_find */
    const char *folder;   /* where to look for files by the ends of their paths; may be NULL */
    const struct kt_notices *notices;
};

/* A file that cannot be read is a notice, and its lines go without text. Check the stream. */
int kt_function_source_write(FILE *out, const struct kt_function_source *options,
                             struct kt_error *err);

#endif
