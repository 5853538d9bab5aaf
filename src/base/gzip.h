/* Compressing a block of memory into one gzip member. */
#ifndef KT_BASE_GZIP_H
#define KT_BASE_GZIP_H

#include "base/error.h"
#include "base/util.h"

/* The caller frees `packed->data`, after a failure too. */
int kt_gzip(const struct kt_bytes *plain, struct kt_bytes *packed, struct kt_error *err);

#endif
