/* Settles what each name in a formula means, and writes out the metrics that it refers to. */
#include "base/map.h"
#include "base/text.h"
#include "base/util.h"
#include "metric/definition.h"

#define MAX_REFERENCE_DEPTH 100
#define MAX_PROGRAM_NODES 100000

struct linker {
    struct kt_metrics *metrics;
    struct kt_expr *program;
    struct kt_intern linked; /* definition indexes */
    KT_VEC(uint32_t) roots;  /* by id in `linked` */
    const struct kt_definition *path[MAX_REFERENCE_DEPTH];
    size_t depth;
    struct kt_error *err;
};

static int link_definition(struct linker *linker, const struct kt_definition *definition,
                           uint32_t *root);

/* The metric that `name` means inside `user`: the latest one, but first one of its own kind. */
static const struct kt_definition *find_metric(const struct kt_metrics *metrics,
                                               const struct kt_definition *user, const char *name)
{
    const struct kt_definition *all = metrics->definitions.items;
    uint32_t id;

    if (!kt_intern_find(&metrics->names, name, strlen(name), &id))
        return NULL;
    for (size_t at = metrics->latest.items[id] + 1; at; at = all[at - 1].namesake)
        if (!all[at - 1].hidden && all[at - 1].core_pmu == user->core_pmu)
            return &all[at - 1];
    return &all[metrics->latest.items[id]];
}

static bool is_time(const char *name)
{
    return !strcmp(name, "duration_time") || !strcmp(name, "user_time") ||
           !strcmp(name, "system_time");
}

static int name_event(struct linker *linker, const struct kt_definition *user, struct kt_node *node)
{
    char spec[640];

    if (node->op == KT_OP_NAME)
        node->op = is_time(node->name) ? KT_OP_SECONDS : KT_OP_EVENT;
    if (!strcmp(node->name, "TSC"))
        node->name = "msr/tsc/";
    if (!user->core_pmu || node->op == KT_OP_SECONDS || strchr(node->name, '/') ||
        !strncasecmp(node->name, "UNC_", 4))
        return 0;

    const int length = (int)strcspn(node->name, ":");
    snprintf(spec, sizeof(spec), "%s/%.*s/%s", user->core_pmu, length, node->name,
             node->name + length + (node->name[length] == ':'));
    node->name = kt_metrics_keep(linker->metrics, spec);
    return node->name ? 0 : kt_fail_memory(linker->err);
}

static int link_node(struct linker *linker, const struct kt_definition *user, struct kt_node node,
                     uint32_t *place)
{
    const struct kt_definition *metric =
        node.op == KT_OP_NAME ? find_metric(linker->metrics, user, node.name) : NULL;

    if (metric)
        return link_definition(linker, metric, place);
    if ((node.op == KT_OP_NAME || node.op == KT_OP_SOURCE_COUNT) && name_event(linker, user, &node))
        return -1;
    if (node.op == KT_OP_LITERAL)
        kt_metrics_literal(linker->metrics, node.literal);
    if (node.op == KT_OP_SOURCE_COUNT)
        kt_metrics_literal(linker->metrics, KT_LITERAL_SOURCE_COUNT);
    if (linker->program->nodes.count == MAX_PROGRAM_NODES)
        return kt_fail_usage(linker->err, "with the metrics that it names, it has over %d terms",
                             MAX_PROGRAM_NODES);
    *place = (uint32_t)linker->program->nodes.count;
    return kt_vec_push(&linker->program->nodes, node) ? 0 : kt_fail_memory(linker->err);
}

static int link_expr(struct linker *linker, const struct kt_definition *user,
                     const struct kt_expr *expr, uint32_t *root)
{
    KT_AUTO_FREE uint32_t *places = calloc(expr->nodes.count, sizeof(*places));

    if (!places)
        return kt_fail_memory(linker->err);
    for (size_t i = 0; i < expr->nodes.count; i++) {
        struct kt_node node = expr->nodes.items[i];
        for (size_t j = 0; j < kt_op_arity(node.op); j++)
            node.operands[j] = places[node.operands[j]];
        if (link_node(linker, user, node, &places[i]))
            return -1;
    }
    *root = places[expr->nodes.count - 1];
    return 0;
}

static int refuse_cycle(const struct linker *linker, size_t start)
{
    char chain[512] = "";

    for (size_t i = start, used = 0; i < linker->depth && used < sizeof(chain); i++)
        used += (size_t)snprintf(chain + used, sizeof(chain) - used, "%s -> ",
                                 linker->path[i]->about.name);
    return kt_fail_usage(linker->err, "its references form a cycle: %s%s", chain,
                         linker->path[start]->about.name);
}

static int link_definition(struct linker *linker, const struct kt_definition *definition,
                           uint32_t *root)
{
    const size_t index = (size_t)(definition - linker->metrics->definitions.items);
    uint32_t id;

    if (linker->roots.items && kt_intern_find(&linker->linked, &index, sizeof(index), &id)) {
        *root = linker->roots.items[id];
        return 0;
    }
    if (definition->about.error && !linker->depth)
        return kt_fail_usage(linker->err, "%s", definition->about.error);
    if (definition->about.error)
        return kt_fail_usage(linker->err, "it needs %s: %s", definition->about.name,
                             definition->about.error);
    for (size_t i = 0; i < linker->depth; i++)
        if (linker->path[i] == definition)
            return refuse_cycle(linker, i);
    if (linker->depth == MAX_REFERENCE_DEPTH)
        return kt_fail_usage(linker->err, "its references are nested more than %d deep",
                             MAX_REFERENCE_DEPTH);

    linker->path[linker->depth++] = definition;
    if (link_expr(linker, definition, &definition->formula, root))
        return -1;
    linker->depth--;
    if (!kt_vec_push(&linker->roots, *root) ||
        kt_intern_add(&linker->linked, &index, sizeof(index), &id) < 0)
        return kt_fail_memory(linker->err);
    return 0;
}

static void free_linker(struct linker *linker)
{
    kt_intern_free(&linker->linked);
    kt_vec_free(&linker->roots);
}

int kt_metrics_link(struct kt_metrics *metrics, struct kt_selection *selection,
                    struct kt_error *err)
{
    const struct kt_definition *definition = &metrics->definitions.items[selection->definition];
    KT_CLEANUP(free_linker)
    struct linker linker = {.metrics = metrics, .program = &selection->program, .err = err};

    if (definition->needs_smt_off)
        kt_metrics_literal(metrics, KT_LITERAL_SMT_ON);
    if (link_definition(&linker, definition, &selection->root))
        return -1;
    if (!definition->threshold.nodes.count)
        return 0;
    selection->has_threshold =
        !link_expr(&linker, definition, &definition->threshold, &selection->threshold_root);
    if (selection->has_threshold || !err->usage)
        return selection->has_threshold ? 0 : -1;
    kt_notice(&metrics->notices, "the threshold of %s is left out: %s", definition->about.name,
              err->message);
    return 0;
}
