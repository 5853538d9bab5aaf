#include "support.h"

#include <sys/stat.h>

#include "base/cursor.h"
#include "base/infile.h"
#include "base/intern.h"
#include "base/map.h"
#include "base/number.h"
#include "base/outfile.h"
#include "base/text.h"
#include "host/cpus.h"

static struct kt_error err;

static void intern_gives_dense_ids_and_stable_copies(void **state)
{
    KT_CLEANUP(kt_intern_free) struct kt_intern table = {0};
    const char *first = kt_intern_string(&table, "first");
    uint32_t id;

    (void)state;
    for (uint64_t key = 0; key < 20000; key++) {
        const uint64_t repeating = key % 10000;
        assert_int_equal(kt_intern_add(&table, &repeating, sizeof(repeating), &id), key < 10000);
        assert_int_equal(id, repeating + 1);
    }
    assert_ptr_equal(kt_intern_string(&table, "first"), first);
    assert_false(kt_intern_find(&table, "firs", 4, &id));
}

static bool drop_odd(uint64_t key, void *value, void *visits)
{
    (void)value;
    ++*(size_t *)visits;
    return key & 1;
}

static void map_agrees_with_an_array(void **state)
{
    static char present[500];
    struct kt_map map = {0};
    uint64_t seed = 1;
    size_t visits = 0;

    (void)state;
    for (int round = 0; round < 50000; round++) {
        const uint64_t key = test_random(&seed) % sizeof(present);
        assert_ptr_equal(kt_map_get(&map, key), present[key] ? &present[key] : NULL);
        present[key] = (char)(test_random(&seed) & 1);
        if (present[key])
            assert_true(kt_map_put(&map, key, &present[key]));
        else
            kt_map_remove(&map, key);
    }
    const size_t before = map.count;
    kt_map_sweep(&map, drop_odd, &visits);
    assert_int_equal(visits, before);
    for (uint64_t key = 0; key < sizeof(present); key++)
        assert_int_equal(kt_map_get(&map, key) != NULL, present[key] && !(key & 1));
    kt_map_free(&map, NULL);
}

static void cleaning_leaves_only_printable_utf8(void **state)
{
    char text[] = "a\x1b[0m\xc2\x9b\xc3\xa9\xff\xed\xa0\x80\xc0\xaf\xe2\x82";

    (void)state;
    KT_CLEANUP(kt_intern_free) struct kt_intern table = {0};
    const char *kept = kt_intern_clean(&table, text);
    kt_clean_text(text);
    assert_ptr_equal(kt_intern_clean(&table, text), kept);
    assert_string_equal(text, "a [0m \xc3\xa9????????");
}

static void quantities_take_units_and_refuse_the_rest(void **state)
{
    uint64_t value;

    (void)state;
    assert_ok(kt_parse_duration("1.5s", 1, &value, &err));
    assert_int_equal(value, 1500000000);
    assert_ok(kt_parse_duration("20", KT_NS_PER_MS, &value, &err));
    assert_int_equal(value, 20000000);
    assert_ok(kt_parse_size("2MiB", &value, &err));
    assert_int_equal(value, 2 << 20);
    assert_fails_with(kt_parse_duration("0", 1, &value, &err), "not a duration");
    assert_fails_with(kt_parse_duration("1e99h", 1, &value, &err), "not a duration");
    assert_fails_with(kt_parse_u64("-1", 0, UINT64_MAX, &value, &err), "whole number");
}

static void cursor_stops_at_the_end(void **state)
{
    static const uint8_t bytes[] = {0xe5, 0x8e, 0x26, 0x7f, 0xfe, 0xff, 'x'};
    struct kt_cursor cursor = {.bytes = bytes, .size = sizeof(bytes)};

    (void)state;
    assert_int_equal(kt_cursor_leb128(&cursor, false), 624485);
    assert_int_equal(kt_cursor_leb128(&cursor, true), -1);
    assert_int_equal(kt_cursor_signed(&cursor, 2), -2);
    assert_false(cursor.failed);
    assert_string_equal(kt_cursor_string(&cursor), "");
    assert_true(cursor.failed);
}

static void assert_text(const char *path, const char *expected)
{
    KT_AUTO_FREE char *text = NULL;

    assert_ok(kt_read_text(path, 100, &text, &err));
    assert_string_equal(text, expected);
}

static void only_a_complete_file_replaces_the_old_one(void **state)
{
    const char *path = test_write_text("out", "old");
    struct kt_outfile file;

    (void)state;
    assert_ok(kt_outfile_open(&file, path, &err));
    fputs("half", file.stream);
    kt_outfile_discard(&file);
    assert_text(path, "old");
    assert_ok(kt_outfile_open(&file, path, &err));
    fputs("new", file.stream);
    assert_ok(kt_outfile_commit(&file, &err));
    assert_text(path, "new");
    assert_fails_with(kt_outfile_open(&file, test_path("no/folder"), &err), "No such file");
    assert_ok(kt_outfile_open(&file, "/dev/full", &err));
    fputs("x", file.stream);
    assert_fails_with(kt_outfile_commit(&file, &err), "No space");
}

static void cpu_lists_may_be_sparse(void **state)
{
    struct kt_cpu_set set;

    (void)state;
    assert_ok(kt_cpu_set_parse(&set, "0-2,200\n", &err));
    assert_int_equal(kt_cpu_set_count(&set), 4);
    assert_int_equal(kt_cpu_set_next(&set, 2), 200);
    assert_int_equal(kt_cpu_set_next(&set, 200), -1);
    assert_fails_with(kt_cpu_set_parse(&set, "3-1", &err), "list of CPUs");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intern_gives_dense_ids_and_stable_copies),
        cmocka_unit_test(map_agrees_with_an_array),
        cmocka_unit_test(cleaning_leaves_only_printable_utf8),
        cmocka_unit_test(quantities_take_units_and_refuse_the_rest),
        cmocka_unit_test(cursor_stops_at_the_end),
        cmocka_unit_test(only_a_complete_file_replaces_the_old_one),
        cmocka_unit_test(cpu_lists_may_be_sparse),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
