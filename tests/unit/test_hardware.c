/*
 * The decoding that BPF shares with the host, on records that are built from linux/perf_event.h.
 * The data sources are combinations that the kernel's drivers for Intel and AMD produce.
 */
#include <linux/perf_event.h>
#include <stdio.h>

#include "branch_format.h"
#include "collect/sample/access_names.h"
#include "collect/sample/nodes.h"
#include "support.h"

#define S PERF_MEM_S
#define LOAD_HIT (S(OP, LOAD) | S(LVL, HIT))
#define REMOTE S(REMOTE, REMOTE)
#define NOTHING (S(OP, NA) | S(LVL, NA) | S(SNOOP, NA) | S(LOCK, NA) | S(TLB, NA))
#define BLOCK (128ULL << 20)

/* Newer than the oldest headers that ktally is built with. */
#ifndef PERF_MEM_LVLNUM_UNC
#define PERF_MEM_LVLNUM_UNC 8
#endif
#ifndef PERF_MEM_LVLNUM_MSC
#define PERF_MEM_LVLNUM_L2_MHB 5
#define PERF_MEM_LVLNUM_MSC 6
#endif
#ifndef PERF_MEM_LVLNUM_L0
#define PERF_MEM_LVLNUM_L0 7
#endif

struct named_source {
    uint64_t word;
    const char *name;
};

static void check_sources(const struct named_source *sources, size_t count)
{
    /* What the TLB did, a lock and a blocked access never change the source. */
    const uint64_t others = S(TLB, MISS) | S(TLB, L2) | S(LOCK, LOCKED) | S(BLK, DATA);
    char text[KT_SOURCE_NAME_BYTES];

    for (size_t i = 0; i < count; i++) {
        const uint16_t source = kt_access_source(sources[i].word);
        assert_string_equal(kt_access_source_name(source, text), sources[i].name);
        assert_int_equal(kt_access_source(sources[i].word | others), source);
    }
}

static void intel_sources_are_named(void **state)
{
    static const struct named_source sources[] = {
        {S(OP, LOAD) | S(LVL, MISS) | S(LVLNUM, L3) | S(SNOOP, NA), "L3 miss"},
        {LOAD_HIT | S(LVL, L1) | S(LVLNUM, L1) | S(SNOOP, NONE), "L1"},
        {LOAD_HIT | S(LVL, LFB) | S(LVLNUM, LFB), "L1 buffer"},
        {LOAD_HIT | S(LVL, L2) | S(LVLNUM, L2), "L2"},
        {LOAD_HIT | S(LVL, L3) | S(LVLNUM, L3) | S(SNOOP, MISS), "L3"},
        {LOAD_HIT | S(LVL, L3) | S(LVLNUM, L3) | S(SNOOP, HIT), "L3 snoop hit"},
        {LOAD_HIT | S(LVL, L3) | S(LVLNUM, L3) | S(SNOOP, HITM), "L3 snoop modified"},
        {LOAD_HIT | S(LVL, L3) | S(LVLNUM, L3) | S(SNOOPX, FWD), "L3 snoop forward"},
        {LOAD_HIT | S(LVL, REM_CCE1) | REMOTE | S(LVLNUM, L3) | S(SNOOP, HITM),
         "remote L3 snoop modified"},
        {LOAD_HIT | S(LVL, LOC_RAM) | S(LVLNUM, RAM) | S(SNOOP, NONE) | S(SNOOP, MISS),
         "local RAM"},
        {LOAD_HIT | S(LVL, REM_RAM1) | REMOTE | S(LVLNUM, L3) | S(SNOOP, HIT),
         "remote RAM snoop hit"},
        {LOAD_HIT | S(LVLNUM, RAM) | REMOTE, "remote RAM"},
        {LOAD_HIT | S(LVLNUM, ANY_CACHE) | REMOTE | S(SNOOPX, FWD), "remote cache snoop forward"},
        {LOAD_HIT | S(LVLNUM, PMEM) | REMOTE, "remote PMEM"},
        {LOAD_HIT | S(LVLNUM, L4), "L4"},
        {LOAD_HIT | S(LVLNUM, L0), "L0"},
        {LOAD_HIT | S(LVLNUM, L2_MHB), "L2 buffer"},
        {LOAD_HIT | S(LVLNUM, MSC), "memory-side cache"},
        {LOAD_HIT | S(LVL, IO) | S(LVLNUM, NA), "I/O"},
        {LOAD_HIT | S(LVL, UNC) | S(LVLNUM, NA), "uncached"},
        {S(OP, STORE) | S(LVL, L1) | S(LVL, HIT), "store L1"},
        {S(OP, STORE) | S(LVL, L1) | S(LVL, MISS), "store L1 miss"},
        {S(OP, STORE) | S(LVL, NA) | S(LVLNUM, NA), "store"},
    };

    (void)state;
    check_sources(sources, KT_COUNT_OF(sources));
}

