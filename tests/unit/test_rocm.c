/* The GPU readers on odd and broken input. tests/cli/import.bats checks them against a model. */
#include "format/rocm/rocm.h"
#include "support.h"

#define HEADER "Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment\n"
#define JSON(process) "{\"rocprofiler-sdk-tool\":[{" process "}]}"
#define TRAPS(records) "\"buffer_records\":{\"pc_sample_host_trap\":[" records "]}"

static struct kt_error err;
static struct kt_rocm_options options = {.doorbell_shift = 3};
static char stacks[1024]; /* each row as FRAME;FRAME ACTIVE/LANES, joined by '|' */

static void describe(const struct kt_profile *profile)
{
    const size_t events = kt_profile_event_count(profile);
    FILE *out = fmemopen(stacks, sizeof(stacks), "w");

    *stacks = '\0';
    for (size_t i = 0; i < kt_profile_row_count(profile); i++) {
        const struct kt_row row = kt_profile_row(profile, i);
        for (size_t j = 0; j < row.depth; j++)
            fprintf(out, "%s%s",
                    j   ? ";"
                    : i ? "|"
                        : "",
                    kt_profile_frame_name(profile, row.frames[j]));
        fprintf(out, " %g/%g", row.values[kt_profile_event(profile, events - 2)->columns.total],
                row.values[kt_profile_event(profile, events - 1)->columns.total]);
    }
    fclose(out);
}

static int read_bytes(const void *bytes, size_t size, bool packets, const char *trace_text)
{
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();
    KT_AUTO_FCLOSE FILE *stream = fmemopen((void *)bytes, size, "r");
    KT_AUTO_FCLOSE FILE *trace_stream =
        trace_text ? fmemopen((void *)trace_text, strlen(trace_text), "r") : NULL;
    const struct kt_rocm_input input = {stream, "in"}, trace = {trace_stream, "trace"};
    struct kt_rocm_summary summary;

    if (packets ? kt_rocm_read_packets(input, &options, profile, &summary, &err)
                : kt_rocm_read_rocprof(input, trace_text ? &trace : NULL, &options, profile,
                                       &summary, &err))
        return -1;
    describe(profile);
    return 0;
}

static int read_text(const char *text, const char *trace)
{
    return read_bytes(text, strlen(text), false, trace);
}

static void test_saved_again_reads_the_same(void **state)
{
    static const char *const files[] = {
        HEADER "255,1,\"v_mov\u00a0v1, v2\",k.hip:3\n",
        "\xef\xbb\xbf\"exec mask\";DISPATCH_ID;Instruction;Instruction_Comment;;\r\n255,0;1;v_mov "
        "v1, v2;k.hip:3;;",
        "sep=\t\rRun 3, Exec_Mask study\r\rInstruction_Comment\tInstruction\tExec_Mask\r\t\t\r "
        "k.hip:3 \tv_mov v1, v2\t0xff\r",
    };

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(files); i++) {
        assert_ok(read_text(files[i], NULL));
        assert_string_equal(stacks, "k.hip:3;v_mov v1, v2 8/64");
    }
}

static void test_what_the_input_lacks(void **state)
{
    (void)state;
    assert_ok(read_text(
        HEADER "1,1,,\"Unrecognized code object id, physical virtual address of PC:4096\"\n1,1,,",
        NULL));
    assert_string_equal(stacks, "[unknown code object];0x1000 1/64|[unknown] 1/64");
    assert_ok(read_text("Exec_Mask,Instruction,Correlation_Id\n1,a,5\n1,a,6\n",
                        "Agent_Id,Kernel_Name,Correlation_Id\n4,f,5\n4,g,5\n4,h,6\n"));
    assert_string_equal(stacks, "Agent 4;[several kernels];a 1/64|Agent 4;h;a 1/64");
    assert_ok(
        read_text(JSON(TRAPS("{\"inst_index\":-1,\"record\":{\"exec_mask\":3,\"dispatch_id\":1,"
                             "\"pc\":{\"code_object_id\":2,\"code_object_offset\":16}}}")),
                  "Kernel_Name,Dispatch_Id\nf,1\n"));
    assert_string_equal(stacks, "f;code object 2;0x10 2/64");
    options.wave_size = 32;
    assert_ok(read_text(HEADER "18446744073709551615,1,a,\n", NULL));
    options.wave_size = 0;
    assert_string_equal(stacks, "a 32/32");
}

