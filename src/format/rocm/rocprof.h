/* What the readers of rocprofv3's CSV and JSON share. */
#ifndef KT_FORMAT_ROCM_ROCPROF_H
#define KT_FORMAT_ROCM_ROCPROF_H

#include "format/rocm/tally.h"

/* Whose samples they are, as names in the tally. */
struct kt_dispatch {
    uint32_t device, kernel;
};

/* Dispatches by one of their ids. A zeroed one is empty. */
struct kt_dispatches {
    bool given; /* the trace has this id */
    struct kt_intern ids;
    KT_VEC(struct kt_dispatch) all;
};

static inline const struct kt_dispatch *kt_dispatches_find(const struct kt_dispatches *dispatches,
                                                           uint64_t id)
{
    uint32_t index;

    return kt_intern_find(&dispatches->ids, &id, sizeof(id), &index) ? &dispatches->all.items[index]
                                                                     : NULL;
}

/* `line` is where the stream stands. `traced` serves for dispatches that the file lacks. */
int kt_rocprof_read_json(struct kt_rocm_input input, uint64_t line, struct kt_gpu_tally *tally,
                         const struct kt_dispatches *traced);

#endif
