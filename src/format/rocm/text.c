#include "format/rocm/text.h"

#include <string.h>

#include "base/input.h"

struct source {
    struct kt_input *input;
    size_t taken; /* of the input's piece */
    bool failed;
    struct kt_error err;
};

static ssize_t take(void *cookie, char *buffer, size_t size)
{
    struct source *source = cookie;

    if (!source->failed && source->taken == source->input->size) {
        source->taken = 0;
        source->failed = kt_input_next(source->input, &source->err);
    }
    if (source->failed)
        return -1;
    size = KT_MIN(size, source->input->size - source->taken);
    memcpy(buffer, source->input->piece + source->taken, size);
    source->taken += size;
    return (ssize_t)size;
}

int kt_rocm_read_text(struct kt_rocm_input file, kt_rocm_text_reader *read, void *context,
                      struct kt_error *err)
{
    KT_AUTO_INPUT struct kt_input input = {.stream = file.stream, .is_text = true};
    struct source source = {.input = &input};
    KT_AUTO_FCLOSE FILE *text = fopencookie(&source, "r", (cookie_io_functions_t){.read = take});

    if (!text)
        return kt_fail_memory(err);

    const int status = read((struct kt_rocm_input){text, file.name}, context);
    if (!source.failed)
        return status;
    *err = source.err;
    return kt_fail_within(err, "cannot read %s", file.name);
}
