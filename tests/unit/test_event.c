/* Event text in each dialect, against made-up sysfs trees. */
#include <inttypes.h>

#include "base/infile.h"
#include "base/text.h"
#include "event/cpu_id.h"
#include "event/event.h"
#include "support.h"

#define DATA "tests/inputs/events/"

static struct kt_error err;
static char notices[2048];

struct example {
    const char *text;
    const char *expected; /* as describe() writes it, or '!' and a part of the error */
};

typedef int parser(struct kt_event_list *, struct kt_event_catalog *, const char *,
                   struct kt_error *);

static int make_trees(void **state)
{
    KT_AUTO_FREE char *text = NULL;

    (void)state;
    /* libpfm4 is made to know one CPU, whatever this one is. */
#ifdef __x86_64__
    setenv("LIBPFM_FORCE_PMU", "skx", 1);
#endif
    setenv("PERF_CPUID", "GenuineIntel-6-55-4", 1);
    assert_ok(kt_read_text(DATA "pmus.txt", 1 << 20, &text, &err));
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (!*line || *line == '#')
            continue;
        const char *machine = strsep(&line, " ");
        char *pmus = strsep(&line, " "), path[256];
        const char *file = strsep(&line, " ");
        for (const char *pmu; (pmu = strsep(&pmus, ","));) {
            snprintf(path, sizeof(path), "%s/bus/event_source/devices/%s/%s", machine, pmu, file);
            test_write_text(path, line);
        }
    }
    test_write_text("amd/kernel/tracing/events/sched/sched_switch/id", "300\n");
    test_write_text("amd/kernel/tracing/events/sched/sched_wakeup/id", "301\n");
    test_write_text("amd/kernel/tracing/events/msr/read_msr/id", "302\n");
    return 0;
}

static void keep_notice(void *context, const char *message)
{
    (void)context;
    snprintf(notices, sizeof(notices), "%s", message);
}

static struct kt_event_catalog *open_machine(const char *machine)
{
    struct kt_event_catalog *catalog;

    assert_ok(kt_event_catalog_open(test_path(machine), &(struct kt_notices){.say = keep_notice},
                                    &catalog, &err));
    assert_ok(kt_event_catalog_add_table(catalog, DATA "perf.json", &err));
    assert_ok(kt_event_catalog_add_table(catalog, DATA "likwid.txt", &err));
    return catalog;
}

/* TYPE:CONFIG, then /CONFIG1, the modes if some are left out, the rate, and @FIRST_CPU. */
static void describe_instance(FILE *out, const struct kt_event_instance *instance)
{
    const struct perf_event_attr *attr = &instance->attr;

    fprintf(out, "%u:%llx", attr->type, attr->config);
    if (attr->config1)
        fprintf(out, "/%llx", attr->config1);
    if (attr->exclude_user || attr->exclude_kernel)
        fprintf(out, " %s", !attr->exclude_user ? "u" : !attr->exclude_kernel ? "k" : "none");
    if (attr->sample_period)
        fprintf(out, " %llu%s", attr->sample_period, attr->freq ? "Hz" : "");
    if (instance->cpus)
        fprintf(out, " @%d", kt_cpu_set_next(instance->cpus, -1));
}

static char *describe(const struct kt_event_list *list)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    KT_VEC_EACH (event, &list->events) {
        fputs(event == list->events.items ? "" : ", ", out);
        KT_VEC_EACH (instance, &event->instances) {
            fputs(instance == event->instances.items ? "" : " + ", out);
            describe_instance(out, instance);
        }
        fprintf(out, "%s%s%s", event->kind == KT_EVENT_UNCORE ? " uncore" : "",
                *event->unit ? " " : "", event->unit);
    }
    fclose(out);
    return text;
}

static void check(const char *machine, parser *parse, const struct example *examples)
{
    struct kt_event_catalog *catalog = open_machine(machine);

    for (const struct example *example = examples; example->text; example++) {
        struct kt_event_list list = {0};
        const int result = parse(&list, catalog, example->text, &err);
        KT_AUTO_FREE char *got = describe(&list);
        require(*example->expected == '!'
                    ? result && err.usage && !*got && strstr(err.message, example->expected + 1)
                    : !result && !strcmp(got, example->expected),
                "%s gave \"%s\", not \"%s\"", example->text, result ? err.message : got,
                example->expected);
        kt_event_list_free(&list);
    }
    kt_event_catalog_free(catalog);
}

