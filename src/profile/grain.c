/* Splits functions into their lines, or joins them into their files. */
#include "base/text.h"
#include "profile/identity.h"

#define NO_FILE "[unknown]"

struct place {
    const char *file; /* interned */
    uint32_t function, line;
};

struct builder {
    struct kt_identities *identities;
    enum kt_grain grain;
    KT_VEC(struct kt_identity) places;
    struct kt_intern keys; /* struct place */
};

static void builder_free(struct builder *builder)
{
    kt_vec_free(&builder->places);
    kt_intern_free(&builder->keys);
}

static const char *line_label(struct kt_intern *strings, const struct kt_identity *function,
                              struct place place)
{
    if (!place.file)
        return function->label;

    /* An interpreted function's label already ends in its script. */
    KT_AUTO_FREE char *label = kt_format(
        "%.*s (%s:%u)", (int)(function->interpreted ? function->stem : strlen(function->label)),
        function->label, function->interpreted ? place.file : basename(place.file), place.line);
    return label ? kt_intern_string(strings, label) : NULL;
}

/* Turns the function in `*id` into the frame's place. */
static bool place_frame(struct builder *builder, const struct kt_frame *frame, uint32_t *id)
{
    struct kt_intern *strings = &builder->identities->strings;
    struct kt_identity identity = builder->identities->functions.items[*id];
    struct place place = {0};

    if (builder->grain == KT_GRAIN_FILE) {
        place.file = identity.file;
    } else {
        place.function = *id;
        place.line = frame->source_file ? frame->line : 0;
        if (place.line && !(place.file = kt_intern_string(strings, frame->source_file)))
            return false;
    }

    const int added = kt_intern_add(&builder->keys, &place, sizeof(place), id);
    if (added <= 0)
        return !added;
    if (builder->grain == KT_GRAIN_FILE) {
        const char *name = place.file ?: NO_FILE;
        identity = (struct kt_identity){.name = name, .label = name, .file = place.file};
    } else {
        identity.label = line_label(strings, &identity, place);
        identity.source = place.file;
        identity.line = place.line;
    }
    return identity.label && kt_vec_push(&builder->places, identity);
}

int kt_identities_build_grain(struct kt_identities *identities, const struct kt_profile *profile,
                              const struct kt_profile *base, enum kt_grain grain,
                              struct kt_error *err)
{
    KT_CLEANUP(builder_free) struct builder builder = {identities, .grain = grain};
    const struct kt_profile *const sides[] = {profile, base};

    if (kt_identities_build(identities, profile, base, err))
        return -1;
    if (grain == KT_GRAIN_FUNCTION)
        return 0;
    for (size_t side = 0; side < 2 && sides[side]; side++)
        for (uint32_t id = 0; id < kt_profile_frame_count(sides[side]); id++)
            if (!place_frame(&builder, kt_profile_frame(sides[side], id),
                             &identities->of_frame[side][id]))
                return kt_fail_memory(err);
    kt_vec_free(&identities->functions);
    identities->functions.count = identities->functions.capacity = builder.places.count;
    identities->functions.items = KT_TAKE(builder.places.items);
    return 0;
}
