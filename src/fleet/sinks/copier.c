#include "fleet/sinks/copier.h"

int kt_copier_add(struct kt_copier *copier, const char *root, const struct kt_sample *sample,
                  struct kt_error *err)
{
    const struct kt_frame marker = {.function = root, .kind = KT_FRAME_MARKER};
    struct kt_sample copy = *sample;

    if (!copier->frame_ids)
        copier->frame_ids = calloc(kt_profile_frame_count(copier->from) + 1, sizeof(uint32_t));
    if (!copier->frame_ids || !kt_vec_reserve(&copier->stack, sample->depth + 1))
        return kt_fail_memory(err);
    copy.frames = copier->stack.items;
    copy.depth = 0;
    if (root &&
        kt_profile_add_frame(copier->into, &marker, &copier->stack.items[copy.depth++], err))
        return -1;
    for (size_t i = 0; i < sample->depth; i++) {
        uint32_t *known = &copier->frame_ids[sample->frames[i]], id = *known - 1;
        if (!*known &&
            kt_profile_add_frame(copier->into, kt_profile_frame(copier->from, sample->frames[i]),
                                 &id, err))
            return -1;
        *known = id + 1;
        copier->stack.items[copy.depth++] = id;
    }
    return kt_profile_add_sample(copier->into, &copy, err);
}

void kt_copier_free(struct kt_copier *copier)
{
    kt_free_pointer(&copier->frame_ids);
    kt_vec_free(&copier->stack);
}