static void test_generic_names_need_no_sysfs(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {" cycles:u , Instructions ", "0:0 u, 0:1"},
        {"cpu-clock,duration_time", "1:0 msec,  ns"},
        {"PERF_COUNT_HW_REF_CPU_CYCLES,perf::PERF_COUNT_SW_PAGE_FAULTS_MAJ:k", "0:9, 1:6 k"},
        {"perf::PERF_COUNT_HW_CACHE_REFERENCES,PERF_COUNT_HW_CACHE_LL", "0:2, 3:2"},
        {"PERF_COUNT_HW_CACHE_L1D:WRITE,PERF_COUNT_HW_CACHE_DTLB:MISS:PREFETCH:u",
         "3:100, 3:10203 u"},
        {"cs/period=7/,faults/freq=9/u", "1:3 7, 1:2 u 9Hz"},
        {"cpu/event=0x1c0,umask=2/,GADGETS.BUSY", "4:1000002c0, 4:148014a3"},
        {"iTLB-stores", "!unknown event"},
        {"fabric", "!needs the PMU 'amd_df'"},
        {"sched:sched_switch", "!mount -t tracefs"},
        {0},
    };
    check("none", kt_event_list_parse, examples);
}

static void test_errors_point_at_the_column(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"cs,cylces", "!did you mean 'cycles'? (column 4 "},
        {"cs,gadgets.bussy", "!did you mean 'GADGETS.BUSY'"},
        {"cycles:uz", "!(column 9 "},
        {"cycles:pppp", "!highest precision"},
        {"{cycles:pp}:pp", "!highest precision"},
        {"cs,{a{b}}", "!nested (column 6 "},
        {"cs,{cs,cs", "!never closed (column 4 "},
        {"{cs}:q", "!(column 6 "},
        {"cs}", "!(column 3 "},
        {"cs,,cs", "!expected an event (column 4 "},
        {"", "!expected an event"},
        {"cpu/event=1", "!never closed (column 4 "},
        {"cpu/event=1,umask=0x100/", "!maximum is 0xff (column 13 "},
        {"cpu/event=1x/", "!(column 11 "},
        {"cpu/event=1,colour=2/", "!no term 'colour'; it takes cmask, edge, event,"},
        {"cpu/nothing/", "!no event or term 'nothing'"},
        {"amd_l4/event=1/", "!did you mean 'amd_l3'"},
        {"cycles/umask=1/", "!does not apply to a generic event"},
        {"cs/no-inherit/", "!'no-inherit' is not supported"},
        {"mem:0x10:q", "!(column 10 "},
        {"mem:", "!(column 4 "},
        {"sched:nothing", "!unknown tracepoint"},
        {0},
    };
    check("amd", kt_event_list_parse, examples);
}

static void test_amd(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"cpu/event=0x28f,umask=3/k", "4:20000038f k"},
        {"cpu/cache-misses,cmask=1/,cpu/branches/,cpu/r1c0/", "4:1000964, 0:4, 4:1c0"},
        {"amd_df/event=0x3fff/", "9002:1800000f000000ff @0 uncore"},
        {"fabric,aperf", "9002:1000002c7 @0 uncore, 9003:1"},
        {"software/config=1/,software/faults/", "1:1 msec, 1:2"},
        {"cs/cpu=2-3/", "1:3 @2"},
        {"sched:sched_*:k,msr:read_msr/period=2/", "2:12c k, 2:12d k, 2:12e 2"},
        {"ACTUAL_CPU_CLOCK:FIXC1,MERGE:PMC1,fabric:DFC2", "9003:1, 9002:1000002c7 @0 uncore"},
        {"GENERIC_EVENT:CPMC0:CONFIG=4:UMASK=ff:TID=3", "9001:30000000000ff04 @0 uncore"},
        {"WIDGETS_ANY:PMC0:ANYTHREAD", "!option ANYTHREAD cannot be applied"},
        {0},
    };
    check("amd", kt_event_list_parse, examples);
}

