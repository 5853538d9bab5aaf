/* The last steps of a walk, replayed on a made-up stack: precise leaves, and listed frames. */
#include "support.h"

#include "runtime_format.h"
#include "unwind/walker.h"

#define CODE 0x400000
#define FAR_CODE 0x900000
#define STACK 0x7000000
#define FRAME_BYTES 64
#define EVALUATOR 0x500
#define MAX_DEPTH 8

static const struct kt_mapping mappings[] = {
    {.start = CODE,
     .end = CODE + 0x100000,
     .base = CODE,
     .file = {.id = 2, .state = KT_TABLE_NONE}},
    {.start = FAR_CODE,
     .end = FAR_CODE + 0x1000,
     .base = FAR_CODE,
     .file = {.id = 3, .state = KT_TABLE_NONE}},
};

struct rig {
    struct kt_walker walker;
    struct kt_stack_piece piece;
    uint64_t words[MAX_DEPTH * FRAME_BYTES / 8];
};

static const uint32_t *no_table(void *context, struct kt_file_entry *file)
{
    (void)context, (void)file;
    return NULL;
}

/* Frames with frame pointers at these offsets of the file, innermost first, up to a 0. */
static struct rig *rig_new(const uint32_t *offsets, bool whole)
{
    struct rig *rig = calloc(1, sizeof(*rig));
    struct kt_walk *walk = &rig->walker.walk;

    for (size_t i = 0; offsets[i]; i++) {
        uint64_t *record = &rig->words[(i + 1) * FRAME_BYTES / 8 - 2];
        record[0] = offsets[i + 1] ? STACK + (i + 2) * FRAME_BYTES - 16 : 0;
        record[1] = offsets[i + 1] ? CODE + offsets[i + 1] + 1 : !whole;
    }
    rig->piece = (struct kt_stack_piece){STACK, rig->words, KT_COUNT_OF(rig->words)};
    rig->walker.pieces = &rig->piece;
    rig->walker.piece_count = 1;
    rig->walker.mappings = mappings;
    rig->walker.mapping_count = KT_COUNT_OF(mappings);
    rig->walker.find_table = no_table;
    rig->walker.listing.evaluator_file = KT_FILE_FRAME(2, 0);
    rig->walker.listing.evaluator[0] = (struct kt_range){EVALUATOR, 0x100};
    walk->pc = CODE + offsets[0];
    walk->sp = STACK;
    walk->fp = STACK + FRAME_BYTES - 16;
    walk->address_mask = ~0ULL;
    walk->word_size = 8;
    walk->interrupted = true;
    return rig;
}

static void list(struct rig *rig, uint64_t id, uint32_t anchor)
{
    struct kt_listing *listing = &rig->walker.listing;

    listing->frames[listing->count++] =
        (struct kt_listed_frame){kt_runtime_frame(KT_RUNTIME_PYTHON, id, 0), anchor};
}

static uint32_t inside_frame(uint32_t index)
{
    return STACK + index * FRAME_BYTES + 8;
}

/* Native frames are written as offsets, and listed ones as #ID. */
static void finishes_as(struct rig *rig, const char *expected, bool whole)
{
    const struct kt_stack *stack = &rig->walker.walk.stack;
    char text[200] = "", *end = text;

    kt_walker_finish(&rig->walker);
    for (size_t i = 0; i < stack->depth; i++)
        end += KT_FRAME_TAG(stack->frames[i]) == KT_TAG_RUNTIME
                   ? sprintf(end, " #%llu", KT_FRAME_FUNCTION(stack->frames[i]))
                   : sprintf(end, " %x", (uint32_t)stack->frames[i]);
    assert_string_equal(text + 1, expected);
    assert_int_equal(stack->end == KT_WALK_ROOT, whole);
}

static void a_precise_address_is_the_leaf_however_far_off(void **state)
{
    KT_AUTO_FREE struct rig *same_file = rig_new((const uint32_t[]){0x10, 0x20, 0}, true);
    KT_AUTO_FREE struct rig *other_file = rig_new((const uint32_t[]){0x10, 0x20, 0}, true);

    (void)state;
    same_file->walker.walk.precise_pc = CODE + 0x80000;
    finishes_as(same_file, "80000 20", true);
    other_file->walker.walk.precise_pc = FAR_CODE + 0x44;
    finishes_as(other_file, "44 20", true);
    assert_int_equal(other_file->walker.walk.stack.frames[0], KT_FILE_FRAME(3, 0x44));
}

static void listed_frames_replace_the_frame_that_holds_their_anchor(void **state)
{
    KT_AUTO_FREE struct rig *rig =
        rig_new((const uint32_t[]){0x10, 0x20, 0x30, 0x40, 0x50, 0}, true);

    (void)state;
    list(rig, 1, inside_frame(1));
    list(rig, 2, inside_frame(1));
    list(rig, 3, inside_frame(3));
    finishes_as(rig, "10 #1 #2 30 #3 50", true);
}

static void listed_frames_outlive_a_walk_that_fails(void **state)
{
    KT_AUTO_FREE struct rig *rig = rig_new((const uint32_t[]){0x10, 0x20, 0}, false);

    (void)state;
    list(rig, 1, inside_frame(5));
    list(rig, 2, inside_frame(7));
    finishes_as(rig, "10 20 #1 #2", false);
}

static void calls_of_the_evaluator_are_counted_from_the_root(void **state)
{
    /* The innermost call has only begun, and has no frame yet. */
    KT_AUTO_FREE struct rig *rig = rig_new(
        (const uint32_t[]){EVALUATOR, 0x20, EVALUATOR + 8, 0x40, EVALUATOR + 8, 0x60, 0}, true);

    (void)state;
    list(rig, 1, 0);
    list(rig, 2, 0);
    list(rig, 3, 1);
    rig->walker.listing.calls = 2;
    finishes_as(rig, "500 20 #1 #2 40 #3 60", true);
}

static void the_evaluators_loop_gets_no_frame(void **state)
{
    KT_AUTO_FREE struct rig *rig = rig_new((const uint32_t[]){0x18, EVALUATOR, 0x20, 0}, true);

    (void)state;
    list(rig, 1, 0);
    rig->walker.listing.calls = 1;
    rig->walker.listing.evaluator_loop = (struct kt_range){0x10, 0x10};
    finishes_as(rig, "#1 20", true);
}

static void a_listing_that_was_cut_short_truncates_the_stack(void **state)
{
    KT_AUTO_FREE struct rig *rig = rig_new((const uint32_t[]){0x10, 0x20, 0x30, 0}, true);

    (void)state;
    list(rig, 1, inside_frame(1));
    rig->walker.listing.cut_short = true;
    finishes_as(rig, "10 #1 30", false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_precise_address_is_the_leaf_however_far_off),
        cmocka_unit_test(listed_frames_replace_the_frame_that_holds_their_anchor),
        cmocka_unit_test(listed_frames_outlive_a_walk_that_fails),
        cmocka_unit_test(calls_of_the_evaluator_are_counted_from_the_root),
        cmocka_unit_test(the_evaluators_loop_gets_no_frame),
        cmocka_unit_test(a_listing_that_was_cut_short_truncates_the_stack),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
