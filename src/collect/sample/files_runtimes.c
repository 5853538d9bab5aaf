/* Makes a runtime's file ready ahead of time, and tells a stack that came before it was ready. */
#include <string.h>

#include "collect/sample/files_state.h"

/* Does what the kernel side would at a sample in the file, except to give its identity. */
static uint32_t announce(struct kt_files *files, const struct kt_expected_file *expected)
{
    struct kt_file_record record = {
        .id = __atomic_add_fetch(&files->program->control->last_file_id, 1, __ATOMIC_SEQ_CST),
        .start = expected->start,
        .end = expected->end,
        .pid = (uint32_t)expected->pid,
        .tid = (uint32_t)expected->pid};

    /* As one name, to which the first slash is added. */
    snprintf(record.names, KT_PATH_BYTES, "%s", expected->path + 1);
    record.path_bytes = (uint32_t)strlen(record.names) + 1;
    kt_files_take(files, &record, offsetof(struct kt_file_record, names) + record.path_bytes);
    return record.id;
}

bool kt_files_prepare(struct kt_files *files, const struct kt_expected_file *expected,
                      uint64_t until_ns)
{
    const uint32_t id = announce(files, expected);

    kt_readers_wait(files->sources->readers, true, until_ns);

    const struct file *file = kt_map_get(&files->by_id, id);
    if (!file || !file->entry.runtime.kind)
        return false;

    /* An interpreter's frames are listed whether or not the native walk gets as far as them. */
    if (file->signs.makes_code) {
        kt_files_require_table(files, &(struct kt_file_entry){.id = id});
        kt_readers_wait(files->sources->readers, true, until_ns);
    }
    return true;
}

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