static void test_hybrid_and_arm(void **state)
{
    (void)state;
    static const struct example hybrid[] = {
        {"instructions", "0:233200000001 @4 + 0:400000001 @0"},
        {"LLC-load-misses", "3:233200010002 @4 + 3:400010002 @0"},
        {"cs,cpu_atom/cycles/u", "1:3, 0:233200000000 u @4"},
        {"r3c,slots", "9010:3c @4 + 4:3c @0, 4:400 @0"},
        {"both", "9010:22 @4 + 4:11 @0"},
        {"cpu/mem-loads,ldlat=30/", "9010:5d0/1e @4 + 4:1cd/1e @0"},
        {0},
    };
    static const struct example arm[] = {
        {"cycles,r11,inst_retired,armv8_pmuv3/event=0x4004/", "0:0, 4:11, 9050:8, 9050:4004"},
        {"INST_RETIRED:PMC0", "9050:8 u"},
        {0},
    };
    check("hybrid", kt_event_list_parse, hybrid);
    check("arm", kt_event_list_parse, arm);
}

static void test_uncore_and_tables(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"cas_count_read", "9020:304 @0 + 9021:304 @0 uncore MiB"},
        {"imc/event=1/,uncore_imc_1/clockticks/", "9020:1 @0 + 9021:1 @0 uncore, 9021:0 @0 uncore"},
        {"uncore_cha_*/umask=0xc817fe/", "9030:c8170000fe00 @0 + 9031:c8170000fe00 @0 uncore"},
        {"clockticks", "!write uncore_cha/clockticks/ or uncore_imc/clockticks/"},
        {"uncore_*/event=1/", "!fits both"},
        {"unc_m_gadgets.rd", "9020:f04 @0 + 9021:f04 @0 uncore Bytes"},
        {"gadgets.far:u,inst_retired.any", "4:1b7/3fbc000001 u, 4:c0"},
        {"cpu/GADGETS.BUSY,cmask=1,inv=0/,gadgets.busy/edge/", "4:10014a3, 4:148414a3"},
        {"gadgets.odd", "!no term 'msr_0x123'"},
        {"cpu/watched,offcore_rsp=5/", "4:b7/5"},
        {"watched", "!add offcore_rsp=VALUE"},
        {0},
    };
    check("server", kt_event_list_parse, examples);
}

static void test_likwid(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"INSTR_RETIRED_ANY:FIXC0,CPU_CLK_UNHALTED_REF:FIXC2:kernel", "0:1 u, 0:9"},
        {"CPU_CLK_UNHALTED_CORE:FIXC1:ANYTHREAD,TOPDOWN_SLOTS:FIXC3", "4:20003c u, 4:400 u"},
        {"WIDGETS_ANY:PMC0:THRESHOLD=10,WIDGETS_IDLE:PMC1", "4:1000010e u, 4:a80010e u"},
        {"WIDGETS_ANY:PMC3:EDGEDETECT,WIDGETS_IDLE:PMC3:edgedetect", "4:104010e u, 4:a84010e u"},
        {"WIDGETS_ALL_MODES:PMC0:IN_TRANS", "4:10000020e"},
        {"FAR_OPTIONS:PMC0:MATCH0=0x4908:MATCH1=0x3F8060", "4:1b7/3f80604908 u"},
        {"FAR_READS:PMC0", "4:1b7/10001 u"},
        {"ROWS_READ:MBOX1C0:THRESHOLD=2,GADGETS_RD:MBOX0C1",
         "9021:2000304 @0 uncore, 9020:f04 @0 uncore"},
        {"LOOKUPS_ANY:CBOX1C0:STATE=0x3F:TID=2:MATCH0=c8", "9031:c800081134/7e0002 @0 uncore"},
        {"DRAM_CLOCKTICKS:MBOX0FIX,PWR_PKG_ENERGY:PWR0",
         "9020:ff @0 uncore, 9040:2 @0 uncore Joules"},
        {"FAR_OPTIONS:PMC0", "!needs the options MATCH0"},
        {"WIDGETS_ANY:PMC0:MATCH0=1", "!option MATCH0 cannot be applied"},
        {"WIDGETS_ANY:PMC0:OPCODE=1", "!option OPCODE cannot be applied"},
        {"WIDGETS_ANY:PMC0:MASK3=1", "!option MASK3 has no counterpart"},
        {"WIDGETS_ANY:PMC0:TRESHOLD=1", "!did you mean THRESHOLD? (column 18 "},
        {"WIDGETS_ANY:PMC0:THRESHOLD=100", "!values are hexadecimal"},
        {"WIDGETS_ANY:PMC0:THRESHOLD", "!needs a hexadecimal value"},
        {"ROWS_READ:PMC0", "!cannot be counted on PMC0"},
        {"ROWS_READ:MBOX2C0", "!needs the PMU 'uncore_imc_2'"},
        {"WIDGETS_ANY", "!as in WIDGETS_ANY:PMC0"},
        {"TEMP_CORE:TMP0", "!not a count"},
        {"GADGETS_BUSY:PMC0", "4:148014a3 u"},
        {0},
    };
    check("server", kt_event_list_parse, examples);
    assert_string_equal(notices, "took GADGETS_BUSY as the table's GADGETS.BUSY");
}

