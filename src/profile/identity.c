/*
 * Frames are first reduced to variants, which have no address or line. All variants of one name
 * begin as one function, which is then split by each trait in turn: its file, its parameters, its
 * source file. A trait may be unknown, as in folded stacks or without debug information. Such a
 * variant joins the others if they all agree, and otherwise stands apart.
 */
#include "profile/identity.h"

#include "base/demangle.h"
#include "base/text.h"
#include "profile/view.h"

/* The most trailing parts of two paths that are compared to find a file that has moved. */
#define MOST_PATH_PARTS 4

enum trait {
    TRAIT_FILE,
    TRAIT_PARAMETERS,
    TRAIT_SOURCE,
    TRAIT_COUNT
};

enum side {
    IN_PROFILE = 1 << 0,
    IN_BASE = 1 << 1
};

/* All strings are interned, so equal ones are one pointer. */
struct variant {
    const char *name, *linkage_name;
    const char *traits[TRAIT_COUNT]; /* NULL where unknown */
    const char *shown[TRAIT_COUNT];  /* what the label needs of each, or NULL */
    uint32_t id, stem;
    enum side side;
    bool interpreted;
};

struct builder {
    struct kt_identities *identities;
    struct kt_intern keys; /* of variants */
    KT_VEC(struct variant) variants;
    uint32_t *function_of;      /* by variant */
    struct kt_intern builds;    /* build ids */
    KT_VEC(const char *) paths; /* by build id: the first path that it was seen at */
    struct kt_intern files[2];  /* the pointers to the files that each side has */
    bool out_of_memory;
};

static void builder_free(struct builder *builder)
{
    kt_intern_free(&builder->keys);
    kt_vec_free(&builder->variants);
    free(builder->function_of);
    kt_intern_free(&builder->builds);
    kt_vec_free(&builder->paths);
    kt_intern_free(&builder->files[0]);
    kt_intern_free(&builder->files[1]);
}

static const char *keep_part(struct builder *builder, const char *text, size_t length)
{
    uint32_t id;

    if (kt_intern_add(&builder->identities->strings, text, length, &id) >= 0)
        return kt_intern_bytes(&builder->identities->strings, id);
    builder->out_of_memory = true;
    return "";
}

static const char *keep(struct builder *builder, const char *text)
{
    return text ? keep_part(builder, text, strlen(text)) : NULL;
}

/* Takes over the result of kt_format. */
static const char *keep_formatted(struct builder *builder, char *text)
{
    const char *kept = keep(builder, text ? text : "");

    builder->out_of_memory |= !text;
    free(text);
    return kept;
}

/* Copies of one build are one file, wherever they lie. */
static const char *file_of(struct builder *builder, const struct kt_frame *frame)
{
    const char *path = keep(builder, frame->module_path);
    uint32_t id;

    if (!path || !frame->build_id || builder->out_of_memory)
        return path;

    const int added =
        kt_intern_add(&builder->builds, frame->build_id, strlen(frame->build_id), &id);
    builder->out_of_memory |= added < 0 || (added && !kt_vec_push(&builder->paths, path));
    return builder->out_of_memory ? path : builder->paths.items[id];
}

/*
 * A frame has the file of its line, and one function can have lines in several: in a grammar, or
 * in a header that is included in its body. But it lies in only one of the files that are compiled.
 */
static const char *compiled_source(const struct kt_frame *frame)
{
    static const char *const endings[] = {".c", ".cc", ".cpp", ".cxx", ".C"};

    for (size_t i = 0; frame->source_file && i < KT_COUNT_OF(endings); i++)
        if (kt_ends_with(frame->source_file, endings[i]))
            return basename(frame->source_file);
    return NULL;
}

static void describe(struct builder *builder, const struct kt_profile *profile, uint32_t id,
                     struct variant *variant)
{
    const struct kt_frame *frame = kt_profile_frame(profile, id);
    const char *name = kt_profile_frame_name(profile, id);

    variant->stem = (uint32_t)strlen(frame->function);
    variant->interpreted = kt_starts_with(name + variant->stem, " (");
    if (variant->interpreted) {
        const char *file = name + variant->stem + 2;
        variant->name = keep_part(builder, name, variant->stem);
        variant->traits[TRAIT_FILE] = keep_part(builder, file, strlen(frame->source_file));
        return;
    }
    variant->name = keep(builder, name);
    variant->linkage_name = keep(builder, frame->linkage_name);
    variant->traits[TRAIT_FILE] = file_of(builder, frame);
    if (frame->kind == KT_FRAME_KERNEL && !frame->module_path && !kt_profile_is_nameless(profile))
        variant->traits[TRAIT_FILE] = keep(builder, "kernel");
    variant->traits[TRAIT_SOURCE] = keep(builder, compiled_source(frame));
}

