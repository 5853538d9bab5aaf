#include "metric/plan.h"

#include <math.h>

#include "base/infile.h"
#include "base/map.h"
#include "base/text.h"
#include "metric/counts.h"
#include "metric/definition.h"

/* Every core PMU has this many general counters, so a merged group of this size still fits. */
#define MERGED_GROUP_SIZE 4

struct spec {
    char *missing; /* why it cannot be opened, or NULL */
    bool known;
    size_t event; /* in the planner's `parsed` */
};

struct kt_plan {
    struct kt_intern names;
    KT_VEC(struct spec) specs; /* by id in `names` */
    struct kt_map bindings;    /* from a metric and an id to a size_t, the place in the list */
};

struct members {
    KT_VEC(const struct kt_event *) events;
};

struct group {
    struct members members;
    bool given; /* by the user, so it cannot grow */
    bool used;
    size_t first; /* in the list */
};

/* The events of one metric's value, or of its threshold. */
struct need {
    size_t metric;
    bool threshold, grouped;
    KT_VEC(uint32_t) ids;
    size_t group; /* its index plus 1, or 0 */
};

struct planner {
    struct kt_metrics *metrics;
    struct kt_event_catalog *catalog;
    struct kt_event_list *list, parsed;
    struct kt_plan *plan;
    KT_VEC(struct need) needs;
    KT_VEC(struct group) groups;
    bool watchdog; /* it keeps a counter to itself */
    struct kt_error *err;
};

void kt_plan_free(struct kt_plan *plan)
{
    if (!plan)
        return;
    KT_VEC_EACH (spec, &plan->specs)
        free(spec->missing);
    kt_vec_free(&plan->specs);
    kt_intern_free(&plan->names);
    kt_map_free(&plan->bindings, free);
    free(plan);
}

static void free_planner(struct planner *planner)
{
    KT_VEC_EACH (need, &planner->needs)
        kt_vec_free(&need->ids);
    KT_VEC_EACH (group, &planner->groups)
        kt_vec_free(&group->members.events);
    kt_vec_free(&planner->needs);
    kt_vec_free(&planner->groups);
    kt_event_list_free(&planner->parsed);
    kt_plan_free(planner->plan);
}

static uint64_t binding_key(size_t metric, uint32_t id)
{
    return (uint64_t)metric << 32 | id;
}

int kt_plan_find(const struct kt_plan *plan, size_t metric, const char *event,
                 struct kt_reading *reading)
{
    uint32_t id;

    *reading = (struct kt_reading){.value = NAN};
    if (!kt_intern_find(&plan->names, event, strlen(event), &id))
        return -1;
    reading->known = plan->specs.items[id].known;
    reading->missing = plan->specs.items[id].missing;

    const size_t *place = kt_map_get(&plan->bindings, binding_key(metric, id));
    return place ? (int)*place : -1;
}

static int learn_spec(struct planner *planner, const char *text, uint32_t *id)
{
    struct kt_plan *plan = planner->plan;
    struct spec spec = {.event = planner->parsed.events.count};
    struct kt_error fault;
    const int fresh = kt_vec_reserve(&plan->specs, plan->specs.count + 1)
                          ? kt_intern_add(&plan->names, text, strlen(text), id)
                          : -1;

    if (fresh <= 0)
        return fresh ? kt_fail_memory(planner->err) : 0;
    spec.known = !kt_event_list_parse(&planner->parsed, planner->catalog, text, &fault);
    if ((!spec.known || planner->parsed.events.count != spec.event + 1) &&
        !(spec.missing =
              kt_format("is not available: %s",
                        spec.known ? "it does not name exactly one event" : fault.message)))
        return kt_fail_memory(planner->err);
    plan->specs.items[plan->specs.count++] = spec;
    return 0;
}

static const struct kt_event *event_of(const struct planner *planner, uint32_t id)
{
    return &planner->parsed.events.items[planner->plan->specs.items[id].event];
}