static void test_libpfm(void **state)
{
    (void)state;
#ifdef __x86_64__
    static const struct example examples[] = {
        {"UOPS_ISSUED:ANY,skx::uops_issued.any:u", "4:10e, 4:10e u"},
        {"UOPS_ISSUED:ANY:c=2:i:k,cpu/uops_issued.any,cmask=3/", "4:280010e k, 4:300010e"},
        {"UOPS_ISSUED:NONSENSE", "!libpfm4 refuses"},
        {"L1D_REPLACEMENT:PMC0", "4:151 u"},
        {0},
    };
    check("server", kt_event_list_parse, examples);
    assert_string_equal(notices, "took L1D_REPLACEMENT as libpfm4's L1D:REPLACEMENT");
    static const struct example aliases[] = {
        {"l2m,1009,l3m_stall", "4:10d1 u 1009, 4:60006a3 u 100Hz"}, {0}};
    check("server", kt_event_list_parse_hwc, aliases);
#else
    lacks_hardware("x86 only");
#endif
}

static void test_gprofng(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"cycles,,insts", "0:0 u 100Hz, 0:1 u 100Hz"},
        {"cycles hi dcm/1, lo br_msp,0x100", "0:0 u 1000Hz, 3:10000 u 10Hz, 0:5 u 256"},
        {"sys_time,on,cycles~system=1,010,insts~system=1~user=0",
         "0:0 k 100Hz, 0:0 8, 0:1 k 100Hz"},
        {"0xc4~umask=0x20~cmask=1~inv=1,5", "4:18020c4 u 5"},
        {"hi", "0:1 u 1000Hz, 0:0 u 1000Hz"},
        {"off", ""},
        {"cycles,insts", "!as in cycles,,insts (column 8 "},
        {"cycles,0", "!not an interval"},
        {"cycles,2147483648", "!not an interval"},
        {"cycles~user=1~user=1", "!repeated (column 15 "},
        {"cycles~colour=1", "!unknown attribute"},
        {"cycles/x", "!register"},
        {"inst", "!did you mean 'insts'"},
        {"", "!expected a counter"},
        {0},
    };
    check("server", kt_event_list_parse_hwc, examples);
}

static void test_flags_and_groups(void **state)
{
    struct kt_event_catalog *catalog = open_machine("server");
    struct kt_event_list list = {0};

    (void)state;
    assert_ok(kt_event_list_parse(&list, catalog, "cs,g{cycles,cs/name='a,b/c'/}:SDW", &err));
    assert_ok(kt_event_list_parse_hwc(&list, catalog, "+faults/0,on,cycles,auto", &err));
    assert_fails_with(kt_event_list_parse(&list, catalog, "cs,nonsense", &err), "nonsense");
    assert_int_equal(list.events.count, 5);

    const struct kt_event *events = list.events.items;
    assert_true(events[0].leader == 0 && events[1].leader == 1 && events[2].leader == 1);
    assert_true(!events[0].sample_reads && events[1].sample_reads && events[2].weak_group);
    assert_true(kt_event_attr_on(&events[1], 0)->pinned &&
                !kt_event_attr_on(&events[2], 0)->pinned);
    assert_string_equal(events[2].name, "a,b/c");
    assert_string_equal(events[3].name, "faults");
    assert_true(events[3].wants_data_address && !events[3].rate_yields && !events[3].cycles_each);
    assert_true(!events[4].wants_data_address && events[4].rate_yields &&
                events[4].cycles_each == 1);

    kt_event_list_truncate(&list, 0);
    assert_ok(kt_event_list_parse(&list, catalog, "{cs,cas_count_read}", &err));
    assert_true(list.events.items[1].scale == 6.103515625e-5);
    assert_fails_with(kt_event_list_check(&list, &err), "put uncore events outside");
    kt_event_list_free(&list);
    kt_event_catalog_free(catalog);
}

