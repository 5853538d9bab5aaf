#include "collect/sample/intake.h"

#define RING_HEADER_BYTES 8

static int take(void *context, void *record, size_t size)
{
    struct kt_intake *intake = context;
    struct kt_announced *announced = intake->announced;

    intake->bytes += RING_HEADER_BYTES + size;
    switch (*(const uint32_t *)record) {
    case KT_RECORD_CONTEXT:
        kt_dictionary_add_context(&announced->dictionary, record);
        break;
    case KT_RECORD_STACK:
        kt_dictionary_add_stack(&announced->dictionary, record);
        break;
    case KT_RECORD_FILE:
        kt_files_take(announced->files, record, size);
        break;
    case KT_RECORD_JIT:
        kt_jits_take(&announced->jits, record);
        break;
    case KT_RECORD_RUNTIME:
        kt_runtimes_take(announced->runtimes, record, size);
        break;
    default:
        kt_late_take(announced->late, record, size);
    }
    return 0;
}

int kt_intake_open(struct kt_intake *intake, const struct kt_sample_program *program,
                   struct kt_announced *announced, struct kt_error *err)
{
    intake->announced = announced;
    return kt_listener_open(program->ring, take, intake, &intake->listener, err);
}

void kt_intake_close(struct kt_intake *intake)
{
    kt_listener_free(intake->listener);
}

uint64_t kt_intake_catch_up(struct kt_intake *intake)
{
    kt_listener_catch_up(intake->listener);
    return intake->bytes;
}
