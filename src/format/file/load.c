/* Tells a profile's format from its first bytes, and feeds it to that format's reader in pieces. */
#include "format/load.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/input.h"
#include "base/text.h"
#include "format/file/gzip_limit.h"
#include "format/folded.h"
#include "format/pprof.h"

#define MAGIC(bytes) bytes, sizeof(bytes) - 1
#define MAX_FOLDED_BYTES ((size_t)2 << 30)
/* A gzipped file is measured once this much of it has been parsed, so small ones never are. */
#define MEASURE_AFTER_BYTES ((size_t)16 << 20)

static int check_size(uint64_t size, size_t limit, struct kt_error *err)
{
    return size > limit ? kt_fail(err, "it is larger than the limit of %zu MiB", limit >> 20) : 0;
}

/* What is known of a file's size before it has been read. */
struct extent {
    size_t size; /* the file's, or what it unpacks to once that has been measured */
    off_t start; /* where reading began, if it is a file that is still to be measured; else -1 */
};

/* Comes before the first piece, since a pipe may have to be replaced with a copy. */
static int measure(const struct kt_input *input, struct extent *extent, struct kt_error *err)
{
    const int fd = fileno(input->stream);
    struct stat status;

    if (fstat(fd, &status))
        return kt_fail_errno(err, errno, "cannot tell its size");
    extent->size = (size_t)status.st_size;
    extent->start = S_ISREG(status.st_mode) ? lseek(fd, 0, SEEK_CUR) : -1;
    if (S_ISFIFO(status.st_mode) && kt_gzip_measure_pipe(fd, MAX_FOLDED_BYTES, &extent->size, err))
        return -1;
    return check_size(extent->size, MAX_FOLDED_BYTES, err);
}

static int refuse_other_formats(const struct kt_input *input, struct kt_error *err)
{
    static const char gperftools[] = "it is in gperftools' legacy format; convert it with "
                                     "'pprof -proto PROGRAM FILE >FILE.pb.gz'";
    static const struct {
        const char *magic;
        size_t size;
        const char *message;
    } formats[] = {
        {MAGIC("PERFILE2"),
         "it is a perf.data file; fold it with 'perf script report stackcollapse'"},
        {MAGIC("\177ELF"),
         "it is a program; a profile holds its own names, so give only the profile"},
        {MAGIC("PK\3\4"), "it is a zip archive; unpack it first"},
        {MAGIC("<!DOCTYPE"), "it is a web page; give the .pb.gz or .folded file"},
        /* A CPU profile opens with the words 0 and 3, of 8 or 4 bytes. */
        {MAGIC("\0\0\0\0\0\0\0\0\3\0\0\0"), gperftools},
        {MAGIC("\0\0\0\0\3\0\0\0"), gperftools},
        {MAGIC("heap profile: "), gperftools},
        {MAGIC("--- contention"), gperftools},
    };

    for (size_t i = 0; i < KT_COUNT_OF(formats); i++)
        if (input->size >= formats[i].size &&
            !memcmp(input->piece, formats[i].magic, formats[i].size))
            return kt_fail(err, "%s", formats[i].message);
    return 0;
}

/* pprof's tags and small numbers are control characters, and its first string is empty. */
static bool looks_binary(const struct kt_input *input)
{
    size_t controls = 0;

    for (size_t i = 0; i < input->size; i++) {
        const unsigned char byte = (unsigned char)input->piece[i];
        if (!byte)
            return true;
        controls += byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r';
    }
    return controls > 4 && controls > input->size / 16;
}

static int read_pprof(struct kt_input *input, const struct extent *extent,
                      struct kt_profile *profile, struct kt_error *err)
{
    KT_AUTO_FREE char *bytes = NULL;
    size_t size;

    if (check_size(extent->size, KT_PPROF_MAX_BYTES, err) ||
        kt_input_gather(input, KT_PPROF_MAX_BYTES, &bytes, &size, err))
        return -1;
    return kt_pprof_decode(bytes, size, profile, err);
}

static int read_folded(struct kt_input *input, struct extent *extent,
                       const struct kt_notices *notices, struct kt_profile *profile,
                       struct kt_error *err)
{
    KT_CLEANUP(kt_folded_reader_free)
    struct kt_folded_reader reader = {.profile = profile, .notices = notices};

    if (kt_input_as_text(input, err))
        return -1;
    while (input->size) {
        if (kt_folded_read(&reader, input->piece, input->size, err))
            return -1;
        if (extent->start >= 0 && input->offset >= MEASURE_AFTER_BYTES && input->unpacker) {
            if (kt_gzip_measure_file(fileno(input->stream), extent->start, MAX_FOLDED_BYTES,
                                     &extent->size, err))
                return -1;
            extent->start = -1;
        }
        if (check_size(KT_MAX(extent->size, input->offset), MAX_FOLDED_BYTES, err) ||
            kt_input_next(input, err))
            return -1;
    }
    return kt_folded_read(&reader, "", 0, err);
}

static int read_file(const char *path, const struct kt_notices *notices, struct kt_profile *profile,
                     struct kt_error *err)
{
    KT_AUTO_INPUT struct kt_input input = {0};
    struct extent extent;

    if (kt_input_open(&input, path, err) || measure(&input, &extent, err) ||
        kt_input_next(&input, err) || refuse_other_formats(&input, err))
        return -1;
    if (looks_binary(&input) || (input.size < 2 && kt_ends_with(path, ".gz")))
        return read_pprof(&input, &extent, profile, err);
    return read_folded(&input, &extent, notices, profile, err);
}

int kt_profile_load(const char *path, const struct kt_notices *notices, struct kt_profile **profile,
                    struct kt_error *err)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *loaded = kt_profile_new();

    if (!loaded)
        return kt_fail_memory(err);
    if (read_file(path, notices, loaded, err))
        return kt_fail_within(err, "cannot read '%s'", path);
    if (!kt_profile_event_count(loaded))
        kt_notice(notices, "'%s' is empty", path);
    *profile = KT_TAKE(loaded);
    return 0;
}
