/*
 * The in-memory profile: rows of values, keyed by labels and a stack. It copies every string that
 * it is given, and cleans it with kt_clean_text.
 */
#ifndef KT_PROFILE_PROFILE_H
#define KT_PROFILE_PROFILE_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* The labels that a sampler can give: comm, pid, tid, cgroup, cpu and data. */
enum kt_key {
    KT_KEY_COMM = 1 << 0,
    KT_KEY_PID = 1 << 1,
    KT_KEY_TID = 1 << 2,
    KT_KEY_CGROUP = 1 << 3,
    KT_KEY_CPU = 1 << 4,
    KT_KEY_DATA = 1 << 5,
};

enum kt_frame_kind {
    KT_FRAME_NATIVE,
    KT_FRAME_KERNEL, /* the name is bare; folded output adds "_[k]" */
    KT_FRAME_PYTHON, /* the name is the qualified one; folded output adds " (FILE:LINE)" */
    KT_FRAME_JIT,
    KT_FRAME_GPU,
    KT_FRAME_MARKER, /* [truncated], [lost] and their like */
};

/* Strings other than `function` may be NULL. */
struct kt_frame {
    const char *function;     /* demangled, or FILE+0xOFFSET */
    const char *linkage_name; /* where it differs */
    const char *source_file;
    const char *module_path;
    const char *build_id; /* hexadecimal */
    uint64_t address;     /* offset in the module */
    uint32_t line;
    enum kt_frame_kind kind;
    bool inlined; /* into the frame before it, which has the same address */
};

struct kt_label {
    const char *key;
    const char *value;
};

/* Where an event's values go. */
struct kt_event_columns {
    uint32_t total;
    uint32_t samples; /* only for an event that was sampled on its own */
};

struct kt_value {
    uint32_t column;
    int64_t amount;
};

struct kt_sample {
    const uint32_t *frames; /* ids, outermost first */
    size_t depth;
    const struct kt_label *labels;
    size_t label_count;
    const struct kt_value *values;
    size_t value_count;
};

struct kt_profile;

struct kt_profile *kt_profile_new(void);
void kt_profile_free(struct kt_profile *profile);

/* Never the same for two profiles of one process, so that frame ids can be cached against it. */
uint64_t kt_profile_serial(const struct kt_profile *profile);

/*
 * Finds or adds an event's columns. `unit` is "nanoseconds" or "count". `period` is the usual
 * amount between two samples, or 0 if it varies.
 */
int kt_profile_add_event(struct kt_profile *profile, const char *name, const char *unit,
                         bool sampled, uint64_t period, struct kt_event_columns *columns,
                         struct kt_error *err);

/* Finds or adds a frame. */
int kt_profile_add_frame(struct kt_profile *profile, const struct kt_frame *frame, uint32_t *id,
                         struct kt_error *err);

/* Adds the values to the row with these labels and this stack. */
int kt_profile_add_sample(struct kt_profile *profile, const struct kt_sample *sample,
                          struct kt_error *err);

/* Adds to a count of what was dropped or cut short, such as "lost", "maps_full". */
int kt_profile_add_loss(struct kt_profile *profile, const char *kind, const char *reason,
                        uint64_t count, struct kt_error *err);

/* Widens the profile's time span to cover this one. */
void kt_profile_cover(struct kt_profile *profile, uint64_t start_unix_ns, uint64_t duration_ns);

#endif
