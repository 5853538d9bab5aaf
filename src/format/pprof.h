/* The stored format: gzipped pprof, as docs/formats.md describes it. */
#ifndef KT_FORMAT_PPROF_H
#define KT_FORMAT_PPROF_H

#include <stdio.h>

#include "profile/profile.h"

#define KT_PPROF_VERSION 1
#define KT_PPROF_MAX_BYTES ((size_t)512 << 20) /* before compression */

/* Encodes without compression. The caller frees `*bytes`. */
int kt_pprof_encode(const struct kt_profile *profile, uint8_t **bytes, size_t *size,
                    struct kt_error *err);

/* Writes it gzipped. The caller checks the stream for errors. */
int kt_pprof_write(FILE *out, const struct kt_profile *profile, struct kt_error *err);

/* Adds any tool's pprof, gzipped or not, to `profile`, which on failure may hold a part of it. */
int kt_pprof_decode(const void *bytes, size_t size, struct kt_profile *profile,
                    struct kt_error *err);

#endif
