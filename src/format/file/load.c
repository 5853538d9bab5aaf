/* Tells a profile's format from its first bytes, and feeds it to that format's reader in pieces. */
#include "format/load.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/text.h"
#include "format/file/gzip_limit.h"
#include "format/folded.h"
#include "format/pprof.h"

#define PIECE_SIZE 65536
#define MAGIC(bytes) bytes, sizeof(bytes) - 1
#define MAX_FOLDED_BYTES ((size_t)2 << 30)
/* A gzipped file is measured once this much of it has been parsed, so small ones never are. */
#define MEASURE_AFTER_BYTES ((size_t)16 << 20)

/* zlib passes through a file that is not compressed. */
struct input {
    gzFile file;
    KT_VEC(char) bytes;
    size_t known_size; /* the file's, or what it unpacks to once that has been measured */
    size_t size_read, limit;
    int fd;      /* belongs to `file` */
    off_t start; /* where reading began, if it is a file that is still to be measured; else -1 */
    bool ended;
};

static void input_free(struct input *input)
{
    if (input->file)
        gzclose(input->file);
    kt_vec_free(&input->bytes);
}

static int fail_with_errno(struct kt_error *err)
{
    const int cause = errno;

    return kt_fail_code(err, cause, "%s", strerror(cause));
}

static int input_open(struct input *input, const char *path, struct kt_error *err)
{
    KT_AUTO_CLOSE int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return fail_with_errno(err);
    input->known_size = (size_t)status.st_size;
    input->start = S_ISREG(status.st_mode) ? lseek(fd, 0, SEEK_CUR) : -1;
    if (S_ISFIFO(status.st_mode) &&
        kt_gzip_measure_pipe(&fd, input->limit, &input->known_size, err))
        return -1;
    input->file = gzdopen(fd, "r");
    if (!input->file)
        return kt_fail_memory(err);
    input->fd = kt_take_descriptor(&fd);
    gzbuffer(input->file, PIECE_SIZE / 2);
    return 0;
}

/* Appends the next piece to `bytes`. */
static int input_read(struct input *input, struct kt_error *err)
{
    int status;

    if (KT_MAX(input->known_size, input->size_read) > input->limit)
        return kt_fail(err, "it is larger than the limit of %zu MiB", input->limit >> 20);
    if (!kt_vec_reserve(&input->bytes, input->bytes.count + PIECE_SIZE))
        return kt_fail_memory(err);
    const int size = gzread(input->file, input->bytes.items + input->bytes.count, PIECE_SIZE);
    gzerror(input->file, &status);
    if (status == Z_ERRNO)
        return fail_with_errno(err);
    if (status == Z_MEM_ERROR)
        return kt_fail_memory(err);
    if (status != Z_OK || size < 0)
        return kt_fail(err, "it is %s", status == Z_BUF_ERROR ? "cut off" : "corrupt");
    input->bytes.count += (size_t)size;
    input->size_read += (size_t)size;
    input->ended = !size;
    return 0;
}

static int refuse_other_formats(const struct input *input, struct kt_error *err)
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
        {MAGIC("\xff\xfe"), "it is UTF-16 text; save it as UTF-8"},
        {MAGIC("\xfe\xff"), "it is UTF-16 text; save it as UTF-8"},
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
        if (input->bytes.count >= formats[i].size &&
            !memcmp(input->bytes.items, formats[i].magic, formats[i].size))
            return kt_fail(err, "%s", formats[i].message);
    return 0;
}

/* pprof's tags and small numbers are control characters, and its first string is empty. */
static bool looks_binary(const struct input *input)
{
    size_t controls = 0;

    for (size_t i = 0; i < input->bytes.count; i++) {
        const unsigned char byte = (unsigned char)input->bytes.items[i];
        if (!byte)
            return true;
        controls += byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r';
    }
    return controls > 4 && controls > input->bytes.count / 16;
}

static int read_pprof(struct input *input, struct kt_profile *profile, struct kt_error *err)
{
    input->limit = KT_PPROF_MAX_BYTES;
    while (!input->ended)
        if (input_read(input, err))
            return -1;
    return kt_pprof_decode(input->bytes.items, input->bytes.count, profile, err);
}

static int read_folded(struct input *input, const struct kt_notices *notices,
                       struct kt_profile *profile, struct kt_error *err)
{
    KT_CLEANUP(kt_folded_reader_free)
    struct kt_folded_reader reader = {.profile = profile, .notices = notices};

    while (!input->ended) {
        if (kt_folded_read(&reader, input->bytes.items, input->bytes.count, err))
            return -1;
        input->bytes.count = 0;
        if (input->start >= 0 && input->size_read >= MEASURE_AFTER_BYTES &&
            !gzdirect(input->file)) {
            if (kt_gzip_measure_file(input->fd, input->start, input->limit, &input->known_size,
                                     err))
                return -1;
            input->start = -1;
        }
        if (input_read(input, err))
            return -1;
    }
    return kt_folded_read(&reader, "", 0, err);
}

static int read_file(const char *path, const struct kt_notices *notices, struct kt_profile *profile,
                     struct kt_error *err)
{
    KT_CLEANUP(input_free) struct input input = {.limit = MAX_FOLDED_BYTES};

    if (input_open(&input, path, err) || input_read(&input, err) ||
        refuse_other_formats(&input, err))
        return -1;
    if (looks_binary(&input) || (input.bytes.count < 2 && kt_ends_with(path, ".gz")))
        return read_pprof(&input, profile, err);
    return read_folded(&input, notices, profile, err);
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
