/* Picks metrics by name or group, and says which events each needs. */
#include <math.h>

#include "base/text.h"
#include "base/util.h"
#include "metric/definition.h"
#include "metric/evaluate.h"

static int select_one(struct kt_metrics *metrics, size_t index, struct kt_error *err)
{
    struct kt_definition *definition = &metrics->definitions.items[index];
    struct kt_selection selection = {.about = definition->about, .definition = index};
    char name[512];

    if (definition->selected)
        return 0;
    if (definition->core_pmu) {
        snprintf(name, sizeof(name), "%s [%s]", definition->about.name, definition->core_pmu);
        selection.about.name = kt_metrics_keep(metrics, name);
    }
    if (!selection.about.name ||
        !kt_vec_reserve(&metrics->selections, metrics->selections.count + 1))
        return kt_fail_memory(err);
    if (kt_metrics_link(metrics, &selection, err)) {
        kt_vec_free(&selection.program.nodes);
        if (!err->usage || definition->origin == KT_METRICS_DEFINED)
            return kt_fail_within(err, "metric '%s'", selection.about.name);
        if (!(selection.about.error = kt_metrics_keep(metrics, err->message)))
            return kt_fail_memory(err);
    }
    definition->selected = true;
    metrics->selections.items[metrics->selections.count++] = selection;
    return 0;
}

int kt_metrics_select_all(struct kt_metrics *metrics, unsigned origins, struct kt_error *err)
{
    for (size_t i = 0; i < metrics->definitions.count; i++) {
        const struct kt_definition *definition = &metrics->definitions.items[i];
        if (definition->origin & origins && !definition->hidden && select_one(metrics, i, err))
            return -1;
    }
    return 0;
}

/* By its name, its name less a unit in brackets, or one of its groups. Offers all to `nearest`. */
static bool answers_to(const struct kt_metric *about, struct kt_nearest *nearest)
{
    const char *wanted = nearest->wanted;
    const size_t length = strlen(wanted);
    char group[sizeof(nearest->best)];

    if (!strncasecmp(about->name, wanted, length) &&
        (!about->name[length] || kt_starts_with(about->name + length, " [")))
        return true;
    kt_nearest_offer(nearest, about->name);
    for (const char *at = about->groups; *(at += strspn(at, "; ")); at += strcspn(at, ";")) {
        snprintf(group, sizeof(group), "%.*s", (int)strcspn(at, ";"), at);
        if (!strcasecmp(kt_trim(group), wanted))
            return true;
        kt_nearest_offer(nearest, group);
    }
    return false;
}

/* A built-in name counts only when nothing that the user brought has it. */
static int select_name(struct kt_metrics *metrics, const char *name, struct kt_error *err)
{
    struct kt_nearest nearest = {.wanted = name};
    bool found = false;

    for (int built_in = 0; built_in < 2 && !found; built_in++)
        for (size_t i = 0; i < metrics->definitions.count; i++) {
            const struct kt_definition *definition = &metrics->definitions.items[i];
            if (definition->hidden || (definition->origin == KT_METRICS_BUILT_IN) != built_in ||
                !answers_to(&definition->about, &nearest))
                continue;
            found = true;
            if (select_one(metrics, i, err))
                return -1;
        }
    if (found)
        return 0;
    if (*nearest.best)
        return kt_fail_usage(err, "unknown metric or group '%s'; did you mean '%s'?", name,
                             nearest.best);
    return kt_fail_usage(err,
                         "unknown metric or group '%s'; 'ktally list' shows the built-in "
                         "ones, and --metrics loads more",
                         name);
}

int kt_metrics_select(struct kt_metrics *metrics, const char *names, struct kt_error *err)
{
    KT_AUTO_FREE char *copy = strdup(names);
    char *rest = copy;

    if (!copy)
        return kt_fail_memory(err);
    if (!names[strspn(names, ", ")])
        return kt_fail_usage(err, "the list of metrics is empty");
    for (char *name; (name = strsep(&rest, ","));)
        if (*(name = kt_trim(name)) && select_name(metrics, name, err))
            return -1;
    return 0;
}

static struct kt_reading read_nothing(void *context, const char *event)
{
    const struct kt_metric_query *query = context;

    return (struct kt_reading){
        .value = NAN, .known = query->catalog && kt_event_catalog_has(query->catalog, event)};
}

static bool add_name(struct kt_metric_events *events, const char *name)
{
    KT_VEC_EACH (known, &events->names)
        if (!strcmp(*known, name))
            return true;
    return kt_vec_push(&events->names, name);
}

int kt_metrics_events(const struct kt_metrics *metrics, size_t index, struct kt_metric_query query,
                      struct kt_metric_events *events, struct kt_error *err)
{
    const struct kt_selection *selection = &metrics->selections.items[index];
    const struct kt_expr *program = &selection->program;
    const struct kt_metric_source source = {read_nothing, &query, 0};
    const struct kt_world world = {&source, query.catalog ? metrics->literals : NULL,
                                   metrics->cpu_id.text};

    if (selection->about.error || (query.threshold && !selection->has_threshold))
        return 0;

    KT_AUTO_FREE struct kt_slot *slots = calloc(program->nodes.count, sizeof(*slots));
    KT_AUTO_FREE bool *needed = calloc(program->nodes.count, sizeof(*needed));
    if (!slots || !needed)
        return kt_fail_memory(err);
    kt_expr_evaluate(program, &world, slots);
    kt_expr_mark_needed(program, slots,
                        query.threshold ? selection->threshold_root : selection->root, needed);
    for (size_t i = 0; i < program->nodes.count; i++) {
        const struct kt_node *node = &program->nodes.items[i];
        if (needed[i] && node->op >= KT_OP_EVENT && node->op <= KT_OP_SOURCE_COUNT &&
            !add_name(events, node->name))
            return kt_fail_memory(err);
    }
    return 0;
}
