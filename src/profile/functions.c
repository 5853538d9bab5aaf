/* Sums a profile's rows, and those of its base, by function and by the view's keys. */
#include "profile/functions.h"

#include <string.h>

/* Functions of our own, numbered on from the profile's. */
enum {
    NAME_UNKNOWN,
    NAME_ROOT,
    NAME_SELF
};
static const struct kt_identity own_names[] = {{.name = "[unknown]", .label = "[unknown]"},
                                               {.name = "[root]", .label = "[root]"},
                                               {.name = "[self]", .label = "[self]"}};

struct entry_key {
    uint32_t group, function;
};

struct builder {
    struct kt_functions *functions;
    const struct kt_view *view;
    const struct kt_diff *diff;
    enum kt_function_scope scope;
    const struct kt_identities *places; /* what the rows stand for */
    uint32_t pivot, function_count;
    size_t own_width, width;
    struct kt_intern groups;  /* the keys' values, as pointers */
    struct kt_intern entries; /* struct entry_key */
    KT_VEC(size_t) last_rows; /* by entry: the number of the row that last added to its total */
    /* The row at hand. */
    size_t row_number;
    struct kt_row row;
    const uint32_t *function_of, *place_of; /* by frame */
    double values[2 * KT_PROFILE_MAX_EVENTS + KT_DIFF_COLUMN_COUNT];
    uint32_t group;
};

static void builder_free(struct builder *builder)
{
    kt_intern_free(&builder->groups);
    kt_intern_free(&builder->entries);
    kt_vec_free(&builder->last_rows);
}

static bool find_group(struct builder *builder)
{
    const char *values[KT_PROFILE_MAX_LABELS] = {NULL};

    for (size_t i = 0; i < builder->view->key_count; i++) {
        const char *value = kt_view_key(builder->view, &builder->row, i);
        /* Equal text of two profiles must be one pointer. */
        if (value && !(values[i] = kt_intern_string(&builder->functions->key_values, value)))
            return false;
    }
    return kt_intern_add(&builder->groups, values, builder->view->key_count * sizeof(*values),
                         &builder->group) >= 0;
}

static bool charge(struct builder *builder, uint32_t function, bool is_self)
{
    const struct entry_key key = {builder->group, function};
    const size_t width = builder->width;
    uint32_t id;
    const int added = kt_intern_add(&builder->entries, &key, sizeof(key), &id);

    if (added < 0 || (added && !kt_vec_push(&builder->last_rows, 0)) ||
        !kt_vec_reserve(&builder->functions->sums, ((size_t)id + 1) * 2 * width))
        return false;

    double *self = builder->functions->sums.items + 2 * width * id, *total = self + width;
    const bool seen = builder->last_rows.items[id] == builder->row_number;
    if (added)
        memset(self, 0, 2 * width * sizeof(*self));
    for (size_t i = 0; i < width; i++) {
        self[i] += is_self ? builder->values[i] : 0;
        total[i] += seen ? 0 : builder->values[i];
    }
    builder->last_rows.items[id] = builder->row_number;
    return true;
}

static uint32_t place_at(const struct builder *builder, size_t depth)
{
    return builder->place_of[builder->row.frames[depth]];
}

static bool charge_frame(struct builder *builder, size_t at)
{
    const size_t below = builder->row.depth - 1 - at;
    const uint32_t own = builder->function_count;

    if (builder->scope == KT_FUNCTIONS_CALLERS)
        return charge(builder, at ? place_at(builder, at - 1) : own + NAME_ROOT, !below);
    if (builder->scope == KT_FUNCTIONS_CALLEES)
        return charge(builder, below ? place_at(builder, at + 1) : own + NAME_SELF, below <= 1);
    return charge(builder, place_at(builder, at), !below);
}

static bool charge_row(struct builder *builder)
{
    const bool all = builder->scope == KT_FUNCTIONS_ALL;

    if (!find_group(builder))
        return false;
    if (!builder->row.depth && all)
        return charge(builder, builder->function_count + NAME_UNKNOWN, true);
    for (size_t at = 0; at < builder->row.depth; at++)
        if ((all || builder->function_of[builder->row.frames[at]] == builder->pivot) &&
            !charge_frame(builder, at))
            return false;
    return true;
}