/* Leaves each frame's variant in `of_frame`. */
static bool add_variants(struct builder *builder, const struct kt_profile *profile, enum side side)
{
    const size_t count = kt_profile_frame_count(profile);
    uint32_t *of_frame = calloc(count + 1, sizeof(*of_frame));

    builder->identities->of_frame[side == IN_BASE] = of_frame;
    for (uint32_t id = 0, file_id; of_frame && id < count; id++) {
        struct variant variant;
        memset(&variant, 0, sizeof(variant)); /* the padding too */
        variant.side = side;
        describe(builder, profile, id, &variant);

        const int added = kt_intern_add(&builder->keys, &variant, sizeof(variant), &of_frame[id]);
        variant.id = of_frame[id];
        if (added < 0 ||
            (added && (!kt_vec_push(&builder->variants, variant) ||
                       kt_intern_add(&builder->files[side == IN_BASE], &variant.traits[TRAIT_FILE],
                                     sizeof(char *), &file_id) < 0)))
            return false;
    }
    return of_frame && !builder->out_of_memory;
}

/* The last `parts` parts of a path. */
static const char *path_tail(const char *path, size_t parts)
{
    const char *start = path + strlen(path);

    while (parts && start > path && (start[-1] != '/' || --parts))
        start--;
    return start;
}

static size_t shared_ending(const char *one, const char *other)
{
    const size_t length = strlen(one), other_length = strlen(other);
    size_t shared = 0;

    while (shared < KT_MIN(length, other_length) &&
           one[length - 1 - shared] == other[other_length - 1 - shared])
        shared++;
    return shared;
}

/* By their ends, so that the paths which are hardest to tell apart are neighbours. */
static int compare_traits(const void *left, const void *right, void *trait)
{
    const char *a = ((const struct variant *)left)->traits[*(const enum trait *)trait];
    const char *b = ((const struct variant *)right)->traits[*(const enum trait *)trait];

    if (a == b || !a || !b)
        return KT_COMPARE(!a, !b);

    const size_t shared = shared_ending(a, b), a_rest = strlen(a) - shared,
                 b_rest = strlen(b) - shared;
    return KT_COMPARE(a_rest ? (unsigned char)a[a_rest - 1] : 0,
                      b_rest ? (unsigned char)b[b_rest - 1] : 0);
}

/* The shortest tail of `path` that neither of its neighbours ends in. They may be NULL. */
static const char *telling_tail(const char *path, const char *before, const char *after)
{
    const size_t shared =
        KT_MAX(before ? shared_ending(path, before) : 0, after ? shared_ending(path, after) : 0);
    const char *tail = path_tail(path, 1);

    for (size_t parts = 2; tail > path && strlen(tail) <= shared; parts++)
        tail = path_tail(path, parts);
    return tail;
}

/* The files of one name that only one side has, and that end alike. */
struct move {
    const char *files[2]; /* the profile's and the base's */
    bool ambiguous;
};

static bool is_one_sided(const struct builder *builder, const struct variant *variant)
{
    const char *const *file = &variant->traits[TRAIT_FILE];
    uint32_t id;

    return *file &&
           !kt_intern_find(&builder->files[variant->side != IN_BASE], file, sizeof(*file), &id);
}

/* Pairs the unpaired files whose last `parts` parts are unique on both sides. `shown` marks pairs.
 */
