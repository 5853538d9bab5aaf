/* Turns the kernel side's frames into a profile's: functions, inlined calls, files and lines. */
#ifndef KT_COLLECT_SAMPLE_NAMER_H
#define KT_COLLECT_SAMPLE_NAMER_H

#include "base/map.h"
#include "collect/sample/intake.h"

struct kt_named_frames {
    struct kt_map
        by_raw; /* every frame of every row is looked up, so the values are packed in it */
    KT_VEC(uint32_t) ids; /* in the profile, of the frames that have inlined calls */
};

/* Zero it, and set `announced`, which is borrowed. */
struct kt_namer {
    struct kt_announced *announced;
    struct kt_profile *profile;
    uint64_t serial;
    bool is_aimed; /* the rows that are ready now go to this profile; the next may be another */
    struct kt_named_frames lasting; /* as long as the profile */
    /* For one drain: modules and BPF programs reuse addresses, and a missing name may yet come. */
    struct kt_named_frames passing;
    KT_VEC(uint32_t) stack;    /* the one being built, outermost first */
    enum kt_nameless nameless; /* why one of its frames has no name */
    size_t new_bytes;          /* that its frames have added to the profile */
};

void kt_namer_free(struct kt_namer *namer);

/* Begins a drain, whose names go to `profile`. */
void kt_namer_aim(struct kt_namer *namer, struct kt_profile *profile);

/* Whether the frame needs no answer from a parser, for the profile that its row will go to. */
bool kt_namer_knows(const struct kt_namer *namer, uint64_t frame);

void kt_namer_begin_stack(struct kt_namer *namer);

/* Each appends to namer->stack. */
int kt_namer_push_marker(struct kt_namer *namer, const char *name, struct kt_error *err);

/* The caller holds the sources' lock. `process` is the context's, and `from_ns` the row's. */
int kt_namer_push_user(struct kt_namer *namer, uint64_t frame, uint64_t process, uint64_t from_ns,
                       struct kt_error *err);

/* `leaf` is 0 if the stack is empty. With `traced`, the frames that led to BPF are left out. */
int kt_namer_push_kernel(struct kt_namer *namer, const struct kt_known_stack *callers,
                         uint64_t leaf, bool traced, struct kt_error *err);

#endif
