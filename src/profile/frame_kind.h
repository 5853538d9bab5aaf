/* The kinds of code that a frame can be in, and what each is called in the stored formats. */
#ifndef KT_PROFILE_FRAME_KIND_H
#define KT_PROFILE_FRAME_KIND_H

#include <stdbool.h>

/* ClickHouse's frame ids hash these numbers, so a new kind goes at the end. */
enum kt_frame_kind {
    KT_FRAME_NATIVE,
    KT_FRAME_KERNEL, /* the name is bare; folded output adds "_[k]" */
    KT_FRAME_PYTHON,
    KT_FRAME_JIT, /* named by a perf map */
    KT_FRAME_GPU,
    KT_FRAME_MARKER, /* [truncated], [lost] and their like */
    KT_FRAME_JAVA,
    KT_FRAME_JAVASCRIPT,
    KT_FRAME_RUBY,
    KT_FRAME_PHP,
    KT_FRAME_PERL,
    KT_FRAME_KIND_COUNT,
};

struct kt_frame_kind_info {
    const char *name;           /* in ClickHouse */
    const char *mapping_prefix; /* in pprof, before a mapping's file name */
    const char *const *sources; /* for a runtime's language, patterns for its files; else NULL */
};

extern const struct kt_frame_kind_info kt_frame_kinds[KT_FRAME_KIND_COUNT];

/* The name of a runtime's frame is the qualified one, and folded output adds " (FILE:LINE)". */
static inline bool kt_frame_is_in_runtime(enum kt_frame_kind kind)
{
    return kt_frame_kinds[kind].sources;
}

/* The language of a source file, told by its name; KT_FRAME_NATIVE for none of a runtime's. */
enum kt_frame_kind kt_frame_kind_of_source(const char *file);

#endif
