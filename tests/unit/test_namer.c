/* The names that one profile's frames get over several drains. */
#include "support.h"

#include "collect/sample/namer.h"
#include "python_format.h"

#define CORE                                                                                       \
    "ffffffff81000000 T do_syscall_64\nffffffff81000100 t bpf_prog_load\n"                         \
    "ffffffff81000200 t perf_trace_event_unreg\nffffffff81000300 T schedule\n"                     \
    "ffffffff81000400 t perf_trace_sched_switch\nffffffff81000500 T bpf_trace_run4\n"              \
    "ffffffff81000600 T _etext\n"

static struct kt_error err;

struct rig {
    struct kt_announced announced;
    struct kt_namer namer;
    struct kt_profile *profile;
};

static void rig_open(struct rig *rig, const char *kallsyms)
{
    rig->announced.runtimes = kt_runtimes_new(NULL, NULL, 100000);
    rig->namer.announced = &rig->announced;
    rig->namer.kernel = kt_kernel_symbols_new(test_write_text("proc/kallsyms", kallsyms), NULL);
    rig->profile = kt_profile_new();
    kt_namer_aim(&rig->namer, rig->profile);
}

static void rig_close(struct rig *rig)
{
    kt_namer_free(&rig->namer);
    kt_runtimes_free(rig->announced.runtimes);
    kt_profile_free(rig->profile);
}

static bool innermost_is(const struct rig *rig, const char *name)
{
    const uint32_t frame = rig->namer.stack.items[rig->namer.stack.count - 1];

    return strstr(kt_profile_frame_name(rig->profile, frame), name);
}

static bool becomes(struct rig *rig, uint64_t address, const char *name)
{
    for (int tries = 0; tries < 1000; tries++, usleep(10000)) {
        kt_namer_aim(&rig->namer, rig->profile);
        assert_ok(
            kt_namer_push_kernel(&rig->namer, &(struct kt_known_stack){0}, address, false, &err));
        if (innermost_is(rig, name))
            return true;
    }
    return false;
}

static void a_module_does_not_inherit_the_names_of_the_one_before(void **state)
{
    KT_CLEANUP(rig_close) struct rig rig = {0};

    (void)state;
    rig_open(&rig, CORE "ffff8000c0000000 t first\t[ext4]\n");
    test_write_text("proc/modules", "ext4 4096 1 - Live 0xffff8000c0000000\n");
    assert_true(becomes(&rig, 0xffff8000c0000010, "first"));
    assert_true(becomes(&rig, 0xffff8000c0008010, "[kernel]"));

    test_write_text("proc/kallsyms",
                    CORE "ffff8000c0000000 t other\t[xfs]\nffff8000c0008000 t later\t[xfs]\n");
    test_write_text("proc/modules", "xfs 4096 0 - Live 0xffff8000c0000000\n");
    assert_true(becomes(&rig, 0xffff8000c0000010, "other"));
    assert_true(becomes(&rig, 0xffff8000c0008010, "later"));
}

static void a_python_name_that_comes_late_is_used_from_then_on(void **state)
{
    static const struct kt_function_record code = {
        .kind = KT_RUNTIME_PYTHON, .id = 7, .sizes = {[KT_PYTHON_NAME] = 5}, .bytes = "serve"};
    const uint64_t frame = kt_runtime_frame(code.kind, code.id, 0);
    KT_CLEANUP(rig_close) struct rig rig = {0};

    (void)state;
    rig_open(&rig, CORE);
    assert_ok(kt_namer_push_user(&rig.namer, frame, 0, 0, &err));
    assert_true(innermost_is(&rig, "[unknown Python function]"));
    kt_runtimes_take(rig.announced.runtimes, &code, offsetof(struct kt_function_record, bytes) + 5);
    kt_namer_aim(&rig.namer, rig.profile);
    assert_ok(kt_namer_push_user(&rig.namer, frame, 0, 0, &err));
    assert_true(innermost_is(&rig, "serve"));
}

static void a_tenant_with_endless_functions_leaves_room_for_a_neighbours(void **state)
{
    static struct kt_function_record code = {.kind = KT_RUNTIME_PYTHON,
                                             .tenant = 1,
                                             .sizes = {[KT_PYTHON_NAME] = 1000},
                                             .bytes = "serve"};
    const size_t size = offsetof(struct kt_function_record, bytes) + 1000;
    KT_CLEANUP(rig_close) struct rig rig = {0};
    struct kt_frame frame;

    (void)state;
    rig_open(&rig, CORE);
    for (code.id = 1; code.id < 1000; code.id++)
        kt_runtimes_take(rig.announced.runtimes, &code, size);
    assert_in_range(kt_runtimes_bytes(rig.announced.runtimes), 50000, 100000);
    kt_runtimes_name(rig.announced.runtimes, kt_runtime_frame(code.kind, 999, 0), &frame);
    assert_int_equal(frame.kind, KT_FRAME_MARKER);

    code.tenant = 2;
    kt_runtimes_take(rig.announced.runtimes, &code, size);
    kt_runtimes_name(rig.announced.runtimes, kt_runtime_frame(code.kind, code.id, 0), &frame);
    assert_string_equal(frame.function, "serve");
}

static void only_the_way_to_our_program_is_cut_from_a_traced_stack(void **state)
{
    KT_CLEANUP(rig_close) struct rig rig = {0};
    struct kt_known_stack callers = {.depth = 5};

    (void)state;
    rig_open(&rig, CORE);
    for (uint32_t i = 0; i < callers.depth; i++)
        callers.frames[i] = 0xffffffff81000410 - 0x100UL * i;
    assert_ok(kt_namer_push_kernel(&rig.namer, &callers, 0xffffffff81000510, true, &err));
    assert_int_equal(rig.namer.stack.count, 4);
    assert_true(innermost_is(&rig, "schedule"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_module_does_not_inherit_the_names_of_the_one_before),
        cmocka_unit_test(a_python_name_that_comes_late_is_used_from_then_on),
        cmocka_unit_test(a_tenant_with_endless_functions_leaves_room_for_a_neighbours),
        cmocka_unit_test(only_the_way_to_our_program_is_cut_from_a_traced_stack),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
