#include "metric/postfix.h"

#include <math.h>

#include "metric/definition.h"
#include "metric/evaluate.h"

#define MAX_TOKENS 4096

static const char *const tokens[KT_OP_IF + 1] = {
    [KT_OP_NEGATE] = "-1 *", [KT_OP_ADD] = "+",           [KT_OP_SUBTRACT] = "-",
    [KT_OP_MULTIPLY] = "*",  [KT_OP_DIVIDE] = "/",        [KT_OP_INTEGER_MODULO] = "%",
    [KT_OP_MODULO] = "fmod", [KT_OP_D_RATIO] = "d_ratio", [KT_OP_POWER] = "pow",
    [KT_OP_MIN] = "min",     [KT_OP_MAX] = "max",         [KT_OP_LESS] = "<",
    [KT_OP_GREATER] = ">",   [KT_OP_AND] = "&",           [KT_OP_OR] = "|",
    [KT_OP_XOR] = "^",       [KT_OP_IF] = "if",
};

struct writer {
    const struct kt_expr *program;
    const struct kt_slot *constants; /* NaN where a count has a say */
    const struct kt_event_name *names;
    size_t count, tokens;
    FILE *out;
};

static struct kt_reading read_nothing(void *context, const char *event)
{
    const struct writer *writer = context;

    return (struct kt_reading){
        .value = NAN, .known = kt_event_name_find(writer->names, writer->count, event) >= 0};
}

static void write_leaf(struct writer *writer, const struct kt_node *node)
{
    const bool event = node->op >= KT_OP_EVENT && node->op <= KT_OP_SECONDS;
    const int term = event ? kt_event_name_find(writer->names, writer->count, node->name) : -1;

    if (term < 0)
        fputs("NaN ", writer->out);
    else
        fprintf(writer->out, "$%d %s", term, node->op == KT_OP_SECONDS ? "1e9 / " : "");
}

static bool write_node(struct writer *writer, uint32_t index)
{
    const struct kt_node *node = &writer->program->nodes.items[index];

    if (++writer->tokens > MAX_TOKENS)
        return false;
    if (!isnan(writer->constants[index].value)) {
        fprintf(writer->out, "%.17g ", writer->constants[index].value);
        return true;
    }
    if (!kt_op_arity(node->op)) {
        write_leaf(writer, node);
        return true;
    }
    for (size_t i = 0; i < kt_op_arity(node->op); i++)
        if (!tokens[node->op] || !write_node(writer, node->operands[i]))
            return false;
    fprintf(writer->out, "%s ", tokens[node->op]);
    return true;
}

int kt_metrics_postfix(const struct kt_metrics *metrics, size_t index,
                       const struct kt_event_name *names, size_t count, double seconds, char **text,
                       struct kt_error *err)
{
    const struct kt_selection *selection = &metrics->selections.items[index];
    KT_AUTO_FREE struct kt_slot *slots = calloc(selection->program.nodes.count + 1, sizeof(*slots));
    KT_AUTO_FREE char *written = NULL;
    size_t size;
    struct writer writer = {&selection->program, slots, names, count, 0, NULL};
    const struct kt_metric_source source = {read_nothing, &writer, seconds};

    *text = NULL;
    if (selection->about.error)
        return 0;
    if (!slots || !(writer.out = open_memstream(&written, &size)))
        return kt_fail_memory(err);
    kt_expr_evaluate(&selection->program,
                     &(struct kt_world){&source, metrics->literals, metrics->cpu_id.text}, slots);

    const bool whole = write_node(&writer, selection->root);
    fprintf(writer.out, "%.17g *", metrics->definitions.items[selection->definition].scale);
    if (fclose(writer.out))
        return kt_fail_memory(err);
    if (whole)
        *text = KT_TAKE(written);
    return 0;
}
