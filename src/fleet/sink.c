#include "fleet/sink.h"

#include <errno.h>
#include <zlib.h>

#include "base/infile.h"
#include "format/pprof.h"

#define GZIP_WINDOW (15 + 16)
/* On stacks it packs nearly as well as the default, in half the time. */
#define GZIP_LEVEL 3

int kt_batch_read_profile(const struct kt_batch *batch, size_t index, struct kt_profile *profile,
                          struct kt_error *err)
{
    char path[PATH_MAX];
    KT_AUTO_FREE char *bytes = NULL;
    size_t size;

    kt_interval_path(path, batch->folder, &batch->intervals[index], KT_PART_PROFILE);
    if (kt_read_file(path, KT_PPROF_MAX_BYTES, &bytes, &size, err))
        return -1;
    if (!size)
        return kt_fail(err, "'%s' is empty", path);
    return kt_pprof_decode(bytes, size, profile, err) ? kt_fail_within(err, "'%s'", path) : 0;
}

enum kt_outcome kt_local_failure(void)
{
    return errno == ENOMEM || errno == EMFILE || errno == ENFILE ? KT_TRY_AGAIN : KT_REFUSED;
}

int kt_gzip(const struct kt_bytes *plain, struct kt_bytes *packed, struct kt_error *err)
{
    z_stream stream = {.next_in = plain->data, .avail_in = plain->size};

    if (plain->size > INT_MAX)
        return kt_fail(err, "an interval has over 2 GiB of data; use a shorter --interval");
    if (deflateInit2(&stream, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY))
        return kt_fail_memory(err);
    stream.avail_out = deflateBound(&stream, plain->size);
    stream.next_out = packed->data = malloc(stream.avail_out);
    const bool done = packed->data && deflate(&stream, Z_FINISH) == Z_STREAM_END;
    packed->size = stream.total_out;
    deflateEnd(&stream);
    return done ? 0 : kt_fail_memory(err);
}