static bool pair_files(const struct builder *builder, struct variant *run, size_t count,
                       size_t parts)
{
    KT_CLEANUP(kt_intern_free) struct kt_intern tails = {0};
    KT_AUTO_FREE struct move *moves = calloc(count, sizeof(*moves));
    KT_AUTO_FREE struct move **move_of = calloc(count, sizeof(struct move *));

    if (!moves || !move_of)
        return false;
    for (size_t i = 0; i < count; i++) {
        const char *file = run[i].traits[TRAIT_FILE];
        uint32_t id;
        if (run[i].shown[TRAIT_FILE] || !is_one_sided(builder, &run[i]))
            continue;
        if (kt_intern_add(&tails, path_tail(file, parts), strlen(path_tail(file, parts)), &id) < 0)
            return false;

        const char **known = &moves[id].files[run[i].side == IN_BASE];
        moves[id].ambiguous |= *known && *known != file;
        *known = file;
        move_of[i] = &moves[id];
    }
    for (size_t i = 0; i < count; i++)
        if (move_of[i] && !move_of[i]->ambiguous && move_of[i]->files[0] && move_of[i]->files[1])
            run[i].traits[TRAIT_FILE] = run[i].shown[TRAIT_FILE] = move_of[i]->files[0];
    return true;
}

/* A new build often has another path, as old/app.py and new/app.py, or libz.so.1 and libz.so.2. */
static void follow_moves(struct builder *builder, struct variant *run, size_t count)
{
    unsigned sides = 0;

    for (size_t i = 0; builder->identities->of_frame[1] && i < count; i++)
        sides |= is_one_sided(builder, &run[i]) ? run[i].side : 0;
    for (size_t parts = MOST_PATH_PARTS + 1; sides == (IN_PROFILE | IN_BASE) && parts--;)
        builder->out_of_memory |= !pair_files(builder, run, count, parts);
    for (size_t i = 0; i < count; i++)
        run[i].shown[TRAIT_FILE] = NULL;
}

/* A function that was moved to another source file is still the same, if it is alone on each side.
 */
static bool each_side_agrees(const struct variant *run, size_t count, enum trait trait)
{
    const char *known[2] = {NULL};

    for (size_t i = 0; i < count; i++) {
        const char **side = &known[trait == TRAIT_SOURCE && run[i].side == IN_BASE];
        if (*side && run[i].traits[trait] && *side != run[i].traits[trait])
            return false;
        *side = *side ? *side : run[i].traits[trait];
    }
    return true;
}

static void add_function(struct builder *builder, const struct variant *run, size_t count)
{
    const char *file = run->shown[TRAIT_FILE], *source = run->shown[TRAIT_SOURCE];
    struct kt_identity identity = {
        .name = run->name, .source = source, .stem = run->stem, .interpreted = run->interpreted};

    for (size_t i = 0; i < count; i++) {
        builder->function_of[run[i].id] = (uint32_t)builder->identities->functions.count;
        identity.file = identity.file ? identity.file : run[i].traits[TRAIT_FILE];
    }
    if (run->interpreted)
        identity.name = keep_formatted(builder, kt_format("%s (%s)", run->name, identity.file));
    else if (run->shown[TRAIT_PARAMETERS])
        identity.name =
            keep_formatted(builder, kt_format("%s%s", run->name, run->shown[TRAIT_PARAMETERS]));
    identity.label = identity.name;
    if (!run->interpreted && (file || source))
        identity.label =
            keep_formatted(builder, kt_format("%s [%s%s%s]", identity.name, file ? file : "",
                                              file && source ? ", " : "", source ? source : ""));
    builder->out_of_memory |= !kt_vec_push(&builder->identities->functions, identity);
}

/* Splits variants that agree in all traits before this one. */
/* NOLINTNEXTLINE(misc-no-recursion): it goes only as deep as there are traits. */
static void split(struct builder *builder, struct variant *run, size_t count, enum trait trait)
{
    char buffer[KT_MAX_NAME];

    if (count == 1 || trait == TRAIT_COUNT) {
        add_function(builder, run, count);
        return;
    }
    if (trait == TRAIT_FILE)
        follow_moves(builder, run, count);
    for (size_t i = 0; trait == TRAIT_PARAMETERS && i < count; i++)
        if (run[i].linkage_name)
            run[i].traits[trait] =
                keep(builder, kt_demangle_parameters(run[i].linkage_name, buffer));
    if (each_side_agrees(run, count, trait)) {
        split(builder, run, count, trait + 1);
        return;
    }
    qsort_r(run, count, sizeof(*run), compare_traits, &trait);

    const char *before = NULL;
    for (size_t first = 0, end = 0; first < count; first = end) {
        const char *value = run[first].traits[trait];
        while (end < count && run[end].traits[trait] == value)
            end++;

        const char *after = end < count ? run[end].traits[trait] : NULL;
        const char *shown =
            value && trait == TRAIT_FILE ? telling_tail(value, before, after) : value;
        for (size_t i = first; i < end; i++)
            run[i].shown[trait] = shown;
        split(builder, run + first, end - first, trait + 1);
        before = value;
    }
}

