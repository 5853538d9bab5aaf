#include "metric/evaluate.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "event/cpu_id.h"

static struct kt_reading read_event(const struct kt_world *world, const struct kt_node *node)
{
    const struct kt_metric_source *source = world->source;

    if (source->seconds > 0 && !strcmp(node->name, "duration_time"))
        return (struct kt_reading){.value = source->seconds * 1e9};
    return source->read(source->context, node->name);
}

static double literal_of(const struct kt_world *world, enum kt_literal literal)
{
    return world->literals ? world->literals[literal] : NAN;
}

static double value_of_event(const struct kt_world *world, const struct kt_node *node,
                             double *running)
{
    const struct kt_reading reading = read_event(world, node);

    if (node->op == KT_OP_HAS_EVENT)
        return world->literals ? (double)(reading.known || !isnan(reading.value)) : NAN;
    if (isnan(reading.value))
        return NAN;
    if (node->op == KT_OP_SOURCE_COUNT)
        return reading.sources ? reading.sources : literal_of(world, KT_LITERAL_SOURCE_COUNT);
    if (reading.running > 0)
        *running = reading.running;
    if (node->op == KT_OP_SECONDS)
        return reading.value / 1e9;
    return reading.value * (node->op == KT_OP_SCALED_EVENT && reading.scale ? reading.scale : 1);
}

static double value_of_leaf(const struct kt_world *world, const struct kt_node *node,
                            double *running)
{
    switch (node->op) {
    case KT_OP_NUMBER:
        return node->number;
    case KT_OP_LITERAL:
        return literal_of(world, node->literal);
    case KT_OP_CPU_ID:
        return world->literals ? (double)kt_cpu_id_matches(node->name, world->cpu_id) : NAN;
    default:
        return value_of_event(world, node, running);
    }
}

static double reduce(const struct kt_expr *expr, const struct kt_slot *slots,
                     const struct kt_node *node)
{
    double values[KT_EXPR_MAX_ARGUMENTS];
    size_t count = 0;
    uint32_t at = node->operands[0];

    for (; expr->nodes.items[at].op == KT_OP_LIST; at = expr->nodes.items[at].operands[0])
        values[count++] = slots[expr->nodes.items[at].operands[1]].value;
    values[count++] = slots[at].value;
    return node->reduce(values, count);
}

static double operate(const struct kt_node *node, double a, double b)
{
    switch (node->op) {
    case KT_OP_NEGATE:
        return -a;
    case KT_OP_FUNCTION:
        return node->function(a);
    case KT_OP_ADD:
        return a + b;
    case KT_OP_SUBTRACT:
        return a - b;
    case KT_OP_MULTIPLY:
        return a * b;
    case KT_OP_DIVIDE:
        return b ? a / b : NAN;
    case KT_OP_D_RATIO:
        return b ? a / b : 0;
    case KT_OP_INTEGER_MODULO:
        return fmod(trunc(a), trunc(b));
    case KT_OP_MODULO:
        return fmod(a, b);
    case KT_OP_POWER:
        return pow(a, b);
    case KT_OP_MIN:
        return fmin(a, b);
    case KT_OP_MAX:
        return fmax(a, b);
    case KT_OP_LESS:
        return a < b;
    case KT_OP_GREATER:
        return a > b;
    case KT_OP_AND:
        return a && b;
    case KT_OP_OR:
        return a || b;
    case KT_OP_XOR:
        return !a != !b;
    default:
        return 0; /* a list is no more than its items */
    }
}

/* Whether one operand of & or | gives the result, whatever the other is. */
static bool settles(enum kt_op op, double operand)
{
    return !isnan(operand) && (op == KT_OP_AND ? !operand : op == KT_OP_OR && operand);
}

static struct kt_slot choose(const struct kt_node *node, const struct kt_slot *slots)
{
    const struct kt_slot *condition = &slots[node->operands[1]];

    if (isnan(condition->value))
        return *condition;

    struct kt_slot slot = slots[node->operands[condition->value ? 0 : 2]];
    slot.running = fmin(slot.running, condition->running);
    return slot;
}

static struct kt_slot evaluate_node(const struct kt_expr *expr, const struct kt_world *world,
                                    const struct kt_slot *slots, uint32_t index)
{
    const struct kt_node *node = &expr->nodes.items[index];
    const size_t arity = kt_op_arity(node->op);
    struct kt_slot slot = {.running = 1, .cause = index};

    if (!arity) {
        slot.value = value_of_leaf(world, node, &slot.running);
        return slot;
    }
    if (node->op == KT_OP_IF)
        return choose(node, slots);

    const struct kt_slot *a = &slots[node->operands[0]], *b = &slots[node->operands[arity - 1]];
    slot.running = fmin(a->running, b->running);
    if (settles(node->op, a->value) || settles(node->op, b->value))
        slot.value = node->op == KT_OP_OR;
    else if (isnan(a->value) || isnan(b->value))
        return isnan(a->value) ? *a : *b;
    else if (node->op == KT_OP_REDUCE)
        slot.value = reduce(expr, slots, node);
    else
        slot.value = operate(node, a->value, b->value);
    return slot;
}

void kt_expr_evaluate(const struct kt_expr *expr, const struct kt_world *world,
                      struct kt_slot *slots)
{
    for (uint32_t i = 0; i < expr->nodes.count; i++) {
        slots[i] = evaluate_node(expr, world, slots, i);
        if (isinf(slots[i].value))
            slots[i].value = NAN;
    }
}

void kt_expr_explain(const struct kt_expr *expr, const struct kt_world *world,
                     const struct kt_slot *slots, uint32_t cause, char *why, size_t size)
{
    const struct kt_node *node = &expr->nodes.items[cause];
    const bool divides =
        node->op == KT_OP_DIVIDE || node->op == KT_OP_MODULO || node->op == KT_OP_INTEGER_MODULO;

    if (node->op == KT_OP_LITERAL) {
        const char *name = kt_literal_name(node->literal);
        snprintf(why, size, "#%s is unknown here; give it with --metric '#%s=N'", name, name);
    } else if (node->op != KT_OP_NUMBER && !kt_op_arity(node->op)) {
        const struct kt_reading reading = read_event(world, node);
        snprintf(why, size, "%s %s%s", node->name,
                 reading.missing ? reading.missing : "was not measured",
                 node->dashed && !reading.known ? " (write a '-' inside a name as '\\-')" : "");
    } else if (divides && fabs(slots[node->operands[1]].value) < 1) {
        snprintf(why, size, "division by zero");
    } else {
        snprintf(why, size, "the result is not a finite number");
    }
}

void kt_expr_mark_needed(const struct kt_expr *expr, const struct kt_slot *slots, uint32_t root,
                         bool *needed)
{
    needed[root] = true;
    for (uint32_t i = root + 1; i--;) {
        const struct kt_node *node = &expr->nodes.items[i];
        if (!needed[i])
            continue;
        if (node->op == KT_OP_IF && !isnan(slots[node->operands[1]].value)) {
            needed[node->operands[slots[node->operands[1]].value ? 0 : 2]] = true;
            continue;
        }
        for (size_t j = 0; isnan(slots[i].value) && j < kt_op_arity(node->op); j++)
            needed[node->operands[j]] = true;
    }
}