static void test_text_faults(void **state)
{
    static const struct {
        const char *text, *fault;
    } faults[] = {
        {HEADER "1,1,a,\n1.8E+19,1,a,\n",
         "line 3, column 1: Exec_Mask is '1.8E+19', which a spreadsheet"},
        {HEADER "1,1,a,\r\n\r\n18446744073709500000,1,a,\n",
         "line 4, column 1: Exec_Mask is '18446744073709500000', which"},
        {HEADER "18446744073709551616,1,a,\n", "has rounded"},
        {HEADER "1,1,\"two\nlines\",\n-1,1,a,\n", "line 4, column 1: Exec_Mask is '-1'"},
        {HEADER "65.000,1,a,\n", "expected a whole number"},
        {HEADER "1,1,v_mov v1, v2,k:1\n", "line 2, column 5: the row has more cells"},
        {HEADER "1,1", "line 2, column 3: the row has fewer cells"},
        {HEADER "1,1,\"a,\n", "line 2, column 3: a quotation mark is never closed"},
        {HEADER "1,1,a\"b,\n", "line 2, column 3: a quotation mark is out of place"},
        {"Exec_Mask,Instruction,Wave_Issued_Instruction\n1,a,2\n",
         "column 3: Wave_Issued_Instruction is '2'"},
        {"Dispatch_Id,Correlation_Id\n", "no column Exec_Mask"},
        {"hello\n", "found no header"},
        {"{\"a\":1}", "no key 'rocprofiler-sdk-tool'"},
        {"{\n\"rocprofiler-sdk-tool\":[{", "line 2, column 25: the JSON is cut off"},
        {JSON(TRAPS("{\"record\":{\"exec_mask\":1.8e19}}")), "has rounded it"},
        {JSON(TRAPS("{\"inst_index\":0,\"record\":{\"exec_mask\":1}}")), "inst_index 0"},
    };
    char deep[1200] = "{\"rocprofiler-sdk-tool\":[{\"buffer_records\":{\"pc_sample_host_trap\":[";

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(faults); i++)
        assert_fails_with(read_text(faults[i].text, NULL), faults[i].fault);
    assert_ok(read_text(HEADER "18446744073709500000,1,a,\n18446744073709551615,1,a,\n", NULL));
    assert_fails_with(read_text(HEADER, "Kernel_Name,Dispatch_Id\nf,1\ng,1\n"),
                      "trace: line 3, column 2");
    assert_fails_with(read_text(HEADER, "Kernel_Name,Correlation_Id\n"),
                      "no column Correlation_Id");
    memset(deep + strlen(deep), '[', 1000);
    assert_fails_with(read_text(deep, NULL), "nested more than");
}

static void test_packet_faults(void **state)
{
    uint64_t stream[4][8] = {
        {6, 0x18, 64, 70, 0, 42}, {5, 1, 1}, {0x100, 7, [7] = 0x300000006}, {4}};

    (void)state;
    assert_ok(read_bytes(stream, 192, true, NULL));
    assert_string_equal(stacks, "device 0;dispatch 42;0x100 3/64");
    assert_fails_with(read_bytes(stream, 256, true, NULL), "byte 192: unknown packet type 4");
    assert_fails_with(read_bytes(stream, 191, true, NULL), "byte 128: the stream is cut off");
    stream[1][2] = UINT64_MAX;
    assert_fails_with(read_bytes(stream, 192, true, NULL),
                      "byte 64: a header announces 18446744073709551615 samples, but the stream "
                      "ends after 1, at byte 192");
    stream[0][2] = 0;
    assert_fails_with(read_bytes(stream, 192, true, NULL),
                      "byte 0: a dispatch packet has a queue size of zero");
}

static void test_damaged_text_is_read_or_placed(void **state)
{
    static const char *const files[] = {
        HEADER "255,1,\"v_mov v1, v2\",k.hip:3\r\n1,2,s_endpgm,\n",
        JSON(TRAPS("{\"inst_index\":0,\"record\":{\"exec_mask\":18446744073709551615}"
                   "}") ",\"strings\":{\"pc_sample_instructions\":[\"a\\\"\"]}"),
    };
    static const char damage[] = "\",;\n\r{}[]\\:9 \xff";
    uint64_t seed = 8;

    (void)state;
    for (int round = 0; round < 1000; round++) {
        char text[256];
        const size_t length = snprintf(text, sizeof(text), "%s", files[round % 2]);
        text[test_random(&seed) % length] = damage[test_random(&seed) % sizeof(damage)];
        if (*text && read_text(text, NULL))
            require(strstr(err.message, "in: line ") || strstr(err.message, "rocprofv3"), "%s",
                    err.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_saved_again_reads_the_same),
        cmocka_unit_test(test_what_the_input_lacks),
        cmocka_unit_test(test_text_faults),
        cmocka_unit_test(test_packet_faults),
        cmocka_unit_test(test_damaged_text_is_read_or_placed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
