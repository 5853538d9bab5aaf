/*
 * A small gzip file can unpack to more than a reader's limit. Parsing all that would take minutes,
 * while unpacking it alone takes seconds, so a reader measures first.
 */
#ifndef KT_FORMAT_FILE_GZIP_LIMIT_H
#define KT_FORMAT_FILE_GZIP_LIMIT_H

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"

/*
 * Unpacks a file from `offset` without moving its position, and stops once `*size` is past `limit`.
 * Damage only ends the count: the reader that follows says what is wrong.
 */
int kt_gzip_measure_file(int fd, off_t offset, size_t limit, size_t *size, struct kt_error *err);

/*
 * The same for a pipe, which can be read only once. If it holds gzip, `fd` is from then on that
 * of a copy in memory. Otherwise nothing is taken from it, and `*size` is 0.
 */
int kt_gzip_measure_pipe(int fd, size_t limit, size_t *size, struct kt_error *err);

#endif
