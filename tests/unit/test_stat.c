/* stat's sheets and layouts: what is written, and what saved output is read as. */
#include <math.h>

#include "format/stat/stat.h"
#include "support.h"

static int write_sheet(const struct kt_sheet *sheet, void *context, struct kt_error *err)
{
    return kt_stat_write(context, sheet, err);
}

/* The saved text in another layout, or the error. The caller frees it. */
static char *convert(const char *saved, enum kt_stat_layout layout, const char *separator)
{
    KT_AUTO_FREE char *text = strdup(saved);
    char *written;
    size_t size;
    struct kt_error err;
    struct kt_stat_writer writer = {.out = open_memstream(&written, &size),
                                    .layout = layout,
                                    .separator = separator,
                                    .title = "'test'",
                                    .group_digits = true};

    if (kt_stat_read(text, NULL, write_sheet, &writer, &err))
        fprintf(writer.out, "error: %s", err.message);
    fclose(writer.out);
    kt_stat_writer_free(&writer);
    return written;
}

static void saved_output_is_read_in_any_locale(void **state)
{
    static const char *const cases[][2] = {
        {"  1,234,567      cycles   # 1.0 GHz  (62.50%)\n", "1234567||cycles|0|62.50||\n"},
        {"  1.234.567      cycles   ( +-  0,50% )  (62,50%)\n", "1234567||cycles|0|62.50||\n"},
        {"  1 234 567      cycles\n", "1234567||cycles|0|100.00||\n"},
        {"  1\u202f234\u202f567      cycles\n", "1234567||cycles|0|100.00||\n"},
        {"  1'234'567      cycles\n", "1234567||cycles|0|100.00||\n"},
        {"  12,34,567      cycles\n", "1234567||cycles|0|100.00||\n"},
        {"1.234 cycles\n", "1234||cycles|0|100.00||\n"},
        {"  2.275,67 msec task-clock\n 4,551340 seconds time elapsed\n",
         "2275.67|msec|task-clock|0|100.00|0.500|CPUs utilized\n"},
        {"  83723.452481      task-clock:u (msec)\n", "83723.45|msec|task-clock:u|0|100.00||\n"},
        {"  <not counted> msec task-clock  a/b\n",
         "<not counted>|msec|task-clock|a/b|0|100.00||\n"},
        {"   5      faults      web  # x\n", "5||faults|web|0|100.00||\n"},
        {" Web Content-12    5      cs\n", "Web Content-12|5||cs|0|100.00||\n"},
        {"S0-D0-C1    2    5      cs\n", "S0-D0-C1|2|5||cs|0|100.00||\n"},
        {"3 files copied\n Performance counter stats for 'x':\n 5      cs\n 1.0 seconds time "
         "elapsed\n4 files left\n",
         "5||cs|0|100.00||\n"},
        {"#  time  counts unit events\n 0.500000000 CPU1  250.00 msec cpu-clock\n7 more\n"
         " 1.500000000 CPU1  250.00 msec cpu-clock\n",
         "0.500000000|CPU1|250.00|msec|cpu-clock|0|100.00|0.500|CPUs utilized\n"
         "1.500000000|CPU1|250.00|msec|cpu-clock|0|100.00|0.250|CPUs utilized\n"},
        {"2,67,msec,task-clock,0,97%,2671941,99,50,0,500,CPUs utilized\n",
         "2.67|msec|task-clock|2671941|99.50|0.500|CPUs utilized\n"},
        {"2,67;msec;task-clock;web;2671941;100,00;;\n",
         "2.67|msec|task-clock|web|2671941|100.00||\n"},
        {"7,,cpu/event=0x3c,umask=1/u,123,0,100.00,,\n,,,,,0.28,stalled cycles per insn\n",
         "7||cpu/event=0x3c,umask=1/u|123|0|100.00||\n"},
        {"a,b-7,<not supported>,,cycles,0,100.00,,\n",
         "a,b-7|<not supported>||cycles|0|100.00||\n"},
        {"  1.000000000\tS1\t8\t5\t\tcs\t9\t50.00\t\t\n", "1.000000000|S1|8|5||cs|9|50.00||\n"},
        {"{\"interval\" : 1.000100000, \"cpu\" : \"3\", \"counter-value\" : \"2,500000\", \"unit\" "
         ": "
         "\"Joules\", \"event\" : \"e\", \"pcnt-running\" : 50,00, \"metric-value\" : -nan}\n",
         "1.000100000|CPU3|2.50|Joules|e|0|50.00||\n"},
        {"47::faults:u:1301:100.00::\n2::sched:sched_switch:1301:100.00::\n",
         "47||faults:u|1301|100.00||\n2||sched:sched_switch|1301|100.00||\n"},
        {"47::faults:web:1301:100.00::\n", "47||faults|web|1301|100.00||\n"},
        {"49  faults 1065167 50.00 46.002 K/sec\n", "49||faults|1065167|50.00||\n"},
        {"49  faults web 0.36% 1065167 100.00\n", "49||faults|web|1065167|100.00||\n"},
        {"<not supported>  cycles 0 100.00\n", "<not supported>||cycles|0|100.00||\n"},
        {"5,,cs,1,100.00,,\n74,,page-fau",
         "error: line 2: the running time and share do not follow "
         "'page-fau'; is the line cut short?"},
        {"5,,cs,1,100.00,,\n,,faults,1,100.00,,", "error: line 2: 'faults' has no count"},
        {"5,,cs,1,100.00,,\nN/A,,faults,1,100.00,,", "error: line 2: 'faults' has no count"},
        {"\"3,050\",,cs,\"9,896,898\",100,,\n", "3050||cs|9896898|100.00||\n"},
        {" Performance counter stats for 'x':\nmy shell  5      cs  # 1 /sec\n",
         "my shell|5||cs|0|100.00||\n"},
        {"  1,234,56      cs\n", "error: line 1: '1,234,56' is not a count"},
        {"  -5      cs\n", "error: line 1: '-5' is not a count"},
        {"  1,234 msec task-clock\n", "error: line 1: '1,234 msec' may have decimals or thousands; "
                                      "write it with two decimals, as perf does"},
    };

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(cases); i++) {
        KT_AUTO_FREE char *got = convert(cases[i][0], KT_STAT_CSV, "|");
        assert_string_equal(got, cases[i][1]);
    }
}

