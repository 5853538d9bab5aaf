/* A stream passes two steps: gzip is unpacked, and then text is made plain. */
#include "base/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/gunzip.h"
#include "base/text.h"
#include "base/vec.h"

#define PIECE_BYTES 65536
#define BOM_BYTES (sizeof(KT_BOM) - 1)

struct kt_unpacker {
    struct kt_gunzip gunzip;
    uint8_t packed[PIECE_BYTES];
};

static int fail_with_errno(struct kt_error *err)
{
    const int cause = errno;

    return kt_fail_code(err, cause, "%s", strerror(cause));
}

int kt_input_open(struct kt_input *input, const char *path, struct kt_error *err)
{
    KT_AUTO_CLOSE int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);

    if (fd < 0 || !(input->stream = fdopen(fd, "r")))
        return fail_with_errno(err);
    kt_take_descriptor(&fd);
    input->owns_stream = true;
    return 0;
}

void kt_input_close(struct kt_input *input)
{
    if (input->unpacker)
        kt_gunzip_end(&input->unpacker->gunzip);
    if (input->owns_stream)
        fclose(input->stream);
    free(input->unpacker);
    free(input->piece);
}

/* Fills a buffer of PIECE_BYTES, except at the stream's end. */
static int read_stream(FILE *stream, void *buffer, size_t *size, struct kt_error *err)
{
    for (*size = 0; *size < PIECE_BYTES && !feof(stream);) {
        *size += fread((char *)buffer + *size, 1, PIECE_BYTES - *size, stream);
        if (ferror(stream) && errno != EINTR)
            return fail_with_errno(err);
        if (ferror(stream))
            clearerr(stream);
    }
    return 0;
}

static int unpack(struct kt_input *input, char *buffer, size_t *size, struct kt_error *err)
{
    struct kt_unpacker *unpacker = input->unpacker;
    z_stream *stream = &unpacker->gunzip.stream;

    stream->next_out = (uint8_t *)buffer;
    stream->avail_out = PIECE_BYTES;
    while (stream->avail_out) {
        if (!stream->avail_in) {
            if (read_stream(input->stream, unpacker->packed, size, err))
                return -1;
            stream->next_in = unpacker->packed;
            stream->avail_in = (uInt)*size;
        }
        if (unpacker->gunzip.between_members && !stream->avail_in)
            break;

        const int status = kt_gunzip_step(&unpacker->gunzip);
        if (status == Z_MEM_ERROR)
            return kt_fail_memory(err);
        if (status != Z_OK)
            return kt_fail(err, "it is %s", status == Z_BUF_ERROR ? "cut off" : "corrupt");
    }
    *size = PIECE_BYTES - stream->avail_out;
    return 0;
}

static bool begins_with(const char *bytes, size_t size, const char *magic)
{
    return size >= strlen(magic) && !memcmp(bytes, magic, strlen(magic));
}

/* The first bytes tell gzip, and UTF-16, with whose marks no binary format of ours begins. */
static int read_first(struct kt_input *input, size_t *size, struct kt_error *err)
{
    char *piece = input->piece = malloc(BOM_BYTES + PIECE_BYTES + 1);

    if (!piece)
        return kt_fail_memory(err);
    if (read_stream(input->stream, piece, size, err))
        return -1;
    if (begins_with(piece, *size, KT_GZIP_MAGIC)) {
        struct kt_unpacker *unpacker = input->unpacker = malloc(sizeof(*unpacker));
        if (!unpacker)
            return kt_fail_memory(err);
        if (kt_gunzip_begin(&unpacker->gunzip, err))
            return -1;
        unpacker->gunzip.stream.next_in = memcpy(unpacker->packed, piece, *size);
        unpacker->gunzip.stream.avail_in = (uInt)*size;
        if (unpack(input, piece, size, err))
            return -1;
    }
    if (begins_with(piece, *size, "\xff\xfe") || begins_with(piece, *size, "\xfe\xff"))
        return kt_fail(err, "it is UTF-16 text; save it as UTF-8");
    return 0;
}

/* Rewrites the piece in place. Files that were joined have a mark at the start of a later line. */
static int make_plain(struct kt_input *input, bool is_last, struct kt_error *err)
{
    char *const piece = input->piece, *const end = piece + input->size, *to = piece;

    if (strlen(piece) != input->size)
        return kt_fail(err,
                       "it holds NUL bytes, as UTF-16 and binary files do; save it as UTF-8 text");
    for (const char *from = piece; from < end;) {
        const bool starts_line = !input->last || input->last == '\n' || input->last == '\r';
        const size_t left = (size_t)(end - from);
        if (starts_line && kt_bom_length(from)) {
            from += BOM_BYTES;
        } else if (starts_line && !is_last && left < BOM_BYTES && !memcmp(from, KT_BOM, left)) {
            input->held = left;
            break;
        } else if (*from == '\r' || *from == '\n') {
            const bool ends_pair = *from == '\n' && input->last == '\r';
            input->last = *from++;
            if (!ends_pair)
                *to++ = '\n';
        } else {
            const size_t length = strcspn(from, "\r\n");
            input->last = from[length - 1];
            if (to != from)
                memmove(to, from, length);
            to += length;
            from += length;
        }
    }
    *to = '\0';
    input->size = (size_t)(to - piece);
    return 0;
}

int kt_input_next(struct kt_input *input, struct kt_error *err)
{
    size_t got;

    /* Nothing may be left of a piece of text, which is not yet the end. */
    do {
        const size_t held = input->held;
        if (!input->piece     ? read_first(input, &got, err)
            : input->unpacker ? unpack(input, input->piece + held, &got, err)
                              : read_stream(input->stream, input->piece + held, &got, err))
            return -1;
        memcpy(input->piece, KT_BOM, held);
        input->held = 0;
        input->offset += got;
        input->size = held + got;
        input->piece[input->size] = '\0';
        if (input->is_text && make_plain(input, !got, err))
            return -1;
    } while (got && !input->size);
    return 0;
}

int kt_input_as_text(struct kt_input *input, struct kt_error *err)
{
    input->is_text = true;
    if (make_plain(input, false, err))
        return -1;
    return input->size ? 0 : kt_input_next(input, err);
}

int kt_input_gather(struct kt_input *input, size_t limit, char **bytes, size_t *size,
                    struct kt_error *err)
{
    KT_AUTO_VEC KT_VEC(char) content = {0};

    if (!kt_vec_reserve(&content, 1))
        return kt_fail_memory(err);
    if (!input->piece && kt_input_next(input, err))
        return -1;
    for (;;) {
        if (input->offset > limit)
            return limit >> 20 ? kt_fail(err, "it is larger than the limit of %zu MiB", limit >> 20)
                               : kt_fail(err, "it is larger than the limit of %zu bytes", limit);
        if (!kt_vec_reserve(&content, content.count + input->size + 1))
            return kt_fail_memory(err);
        memcpy(content.items + content.count, input->piece, input->size + 1);
        content.count += input->size;
        if (!input->size)
            break;
        if (kt_input_next(input, err))
            return -1;
    }
    *size = content.count;
    *bytes = KT_TAKE(content.items);
    return 0;
}