static int compare_names(const void *left, const void *right)
{
    const struct variant *a = left, *b = right;

    if (a->name != b->name)
        return KT_COMPARE((uintptr_t)a->name, (uintptr_t)b->name);
    return KT_COMPARE(a->interpreted, b->interpreted);
}

int kt_identities_build(struct kt_identities *identities, const struct kt_profile *profile,
                        const struct kt_profile *base, struct kt_error *err)
{
    KT_CLEANUP(builder_free) struct builder builder = {.identities = identities};
    const struct kt_profile *const sides[] = {profile, base};

    *identities = (struct kt_identities){0};
    if (!add_variants(&builder, profile, IN_PROFILE) ||
        (base && !add_variants(&builder, base, IN_BASE)) ||
        !(builder.function_of = calloc(builder.variants.count + 1, sizeof(uint32_t))))
        return kt_fail_memory(err);

    struct variant *variants = builder.variants.items;
    if (variants)
        qsort(variants, builder.variants.count, sizeof(*variants), compare_names);
    for (size_t first = 0, end = 1; variants && first < builder.variants.count; first = end++) {
        while (end < builder.variants.count && !compare_names(&variants[first], &variants[end]))
            end++;
        split(&builder, variants + first, end - first, TRAIT_FILE);
    }
    for (size_t side = 0; side < 2 && sides[side]; side++)
        for (size_t id = 0; id < kt_profile_frame_count(sides[side]); id++)
            identities->of_frame[side][id] = builder.function_of[identities->of_frame[side][id]];
    return builder.out_of_memory ? kt_fail_memory(err) : 0;
}

void kt_identities_free(struct kt_identities *identities)
{
    kt_vec_free(&identities->functions);
    free(identities->of_frame[0]);
    free(identities->of_frame[1]);
    kt_intern_free(&identities->strings);
    *identities = (struct kt_identities){0};
}

/* How well a function fits what the user wrote; the best fits are the candidates. */
enum fit {
    FIT_NONE,
    FIT_STEM,
    FIT_NAME,
    FIT_LABEL
};

static enum fit fit_of(const struct kt_identity *function, const char *wanted)
{
    const size_t length = strlen(wanted), name_length = strlen(function->name);

    if (!strcmp(function->label, wanted))
        return FIT_LABEL;
    if (!strcmp(function->name, wanted))
        return FIT_NAME;
    /* A frame of folded output, such as "work (a.py:12)", stands for its function. */
    if (kt_ends_with(function->name, ")") && length > name_length &&
        !strncmp(function->name, wanted, name_length - 1) && wanted[name_length - 1] == ':')
        return FIT_NAME;
    if (!kt_starts_with(function->name, wanted))
        return FIT_NONE;

    /* Names from other tools hold their parameters, or their script, themselves. */
    const char *rest = function->name + length;
    return length == function->stem || *rest == '(' || kt_starts_with(rest, " (") ? FIT_STEM
                                                                                  : FIT_NONE;
}

int kt_identities_find(const struct kt_identities *identities, const char *wanted, uint32_t *index,
                       struct kt_error *err)
{
    struct kt_nearest nearest = {.wanted = wanted};
    enum fit best = FIT_NONE;
    char candidates[400] = "", quoted[200];
    size_t count = 0;

    KT_VEC_EACH (function, &identities->functions)
        best = KT_MAX(best, fit_of(function, wanted));
    KT_VEC_EACH (function, &identities->functions) {
        if (best == FIT_NONE) {
            kt_nearest_offer(&nearest, function->label);
        } else if (fit_of(function, wanted) == best) {
            *index = (uint32_t)(function - identities->functions.items);
            snprintf(quoted, sizeof(quoted), "'%.190s'", function->label);
            kt_list_name(candidates, sizeof(candidates), quoted);
            count++;
        }
    }
    if (count > 1)
        return kt_fail_usage(err, "'%s' could be %zu functions; give the whole name of one: %s",
                             wanted, count, candidates);
    if (!count && *nearest.best)
        return kt_fail(err, "no stack has '%s'; did you mean '%s'?", wanted, nearest.best);
    return count
               ? 0
               : kt_fail(err, "no stack has '%s'; write it as the table of functions does", wanted);
}