static void write_random_csv(FILE *out, uint64_t *seed)
{
    static const char *const keys[] = {"", "CPU12;", "S0-D0-C3;2;", "S1;16;", "kworker/0:1 x-77;"};
    static const char *const events[] = {";cycles", ";instructions:u", ";cpu/event=1,inv/",
                                         "msec;task-clock", "Joules;power/energy-pkg/"};
    const char *key = keys[test_random(seed) % KT_COUNT_OF(keys)];
    const uint64_t intervals = test_random(seed) % 3, cgroups = test_random(seed) % 3;

    for (uint64_t line = 0; line < KT_MAX(intervals, 1) * KT_MAX(cgroups, 1) * 5; line++) {
        const char *event = events[line % 5];
        const double count = (double)(test_random(seed) >> (20 + test_random(seed) % 44));
        if (intervals)
            fprintf(out, "%d.250000000;", (int)(line / 5 / KT_MAX(cgroups, 1)));
        fprintf(out, "%s%.*f;%s;", key, *event == ';' ? 0 : 2, count, event);
        if (cgroups)
            fputs(line / 5 % cgroups ? "a.slice/b;" : "100;", out);
        fprintf(out, "0;%d.25;;\n", (int)(test_random(seed) % 100));
    }
}

static void every_layout_reads_back_the_same(void **state)
{
    static const struct {
        enum kt_stat_layout layout;
        const char *separator;
    } layouts[] = {
        {KT_STAT_TABLE, NULL}, {KT_STAT_JSON, NULL}, {KT_STAT_CSV, ","}, {KT_STAT_CSV, "\t"}};
    uint64_t seed = 3;

    (void)state;
    for (int round = 0; round < 200; round++) {
        char saved[8192];
        FILE *out = fmemopen(saved, sizeof(saved), "w");
        write_random_csv(out, &seed);
        fclose(out);

        KT_AUTO_FREE char *expected = convert(saved, KT_STAT_CSV, ";");
        require(!strstr(expected, "error"), "%s", expected);
        for (size_t i = 0; i < KT_COUNT_OF(layouts); i++) {
            KT_AUTO_FREE char *other = convert(saved, layouts[i].layout, layouts[i].separator);
            KT_AUTO_FREE char *got = convert(other, KT_STAT_CSV, ";");
            require(!strcmp(got, expected), "%s\nwas read as\n%s", other, got);
        }
    }
}

