/*
 * Jumps and branches are certain, but three things have to be assumed: that a function starts at
 * some place, that a call returns, and that code which nothing names is the target of a jump
 * through a table. Each assumption starts an attempt, which follows all that is certain from there.
 * In sound code the frame has one size wherever paths join, and is gone at each return. An attempt
 * that breaks this is withdrawn, with all that was built on it. One that returns soundly is proven.
 */
#include "unwind/trace.h"

#include "base/map.h"
#include "base/util.h"
#include "unwind/frame.h"

/* For one function. The largest real ones are unrolled kernels of some 50,000 instructions. */
#define MAX_NODES (1U << 18)
#define MAX_STATES (1U << 15)
#define MAX_RETURNS_NOTED 8
#define CALL_ALIGNMENT 16
#define NONE UINT32_MAX

/* An instruction that has been reached. */
struct node {
    struct kt_instruction instruction;
    uint32_t offset;
    uint32_t state; /* before it runs */
    uint32_t attempt;
};

struct attempt {
    uint32_t parent; /* the attempt whose call it follows; NONE at a function's or a case's start */
    uint32_t origin; /* the ancestor that has no parent */
    struct kt_value sp; /* at its start */
    bool proven, withdrawn;
    bool is_suspect;       /* it, or an ancestor, makes a call with the stack out of line */
    bool is_next_function; /* it was withdrawn for having a prologue */
};

struct start {
    uint32_t offset, state, parent;
};

/* One attempt ran into another, which had no proof yet. */
struct join {
    uint32_t from, into;
};

struct trace {
    struct kt_code *code;
    const struct kt_machine *machine;
    const struct kt_trace_options *options;
    KT_VEC(struct node) nodes;
    struct kt_map node_at; /* from an offset, to a node's index plus one */
    KT_VEC(struct kt_frame_state) states;
    KT_VEC(struct attempt) attempts; /* the last is the one in hand */
    KT_VEC(uint32_t) changed;        /* nodes whose successors have yet to hear of their state */
    KT_VEC(struct start) after_calls;
    KT_VEC(struct join) joins;
    KT_VEC(uint32_t) table_jumps; /* by offset */
    /* The moved sps that returns were made with: the function had gone back to its own stack. */
    struct kt_value returns[MAX_RETURNS_NOTED];
    size_t return_count;
    bool has_returned, too_large;
};

#define PUSH(trace, vec, ...)                                                                      \
    (kt_vec_push(vec, __VA_ARGS__) || !((trace)->code->builder->out_of_memory = true))

static uint32_t in_hand(const struct trace *trace)
{
    return trace->attempts.count - 1;
}

static struct kt_value sp_of(const struct trace *trace, uint32_t state)
{
    return trace->states.items[state].registers[trace->machine->sp];
}

/* The number of `state`. Most instructions leave it equal to the one before, number `like`. */
static uint32_t keep_state(struct trace *trace, const struct kt_frame_state *state, uint32_t like)
{
    if (!memcmp(state, &trace->states.items[like], sizeof(*state)))
        return like;
    trace->too_large |= trace->states.count == MAX_STATES;
    return !trace->too_large && PUSH(trace, &trace->states, *state) ? trace->states.count - 1
                                                                    : like;
}

static struct node *live_node(const struct trace *trace, uint32_t offset)
{
    const uintptr_t number = (uintptr_t)kt_map_get(&trace->node_at, offset);
    struct node *node = number ? &trace->nodes.items[number - 1] : NULL;

    return node && !trace->attempts.items[node->attempt].withdrawn ? node : NULL;
}

static void withdraw(struct trace *trace, uint32_t culprit)
{
    struct attempt *attempts = trace->attempts.items;

    attempts[culprit].withdrawn = true;
    kt_code_spend(trace->code, (trace->attempts.count - culprit) / 64);
    for (size_t i = culprit + 1; i < trace->attempts.count; i++)
        attempts[i].withdrawn |=
            attempts[i].parent != NONE && attempts[attempts[i].parent].withdrawn;
}