static void test_mapfile_and_inheritance(void **state)
{
    struct kt_event_catalog *catalog = open_machine("server");

    (void)state;
    test_write_text("arch/x86/mapfile.csv", "Family-model,Version,Filename,EventType\r\n"
                                            "GenuineIntel-6-5,v1,prefix,core\r\n"
                                            "GenuineIntel-6-55-[56],v1,later,core\r\n"
                                            "GenuineIntel-6-(4E|55),v1,maker/right,core\r\n"
                                            "GenuineIntel-6-[[:xdigit:]]+,v1,rest,core\r\n");
    test_write_text("arch/x86/standard.json", "[{\"EventName\":\"STD\",\"EventCode\":\"0x11\"},"
                                              "{\"EventName\":\"UNUSED\",\"EventCode\":\"0x12\"}]");
    test_write_text("arch/x86/maker/right/a.json", "[{\"ArchStdEvent\":\"std\"}]");
    test_write_text("arch/x86/maker/right/metricgroups.json", "{\"Group\":\"Its description\"}");
    assert_ok(kt_event_catalog_add_table(catalog, test_path("arch"), &err));
    assert_true(kt_event_catalog_has(catalog, "std") && !kt_event_catalog_has(catalog, "unused"));

    static const struct example bad[] = {
        {"[{\"ArchStdEvent\":\"X\"}]", "ArchStdEvent 'X' is not defined"},
        {"[{\"EventName\":\"A\",\"EventCode\":\"zz\"}]", "event 'A': EventCode is 'zz'"},
        {"[\n {]", "line 2, column 3"},
        {"[]", "defines no event"},
        {"EVENT_A 0x1 PMC\nUMASK_A  0xZ\n", "line 2, column 10"},
    };
    for (size_t i = 0; i < KT_COUNT_OF(bad); i++)
        assert_fails_with(
            kt_event_catalog_add_table(catalog, test_write_text("bad/table", bad[i].text), &err),
            bad[i].expected);
    assert_true(kt_cpu_id_matches("0x00000000410fd0c0", "0x00000000413fd0c1"));
    assert_false(kt_cpu_id_matches("0x00000000411fd0c0", "0x00000000410fd0c1"));
    assert_false(kt_cpu_id_matches("0x00000000410fd0d0", "0x00000000410fd0c0"));
    kt_event_catalog_free(catalog);
}

static uint64_t config_of(parser *parse, struct kt_event_catalog *catalog, const char *text)
{
    struct kt_event_list list = {0};

    assert_ok(parse(&list, catalog, text, &err));
    const uint64_t config = kt_event_attr_on(&list.events.items[0], 0)->config;
    kt_event_list_free(&list);
    return config;
}

static void test_dialects_agree_on_random_events(void **state)
{
    struct kt_event_catalog *catalog = open_machine("amd");
    uint64_t seed = 5;
    char text[256];

    (void)state;
    for (int round = 0; round < 200; round++) {
        const uint64_t bits = test_random(&seed);
        const unsigned code = bits & 0xfff, umask = bits >> 12 & 0xff, cmask = bits >> 20 & 0xff,
                       invert = bits >> 28 & 1;
        const uint64_t raw_code = (code & 0xff) | (uint64_t)(code >> 8) << 32;
        const uint64_t expected = raw_code | umask << 8 | invert << 23 | cmask << 24;

        snprintf(text, sizeof(text), "cpu/cmask=%u,umask=%#x,inv=%u,event=%u/", cmask, umask,
                 invert, code);
        assert_int_equal(config_of(kt_event_list_parse, catalog, text), expected);
        snprintf(text, sizeof(text), "r%" PRIx64, expected);
        assert_int_equal(config_of(kt_event_list_parse, catalog, text), expected);
        snprintf(text, sizeof(text), "GENERIC_EVENT:PMC1:CONFIG=%x:UMASK=%X:THRESHOLD=%#x%s", code,
                 umask, cmask, invert ? ":INVERT" : "");
        assert_int_equal(config_of(kt_event_list_parse, catalog, text), expected);
        snprintf(text, sizeof(text), "%" PRIu64 "~umask=%#o~inv=%u~cmask=%u,on", raw_code, umask,
                 invert, cmask);
        assert_int_equal(config_of(kt_event_list_parse_hwc, catalog, text), expected);
    }
    kt_event_catalog_free(catalog);
}

