/* What each runtime gives the sampler's user side, beside its detector. */
#ifndef KT_COLLECT_RUNTIME_OPERATIONS_H
#define KT_COLLECT_RUNTIME_OPERATIONS_H

#include "collect/runtime/functions.h"
#include "profile/profile.h"
#include "sample_format.h" /* for each runtime's skeleton */

/* A frame that is being named. */
struct kt_runtime_naming {
    const struct kt_runtime_function *function;
    uint32_t position; /* or KT_NO_POSITION */
    struct kt_frame frame;
    char text[1024]; /* room for a name that has to be put together */
};

struct kt_runtime_operations {
    const char *program;                 /* how the name of its command begins */
    const char *library;                 /* a pattern for its file below lib/, in some builds */
    const char *unknown;                 /* the marker for a frame that cannot be named */
    const void *(*object)(size_t *size); /* its stage's BPF object, from the skeleton */
    /* Fills naming->frame. It leaves the frame's function NULL or empty if it cannot. */
    void (*name)(struct kt_runtime_naming *naming);
};

extern const struct kt_runtime_operations kt_python_operations;
extern const struct kt_runtime_operations kt_php_operations;
extern const struct kt_runtime_operations kt_perl_operations;
extern const struct kt_runtime_operations kt_ruby_operations;
extern const struct kt_runtime_operations kt_v8_operations;
extern const struct kt_runtime_operations kt_hotspot_operations;

/* NULL for a number that is no enum kt_runtime_kind. */
const struct kt_runtime_operations *kt_runtime_operations(unsigned kind);

#endif