static void prove(struct trace *trace, uint32_t attempt)
{
    struct attempt *attempts = trace->attempts.items;

    for (uint32_t i = attempt; i != NONE && !attempts[i].proven; i = attempts[i].parent)
        attempts[i].proven = true;
}

/*
 * The code leaves the function with some of its frame still on the stack. If an attempt began with
 * just that much, then the call before it did not return, and what followed was another function.
 */
static uint32_t call_that_never_returns(const struct trace *trace, uint32_t state)
{
    const struct attempt *attempts = trace->attempts.items;
    uint64_t steps = 0;
    uint32_t i = in_hand(trace);

    for (; attempts[i].parent != NONE && !kt_value_equals(attempts[i].sp, sp_of(trace, state));
         i = attempts[i].parent)
        steps++;
    kt_code_spend(trace->code, steps / 64);
    return attempts[i].parent == NONE ? NONE : i;
}

static void join_paths(struct trace *trace, struct node *node, uint32_t state)
{
    struct kt_frame_state both = trace->states.items[node->state];

    if (!kt_frame_state_join(&both, &trace->states.items[state], trace->machine, node->offset)) {
        withdraw(trace, in_hand(trace));
        return;
    }
    if (trace->attempts.items[node->attempt].proven)
        prove(trace, in_hand(trace));
    else if (node->attempt != in_hand(trace))
        PUSH(trace, &trace->joins, (struct join){in_hand(trace), node->attempt});

    const uint32_t joined = keep_state(trace, &both, node->state);
    if (joined != node->state)
        PUSH(trace, &trace->changed, (uint32_t)(node - trace->nodes.items));
    node->state = joined;
}

/* Whether the path ends at `offset`, because another function starts there or has its own rules. */
static bool leaves(struct trace *trace, uint32_t offset, uint32_t state, bool by_jump)
{
    const bool in_gap = kt_code_in_gap(trace->code, offset);

    if (trace->options->end && trace->nodes.count)
        return offset < trace->nodes.items[0].offset || offset >= trace->options->end;
    if (in_gap && (!trace->nodes.count || !kt_code_is_function(trace->code, offset)))
        return false;
    if (kt_frame_state_can_return(&trace->states.items[state], trace->machine)) {
        if (offset >= trace->code->end || (!by_jump && in_hand(trace)))
            withdraw(trace, in_hand(trace));
        else if (by_jump)
            prove(trace, in_hand(trace));
        return true;
    }

    const uint32_t culprit = call_that_never_returns(trace, state);
    if (culprit != NONE)
        withdraw(trace, culprit);
    return true;
}

static void reach(struct trace *trace, uint32_t offset, uint32_t state, bool by_jump)
{
    struct node *known = live_node(trace, offset);
    struct node node = {.offset = offset, .state = state, .attempt = in_hand(trace)};

    if (trace->attempts.items[node.attempt].withdrawn)
        return;
    if (known) {
        join_paths(trace, known, state);
    } else if (!leaves(trace, offset, state, by_jump)) {
        trace->too_large |= trace->nodes.count == MAX_NODES;
        if (!kt_code_decode(trace->code, offset, &node.instruction))
            withdraw(trace, node.attempt);
        else if (PUSH(trace, &trace->nodes, node) &&
                 PUSH(trace, &trace->changed, (uint32_t)trace->nodes.count - 1))
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds numbers here
            trace->code->builder->out_of_memory |=
                !kt_map_put(&trace->node_at, offset, (void *)trace->nodes.count);
    }
}

/* The earliest assumption that the attempt in hand rests on, and that nothing has borne out. */
static uint32_t first_unproven(const struct trace *trace)
{
    const struct attempt *attempts = trace->attempts.items;
    uint32_t i = in_hand(trace);

    while (attempts[i].parent != NONE && !attempts[attempts[i].parent].proven)
        i = attempts[i].parent;
    return i;
}

