#include "support.h"

#include <math.h>

#include "format/table.h"

static void assert_written(const struct kt_table *table, enum kt_table_format format, bool header,
                           const char *expected)
{
    KT_AUTO_FREE char *text = NULL;
    size_t size;
    struct kt_error err;
    FILE *out = open_memstream(&text, &size);

    assert_ok(kt_table_write(table, format, header, out, &err));
    fclose(out);
    assert_string_equal(text, expected);
}

static void one_table_gives_three_formats(void **state)
{
    KT_CLEANUP(kt_table_free) struct kt_table table = {0};

    (void)state;
    kt_table_column(&table, (struct kt_column){.name = "name", .heading = "NAME"});
    kt_table_column(&table, (struct kt_column){.name = "n"});
    kt_table_column(&table, (struct kt_column){"share", "SHARE", "%", 1});
    kt_table_text(&table, "caf\xc3\xa9s");
    kt_table_integer(&table, -9007199254740993);
    kt_table_real(&table, 0.126);
    kt_table_text(&table, "a,\"b\"");
    kt_table_integer(&table, 7);
    kt_table_real(&table, NAN);

    assert_written(&table, KT_TABLE_TEXT, true,
                   "NAME                   n  SHARE\n"
                   "caf\xc3\xa9s  -9007199254740993   0.1%\n"
                   "a,\"b\"                  7      -\n");
    assert_written(&table, KT_TABLE_CSV, true,
                   "name,n,share\ncaf\xc3\xa9s,-9007199254740993,0.126\n\"a,\"\"b\"\"\",7,\n");
    assert_written(&table, KT_TABLE_JSON, true,
                   "{\"name\": \"caf\xc3\xa9s\", \"n\": -9007199254740993, \"share\": 0.126}\n"
                   "{\"name\": \"a,\\\"b\\\"\", \"n\": 7, \"share\": null}\n");
}

static void names_stay_text(void **state)
{
    static const char *const names[] = {"=1+1", "+1", "-1", "@A1", "\t=1", "a;=1", "\x1b[2J\n\xff"};
    KT_CLEANUP(kt_table_free) struct kt_table table = {0};

    (void)state;
    kt_table_column(&table, (struct kt_column){.name = "name"});
    for (size_t i = 0; i < KT_COUNT_OF(names); i++)
        kt_table_text(&table, names[i]);
    assert_written(&table, KT_TABLE_CSV, false,
                   "'=1+1\n'+1\n'-1\n'@A1\n\"' =1\"\n\"a;=1\"\n\" [2J ?\"\n");
    assert_written(&table, KT_TABLE_TEXT, false, "=1+1\n+1\n-1\n@A1\n =1\na;=1\n [2J ?\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_table_gives_three_formats),
        cmocka_unit_test(names_stay_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