/* Linux 6.1 gives AMD's levels no numbers. */
static void amd_sources_are_named_alike_on_each_kernel(void **state)
{
    static const struct named_source sources[] = {
        {0, "[no source]"},
        {NOTHING, "[no source]"},
        {NOTHING | S(LVLNUM, NA), "[no source]"},
        {LOAD_HIT | S(LVL, L1), "L1"},
        {LOAD_HIT | S(LVL, LFB), "L1 buffer"},
        {LOAD_HIT | S(LVL, L2), "L2"},
        {LOAD_HIT | S(LVL, L3), "L3"},
        {LOAD_HIT | S(LVL, L3) | S(LVL, REM_CCE1), "local cache"},
        {LOAD_HIT | S(LVL, L3) | S(LVL, REM_CCE1) | S(LVLNUM, ANY_CACHE) | S(HOPS, 0),
         "local cache"},
        {LOAD_HIT | S(LVL, REM_CCE1) | S(LVLNUM, ANY_CACHE) | REMOTE | S(HOPS, 0) | S(SNOOP, HITM),
         "local cache snoop modified"},
        {LOAD_HIT | S(LVL, REM_CCE1), "local cache"},
        {LOAD_HIT | S(LVL, REM_CCE2), "remote cache"},
        {LOAD_HIT | S(LVL, REM_CCE2) | S(LVLNUM, ANY_CACHE) | REMOTE | S(HOPS, 1), "remote cache"},
        {LOAD_HIT | S(LVL, LOC_RAM), "local RAM"},
        {LOAD_HIT | S(LVL, REM_RAM1), "remote RAM"},
        {LOAD_HIT | S(LVL, REM_RAM2), "remote RAM"},
        {S(OP, LOAD) | S(LVLNUM, CXL) | REMOTE | S(HOPS, 1), "remote CXL"},
        {LOAD_HIT | S(LVL, IO) | S(LVLNUM, IO), "I/O"},
        {LOAD_HIT | S(LVL, UNC) | S(LVLNUM, UNC), "uncached"},
        {LOAD_HIT | S(LVLNUM, L2) | S(SNOOPX, PEER), "L2 snoop peer"},
    };

    (void)state;
    check_sources(sources, KT_COUNT_OF(sources));
}

static void any_word_has_a_whole_name(void **state)
{
    char text[KT_SOURCE_NAME_BYTES];
    uint64_t seed = 1;

    (void)state;
    for (int i = 0; i < 100000; i++) {
        const uint64_t word = test_random(&seed), sparse = word & test_random(&seed);
        const char *name = kt_access_source_name(kt_access_source(i % 2 ? word : sparse), text);
        assert_in_range(strlen(name), 2, sizeof(text) - 2);
        assert_null(strstr(name, "null"));
    }
}

static void the_fields_and_the_latency_are_the_kernels(void **state)
{
    const union perf_sample_weight weight = {.var1_dw = 0x87654321, .var2_w = 7, .var3_w = 9};

    (void)state;
    assert_int_equal(KT_FIELD_ADDRESS, PERF_SAMPLE_ADDR);
    assert_int_equal(KT_FIELD_DATA_SOURCE, PERF_SAMPLE_DATA_SRC);
    assert_int_equal(KT_FIELD_PHYSICAL_ADDRESS, PERF_SAMPLE_PHYS_ADDR);
    assert_int_equal(KT_FIELD_WEIGHT, PERF_SAMPLE_WEIGHT_STRUCT);
    assert_int_equal(kt_access_latency(weight.full), 0x87654321);
}

