/* Counts the bytes that a gzip stream unpacks to, and keeps none of them. */
#include "format/file/gzip_limit.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/gunzip.h"
#include "base/util.h"

#define PIECE_BYTES (256 << 10)
#define GZIP_FIRST_BYTE 0x1f

struct counter {
    struct kt_gunzip gunzip;
    size_t size, limit;
    uint8_t packed[PIECE_BYTES], plain[PIECE_BYTES];
};

static void counter_free(struct counter *counter)
{
    kt_gunzip_end(&counter->gunzip);
    free(counter);
}

KT_DEFINE_CLEANUP(struct counter, counter_free)

static struct counter *counter_new(size_t limit, struct kt_error *err)
{
    KT_AUTO_FREE struct counter *counter = calloc(1, sizeof(*counter));

    if (counter ? kt_gunzip_begin(&counter->gunzip, err) : kt_fail_memory(err))
        return NULL;
    /* The checksum takes a third of the time, and the reader checks it anyway. */
    inflateValidate(&counter->gunzip.stream, 0);
    counter->limit = limit;
    return KT_TAKE(counter);
}

/* Unpacks the next `size` bytes of `packed`. False once there is no point in going on. */
static bool count(struct counter *counter, size_t size)
{
    z_stream *stream = &counter->gunzip.stream;

    stream->next_in = counter->packed;
    stream->avail_in = (uInt)size;
    do {
        stream->next_out = counter->plain;
        stream->avail_out = PIECE_BYTES;
        const int status = kt_gunzip_step(&counter->gunzip);
        counter->size += PIECE_BYTES - stream->avail_out;
        if (status != Z_OK && status != Z_BUF_ERROR)
            return false;
    } while ((stream->avail_in || !stream->avail_out) && counter->size <= counter->limit);
    return counter->size <= counter->limit;
}

int kt_gzip_measure_file(int fd, off_t offset, size_t limit, size_t *size, struct kt_error *err)
{
    KT_CLEANUP(counter_freep) struct counter *counter = counter_new(limit, err);

    if (!counter)
        return -1;
    for (ssize_t got; (got = pread(fd, counter->packed, PIECE_BYTES, offset)) > 0 &&
                      count(counter, (size_t)got);)
        offset += got;
    *size = counter->size;
    return 0;
}

/* tee copies from one pipe to another without consuming. */
static bool starts_as_gzip(int fd)
{
    uint8_t first = 0;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return false;
    const bool seen = tee(fd, ends[1], 1, 0) == 1 && read(ends[0], &first, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return seen && first == GZIP_FIRST_BYTE;
}

int kt_gzip_measure_pipe(int fd, size_t limit, size_t *size, struct kt_error *err)
{
    *size = 0;
    if (!starts_as_gzip(fd))
        return 0;

    KT_CLEANUP(counter_freep) struct counter *counter = counter_new(limit, err);
    if (!counter)
        return -1;
    KT_AUTO_CLOSE int copy = memfd_create("ktally-input", MFD_CLOEXEC);
    size_t copied = 0;
    for (ssize_t got; copied <= limit && (got = read(fd, counter->packed, PIECE_BYTES));) {
        if (copy < 0 || got < 0 || pwrite(copy, counter->packed, got, (off_t)copied) != got)
            return kt_fail_errno(err, errno, "cannot copy it to memory");
        copied += (size_t)got;
        if (!count(counter, (size_t)got))
            break;
    }
    *size = KT_MAX(counter->size, copied);
    return dup3(copy, fd, O_CLOEXEC) < 0 ? kt_fail_errno(err, errno, "cannot copy it to memory")
                                         : 0;
}
