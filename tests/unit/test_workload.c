#include "support.h"

#include "host/kernel.h"
#include "host/workload.h"

#define ID "3f4e9a1b7c2d8e5f60718293a4b5c6d7e8f90123456789abcdef0123456789ab"
#define NODE "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define UID "0b8e2f1c-5d3a-4c7e-9f10-2a6b4c8d0e12"
#define UID_ "0b8e2f1c_5d3a_4c7e_9f10_2a6b4c8d0e12"
#define HASH "9d1f0c3b5a7e4d2c8b6a0f1e3d5c7b9a"
#define POD_SLICE "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" UID_ ".slice"

static const char *label(const struct kt_workload *workload, const char *key)
{
    return kt_labels_text(kt_workload_labels(workload), key);
}

static void paths_name_their_workloads(void **state)
{
    static const struct {
        const char *path, *unit, *container, *pod;
    } cases[] = {
        {"", "", "", ""},
        {"system.slice", "", "", ""},
        {"system.slice/nginx.service", "nginx.service", "", ""},
        {"/system.slice/systemd-udevd.service/udev", "systemd-udevd.service", "", ""},
        {"system.slice/_cpu.service", "cpu.service", "", ""},
        {"user.slice/user-1000.slice/user@1000.service/app.slice/a.scope", "user@1000.service", "",
         ""},
        {"docker/" ID, "", ID, ""},
        {"default/" ID, "", ID, ""},
        {"system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID, ""},
        {"system.slice/docker-" ID ".scope/system.slice/cron.service", "docker-" ID ".scope", ID,
         ""},
        {"system.slice/nerdctl-" ID ".scope", "nerdctl-" ID ".scope", ID, ""},
        {"machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope", ID, ""},
        {"libpod_parent/libpod-" ID, "", ID, ""},
        {"system.slice/web.service/libpod-payload-" ID, "web.service", ID, ""},
        {"machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", "", ""},
        {"kubepods/burstable/pod" UID, "", "", UID},
        {"kubepods/pod" UID "/" ID, "", ID, UID},
        {"kubepods/besteffort/pod" UID "/crio-" ID, "", ID, UID},
        {"kubepods/burstable/pod" HASH "/" ID, "", ID, HASH},
        {"kubepods.slice/kubepods-pod" UID_ ".slice", "", "", UID},
        {POD_SLICE "/cri-containerd-" ID ".scope", "cri-containerd-" ID ".scope", ID, UID},
        {POD_SLICE "/crio-" ID ".scope", "crio-" ID ".scope", ID, UID},
        {POD_SLICE "/crio-conmon-" ID ".scope", "crio-conmon-" ID ".scope", "", UID},
        {"system.slice/containerd.service/kubepods-pod" UID_ ".slice:cri-containerd:" ID,
         "containerd.service", ID, UID},
        {"docker/" NODE "/kubelet.slice/kubelet-kubepods-pod" UID_ ".slice", "", NODE, ""},
        {"docker/" NODE "/kubepods/pod" UID "/" ID, "", NODE, ""},
        {"system.slice/odd.service/nginx.service", "odd.service", "", ""},
        {"system.slice/odd.service/docker-" ID ".scope", "odd.service", "", ""},
        {"system.slice/odd.service/kubepods/pod" UID, "odd.service", "", ""},
        {"kubepods/pod" UID "/pod" HASH, "", "", UID},
        {"lxc.payload.guest/system.slice/nginx.service", "", "", ""},
        {"docker/" ID "0", "", "", ""},
        {"docker/3f4e9a1b7c2d", "", "", ""},
        {"podcast/pod" UID "x/.service", "", "", ""},
    };

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(cases); i++) {
        struct kt_workload found;
        kt_workload_of_path(&found, cases[i].path);
        require(!strcmp(label(&found, "unit"), cases[i].unit) &&
                    !strcmp(label(&found, "container"), cases[i].container) &&
                    !strcmp(label(&found, "pod"), cases[i].pod),
                "%s gave '%s', '%s', '%s'", cases[i].path, label(&found, "unit"),
                label(&found, "container"), label(&found, "pod"));
    }
}

