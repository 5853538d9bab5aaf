/* Unpacking gzip a piece at a time. libdeflate is faster, but needs all of it in memory. */
#ifndef KT_BASE_GUNZIP_H
#define KT_BASE_GUNZIP_H

#include <stdbool.h>
#include <zlib.h>

#include "base/error.h"

/* The caller points the stream at its input and output. A zeroed one may be ended. */
struct kt_gunzip {
    z_stream stream;
    bool between_members; /* the input may end here */
};

int kt_gunzip_begin(struct kt_gunzip *gunzip, struct kt_error *err);
void kt_gunzip_end(struct kt_gunzip *gunzip);

/*
 * Takes some input or gives some output, and returns zlib's status: Z_OK, also at a member's end,
 * or Z_BUF_ERROR if it can do neither. Members may follow one another, as `cat` leaves them, and so
 * may zeros that pad the file.
 */
int kt_gunzip_step(struct kt_gunzip *gunzip);

#endif
