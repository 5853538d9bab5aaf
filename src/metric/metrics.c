/* The set of metrics: what is defined, and the values of what is selected. */
#include <errno.h>
#include <math.h>
#include <sys/stat.h>

#include "base/folder.h"
#include "base/infile.h"
#include "base/number.h"
#include "base/text.h"
#include "base/util.h"
#include "metric/definition.h"
#include "metric/evaluate.h"

#define MAX_FILE_SIZE (64 << 20)

const char *kt_metrics_keep(struct kt_metrics *metrics, const char *text)
{
    return kt_intern_clean(&metrics->strings, text ? text : "");
}

static void free_definition(struct kt_definition *definition)
{
    kt_vec_free(&definition->formula.nodes);
    kt_vec_free(&definition->threshold.nodes);
}

static bool keep_strings(struct kt_metrics *metrics, struct kt_metric *about)
{
    return (about->name = kt_metrics_keep(metrics, about->name)) &&
           (about->unit = kt_metrics_keep(metrics, about->unit)) &&
           (about->description = kt_metrics_keep(metrics, about->description)) &&
           (about->groups = kt_metrics_keep(metrics, about->groups)) &&
           (!about->error || (about->error = kt_metrics_keep(metrics, about->error)));
}

/* LIKWID's groups repeat names such as CPI, each over its own time, so they hide nothing. */
static void hide_namesakes(struct kt_metrics *metrics, const struct kt_definition *definition)
{
    struct kt_definition *all = metrics->definitions.items;

    if (definition->cohort || !definition->namesake ||
        all[definition->namesake - 1].load == definition->load)
        return;
    for (size_t at = definition->namesake; at; at = all[at - 1].namesake)
        all[at - 1].hidden = true;
}

int kt_metrics_add(struct kt_metrics *metrics, struct kt_definition *definition,
                   struct kt_error *err)
{
    const size_t index = metrics->definitions.count;
    int fresh = -1;
    uint32_t id;

    if (keep_strings(metrics, &definition->about) &&
        kt_vec_reserve(&metrics->definitions, index + 1) &&
        kt_vec_reserve(&metrics->latest, metrics->latest.count + 1))
        fresh = kt_intern_add(&metrics->names, definition->about.name,
                              strlen(definition->about.name), &id);
    if (fresh < 0) {
        free_definition(definition);
        return kt_fail_memory(err);
    }
    definition->origin = metrics->origin;
    definition->load = metrics->loads;
    definition->namesake = fresh ? 0 : metrics->latest.items[id] + 1;
    hide_namesakes(metrics, definition);
    metrics->latest.count += fresh;
    metrics->latest.items[id] = index;
    metrics->definitions.items[metrics->definitions.count++] = *definition;
    return 0;
}