static void check_return(struct trace *trace, uint32_t state)
{
    const struct kt_value sp = sp_of(trace, state);
    const uint32_t origin = trace->attempts.items[in_hand(trace)].origin;

    if (kt_frame_state_can_return(&trace->states.items[state], trace->machine)) {
        prove(trace, in_hand(trace));
        trace->has_returned = true;
        return;
    }

    const uint32_t culprit = call_that_never_returns(trace, state);
    if (culprit != NONE && !trace->options->end)
        withdraw(trace, culprit);
    else if (sp.base == KT_VALUE_CFA || origin || trace->options->is_guess)
        withdraw(trace, first_unproven(trace));
    else if (trace->return_count < MAX_RETURNS_NOTED)
        trace->returns[trace->return_count++] = sp;
}

/* The state that holds while the node runs, which for a call is until its callee returns. */
static struct kt_frame_state state_during(const struct trace *trace, const struct node *node)
{
    struct kt_frame_state state = trace->states.items[node->state];

    state.is_outermost |=
        state.cloning == KT_CLONING_DONE && node->instruction.flow == KT_FLOW_CALL_INDIRECT;
    if (trace->options->stack_may_move && kt_flow_is_call(node->instruction.flow) &&
        sp_of(trace, node->state).base != KT_VALUE_CFA)
        for (size_t i = 0; i < KT_MAX_REGISTERS; i++)
            if (state.registers[i].base == KT_VALUE_CFA)
                state.registers[i] = (struct kt_value){0};
    return state;
}

/* Code in the middle of a function, taken for its start, would call with the stack out of line. */
static bool calls_as_the_abi_asks(const struct trace *trace, uint32_t state)
{
    const struct kt_value sp = sp_of(trace, state);

    return !in_hand(trace) && sp.base == KT_VALUE_CFA && sp.offset < 0 &&
           !(sp.offset % CALL_ALIGNMENT) &&
           kt_frame_state_rule(&trace->states.items[state], trace->machine)
                   .saved_kind[KT_SAVED_RA] == KT_SAVED_AT_CFA;
}

static void step(struct trace *trace, struct node node)
{
    const enum kt_flow flow = node.instruction.flow;
    const uint32_t next = node.offset + node.instruction.length;

    /* Most of a long kernel of vector arithmetic takes this short cut. */
    if (flow == KT_FLOW_NEXT &&
        !kt_frame_state_is_touched(&trace->states.items[node.state], &node.instruction)) {
        reach(trace, next, node.state, false);
        return;
    }

    /* That is the next function's prologue, so the call before it never returns. */
    if (!trace->options->end &&
        kt_frame_state_saves_spent_link(&trace->states.items[node.state], trace->machine,
                                        &node.instruction)) {
        trace->attempts.items[in_hand(trace)].is_next_function = true;
        withdraw(trace, in_hand(trace));
        return;
    }

    struct kt_frame_state after = state_during(trace, &node);
    kt_frame_state_apply(&after, trace->machine, &node.instruction, node.offset);

    const uint32_t state = keep_state(trace, &after, node.state);
    const struct kt_value sp = sp_of(trace, state);
    if (sp.base == KT_VALUE_CFA && sp.offset > 0 && after.cloning != KT_CLONING_DONE) {
        withdraw(trace, in_hand(trace));
    } else if (flow == KT_FLOW_RETURN) {
        check_return(trace, state);
    } else if (flow == KT_FLOW_JUMP_INDIRECT) {
        /* With no frame left it may be a tail call, and a case would pass for a function. */
        if (!kt_frame_state_can_return(&after, trace->machine))
            PUSH(trace, &trace->table_jumps, node.offset);
    } else if (kt_flow_is_call(flow)) {
        trace->attempts.items[node.attempt].is_suspect |=
            sp.base == KT_VALUE_CFA && sp.offset % CALL_ALIGNMENT;
        if (calls_as_the_abi_asks(trace, state))
            prove(trace, in_hand(trace));
        if (kt_code_in_gap(trace->code, next) && !kt_code_is_function(trace->code, next))
            PUSH(trace, &trace->after_calls, (struct start){next, state, node.attempt});
    } else {
        if (flow == KT_FLOW_BRANCH || flow == KT_FLOW_JUMP)
            reach(trace, node.offset + (uint32_t)node.instruction.target, state, true);
        if (!kt_flow_ends(flow))
            reach(trace, next, state, false);
    }
}