static bool same_instance(const struct kt_event_instance *a, const struct kt_event_instance *b)
{
    struct perf_event_attr left = a->attr, right = b->attr;

    left.pinned = right.pinned = 0;
    left.sample_period = right.sample_period = 0;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the kernel's ABI has no padding */
    return !memcmp(&left, &right, sizeof(left));
}

static bool same_event(const struct kt_event *a, const struct kt_event *b)
{
    if (a->kind != b->kind || a->instances.count != b->instances.count || a->scale != b->scale)
        return false;
    for (size_t i = 0; i < a->instances.count; i++)
        if (!same_instance(&a->instances.items[i], &b->instances.items[i]))
            return false;
    return true;
}

static bool has_member(const struct members *members, const struct kt_event *event)
{
    KT_VEC_EACH (member, &members->events)
        if (same_event(*member, event))
            return true;
    return false;
}

static bool add_member(struct members *members, const struct kt_event *event)
{
    return has_member(members, event) || kt_vec_push(&members->events, event);
}

static bool is_named(const char *text, const char *prefix)
{
    struct kt_event_name name;

    kt_event_name_read(&name, text);
    return kt_starts_with(name.base, prefix);
}

/* The kernel counts Intel's topdown events only in a group that the slots event leads. */
static bool is_topdown(const struct kt_event *event)
{
    return is_named(event->name, "topdown_") || is_named(event->name, "slots");
}

/* Only events that take turns on a core's counters can cover different times. */
static bool belongs_in_group(const struct need *need, const struct kt_event *event)
{
    const uint32_t type = event->instances.count ? event->instances.items[0].attr.type : 0;

    return event->kind == KT_EVENT_CORE && !event->is_probe && type != PERF_TYPE_SOFTWARE &&
           type != PERF_TYPE_TRACEPOINT && type != PERF_TYPE_BREAKPOINT &&
           (need->grouped || is_topdown(event));
}

static bool may_group(struct planner *planner, enum kt_constraint constraint)
{
    if (constraint == KT_CONSTRAINT_NO_GROUP_WITH_SMT)
        return !kt_metrics_literal(planner->metrics, KT_LITERAL_SMT_ON);
    return constraint != KT_CONSTRAINT_NO_GROUP &&
           !(constraint == KT_CONSTRAINT_NO_GROUP_WITH_WATCHDOG && planner->watchdog);
}

static const struct kt_definition *definition_of(const struct planner *planner, size_t metric)
{
    const struct kt_metrics *metrics = planner->metrics;

    return &metrics->definitions.items[metrics->selections.items[metric].definition];
}

static int want(struct planner *planner, struct need *need, const char *text)
{
    uint32_t id;

    if (learn_spec(planner, text, &id))
        return -1;
    if (planner->plan->specs.items[id].missing)
        return 0;
    return kt_vec_push(&need->ids, id) ? 0 : kt_fail_memory(planner->err);
}

static int want_slots_for(struct planner *planner, struct need *need, const char *text)
{
    const char *slash = strchr(text, '/');
    char slots[64] = "slots";

    if (!is_named(text, "topdown_"))
        return 0;
    if (slash)
        snprintf(slots, sizeof(slots), "%.*s/slots/", (int)KT_MIN(slash - text, 32), text);
    return want(planner, need, slots);
}

/* A LIKWID group is made to fit the counters, so its metrics share one group. */
static int add_need(struct planner *planner, size_t metric, bool threshold)
{
    const struct kt_definition *definition = definition_of(planner, metric);
    const struct kt_metric_query query = {planner->catalog, threshold};
    KT_AUTO_VEC struct kt_metric_events events = {0};

    if (!kt_vec_push(&planner->needs,
                     (struct need){.metric = metric,
                                   .threshold = threshold,
                                   .grouped = may_group(planner, definition->constraint)}))
        return kt_fail_memory(planner->err);
    for (size_t i = 0; i < kt_metrics_count(planner->metrics); i++)
        if ((i == metric ||
             (definition->cohort && definition->cohort == definition_of(planner, i)->cohort)) &&
            kt_metrics_events(planner->metrics, i, query, &events, planner->err))
            return -1;

    struct need *need = &planner->needs.items[planner->needs.count - 1];
    KT_VEC_EACH (name, &events.names)
        if (strcmp(*name, "duration_time") != 0 &&
            (want_slots_for(planner, need, *name) || want(planner, need, *name)))
            return -1;
    return 0;
}

