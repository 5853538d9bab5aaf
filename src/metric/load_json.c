/* Metrics in the JSON form of perf's pmu-events, which the built-in groups share. */
#include <math.h>

#include "base/embed.h"
#include "base/number.h"
#include "base/text.h"
#include "base/util.h"
#include "event/perf_json.h"
#include "metric/definition.h"

KT_EMBED(kt_built_in_metrics, "src/metric/built_in.json");

struct loader {
    struct kt_metrics *metrics;
    bool saw_events;
};

static const struct {
    const char *name;
    enum kt_constraint constraint;
} constraints[] = {
    {"NO_GROUP_EVENTS", KT_CONSTRAINT_NO_GROUP},
    {"NO_GROUP_EVENTS_NMI", KT_CONSTRAINT_NO_GROUP_WITH_WATCHDOG},
    {"NO_NMI_WATCHDOG", KT_CONSTRAINT_NO_GROUP_WITH_WATCHDOG},
    {"NO_GROUP_EVENTS_SMT", KT_CONSTRAINT_NO_GROUP_WITH_SMT},
    {"NO_THRESHOLD_AND_NMI", KT_CONSTRAINT_NO_THRESHOLD_WITH_WATCHDOG},
};

static enum kt_constraint constraint_of(const char *name)
{
    for (size_t i = 0; name && i < KT_COUNT_OF(constraints); i++)
        if (!strcmp(name, constraints[i].name))
            return constraints[i].constraint;
    return KT_CONSTRAINT_NONE;
}

static int read_scale(const json_t *entry, struct kt_definition *definition, struct kt_error *err)
{
    const char *text = kt_perf_json_field(entry, "ScaleUnit");
    char *unit;

    definition->scale = 1;
    if (!text && json_is_number(json_object_get(entry, "ScaleUnit")))
        definition->scale = json_number_value(json_object_get(entry, "ScaleUnit"));
    if (!text || !*text)
        return 0;
    definition->scale = kt_strtod(text, &unit);
    definition->about.unit = unit + strspn(unit, " ");
    if (unit == text || *unit == ',' || !isfinite(definition->scale))
        return kt_fail_usage(err, "ScaleUnit '%s' is not a number and a unit, as in '100%%'", text);
    return 0;
}

static int read_formulas(struct kt_metrics *metrics, const json_t *entry,
                         struct kt_definition *definition, struct kt_error *err)
{
    const char *formula = kt_perf_json_field(entry, "MetricExpr");
    const char *threshold = kt_perf_json_field(entry, "MetricThreshold");

    if (!formula)
        return kt_fail_usage(err, "it has no MetricExpr string");
    if (kt_expr_parse_perf(&definition->formula, formula, 1, &metrics->raw_strings, err))
        return kt_fail_within(err, "MetricExpr");
    if (threshold && *threshold &&
        kt_expr_parse_perf(&definition->threshold, threshold, 1, &metrics->raw_strings, err)) {
        kt_vec_free(&definition->threshold.nodes);
        kt_notice(&metrics->notices, "the threshold of %s is left out: %s", definition->about.name,
                  err->message);
    }
    return read_scale(entry, definition, err);
}

static int add_entry(const json_t *entry, const char *file, void *context, struct kt_error *err)
{
    struct loader *loader = context;
    const char *name = kt_perf_json_field(entry, "MetricName");
    const char *pmu = kt_perf_json_field(entry, "Unit");
    const char *brief = kt_perf_json_field(entry, "BriefDescription");
    struct kt_error fault;

    loader->saw_events |= kt_perf_json_field(entry, "EventName") != NULL;
    if (!name && !kt_perf_json_field(entry, "MetricExpr"))
        return 0;
    /* An event that carries a formula, or a metric whose ArchStdEvent is out of reach. */
    name = name ? name : kt_perf_json_field(entry, "EventName");
    name = name ? name : kt_perf_json_field(entry, "ArchStdEvent");
    if (!name || !*name)
        return kt_fail(err, "'%s' holds a MetricExpr with no MetricName", file);

    struct kt_definition definition = {
        .about = {.name = name,
                  .description = brief ? brief : kt_perf_json_field(entry, "PublicDescription"),
                  .groups = kt_perf_json_field(entry, "MetricGroup")},
        .constraint = constraint_of(kt_perf_json_field(entry, "MetricConstraint"))};
    if (pmu && kt_starts_with(pmu, "cpu_") &&
        !(definition.core_pmu = kt_metrics_keep(loader->metrics, pmu)))
        return kt_fail_memory(err);
    if (read_formulas(loader->metrics, entry, &definition, &fault)) {
        kt_error_prefix(&fault, "%s", basename(file));
        definition.about.error = fault.message;
    }
    return kt_metrics_add(loader->metrics, &definition, err);
}

int kt_metrics_load_json(struct kt_metrics *metrics, const char *path, struct kt_error *err)
{
    struct loader loader = {.metrics = metrics};

    if (kt_perf_json_read(path, metrics->cpu_id.text, add_entry, &loader, err))
        return -1;
    if (!loader.saw_events)
        return 0;

    const char *kept = kt_intern_string(&metrics->raw_strings, path);
    return kept && kt_vec_push(&metrics->event_tables, kept) ? 0 : kt_fail_memory(err);
}

int kt_metrics_load_built_in(struct kt_metrics *metrics, struct kt_error *err)
{
    json_auto_t *entries = json_loads(kt_built_in_metrics, 0, NULL);
    struct loader loader = {.metrics = metrics};

    if (!entries)
        return kt_fail_memory(err);
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (add_entry(json_array_get(entries, i), "built-in", &loader, err))
            return -1;
    return 0;
}
