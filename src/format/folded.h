/* Folded stacks: lines of `KEY;...;outermost;...;innermost COUNT`. */
#ifndef KT_FORMAT_FOLDED_H
#define KT_FORMAT_FOLDED_H

#include <stdio.h>

#include "profile/view.h"

/* Writes one line for each distinct stack of names, sorted. The caller checks the stream. */
int kt_folded_write(FILE *out, const struct kt_profile *profile, const struct kt_view *view,
                    struct kt_error *err);

#endif