static void names_inside_a_delegated_cgroup_say_nothing(void **state)
{
    static const char *const names[] = {"nginx.service", "pod" UID, "libpod-payload-" ID};
    struct kt_workload found;

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(names); i++) {
        kt_workload_of_path(&found, "tenants/odd");
        kt_workload_enter(&found, "made-by-the-tenant", true);
        kt_workload_enter(&found, names[i], false);
        assert_int_equal(found.count, 0);
    }
}

static void an_ancestor_has_only_its_own_labels(void **state)
{
    static const char path[] = POD_SLICE "/crio-" ID ".scope/inner";
    struct kt_workload found;

    (void)state;
    kt_workload_of_path(&found, path);
    const struct kt_labels all = kt_workload_labels(&found);
    assert_int_equal(kt_workload_of_ancestor(all, path, strlen("kubepods.slice")).count, 0);
    assert_int_equal(kt_workload_of_ancestor(all, path, strlen(POD_SLICE)).count, 1);
    assert_int_equal(kt_workload_of_ancestor(all, path, strlen(path) - strlen("/inner")).count, 3);
}

static void any_path_gives_whole_ids_or_none(void **state)
{
    static const char *const pieces[] = {"/",    "pod",  "kubepods-", "-pod",   (UID),
                                         (UID_), (ID),   ":",         "crio-",  ".service",
                                         "_",    "\xff", (HASH),      ".slice", ".scope"};
    uint64_t seed = 4;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        char path[1024];
        struct kt_workload found;
        char *end = path;
        for (uint64_t left = 1 + test_random(&seed) % 12; left; left--)
            end = stpcpy(end, pieces[test_random(&seed) % KT_COUNT_OF(pieces)]);
        kt_workload_of_path(&found, path);
        assert_non_null(strstr(path, label(&found, "unit")));
        assert_non_null(strstr(path, label(&found, "container")));
        assert_true(!*label(&found, "container") || strlen(label(&found, "container")) == 64);
        assert_true(!*label(&found, "pod") || strlen(label(&found, "pod")) == 36 ||
                    strlen(label(&found, "pod")) == 32);
    }
}

static void kernels_that_can_freeze_are_known(void **state)
{
    static const struct {
        struct utsname names;
        bool safe;
    } cases[] = {
        {{.release = "6.1.0-9-amd64", .version = "#1 SMP Debian 6.1.27-1 (2023-05-08)"}, false},
        {{.release = "6.1.0-10-amd64", .version = "#1 SMP Debian 6.1.38-1 (2023-07-14)"}, true},
        {{.release = "6.1.35", .version = "#1 SMP"}, false},
        {{.release = "6.1.36-custom", .version = "#1 built on Debian 12.2"}, true},
        {{.release = "6.2.16-3-pve"}, false},
        {{.release = "6.3.9"}, false},
        {{.release = "6.3.10"}, true},
        {{.release = "6.12.9+bpo-arm64", .version = "#1 SMP Debian 6.12.9-1~bpo12+1"}, true},
        {{.release = "7.0-rc1"}, true},
    };

    (void)state;
    for (size_t i = 0; i < KT_COUNT_OF(cases); i++)
        require(kt_kernel_version_reads_safely(kt_kernel_version_of(&cases[i].names)) ==
                    cases[i].safe,
                "%s", cases[i].names.release);
}

static void the_verifier_tells_which_helpers_are_allowed(void **state)
{
    (void)state;
    if (geteuid() && !getenv("CI"))
        skip();
    assert_int_equal(kt_kernel_has_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_get_stack), 1);
    assert_int_equal(kt_kernel_has_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_xdp_adjust_head), 0);
    assert_int_equal(kt_kernel_has_helper(BPF_PROG_TYPE_PERF_EVENT, (enum bpf_func_id)99999), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_name_their_workloads),
        cmocka_unit_test(names_inside_a_delegated_cgroup_say_nothing),
        cmocka_unit_test(an_ancestor_has_only_its_own_labels),
        cmocka_unit_test(any_path_gives_whole_ids_or_none),
        cmocka_unit_test(kernels_that_can_freeze_are_known),
        cmocka_unit_test(the_verifier_tells_which_helpers_are_allowed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
