/* What the sampler makes of a parser's replies, of tenants' shares, and of a row that it cannot
 * read. */
#include "support.h"

#include <fcntl.h>

#include "collect/sample/tables.h"
#include "collect/sample/tally.h"
#include "unwind/table.h"

#include "unwind_search.h"

static struct kt_error err;

static void a_table_that_passes_the_check_is_searched_within_its_bounds(void **state)
{
    KT_AUTO_CLOSE int fd = open("/bin/true", O_RDONLY);
    KT_CLEANUP(kt_unwind_table_free) struct kt_unwind_table table;
    uint64_t seed = 5, refused = 0;

    (void)state;
    assert_ok(kt_unwind_table_compile(fd, -1, &table, &err));
    assert_true(kt_table_is_sound(table.words, table.word_count));
    for (int round = 0; round < 3000; round++) {
        const size_t count =
            table.word_count - (round % 10 ? 0 : test_random(&seed) % table.word_count);
        KT_AUTO_FREE uint32_t *words = memcpy(malloc(4 * count), table.words, 4 * count);
        words[test_random(&seed) % KT_MIN(count, round % 2 ? 16 : count)] ^=
            1U << test_random(&seed) % 32;
        if (!kt_table_is_sound(words, count)) {
            refused++;
            continue;
        }
        for (uint32_t offset = 0; offset < 1 << 16; offset += 61)
            assert_in_range(unwind_search(words, 0, offset), 0, count - KT_UNWIND_RULE_WORDS);
    }
    assert_in_range(refused, 300, 2900);
}

static void answers_are_taken_only_if_they_are_whole_and_were_asked_for(void **state)
{
    static const char reply[] = "\x10\0\0\0\0\0\0\0\1\7\0\0\0\5\0\0\0main\0\0a.c";
    const struct kt_question question = {.address = 0x14};
    struct kt_code_names names;

    (void)state;
    for (size_t size = 0; size <= sizeof(reply); size++) {
        KT_CLEANUP(kt_answers_free) struct kt_answers answers = {0};
        const struct kt_cursor bytes = {.bytes = (const uint8_t *)reply, .size = size};
        struct kt_cursor early = bytes, asked = bytes;
        assert_false(kt_answers_take(&answers, &early));
        assert_false(kt_answers_have(&answers, question, true));
        assert_int_equal(kt_answers_take(&answers, &asked), size == sizeof(reply));
        assert_int_equal(kt_answers_get(&answers, question, &names), size == sizeof(reply));
        if (size == sizeof(reply))
            assert_true(names.function_offset == 0x10 && names.symbols[0].line == 7 &&
                        names.symbols[0].start_line == 5 &&
                        !strcmp(names.symbols[0].source_file, "a.c"));
    }
}

static void greedy_tenants_leave_room_for_the_next(void **state)
{
    KT_CLEANUP(kt_shares_free) struct kt_shares shares = {0};

    (void)state;
    for (int round = 0; round < 10000; round++)
        for (uint64_t tenant = 1; tenant <= 5; tenant++)
            kt_shares_add(&shares, tenant, kt_shares_allow(&shares, tenant, 10000) ? tenant : 0);
    assert_in_range(shares.total, 8000, 9900);
    assert_true(kt_shares_allow(&shares, 6, 10000));
    assert_int_equal(kt_shares_largest(&shares), 5);
}

static void a_wait_with_an_unknown_context_is_not_taken_for_samples(void **state)
{
    const struct kt_sample_plan plan = {.options = {.off_cpu = true},
                                        .settings.value_words = KT_WAIT_PART_COUNT};
    const struct kt_whole_key key = {.row.context = kt_context_id(1, KT_OFF_CPU_EVENT)};
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();
    struct kt_announced announced = {0};
    struct kt_sample_control control = {0};
    struct kt_tally tally;

    (void)state;
    assert_ok(kt_late_open(&announced.sources, NULL, &announced.dictionary, &announced.late, &err));
    kt_tally_init(&tally, &plan, NULL, &announced, &control);
    assert_ok(kt_tally_take(&tally, &key, (const uint64_t[]){5000000, 7000, 0, 0}, 1, &err));
    assert_ok(kt_tally_begin(&tally, profile, &err));
    assert_ok(kt_tally_add_rows(&tally, true, &err));
    assert_int_equal(tally.lost, 0);
    assert_int_equal(kt_profile_totals(profile)[tally.asleep.total], 5000000);
    assert_string_equal(kt_profile_loss(profile, 0)->reason, "unknown_stack");
    assert_int_equal(kt_profile_loss(profile, 0)->count, 1);
    kt_tally_free(&tally);
    kt_late_free(announced.late);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_that_passes_the_check_is_searched_within_its_bounds),
        cmocka_unit_test(answers_are_taken_only_if_they_are_whole_and_were_asked_for),
        cmocka_unit_test(greedy_tenants_leave_room_for_the_next),
        cmocka_unit_test(a_wait_with_an_unknown_context_is_not_taken_for_samples),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