static bool can_go_on(struct trace *trace)
{
    return !trace->too_large && kt_code_spend(trace->code, 0);
}

static void attempt(struct trace *trace, struct start start, bool proven)
{
    const uint32_t number = trace->attempts.count;
    const uint32_t origin =
        start.parent == NONE ? number : trace->attempts.items[start.parent].origin;

    if ((start.parent != NONE && trace->attempts.items[start.parent].withdrawn) ||
        !PUSH(trace, &trace->attempts,
              (struct attempt){start.parent, origin, sp_of(trace, start.state), proven,
                               .is_suspect = start.parent != NONE &&
                                             trace->attempts.items[start.parent].is_suspect}))
        return;
    trace->too_large |= number == MAX_NODES;
    reach(trace, start.offset, start.state, false);
    for (uint64_t steps = 1; trace->changed.count && can_go_on(trace); steps++) {
        const struct node node = trace->nodes.items[trace->changed.items[--trace->changed.count]];
        if (!trace->attempts.items[node.attempt].withdrawn &&
            !trace->attempts.items[number].withdrawn)
            step(trace, node);
        kt_code_spend(trace->code, steps % 4 == 0);
    }
}

/* The latest call goes first, so that a wrong assumption meets its end before others meet it. */
static void explore(struct trace *trace, uint32_t offset, uint32_t state, bool proven)
{
    attempt(trace, (struct start){offset, state, NONE}, proven);
    while (trace->after_calls.count && can_go_on(trace))
        attempt(trace, trace->after_calls.items[--trace->after_calls.count], false);
}

static uint32_t state_at_table_jump(const struct trace *trace)
{
    KT_VEC_EACH (jump, &trace->table_jumps) {
        const struct node *node = live_node(trace, *jump);
        if (node)
            return node->state;
    }
    return NONE;
}

/* The cases of a jump through a table lie in the holes between the code that has been reached. */
static void explore_cases(struct trace *trace, uint32_t state)
{
    for (size_t i = 0; i < trace->nodes.count && can_go_on(trace); i++) {
        const struct node *node = &trace->nodes.items[i];
        const uint32_t next = node->offset + node->instruction.length;
        if (trace->attempts.items[node->attempt].withdrawn ||
            !kt_flow_ends(node->instruction.flow) || live_node(trace, next))
            continue;
        const uint32_t hole = kt_code_skip_padding(trace->code, next);
        if (kt_code_lacks_rule(trace->code, hole) && !kt_code_is_function(trace->code, hole) &&
            !live_node(trace, hole))
            explore(trace, hole, state, false);
    }
}

static struct kt_unwind_rule rule_of(const struct trace *trace, const struct node *node)
{
    struct kt_frame_state state = state_during(trace, node);
    struct kt_value *sp = &state.registers[trace->machine->sp];

    for (size_t i = 0; i < trace->return_count; i++)
        if (sp->base == trace->returns[i].base)
            *sp = (struct kt_value){KT_VALUE_CFA, sp->offset - trace->returns[i].offset -
                                                      trace->machine->call_bytes};
    /* After clone, the sp may be the parent's or the child's. Only the parent's stays in place. */
    if (state.cloning == KT_CLONING_DONE && sp->base == KT_VALUE_CFA && sp->offset >= 0 &&
        !kt_frame_state_can_return(&state, trace->machine))
        state.is_outermost = true;

    const struct kt_unwind_rule rule = kt_frame_state_rule(&state, trace->machine);
    return rule.cfa_kind == KT_CFA_UNSUPPORTED && trace->options->when_lost
               ? *trace->options->when_lost
               : rule;
}