static void a_branch_record_is_read_whatever_its_other_fields(void **state)
{
    uint64_t seed = 1;

    (void)state;
    assert_int_equal(sizeof(struct kt_branch_record), sizeof(struct perf_branch_entry));
    for (int i = 0; i < 1000; i++) {
        const uint64_t words[] = {test_random(&seed), test_random(&seed), test_random(&seed)};
        struct perf_branch_entry entry;
        struct kt_branch_record record;
        __u64 values[KT_BRANCH_VALUE_COUNT];
        memcpy(&entry, words, sizeof(entry));
        memcpy(&record, words, sizeof(record));
        kt_branch_values(&record, values);
        assert_int_equal(record.from, entry.from);
        assert_int_equal(record.to, entry.to);
        assert_int_equal(values[KT_BRANCH_TAKEN], 1);
        assert_int_equal(values[KT_BRANCH_MISPREDICTED], entry.mispred);
        assert_int_equal(values[KT_BRANCH_PREDICTED], entry.predicted && !entry.mispred);
        assert_int_equal(kt_branch_is_wrong_path(&record), entry.spec == PERF_BR_SPEC_WRONG_PATH);
    }
}

static void give(const char *machine, unsigned node, const char *entry, unsigned number)
{
    char name[128];

    snprintf(name, sizeof(name), "%s/devices/system/node/node%u/%s%u", machine, node, entry,
             number);
    test_write_text(name, "");
}

static const char *node_at(const struct kt_node_map *map, uint64_t address)
{
    static char text[KT_NODE_NAME_BYTES];

    return kt_access_node_name(kt_node_of(map, address), text);
}

static void blocks_of_memory_tell_the_node(void **state)
{
    static const unsigned blocks[][2] = {{0, 0},   {0, 1},   {0, 2},  {0, 9}, {0, 10},
                                         {12, 10}, {12, 11}, {1, 12}, {0, 13}};
    struct kt_node_map map;
    struct kt_error err;

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(blocks); i++)
        give("numa", blocks[i][0], "memory", blocks[i][1]);
    give("numa", 1, "memory_side_cache/index", 1);
    test_write_text("numa/devices/system/memory/block_size_bytes", "8000000\n");
    assert_ok(kt_node_map_read(&map, test_path("numa"), &err));
    assert_int_equal(map.count, 5);
    assert_string_equal(node_at(&map, 0), "[no page]");
    assert_string_equal(node_at(&map, 3 * BLOCK - 1), "0");
    assert_string_equal(node_at(&map, 3 * BLOCK), "[unknown]");
    assert_string_equal(node_at(&map, 10 * BLOCK + 1), "[unknown]");
    assert_string_equal(node_at(&map, 11 * BLOCK), "12");
    assert_string_equal(node_at(&map, 12 * BLOCK), "1");
    assert_string_equal(node_at(&map, 13 * BLOCK), "0");
}

static void nodes_that_cannot_be_told_apart_are_refused(void **state)
{
    struct kt_node_map map;
    struct kt_error err;

    (void)state;
    give("plain", 0, "cpu", 0);
    assert_ok(kt_node_map_read(&map, test_path("plain"), &err));
    assert_string_equal(node_at(&map, 99 * BLOCK), "0");
    give("plain", 1, "cpu", 1);
    assert_fails_with(kt_node_map_read(&map, test_path("plain"), &err), "CONFIG_MEMORY_HOTPLUG");

    test_write_text("striped/devices/system/memory/block_size_bytes", "8000000\n");
    for (unsigned i = 0; i <= KT_MAX_NODE_RANGES; i++)
        give("striped", i % 2, "memory", i);
    assert_fails_with(kt_node_map_read(&map, test_path("striped"), &err), "over 128 pieces");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intel_sources_are_named),
        cmocka_unit_test(amd_sources_are_named_alike_on_each_kernel),
        cmocka_unit_test(any_word_has_a_whole_name),
        cmocka_unit_test(the_fields_and_the_latency_are_the_kernels),
        cmocka_unit_test(a_branch_record_is_read_whatever_its_other_fields),
        cmocka_unit_test(blocks_of_memory_tell_the_node),
        cmocka_unit_test(nodes_that_cannot_be_told_apart_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