static bool charge_rows(struct builder *builder, const struct kt_profile *profile, bool in_base)
{
    builder->function_of = builder->functions->identities.of_frame[in_base];
    builder->place_of = builder->places->of_frame[in_base];
    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        builder->row = kt_profile_row(profile, i);
        builder->row_number++;
        memset(builder->values, 0, builder->width * sizeof(double));
        if (!in_base)
            memcpy(builder->values, builder->row.values, builder->own_width * sizeof(double));
        if (builder->diff)
            kt_diff_add(builder->diff, builder->row.values, in_base,
                        builder->values + builder->own_width);
        if (!charge_row(builder))
            return false;
    }
    return true;
}

static int compare_functions(const void *left_item, const void *right_item)
{
    const struct kt_function *left = left_item, *right = right_item;

    if (left->self_weight != right->self_weight)
        return KT_COMPARE(right->self_weight, left->self_weight);
    if (left->total_weight != right->total_weight)
        return KT_COMPARE(right->total_weight, left->total_weight);
    const int order = strcmp(left->name, right->name);
    return order ? order : KT_COMPARE(left->self, right->self);
}

static bool list_functions(const struct builder *builder)
{
    struct kt_functions *functions = builder->functions;
    const size_t count = kt_intern_count(&builder->entries), keys = builder->view->key_count;

    if (!kt_vec_reserve(&functions->rows, count + 1) ||
        !kt_vec_reserve(&functions->keys, kt_intern_count(&builder->groups) * keys + 1))
        return false;
    for (uint32_t group = 0; group < kt_intern_count(&builder->groups); group++)
        memcpy(functions->keys.items + group * keys, kt_intern_bytes(&builder->groups, group),
               keys * sizeof(*functions->keys.items));
    for (uint32_t id = 0; id < count; id++) {
        const struct entry_key *key = kt_intern_bytes(&builder->entries, id);
        const double *self = functions->sums.items + 2 * builder->width * id;
        const struct kt_identity *identity =
            key->function < builder->function_count
                ? &builder->places->functions.items[key->function]
                : &own_names[key->function - builder->function_count];
        functions->rows.items[functions->rows.count++] = (struct kt_function){
            .name = identity->label,
            .identity = identity,
            .keys = functions->keys.items + key->group * keys,
            .self = self,
            .total = self + builder->width,
            .self_weight = self[builder->view->column],
            .total_weight = self[builder->width + builder->view->column],
        };
    }
    qsort(functions->rows.items, count, sizeof(struct kt_function), compare_functions);
    return true;
}

int kt_functions_query(struct kt_functions *functions, const struct kt_profile *profile,
                       const struct kt_function_query *query, struct kt_error *err)
{
    const struct kt_view *view = query->view;
    const struct kt_diff *diff = query->diff;
    const struct kt_profile *base = diff ? diff->base : NULL;
    const bool by_function = query->grain == KT_GRAIN_FUNCTION;
    const size_t columns = kt_profile_column_count(profile);
    KT_CLEANUP(builder_free)
    struct builder builder = {functions,
                              view,
                              diff,
                              query->scope,
                              .places = by_function ? &functions->identities : &functions->places,
                              .own_width = columns,
                              .width = columns + (diff ? KT_DIFF_COLUMN_COUNT : 0)};

    *functions = (struct kt_functions){0};
    if (view->key_count > KT_PROFILE_MAX_LABELS)
        return kt_fail_usage(err, "there are over %d keys", KT_PROFILE_MAX_LABELS);
    if (kt_identities_build(&functions->identities, profile, base, err) ||
        (!by_function &&
         kt_identities_build_grain(&functions->places, profile, base, query->grain, err)) ||
        (query->pivot && columns &&
         kt_identities_find(&functions->identities, query->pivot, &builder.pivot, err)))
        return -1;
    builder.function_count = (uint32_t)builder.places->functions.count;
    if (!charge_rows(&builder, profile, false) ||
        (diff && !charge_rows(&builder, diff->base, true)) || !list_functions(&builder))
        return kt_fail_memory(err);
    return 0;
}

int kt_functions_build(struct kt_functions *functions, const struct kt_profile *profile,
                       const struct kt_view *view, enum kt_function_scope scope, const char *pivot,
                       struct kt_error *err)
{
    return kt_functions_query(
        functions, profile, &(struct kt_function_query){view, .scope = scope, .pivot = pivot}, err);
}

void kt_functions_free(struct kt_functions *functions)
{
    kt_vec_free(&functions->rows);
    kt_vec_free(&functions->sums);
    kt_vec_free(&functions->keys);
    kt_intern_free(&functions->key_values);
    kt_identities_free(&functions->identities);
    kt_identities_free(&functions->places);
}
