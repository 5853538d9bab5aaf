/* Folded stacks: lines of `KEY;...;outermost;...;innermost COUNT`. */
#ifndef KT_FORMAT_FOLDED_H
#define KT_FORMAT_FOLDED_H

#include <stdio.h>

#include "base/intern.h"
#include "profile/diff.h"

/* Writes one line for each distinct stack of names, sorted. The caller checks the stream. */
int kt_folded_write(FILE *out, const struct kt_profile *profile, const struct kt_view *view,
                    struct kt_error *err);

/* The same with two counts a line, as flamegraph.pl takes them: the scaled base's, then its own. */
int kt_folded_write_diff(FILE *out, const struct kt_profile *profile, const struct kt_view *view,
                         const struct kt_diff *diff, struct kt_error *err);

#define KT_FOLDED_MAX_LINE ((size_t)16 << 20)

/* Reads text in pieces, as base/input.h gives them. Its counts become the event "samples". */
struct kt_folded_reader {
    struct kt_profile *profile; /* borrowed; set it and zero the rest */
    KT_VEC(char) line;
    const struct kt_notices *notices; /* borrowed; may be NULL */
    size_t lines_read;
    size_t stacks_read, two_count_stacks; /* the second are those that end as 'work 30 10' does */
    struct kt_intern names;
    KT_VEC(uint32_t) frames; /* by name */
    KT_VEC(uint32_t) stack;
};

/* An empty piece ends the text. Errors name the line. */
int kt_folded_read(struct kt_folded_reader *reader, const char *piece, size_t size,
                   struct kt_error *err);
void kt_folded_reader_free(struct kt_folded_reader *reader);

#endif
