/* The names that one profile's frames get over several drains. */
#include "support.h"

#include "collect/sample/namer.h"
#include "python_format.h"

#define KERNEL 0xffffffff81000000

static struct kt_error err;

struct rig {
    struct kt_announced announced;
    struct kt_namer namer;
    struct kt_profile *profile;
    const char *kernel[8]; /* what the kernel prints for each 256 bytes from KERNEL on */
};

static bool print_kernel(const void *context, uint64_t address, char text[KT_KERNEL_NAME_BYTES])
{
    const struct rig *rig = context;

    return snprintf(text, KT_KERNEL_NAME_BYTES, "%s", rig->kernel[(address - KERNEL) / 256]) > 0;
}

static void rig_open(struct rig *rig)
{
    rig->announced.runtimes = kt_runtimes_new(NULL, NULL, 100000);
    rig->namer.announced = &rig->announced;
    rig->announced.kernel =
        (struct kt_kernel_names){.print = print_kernel, .context = rig, .permission_checked = true};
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

/* Begins a drain, in which the kernel prints `text` for the address. */
static const struct kt_frame *kernel_frame(struct rig *rig, const char *text)
{
    rig->kernel[0] = text;
    kt_namer_aim(&rig->namer, rig->profile);
    assert_ok(kt_namer_push_kernel(&rig->namer, &(struct kt_known_stack){0}, KERNEL, false, &err));
    return kt_profile_frame(rig->profile, rig->namer.stack.items[rig->namer.stack.count - 1]);
}

static void only_the_kernel_proper_keeps_its_names(void **state)
{
    KT_CLEANUP(rig_close) struct rig rig = {0};

    (void)state;
    rig_open(&rig);
    assert_string_equal(kernel_frame(&rig, "0xffffffff81000000")->function, "[kernel]");
    assert_string_equal(kernel_frame(&rig, "first [ext4]")->function, "first");
    assert_string_equal(kernel_frame(&rig, "other [xfs]")->module_path, "xfs");
    assert_string_equal(kernel_frame(&rig, "bpf_prog_0123456789abcdef_x")->module_path, "bpf");
    assert_string_equal(kernel_frame(&rig, "bpf_trampoline_6442")->module_path, "bpf");
    assert_string_equal(kernel_frame(&rig, "bpf_prog_add")->function, "bpf_prog_add");
    assert_string_equal(kernel_frame(&rig, "not asked")->function, "bpf_prog_add");
}

static void a_python_name_that_comes_late_is_used_from_then_on(void **state)
{
    static const struct kt_function_record code = {
        .kind = KT_RUNTIME_PYTHON, .id = 7, .sizes = {[KT_PYTHON_NAME] = 5}, .bytes = "serve"};
    const uint64_t frame = kt_runtime_frame(code.kind, code.id, 0);
    KT_CLEANUP(rig_close) struct rig rig = {0};

    (void)state;
    rig_open(&rig);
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
    rig_open(&rig);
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
    KT_CLEANUP(rig_close)
    struct rig rig = {.kernel = {"do_syscall_64", "bpf_prog_load", "perf_trace_event_unreg",
                                 "schedule", "perf_trace_sched_switch", "bpf_trace_run4"}};
    struct kt_known_stack callers = {.depth = 5};

    (void)state;
    rig_open(&rig);
    for (uint32_t i = 0; i < callers.depth; i++)
        callers.frames[i] = 0xffffffff81000410 - 0x100UL * i;
    assert_ok(kt_namer_push_kernel(&rig.namer, &callers, 0xffffffff81000510, true, &err));
    assert_int_equal(rig.namer.stack.count, 4);
    assert_true(innermost_is(&rig, "schedule"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_kernel_proper_keeps_its_names),
        cmocka_unit_test(a_python_name_that_comes_late_is_used_from_then_on),
        cmocka_unit_test(a_tenant_with_endless_functions_leaves_room_for_a_neighbours),
        cmocka_unit_test(only_the_way_to_our_program_is_cut_from_a_traced_stack),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
