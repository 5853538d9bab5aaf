/* An output file that appears under its name only when it is complete. */
#ifndef KT_BASE_OUTFILE_H
#define KT_BASE_OUTFILE_H

#include <stdio.h>

#include "base/error.h"

struct kt_outfile {
    FILE *stream;
    char *path;
    char *temporary; /* NULL when the stream goes straight to a pipe, a device or "-" */
};

/* Fails now, before any work is done, if `path` cannot be written. "-" is standard output. */
int kt_outfile_open(struct kt_outfile *file, const char *path, struct kt_error *err);

/* Syncs the file, puts it in place and releases it. On failure the old file is untouched. */
int kt_outfile_commit(struct kt_outfile *file, struct kt_error *err);

/* Releases the file and leaves the old one. Harmless after a commit, or on a zeroed file. */
void kt_outfile_discard(struct kt_outfile *file);

#endif
