#include "profile/functions.h"

#include <string.h>

/* Names of our own, numbered on from the profile's. */
enum {
    NAME_UNKNOWN,
    NAME_ROOT,
    NAME_SELF
};
static const char *const own_names[] = {"[unknown]", "[root]", "[self]"};

struct entry_key {
    uint32_t group, name;
};

struct builder {
    struct kt_functions *functions;
    const struct kt_profile *profile;
    const struct kt_view *view;
    size_t width;
    uint32_t name_count;
    struct kt_intern groups;  /* the keys' values, as pointers */
    struct kt_intern entries; /* struct entry_key */
    KT_VEC(size_t) last_rows; /* by entry: the row that last added to its total, plus 1 */
    size_t row_index;
    struct kt_row row;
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

    for (size_t i = 0; i < builder->view->key_count; i++)
        values[i] = kt_view_key(builder->view, &builder->row, i);
    return kt_intern_add(&builder->groups, values, builder->view->key_count * sizeof(*values),
                         &builder->group) >= 0;
}

static bool charge(struct builder *builder, uint32_t name, bool is_self)
{
    const struct entry_key key = {builder->group, name};
    const size_t width = builder->width;
    uint32_t id;
    const int added = kt_intern_add(&builder->entries, &key, sizeof(key), &id);

    if (added < 0 || (added && !kt_vec_push(&builder->last_rows, 0)) ||
        !kt_vec_reserve(&builder->functions->sums, ((size_t)id + 1) * 2 * width))
        return false;

    double *self = builder->functions->sums.items + 2 * width * id, *total = self + width;
    const bool seen = builder->last_rows.items[id] == builder->row_index + 1;
    if (added)
        memset(self, 0, 2 * width * sizeof(*self));
    for (size_t i = 0; i < width; i++) {
        self[i] += is_self ? builder->row.values[i] : 0;
        total[i] += seen ? 0 : builder->row.values[i];
    }
    builder->last_rows.items[id] = builder->row_index + 1;
    return true;
}

static uint32_t name_at(const struct builder *builder, size_t depth)
{
    return kt_profile_frame_name_id(builder->profile, builder->row.frames[depth]);
}

static bool charge_frame(struct builder *builder, enum kt_function_scope scope, size_t at)
{
    const size_t below = builder->row.depth - 1 - at;

    if (scope == KT_FUNCTIONS_CALLERS)
        return charge(builder, at ? name_at(builder, at - 1) : builder->name_count + NAME_ROOT,
                      !below);
    if (scope == KT_FUNCTIONS_CALLEES)
        return charge(builder, below ? name_at(builder, at + 1) : builder->name_count + NAME_SELF,
                      below <= 1);
    return charge(builder, name_at(builder, at), !below);
}

static bool charge_row(struct builder *builder, enum kt_function_scope scope, uint32_t pivot)
{
    if (!find_group(builder))
        return false;
    if (!builder->row.depth && scope == KT_FUNCTIONS_ALL)
        return charge(builder, builder->name_count + NAME_UNKNOWN, true);
    for (size_t at = 0; at < builder->row.depth; at++)
        if ((scope == KT_FUNCTIONS_ALL || name_at(builder, at) == pivot) &&
            !charge_frame(builder, scope, at))
            return false;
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
        functions->rows.items[functions->rows.count++] = (struct kt_function){
            .name = key->name < builder->name_count ? kt_profile_name(builder->profile, key->name)
                                                    : own_names[key->name - builder->name_count],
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

int kt_functions_build(struct kt_functions *functions, const struct kt_profile *profile,
                       const struct kt_view *view, enum kt_function_scope scope, const char *pivot,
                       struct kt_error *err)
{
    KT_CLEANUP(builder_free)
    struct builder builder = {functions, profile, view, kt_profile_column_count(profile),
                              .name_count = (uint32_t)kt_profile_name_count(profile)};
    uint32_t pivot_id = 0;

    *functions = (struct kt_functions){0};
    if (view->key_count > KT_PROFILE_MAX_LABELS)
        return kt_fail_usage(err, "there are over %d keys", KT_PROFILE_MAX_LABELS);
    while (pivot && pivot_id < builder.name_count &&
           strcmp(kt_profile_name(profile, pivot_id), pivot) != 0)
        pivot_id++;
    for (; builder.row_index < kt_profile_row_count(profile); builder.row_index++) {
        builder.row = kt_profile_row(profile, builder.row_index);
        if (!charge_row(&builder, scope, pivot_id))
            return kt_fail_memory(err);
    }
    return list_functions(&builder) ? 0 : kt_fail_memory(err);
}

void kt_functions_free(struct kt_functions *functions)
{
    kt_vec_free(&functions->rows);
    kt_vec_free(&functions->sums);
    kt_vec_free(&functions->keys);
}
