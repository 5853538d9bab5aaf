/* Tells a stack that ran a runtime's code before that runtime's stage could give its frames. */
#include "collect/sample/files_state.h"

bool kt_files_missed_runtime(const struct kt_files *files, const uint64_t *callers, size_t depth,
                             uint64_t leaf, uint64_t taken_ns)
{
    /* Sets of runtimes, by their kinds. */
    unsigned running = 0, making_code = 0, shown = 0;
    bool has_made_code = false;

    if (taken_ns >= files->staged_ns)
        return false;
    for (size_t i = 0; i < depth + (leaf != 0); i++) {
        const uint64_t frame = i < depth ? callers[i] : leaf;
        const struct file *file = KT_FRAME_TAG(frame) == KT_TAG_FILE
                                      ? kt_map_get(&files->by_id, KT_FRAME_FILE(frame))
                                      : NULL;
        has_made_code |= KT_FRAME_TAG(frame) == KT_TAG_ADDRESS;
        if (KT_FRAME_TAG(frame) == KT_TAG_RUNTIME)
            shown |= 1U << KT_FRAME_RUNTIME(frame);
        if (!file || taken_ns >= file->staged_ns)
            continue;
        if (kt_runtime_signs_hold(&file->signs, (uint32_t)frame))
            running |= 1U << file->entry.runtime.kind;
        if (file->signs.makes_code)
            making_code |= 1U << file->entry.runtime.kind;
    }
    return (running | (has_made_code ? making_code : 0)) & ~shown;
}