int kt_metrics_open(const struct kt_notices *notices, struct kt_metrics **metrics,
                    struct kt_error *err)
{
    KT_CLEANUP(kt_metrics_freep) struct kt_metrics *made = calloc(1, sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    if (notices)
        made->notices = *notices;
    made->cpu_id = kt_cpu_id();
    made->origin = KT_METRICS_BUILT_IN;
    if (kt_metrics_load_built_in(made, err))
        return -1;
    *metrics = KT_TAKE(made);
    return 0;
}

void kt_metrics_free(struct kt_metrics *metrics)
{
    if (!metrics)
        return;
    KT_VEC_EACH (definition, &metrics->definitions)
        free_definition(definition);
    KT_VEC_EACH (selection, &metrics->selections)
        kt_vec_free(&selection->program.nodes);
    kt_vec_free(&metrics->definitions);
    kt_vec_free(&metrics->selections);
    kt_vec_free(&metrics->event_tables);
    kt_vec_free(&metrics->latest);
    kt_intern_free(&metrics->strings);
    kt_intern_free(&metrics->raw_strings);
    kt_intern_free(&metrics->names);
    free(metrics);
}

static int load_file(struct kt_metrics *metrics, const char *path, struct kt_error *err)
{
    KT_AUTO_FREE char *text = NULL;

    if (kt_ends_with(path, ".json"))
        return kt_metrics_load_json(metrics, path, err);
    if (kt_read_text(path, MAX_FILE_SIZE, &text, err))
        return -1;

    const char first = text[strspn(text, " \t\n")];
    if (first == '[' || first == '{')
        return kt_metrics_load_json(metrics, path, err);
    return kt_metrics_load_likwid(metrics, path, text, err);
}

static bool holds(const char *path, const char *ending)
{
    KT_AUTO_FOLDER struct kt_folder folder;

    kt_folder_open(&folder, "%s", path);
    for (const char *name; (name = kt_folder_next(&folder));)
        if (kt_ends_with(name, ending))
            return true;
    return false;
}

static int load_folder(struct kt_metrics *metrics, const char *path, struct kt_error *err)
{
    if (!holds(path, ".txt") && holds(path, "skylakeX"))
        return kt_fail_usage(err,
                             "'%s' has a folder of LIKWID groups for each CPU; name yours, "
                             "such as skylakeX or zen3",
                             path);
    if (!holds(path, ".txt") || holds(path, ".json") || holds(path, ".csv"))
        return kt_metrics_load_json(metrics, path, err);

    KT_AUTO_FOLDER struct kt_folder folder;
    if (!kt_folder_open(&folder, "%s", path))
        return kt_fail_errno(err, errno, "cannot read '%s'", path);
    for (const char *name; (name = kt_folder_next(&folder));)
        if (kt_ends_with(name, ".txt") && load_file(metrics, folder.path, err))
            return -1;
    return 0;
}

int kt_metrics_load(struct kt_metrics *metrics, const char *path, struct kt_error *err)
{
    const size_t before = metrics->definitions.count;
    struct stat status;
    const bool folder = !stat(path, &status) && S_ISDIR(status.st_mode);

    metrics->loads++;
    metrics->origin = folder ? KT_METRICS_FROM_FOLDER : KT_METRICS_FROM_FILE;
    if (folder ? load_folder(metrics, path, err) : load_file(metrics, path, err))
        return -1;
    if (metrics->definitions.count == before)
        kt_notice(&metrics->notices, "'%s' defines no metric", path);
    return 0;
}

static int define_literal(struct kt_metrics *metrics, const char *name, const char *text,
                          struct kt_error *err)
{
    const int literal = kt_literal_find(name + 1, strlen(name + 1));
    char *end;
    const double value = kt_strtod(text, &end);