static void add_counts(struct kt_counts *counts, struct kt_count_key key, size_t event,
                       struct kt_count count)
{
    struct kt_count_row *row = kt_counts_row(counts, &key);

    require(row, "out of memory");
    count.state = KT_COUNT_COUNTED;
    kt_count_add(&row->counts[event], &count);
}

static void check_rows(unsigned by, const char *expected)
{
    struct kt_event events[] = {{.name = (char[]){"core"}, .unit = (char[]){""}, .scale = 1},
                                {.name = (char[]){"imc"},
                                 .unit = (char[]){""},
                                 .scale = 1,
                                 .kind = KT_EVENT_UNCORE,
                                 .leader = 1}};
    const struct kt_event_list list = {{events, 2, 2}};
    KT_CLEANUP(kt_counts_free) struct kt_counts counts;
    KT_CLEANUP(kt_sheet_free) struct kt_sheet sheet = {0};
    char text[1024];
    struct kt_stat_writer writer = {
        .out = fmemopen(text, sizeof(text), "w"), .layout = KT_STAT_CSV, .separator = ","};
    struct kt_error err;

    kt_counts_init(&counts, by, 2);
    add_counts(&counts, (struct kt_count_key){.cgroup = "a/b", .comm = "=x,\"\033"}, 0,
               (struct kt_count){100, 10, 5, 0});
    add_counts(&counts, (struct kt_count_key){.kind = KT_ROW_IDLE}, 0,
               (struct kt_count){4, 2, 1, 0});
    add_counts(&counts, (struct kt_count_key){.kind = KT_ROW_UNCORE, .socket = 1}, 1,
               (struct kt_count){7, 1, 1, 0});
    assert_ok(
        kt_sheet_fill(&sheet, &(struct kt_sheet_source){.events = &list, .counts = &counts}, &err));
    assert_ok(kt_stat_write(&writer, &sheet, &err));
    fclose(writer.out);
    assert_string_equal(text, expected);
}

static void rows_are_scaled_rolled_up_and_keep_uncore_apart(void **state)
{
    (void)state;
    check_rows(0, "208,,core,6,50.00,,\n7,,imc,1,100.00,,\n");
    check_rows(KT_BY_CGROUP,
               "200,,core,/,5,50.00,,\n200,,core,a,5,50.00,,\n200,,core,a/b,5,50.00,,\n"
               "8,,core,[idle],1,50.00,,\n7,,imc,[uncore-S1],1,100.00,,\n");
    check_rows(KT_BY_COMM, "'=x__ ,200,,core,5,50.00,,\n[idle],8,,core,1,50.00,,\n"
                           "[uncore-S1],7,,imc,1,100.00,,\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(saved_output_is_read_in_any_locale),
        cmocka_unit_test(every_layout_reads_back_the_same),
        cmocka_unit_test(rows_are_scaled_rolled_up_and_keep_uncore_apart),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