static void test_random_text_parses_or_names_a_column(void **state)
{
    static const char *const pieces[] = {
        "cs",          "cycles", "cpu",   "imc", "/",    "/",
        ",",           ",",      ":",     ":",   "{",    "}",
        "u",           "=",      "event", "0x1", "mem:", "PMC0",
        "WIDGETS_ANY", "~",      "'",     " ",   "name", "*",
        "+",           "hi",     "user",  "r3c", "\xff", "PERF_COUNT_HW_CACHE_LL"};
    struct kt_event_catalog *catalog = open_machine("amd");
    uint64_t seed = 7;
    int accepted = 0;

    (void)state;
    for (int round = 0; round < 600; round++) {
        struct kt_event_list list = {0};
        char text[256] = "";
        for (size_t used = 0, left = 1 + test_random(&seed) % 7; left--;)
            used += snprintf(text + used, sizeof(text) - used, "%s",
                             pieces[test_random(&seed) % KT_COUNT_OF(pieces)]);
        if ((round % 2 ? kt_event_list_parse : kt_event_list_parse_hwc)(&list, catalog, text, &err))
            require(!list.events.count && strstr(err.message, "(column "), "%s: %s", text,
                    err.message);
        accepted += list.events.count > 0;
        KT_VEC_EACH (event, &list.events)
            require(event->instances.count && event->leader < list.events.count, "%s", text);
        kt_event_list_free(&list);
    }
    assert_true(accepted > 10);

    static char deep[100000];
    memset(deep, '{', sizeof(deep) - 1);
    struct kt_event_list list = {0};
    assert_fails_with(kt_event_list_parse(&list, catalog, deep, &err), "nested (column 2 ");
    kt_event_catalog_free(catalog);
}

static void test_random_tables_keep_their_codes(void **state)
{
    uint64_t seed = 9;
    char text[256];

    (void)state;
    for (int round = 0; round < 40; round++) {
        struct kt_event_catalog *catalog = open_machine("none");
        const unsigned bits = test_random(&seed) & 0xff00ffff;
        const unsigned code = bits & 0xff, umask = bits >> 8 & 0xff, cmask = bits >> 24;
        snprintf(text, sizeof(text),
                 round % 2 ? "EVENT_X\t%x PMC\r\nUMASK_X_Y %#x\r\nDEFAULT_OPTIONS_X_Y "
                             "EVENT_OPTION_THRESHOLD=%X"
                           : "[{\"EventName\":\"x.y\",\"EventCode\":\"%#x\",\"UMask\":%u,"
                             "\"CounterMask\":\"%u\"}]",
                 code, umask, cmask);
        assert_ok(kt_event_catalog_add_table(catalog, test_write_text("table", text), &err));
        assert_int_equal(config_of(kt_event_list_parse, catalog, "X_Y:PMC0"), bits);
        kt_event_catalog_free(catalog);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_generic_names_need_no_sysfs),
        cmocka_unit_test(test_errors_point_at_the_column),
        cmocka_unit_test(test_amd),
        cmocka_unit_test(test_hybrid_and_arm),
        cmocka_unit_test(test_uncore_and_tables),
        cmocka_unit_test(test_likwid),
        cmocka_unit_test(test_libpfm),
        cmocka_unit_test(test_gprofng),
        cmocka_unit_test(test_flags_and_groups),
        cmocka_unit_test(test_mapfile_and_inheritance),
        cmocka_unit_test(test_dialects_agree_on_random_events),
        cmocka_unit_test(test_random_text_parses_or_names_a_column),
        cmocka_unit_test(test_random_tables_keep_their_codes),
    };

    return cmocka_run_group_tests(tests, make_trees, NULL);
}
