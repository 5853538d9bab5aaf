/*
 * Every file that a user brings is read through here, a piece at a time. It may be gzipped. As text
 * it may have byte order marks and any line ending, and is refused if it is UTF-16.
 *
 * Errors do not name the file, so callers add that.
 */
#ifndef KT_BASE_INPUT_H
#define KT_BASE_INPUT_H

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "base/util.h"

#define KT_GZIP_MAGIC "\x1f\x8b"

/* Set `stream`, or call kt_input_open, and zero the rest. A zeroed one may be closed. */
struct kt_input {
    FILE *stream;
    bool owns_stream;
    bool is_text;    /* set it before the first piece, or call kt_input_as_text after that one */
    char *piece;     /* followed by a NUL */
    size_t size;     /* of the piece; 0 at the end */
    uint64_t offset; /* of the piece's end in the file, once unpacked */

    struct kt_unpacker *unpacker; /* NULL unless the file is gzipped */
    size_t held; /* bytes of what may be a byte order mark, kept for the next piece */
    char last;   /* the byte before those, or 0 at the start */
};

#define KT_AUTO_INPUT KT_CLEANUP(kt_input_close)

/* "-" is standard input. */
int kt_input_open(struct kt_input *input, const char *path, struct kt_error *err);
void kt_input_close(struct kt_input *input);

/* Replaces the piece with the next. In text, lines end with LF, none begins with a mark, and a NUL
 * is an error. */
int kt_input_next(struct kt_input *input, struct kt_error *err);

/* For a caller that has told from the first piece that the file is text. */
int kt_input_as_text(struct kt_input *input, struct kt_error *err);

/* The piece and all that follow, which may be `limit` bytes. The caller frees `*bytes`, which is
 * followed by a NUL. */
int kt_input_gather(struct kt_input *input, size_t limit, char **bytes, size_t *size,
                    struct kt_error *err);

#endif
