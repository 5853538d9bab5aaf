#include "base/gunzip.h"

#define GZIP_WRAPPER 16 /* added to the window's bits, it makes zlib expect gzip's header */

int kt_gunzip_begin(struct kt_gunzip *gunzip, struct kt_error *err)
{
    *gunzip = (struct kt_gunzip){0};
    return inflateInit2(&gunzip->stream, MAX_WBITS + GZIP_WRAPPER) == Z_OK ? 0
                                                                           : kt_fail_memory(err);
}

void kt_gunzip_end(struct kt_gunzip *gunzip)
{
    inflateEnd(&gunzip->stream);
}

int kt_gunzip_step(struct kt_gunzip *gunzip)
{
    z_stream *stream = &gunzip->stream;

    if (gunzip->between_members) {
        for (; stream->avail_in && !*stream->next_in; stream->avail_in--)
            stream->next_in++;
        if (!stream->avail_in)
            return Z_OK;
    }

    const int status = inflate(stream, Z_NO_FLUSH);
    gunzip->between_members = status == Z_STREAM_END;
    return gunzip->between_members ? inflateReset(stream) : status;
}
