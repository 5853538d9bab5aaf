/* Reading small files whole: the ones users bring, and the kernel's. */
#ifndef KT_BASE_INFILE_H
#define KT_BASE_INFILE_H

#include <stddef.h>

#include "base/error.h"

/*
 * Reads at most `limit` bytes of `path` ("-" is standard input); a longer file is an error. The
 * caller frees `*bytes`, which is followed by a NUL.
 */
int kt_read_file(const char *path, size_t limit, char **bytes, size_t *size, struct kt_error *err);

/* The same for a file that may be gzipped. The limit is on what it unpacks to. */
int kt_read_unpacked(const char *path, size_t limit, char **bytes, size_t *size,
                     struct kt_error *err);

/* The same for text, which is made plain as base/input.h tells. */
int kt_read_text(const char *path, size_t limit, char **text, struct kt_error *err);

/* Reads a sysfs or procfs value without its last newline. False, with errno set, on failure. */
bool kt_read_value(char *value, size_t size, const char *path_format, ...) KT_PRINTF(3, 4);

#endif
