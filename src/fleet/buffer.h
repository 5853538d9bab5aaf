/* A stream that writes to memory, so that a run of writes needs one check at its end. */
#ifndef KT_FLEET_BUFFER_H
#define KT_FLEET_BUFFER_H

#include "base/error.h"
#include "base/util.h"

/* It must stay in place while it is open. `data` and `size` are set by kt_buffer_flush. */
struct kt_buffer {
    FILE *out;
    char *data;
    size_t size;
};

static inline int kt_buffer_open(struct kt_buffer *buffer, struct kt_error *err)
{
    buffer->out = open_memstream(&buffer->data, &buffer->size);
    return buffer->out ? 0 : kt_fail_memory(err);
}

static inline int kt_buffer_flush(struct kt_buffer *buffer, struct kt_error *err)
{
    return fflush(buffer->out) || ferror(buffer->out) ? kt_fail_memory(err) : 0;
}

static inline void kt_buffer_free(struct kt_buffer *buffer)
{
    kt_close_stream(&buffer->out);
    free(buffer->data);
    *buffer = (struct kt_buffer){0};
}

#endif