    if (literal < 0)
        return kt_fail_usage(err, "unknown literal '%s'", name);
    if (end == text || end[strspn(end, " ")] || !isfinite(value))
        return kt_fail_usage(err, "'%s' is not a number, which %s must be", text, name);
    metrics->literals[literal] = value;
    metrics->given |= 1U << literal;
    return 0;
}

int kt_metrics_define(struct kt_metrics *metrics, const char *text, struct kt_error *err)
{
    const size_t length = strcspn(text, "=");
    KT_AUTO_FREE char *copy = strndup(text, length);

    if (!copy)
        return kt_fail_memory(err);

    struct kt_definition definition = {.about.name = kt_trim(copy), .scale = 1};
    if (!text[length] || !*definition.about.name || strchr(copy, '\\'))
        return kt_fail_usage(err, "'%.80s' is not NAME=EXPR, as in 'cpi=cycles/instructions'",
                             text);
    if (*definition.about.name == '#')
        return define_literal(metrics, definition.about.name, text + length + 1, err);
    if (kt_expr_parse_perf(&definition.formula, text + length + 1, length + 2,
                           &metrics->raw_strings, err)) {
        free_definition(&definition);
        return kt_fail_within(err, "metric '%.80s'", definition.about.name);
    }
    metrics->loads++;
    metrics->origin = KT_METRICS_DEFINED;
    return kt_metrics_add(metrics, &definition, err);
}

double kt_metrics_literal(struct kt_metrics *metrics, enum kt_literal literal)
{
    if (!((metrics->given | metrics->probed) >> literal & 1)) {
        metrics->literals[literal] = kt_literal_probe(literal);
        metrics->probed |= 1U << literal;
    }
    return metrics->literals[literal];
}

void kt_metrics_suggest_literal(struct kt_metrics *metrics, enum kt_literal literal, double value)
{
    if (!(metrics->given >> literal & 1))
        metrics->literals[literal] = value;
    metrics->given |= 1U << literal;
}

void kt_metrics_assumptions(const struct kt_metrics *metrics, char *text, size_t size)
{
    size_t used = 0;

    *text = '\0';
    for (enum kt_literal each = 0; each < KT_LITERAL_COUNT && used < size; each++)
        if ((metrics->probed & ~metrics->given) >> each & 1 && !isnan(metrics->literals[each]))
            used += (size_t)snprintf(text + used, size - used, "%s#%s=%.10g", used ? ", " : "",
                                     kt_literal_name(each), metrics->literals[each]);
    KT_VEC_EACH (selection, &metrics->selections)
        KT_VEC_EACH (node, &selection->program.nodes)
            if (node->op == KT_OP_CPU_ID && used < size && !getenv("PERF_CPUID")) {
                snprintf(text + used, size - used, "%sPERF_CPUID=%s", used ? ", " : "",
                         metrics->cpu_id.text);
                return;
            }
}

size_t kt_metrics_count(const struct kt_metrics *metrics)
{
    return metrics ? metrics->selections.count : 0;
}

const struct kt_metric *kt_metrics_get(const struct kt_metrics *metrics, size_t index)
{
    return &metrics->selections.items[index].about;
}

static enum kt_grade grade_of(const struct kt_selection *selection, const struct kt_slot *slots)
{
    if (!selection->has_threshold || isnan(slots[selection->threshold_root].value))
        return KT_GRADE_NONE;
    return slots[selection->threshold_root].value ? KT_GRADE_BAD : KT_GRADE_GOOD;
}

void kt_metrics_evaluate(const struct kt_metrics *metrics, size_t index,
                         const struct kt_metric_source *source, struct kt_metric_value *value)
{
    const struct kt_selection *selection = &metrics->selections.items[index];
    const struct kt_definition *definition = &metrics->definitions.items[selection->definition];
    const struct kt_world world = {source, metrics->literals, metrics->cpu_id.text};
    KT_AUTO_FREE struct kt_slot *slots = calloc(selection->program.nodes.count + 1, sizeof(*slots));
    const char *refusal = slots ? selection->about.error : "out of memory";

    *value = (struct kt_metric_value){.value = NAN, .running = 1};
    if (!refusal && definition->needs_smt_off && metrics->literals[KT_LITERAL_SMT_ON])
        refusal = "its group needs SMT to be off (REQUIRE_NOHT)";
    if (refusal) {
        snprintf(value->why, sizeof(value->why), "%s", refusal);
        return;
    }
    kt_expr_evaluate(&selection->program, &world, slots);

    const struct kt_slot *root = &slots[selection->root];
    if (!isfinite(root->value * definition->scale)) {
        kt_expr_explain(&selection->program, &world, slots, root->cause, value->why,
                        sizeof(value->why));
        kt_clean_text(value->why);
        return;
    }
    value->value = root->value * definition->scale + 0.0; /* no negative zero */
    value->running = root->running;
    value->grade = grade_of(selection, slots);
}

struct named_row {
    const struct kt_event_name *names;
    const double *values;
    size_t count;
};

static struct kt_reading read_named(void *context, const char *event)
{
    const struct named_row *row = context;
    const int index = kt_event_name_find(row->names, row->count, event);

    return (struct kt_reading){.value = index < 0 ? NAN : row->values[index], .known = index >= 0};
}

void kt_metrics_evaluate_named(const struct kt_metrics *metrics, size_t index,
                               const struct kt_event_name *names, const double *values,
                               size_t count, double seconds, struct kt_metric_value *value)
{
    struct named_row row = {names, values, count};

    kt_metrics_evaluate(metrics, index, &(struct kt_metric_source){read_named, &row, seconds},
                        value);
}
