#include "base/gzip.h"

#include <limits.h>
#include <zlib.h>

#define GZIP_WINDOW (15 + 16)
/* On stacks it packs nearly as well as the default, in half the time. */
#define GZIP_LEVEL 3

int kt_gzip(const struct kt_bytes *plain, struct kt_bytes *packed, struct kt_error *err)
{
    z_stream stream = {.next_in = plain->data, .avail_in = plain->size};

    if (plain->size > INT_MAX)
        return kt_fail(err, "cannot compress over 2 GiB at once");
    if (deflateInit2(&stream, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY))
        return kt_fail_memory(err);
    stream.avail_out = deflateBound(&stream, plain->size);
    stream.next_out = packed->data = malloc(stream.avail_out);
    const bool done = packed->data && deflate(&stream, Z_FINISH) == Z_STREAM_END;
    packed->size = stream.total_out;
    deflateEnd(&stream);
    return done ? 0 : kt_fail_memory(err);
}
