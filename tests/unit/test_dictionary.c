#include "collect/sample/dictionary.h"
#include "support.h"

#define STACKS 2000

struct rig {
    struct kt_dictionary dictionary;
    struct kt_map announced; /* stands in for the kernel's record */
    size_t frames_sent;
};

static void rig_free(struct rig *rig)
{
    kt_dictionary_free(&rig->dictionary);
    kt_map_free(&rig->announced, NULL);
}

/* Two callees a function, so that stacks share callers. Some are empty, and some the deepest. */
static void make_stack(struct kt_stack *stack, uint64_t seed)
{
    stack->skip = test_random(&seed) % 2;
    stack->depth = seed % 50 ? stack->skip + test_random(&seed) % 30 : KT_MAX_FRAMES;
    stack->end = test_random(&seed) % 8 ? KT_WALK_ROOT : KT_WALK_TOO_DEEP;
    stack->id = kt_stack_root(stack->end);
    for (size_t i = stack->depth; i-- > stack->skip;) {
        stack->frames[i] = KT_FILE_FRAME(7, test_random(&seed) % 2);
        stack->id = walk_mix(stack->id, stack->frames[i]);
    }
}

static void announce(struct rig *rig, struct kt_stack record)
{
    uint64_t id = record.id;

    for (size_t i = record.skip; i < record.depth && i - record.skip < KT_STACK_BRANCHES; i++) {
        assert_true(kt_map_put(&rig->announced, id, rig));
        id = kt_stack_retract(id, record.frames[i]);
        if (kt_map_get(&rig->announced, id))
            record.depth = i + 1;
    }
    rig->frames_sent += record.depth;
    kt_dictionary_add_stack(&rig->dictionary, &record);
}

static bool is_known(struct rig *rig, const struct kt_stack *stack)
{
    struct kt_known_stack known;

    if (!kt_dictionary_stack(&rig->dictionary, stack->id, &known))
        return false;
    assert_int_equal(known.end, stack->end);
    assert_int_equal(known.depth, stack->depth - stack->skip);
    assert_memory_equal(known.frames, stack->frames + stack->skip, 8UL * known.depth);
    return true;
}

static void stacks_come_back_whole_from_their_new_frames(void **state)
{
    KT_CLEANUP(rig_free) struct rig rig = {0};
    struct kt_stack stack;
    size_t frames = 0;

    (void)state;
    for (uint64_t seed = 1; seed <= STACKS; seed++) {
        make_stack(&stack, seed);
        announce(&rig, stack);
        frames += stack.depth;
    }
    for (uint64_t seed = 1; seed <= STACKS; seed++) {
        make_stack(&stack, seed);
        assert_true(is_known(&rig, &stack));
    }
    assert_true(rig.frames_sent < frames);
}

static void a_sweep_spares_the_callers_of_what_is_kept(void **state)
{
    KT_CLEANUP(rig_free) struct rig rig = {0};
    struct kt_stack stack;

    (void)state;
    for (uint64_t seed = 1; seed <= STACKS; seed++) {
        make_stack(&stack, seed);
        announce(&rig, stack);
    }
    const size_t bytes = kt_dictionary_bytes(&rig.dictionary);
    kt_dictionary_next_epoch(&rig.dictionary);
    for (uint64_t seed = 10; seed <= STACKS; seed += 10) {
        make_stack(&stack, seed);
        kt_dictionary_keep(&rig.dictionary, &(struct kt_row_key){.user = stack.id});
    }
    kt_dictionary_sweep(&rig.dictionary);
    assert_in_range(kt_dictionary_bytes(&rig.dictionary), 1, bytes / 2);
    for (uint64_t seed = 1; seed <= STACKS; seed++) {
        make_stack(&stack, seed);
        assert_true(is_known(&rig, &stack) || seed % 10);
    }
    kt_dictionary_next_epoch(&rig.dictionary);
    kt_dictionary_sweep(&rig.dictionary);
    assert_int_equal(kt_dictionary_bytes(&rig.dictionary), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stacks_come_back_whole_from_their_new_frames),
        cmocka_unit_test(a_sweep_spares_the_callers_of_what_is_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