static int gather_needs(struct planner *planner, size_t metric)
{
    const enum kt_constraint constraint = definition_of(planner, metric)->constraint;
    uint32_t id;

    KT_VEC_EACH (node, &planner->metrics->selections.items[metric].program.nodes)
        if (node->op == KT_OP_HAS_EVENT && learn_spec(planner, node->name, &id))
            return -1;
    if (add_need(planner, metric, false))
        return -1;
    if (constraint == KT_CONSTRAINT_NO_THRESHOLD_WITH_WATCHDOG && planner->watchdog)
        return 0;
    return add_need(planner, metric, true);
}

/* Values before thresholds, and large before small, which can then share a group. */
static int compare_needs(const void *left, const void *right)
{
    const struct need *a = left, *b = right;

    if (a->threshold != b->threshold)
        return KT_COMPARE(a->threshold, b->threshold);
    if (a->ids.count != b->ids.count)
        return KT_COMPARE(b->ids.count, a->ids.count);
    return KT_COMPARE(a->metric, b->metric);
}

static int note_given_groups(struct planner *planner)
{
    for (size_t i = 0; i < planner->list->events.count; i++) {
        const struct kt_event *event = &planner->list->events.items[i];
        if ((event->leader == i || !planner->groups.count) &&
            !kt_vec_push(&planner->groups, (struct group){.given = true, .first = i}))
            return kt_fail_memory(planner->err);
        if (!kt_vec_push(&planner->groups.items[planner->groups.count - 1].members.events, event))
            return kt_fail_memory(planner->err);
    }
    return 0;
}

/* A group that holds all of `wanted`, or else one that holds some and has room for the rest. */
static struct group *find_group(const struct planner *planner, const struct members *wanted)
{
    struct group *roomy = NULL;

    KT_VEC_EACH (group, &planner->groups) {
        size_t lacking = 0;
        KT_VEC_EACH (event, &wanted->events)
            lacking += !has_member(&group->members, *event);
        if (!lacking)
            return group;
        if (!roomy && !group->given && lacking < wanted->events.count &&
            group->members.events.count + lacking <= MERGED_GROUP_SIZE)
            roomy = group;
    }
    return roomy;
}

static int place_need(struct planner *planner, struct need *need)
{
    KT_AUTO_VEC struct members wanted = {0};

    KT_VEC_EACH (id, &need->ids)
        if (belongs_in_group(need, event_of(planner, *id)) &&
            !add_member(&wanted, event_of(planner, *id)))
            return kt_fail_memory(planner->err);
    if (wanted.events.count < 2)
        return 0;

    struct group *group = find_group(planner, &wanted);
    if (!group && !kt_vec_push(&planner->groups, (struct group){0}))
        return kt_fail_memory(planner->err);
    group = group ? group : &planner->groups.items[planner->groups.count - 1];
    KT_VEC_EACH (event, &wanted.events)
        if (!add_member(&group->members, *event))
            return kt_fail_memory(planner->err);
    need->group = (size_t)(group - planner->groups.items) + 1;
    return 0;
}

static int append_copy(struct planner *planner, const struct kt_event *event, size_t leader,
                       bool grouped)
{
    struct kt_event_list *list = planner->list;

    if (!kt_vec_push(&list->events, *event))
        return kt_fail_memory(planner->err);

    struct kt_event *copy = &list->events.items[list->events.count - 1];
    memset(&copy->instances, 0, sizeof(copy->instances));
    copy->name = strdup(event->name);
    copy->unit = strdup(event->unit);
    copy->leader = leader;
    copy->weak_group = grouped;
    if (!copy->name || !copy->unit || !kt_vec_reserve(&copy->instances, event->instances.count))
        return kt_fail_memory(planner->err);
    for (size_t i = 0; i < event->instances.count; i++) {
        struct kt_event_instance instance = event->instances.items[i];
        const struct kt_cpu_set *cpus = instance.cpus;
        if (cpus && !(instance.cpus = malloc(sizeof(*cpus))))
            return kt_fail_memory(planner->err);
        if (cpus)
            *instance.cpus = *cpus;
        instance.attr.pinned &= !grouped; /* a pinned group would keep the others out */
        copy->instances.items[copy->instances.count++] = instance;
    }
    return 0;
}