static int compare_nodes(const void *left, const void *right)
{
    return KT_COMPARE(((const struct node *)left)->offset, ((const struct node *)right)->offset);
}

/* A return that follows a call on the same moved stack is only there for form: it is never run. */
static void doubt_returns(struct trace *trace)
{
    KT_VEC_EACH (node, &trace->nodes)
        for (size_t i = 0; i < trace->return_count; i++)
            if (kt_flow_is_call(node->instruction.flow) &&
                sp_of(trace, node->state).base == trace->returns[i].base)
                trace->returns[i].base = KT_VALUE_UNKNOWN;
}

static void share_proofs(struct trace *trace)
{
    const struct attempt *attempts = trace->attempts.items;

    for (bool more = true; more && kt_code_spend(trace->code, trace->joins.count / 64);) {
        more = false;
        KT_VEC_EACH (join, &trace->joins) {
            if (attempts[join->into].proven && !attempts[join->from].proven &&
                !attempts[join->into].withdrawn && !attempts[join->from].withdrawn) {
                prove(trace, join->from);
                more = true;
            }
        }
    }
}

/* In a function that never returns, what follows a call can have no proof, and is taken on trust.
 */
static bool is_believed(const struct trace *trace, const struct attempt *attempt)
{
    const bool trusted = trace->options->end || (!trace->has_returned && !attempt->is_suspect);

    return !attempt->withdrawn && (attempt->proven || (!attempt->origin && trusted));
}

static void add_rules(struct trace *trace)
{
    struct kt_unwind_rule rule = {0};
    uint32_t rule_state = NONE;

    qsort(trace->nodes.items, trace->nodes.count, sizeof(struct node), compare_nodes);
    doubt_returns(trace);
    KT_VEC_EACH (node, &trace->nodes) {
        const struct attempt *attempt = &trace->attempts.items[node->attempt];
        const bool calls = kt_flow_is_call(node->instruction.flow);
        if (!is_believed(trace, attempt))
            continue;
        if (node->state != rule_state || calls)
            rule = rule_of(trace, node);
        rule_state = calls ? NONE : node->state;
        kt_code_add_rule(trace->code, node->offset, node->offset + node->instruction.length, &rule);
        if (node->instruction.flow == KT_FLOW_CALL)
            kt_code_add_function(trace->code, node->offset + (uint32_t)node->instruction.target);
    }
}

static uint32_t end_of_first_run(const struct trace *trace, uint32_t offset)
{
    for (uintptr_t number; (number = (uintptr_t)kt_map_get(&trace->node_at, offset));) {
        const struct node *node = &trace->nodes.items[number - 1];
        if (trace->attempts.items[node->attempt].is_next_function)
            break;
        offset += node->instruction.length;
        if (kt_flow_ends(node->instruction.flow))
            break;
    }
    return offset;
}

uint32_t kt_trace(struct kt_code *code, uint32_t offset, const struct kt_trace_options *options)
{
    struct trace trace = {code, code->machine, options, .too_large = false};
    struct kt_frame_state entry;

    kt_frame_state_enter(&entry, code->machine, options->pushed);
    if (PUSH(&trace, &trace.states, entry))
        explore(&trace, offset, 0, !options->is_guess);

    uint32_t end = end_of_first_run(&trace, offset);
    if (trace.nodes.count && !trace.attempts.items[0].withdrawn) {
        const uint32_t state = state_at_table_jump(&trace);
        if (state != NONE)
            explore_cases(&trace, state);
        share_proofs(&trace);
        if (can_go_on(&trace) && trace.attempts.items[0].proven) {
            add_rules(&trace);
            end = offset + 1;
        }
    }
    kt_vec_free(&trace.nodes);
    kt_map_free(&trace.node_at, NULL);
    kt_vec_free(&trace.states);
    kt_vec_free(&trace.attempts);
    kt_vec_free(&trace.changed);
    kt_vec_free(&trace.after_calls);
    kt_vec_free(&trace.joins);
    kt_vec_free(&trace.table_jumps);
    return end;
}
