/* Passes each record of the ring to the part that keeps its kind. */
#include "collect/sample/intake.h"

#include "base/lock.h"

#define RING_HEADER_BYTES 8

static void take_for_sources(struct kt_announced *announced, const void *record, size_t size)
{
    const uint32_t type = *(const uint32_t *)record;
    KT_LOCK(&announced->sources.lock);

    kt_sources_stamp(&announced->sources);
    if (type == KT_RECORD_FILE)
        kt_files_take(announced->files, record, size);
    else if (type == KT_RECORD_JIT)
        kt_jits_take(&announced->jits, record);
    else
        kt_late_take(announced->late, record, size);
}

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
    case KT_RECORD_RUNTIME:
        kt_runtimes_take(announced->runtimes, record, size);
        break;
    default:
        take_for_sources(announced, record, size);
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

void kt_intake_catch_up(struct kt_intake *intake)
{
    kt_listener_catch_up(intake->listener);
}