static int append_group(struct planner *planner, struct group *group)
{
    group->first = planner->list->events.count;
    for (int slots = 1; slots >= 0; slots--)
        KT_VEC_EACH (event, &group->members.events)
            if (is_named((*event)->name, "slots") == slots &&
                append_copy(planner, *event, group->first, true))
                return -1;
    return 0;
}

/* The search starts at the need's group, which holds the event, or else takes any copy. */
static int bind_event(struct planner *planner, const struct need *need, uint32_t id)
{
    const struct kt_event *event = event_of(planner, id);
    const bool grouped = need->group && belongs_in_group(need, event);
    const uint64_t key = binding_key(need->metric, id);
    size_t at = grouped ? planner->groups.items[need->group - 1].first : 0;

    if (kt_map_get(&planner->plan->bindings, key))
        return 0;
    while (at < planner->list->events.count && !same_event(&planner->list->events.items[at], event))
        at++;
    if (at == planner->list->events.count && append_copy(planner, event, at, false))
        return -1;

    KT_AUTO_FREE size_t *place = malloc(sizeof(*place));
    if (!place || !kt_map_put(&planner->plan->bindings, key, place))
        return kt_fail_memory(planner->err);
    *KT_TAKE(place) = at;
    return 0;
}

static int arrange(struct planner *planner)
{
    if (planner->needs.count)
        qsort(planner->needs.items, planner->needs.count, sizeof(struct need), compare_needs);
    if (note_given_groups(planner))
        return -1;
    /* A group that grew may hold all of a later one, which the second round leaves unused. */
    for (int round = 0; round < 2; round++)
        KT_VEC_EACH (need, &planner->needs)
            if (place_need(planner, need))
                return -1;
    KT_VEC_EACH (need, &planner->needs)
        if (need->group)
            planner->groups.items[need->group - 1].used = true;
    /* From here on the list grows, so the members of the given groups point nowhere. */
    KT_VEC_EACH (group, &planner->groups)
        if (group->used && !group->given && append_group(planner, group))
            return -1;
    KT_VEC_EACH (need, &planner->needs)
        KT_VEC_EACH (id, &need->ids)
            if (bind_event(planner, need, *id))
                return -1;
    return 0;
}

void kt_plan_note_target(struct kt_metrics *metrics, bool machine, unsigned by)
{
    kt_metrics_suggest_literal(metrics, KT_LITERAL_TARGET_CPU, machine);
    if (machine && !(by & ~(KT_BY_CORE | KT_BY_SOCKET)))
        kt_metrics_suggest_literal(metrics, KT_LITERAL_CORE_WIDE, 1);
}

int kt_plan_make(struct kt_metrics *metrics, struct kt_event_catalog *catalog,
                 struct kt_event_list *list, struct kt_plan **plan, struct kt_error *err)
{
    KT_CLEANUP(free_planner)
    struct planner planner = {.metrics = metrics, .catalog = catalog, .list = list, .err = err};
    char watchdog[8];

    if (!(planner.plan = calloc(1, sizeof(*planner.plan))))
        return kt_fail_memory(err);
    planner.watchdog = kt_read_value(watchdog, sizeof(watchdog), "/proc/sys/kernel/nmi_watchdog") &&
                       *watchdog == '1';
    KT_VEC_EACH (path, &metrics->event_tables)
        if (kt_event_catalog_add_table(catalog, *path, err))
            return -1;
    for (size_t i = 0; i < kt_metrics_count(metrics); i++)
        if (gather_needs(&planner, i))
            return -1;
    if (arrange(&planner))
        return -1;
    *plan = KT_TAKE(planner.plan);
    return 0;
}
