/* A profile's frames, and the names that they are shown by. */
#include "base/text.h"
#include "profile/parts.h"

static bool keep_optional(struct kt_profile *profile, const char *text, const char **kept)
{
    if (!text || !*text)
        return true;
    *kept = kt_intern_clean(&profile->strings, text);
    return *kept != NULL;
}

static bool add_name(struct kt_profile *profile, const struct kt_frame *frame, uint32_t *id)
{
    const bool has_line = kt_frame_is_in_runtime(frame->kind) && frame->source_file;

    if (!has_line && frame->kind != KT_FRAME_KERNEL && !strchr(frame->function, ';'))
        return kt_intern_add(&profile->names, frame->function, strlen(frame->function), id) >= 0;

    KT_AUTO_FREE char *name =
        has_line ? kt_format("%s (%s:%u)", frame->function, frame->source_file, frame->line)
                 : kt_format("%s%s", frame->function, frame->kind == KT_FRAME_KERNEL ? "_[k]" : "");
    if (!name)
        return false;
    for (char *at = name; (at = strchr(at, ';'));)
        *at = ':';
    return kt_intern_add(&profile->names, name, strlen(name), id) >= 0;
}

int kt_profile_add_frame(struct kt_profile *profile, const struct kt_frame *frame, uint32_t *id,
                         struct kt_error *err)
{
    struct kt_frame key;
    uint32_t name_id;

    memset(&key, 0, sizeof(key)); /* the padding too */
    key.address = frame->address;
    key.line = frame->line;
    key.start_line = frame->start_line;
    key.kind = frame->kind;
    key.inlined = frame->inlined;
    key.function =
        kt_intern_clean(&profile->strings, *frame->function ? frame->function : "[unknown]");
    if (!key.function || !keep_optional(profile, frame->linkage_name, &key.linkage_name) ||
        !keep_optional(profile, frame->source_file, &key.source_file) ||
        !keep_optional(profile, frame->module_path, &key.module_path) ||
        !keep_optional(profile, frame->build_id, &key.build_id))
        return kt_fail_memory(err);
    if (key.linkage_name == key.function)
        key.linkage_name = NULL;
    if (kt_intern_find(&profile->frames, &key, sizeof(key), id))
        return 0;
    if (!add_name(profile, &key, &name_id) ||
        !kt_vec_reserve(&profile->frame_names, profile->frame_names.count + 1) ||
        kt_intern_add(&profile->frames, &key, sizeof(key), id) < 0)
        return kt_fail_memory(err);
    profile->frame_names.items[profile->frame_names.count++] = name_id;
    return 0;
}

size_t kt_profile_frame_count(const struct kt_profile *profile)
{
    return kt_intern_count(&profile->frames);
}

const struct kt_frame *kt_profile_frame(const struct kt_profile *profile, uint32_t id)
{
    return kt_intern_bytes(&profile->frames, id);
}

size_t kt_profile_name_count(const struct kt_profile *profile)
{
    return kt_intern_count(&profile->names);
}

const char *kt_profile_name(const struct kt_profile *profile, uint32_t name_id)
{
    return kt_intern_bytes(&profile->names, name_id);
}

uint32_t kt_profile_frame_name_id(const struct kt_profile *profile, uint32_t frame_id)
{
    return profile->frame_names.items[frame_id];
}

const char *kt_profile_frame_name(const struct kt_profile *profile, uint32_t frame_id)
{
    return kt_profile_name(profile, kt_profile_frame_name_id(profile, frame_id));
}
