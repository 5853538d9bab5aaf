/* ktally doctor: says what this machine supports, and how to get the rest. */
#include <fcntl.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "base/text.h"
#include "base/util.h"
#include "cli/cli.h"
#include "cli/doctor/self_test.h"
#include "collect/counter.h"
#include "collect/loader.h"
#include "collect/sampler.h"
#include "event/probe.h"
#include "format/table.h"
#include "host/cgroup.h"
#include "host/kernel.h"
#include "symbol/foreign_file.h"

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

enum {
    FORMAT = 0x560,
    SELF_TEST,
};

struct options {
    enum kt_table_format format;
    bool self_test;
};

enum verdict {
    OK,
    LIMITED, /* ktally works, but lacks something */
    FAILED,  /* it cannot measure */
    UNKNOWN, /* another finding stands in the way of asking */
};

static const char *const verdict_names[] = {"ok", "limited", "failed", "unknown"};

struct finding {
    enum verdict verdict;
    char detail[1200];
    const char *cure; /* NULL when the detail says it, or there is nothing to cure */
};

struct patient {
    struct kt_event_catalog *catalog;
    struct kt_cgroup_mounts cgroups;
    bool privileged;
};

KT_PRINTF(3, 4)
static struct finding found(enum verdict verdict, const char *cure, const char *format, ...)
{
    struct finding finding = {.verdict = verdict, .cure = cure};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(finding.detail, sizeof(finding.detail), format, arguments);
    va_end(arguments);
    kt_clean_text(finding.detail);
    return finding;
}

static struct finding needs_privilege(void)
{
    return found(UNKNOWN, NULL, "cannot be tried without privileges");
}

static struct finding check_kernel(const struct patient *patient)
{
    const struct kt_kernel_version version = kt_kernel_version();
    struct utsname names = {0};

    (void)patient;
    uname(&names);
    if (version.major * 1000 + version.minor < 6001)
        return found(FAILED, "boot Linux 6.1.36 or newer", "Linux %s is older than 6.1",
                     names.release);
    if (!kt_kernel_version_reads_safely(version))
        return found(LIMITED, "boot Linux 6.1.36, 6.3.10 or newer",
                     "Linux %u.%u.%u can freeze when BPF reads user memory, so stacks are "
                     "unwound by frame pointer only",
                     version.major, version.minor, version.patch);
    return found(OK, NULL, "Linux %s on %s", names.release, names.machine);
}

static struct finding check_btf(const struct patient *patient)
{
    (void)patient;
    if (access(KERNEL_BTF, R_OK))
        return found(FAILED, "mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF",
                     KERNEL_BTF " cannot be read");
    return found(OK, NULL, "BTF is in " KERNEL_BTF);
}

static struct finding check_privileges(const struct patient *patient)
{
    if (!patient->privileged)
        return found(FAILED, "run as root (sudo), or with CAP_BPF and CAP_PERFMON",
                     "this process may not load BPF programs and open perf events");
    if (kt_kernel_grants(CAP_SYS_ADMIN))
        return found(OK, NULL, "CAP_SYS_ADMIN");
    if (kt_kernel_wants_admin())
        return found(LIMITED, "sysctl kernel.perf_event_paranoid=2, or add CAP_SYS_ADMIN",
                     "kernel.perf_event_paranoid is above 2, where Debian's and Ubuntu's kernels "
                     "ignore CAP_PERFMON");
    return found(OK, NULL, "CAP_BPF and CAP_PERFMON");
}

static struct finding check_helpers(const struct patient *patient)
{
    static const struct {
        const char *name;
        enum bpf_func_id id;
    } needed[] = {
        {"bpf_get_attach_cookie", BPF_FUNC_get_attach_cookie},
        {"bpf_get_current_task_btf", BPF_FUNC_get_current_task_btf},
        {"bpf_get_stack", BPF_FUNC_get_stack},
        {"bpf_loop", BPF_FUNC_loop},
        {"bpf_perf_event_read", BPF_FUNC_perf_event_read},
        {"bpf_probe_read_kernel", BPF_FUNC_probe_read_kernel},
        {"bpf_probe_read_user", BPF_FUNC_probe_read_user},
    };
    const int reads =
        kt_kernel_has_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_perf_event_read_value);
    char missing[256] = "";

    if (!patient->privileged)
        return needs_privilege();
    if (reads < 0)
        return found(FAILED,
                     "allow bpf() in the seccomp profile, and run outside any user namespace",
                     "the kernel loads no perf_event program");
    for (size_t i = 0; i < KT_COUNT_OF(needed); i++) {
        if (kt_kernel_has_helper(BPF_PROG_TYPE_PERF_EVENT, needed[i].id) != 1)
            kt_list_name(missing, sizeof(missing), needed[i].name);
    }
    if (*missing)
        return found(FAILED, "boot Linux 6.1 or newer, without lockdown=confidentiality",
                     "the kernel refuses %s", missing);
    if (!reads)
        return found(LIMITED, "count no more hardware events than fit, or boot another kernel",
                     "the kernel refuses bpf_perf_event_read_value, so multiplexed events are "
                     "scaled alike in every row");
    return found(OK, NULL, "all the BPF helpers that ktally calls");
}

static struct finding check_pmu(const struct patient *patient)
{
    static const char *const names[] = {"cycles",        "instructions",     "branches",
                                        "branch-misses", "cache-references", "cache-misses"};
    char counted[128] = "";

    if (!patient->privileged)
        return needs_privilege();
    for (size_t i = 0; i < KT_COUNT_OF(names); i++) {
        if (kt_events_can_be_counted(patient->catalog, names[i]))
            kt_list_name(counted, sizeof(counted), names[i]);
    }
    if (*counted)
        return found(OK, NULL, "counts %s", counted);
    if (!kt_events_can_be_counted(patient->catalog, "cpu-clock"))
        return found(UNKNOWN, NULL, "no perf event opens");
    return found(LIMITED, "turn on the virtual machine's PMU (QEMU: -cpu host), or use bare metal",
                 "no hardware counters, so no IPC or miss ratios; profiles and costs need none");
}

static struct finding check_cgroups(const struct patient *patient)
{
    if (!patient->cgroups.mounts.count)
        return found(LIMITED, "mount -t cgroup2 none /sys/fs/cgroup",
                     "none are mounted, so -G finds nothing");
    return found(OK, NULL, "%s; rows follow %s", kt_cgroup_layout(&patient->cgroups),
                 patient->cgroups.mounts.items[0].folder);
}

static struct finding check_memory(const struct patient *patient)
{
    const struct kt_cgroup_mount *mount = kt_cgroup_mount_with(&patient->cgroups, "memory");

    if (!mount)
        return found(LIMITED, "boot with cgroup_enable=memory, and mount the controller",
                     "no memory controller, so --gib-hour charges nothing");
    if (mount == patient->cgroups.mounts.items)
        return found(OK, NULL, "controller in %s", mount->folder);
    return found(OK, NULL, "controller in %s, for cgroups with the same path there", mount->folder);
}

static struct finding check_tracefs(const struct patient *patient)
{
    (void)patient;
    if (!access("/sys/kernel/tracing/events", X_OK) ||
        !access("/sys/kernel/debug/tracing/events", X_OK))
        return found(OK, NULL, "tracepoints can be named with -e");
    return found(LIMITED, "as root, mount -t tracefs none /sys/kernel/tracing",
                 "tracefs cannot be read; only tracepoints named with -e need it");
}

static int try_counter(struct kt_scope *scope, const struct kt_event_list *clock,
                       struct kt_error *err)
{
    const struct kt_counter_options options = {.events = clock, .by = KT_BY_CGROUP};
    struct kt_counter *counter;

    if (kt_event_try(clock->events.items, err) || kt_counter_open(scope, &options, &counter, err))
        return -1;
    kt_counter_free(counter);
    return 0;
}

static int try_sampler(struct kt_scope *scope, const struct kt_event_list *clock,
                       struct kt_error *err)
{
    struct kt_sampler *sampler;

    if (kt_sampler_open(scope, &(struct kt_sampler_options){.events = clock}, &sampler, err))
        return -1;
    kt_sampler_free(sampler);
    return 0;
}

typedef int trial(struct kt_scope *scope, const struct kt_event_list *events, struct kt_error *err);

/* The last word belongs to the real programs, attached to this process alone. */
static int try_on_self(const struct patient *patient, trial *try, const char *event,
                       struct kt_error *err)
{
    const struct kt_target self = {KT_TARGET_PIDS, .pids = &(pid_t){getpid()}, .pid_count = 1};
    KT_CLEANUP(kt_event_list_free) struct kt_event_list events = {0};
    struct kt_scope *scope;

    if (kt_event_list_parse(&events, patient->catalog, event, err) ||
        kt_scope_open(&self, &(struct kt_notices){0}, &scope, err))
        return -1;
    const int result = try(scope, &events, err);
    kt_scope_free(scope);
    return result;
}

static struct finding try_collector(const struct patient *patient, trial *try, const char *commands)
{
    struct kt_error err;

    if (!patient->privileged)
        return needs_privilege();
    return try_on_self(patient, try, "cpu-clock", &err)
               ? found(FAILED, NULL, "%s", err.message)
               : found(OK, NULL, "the programs of %s load and attach", commands);
}

static struct finding check_counting(const struct patient *patient)
{
    return try_collector(patient, try_counter, "stat and cost");
}

static struct finding check_sampling(const struct patient *patient)
{
    return try_collector(patient, try_sampler, "record");
}

static void keep_notice(void *context, const char *message)
{
    struct kt_error *first = context;

    if (!*first->message &&
        (strstr(message, "have no names") || strstr(message, "frame pointers in")))
        kt_error_set(first, false, 0, "%s", message);
}

/* Takes page faults in this program and in the C library, whose files must then be read. */
static int try_naming(struct kt_scope *scope, const struct kt_event_list *faults,
                      struct kt_error *err)
{
    const size_t size = 64 * (size_t)getpagesize();
    struct kt_error complaint = {0};
    const struct kt_sampler_options options = {
        .events = faults, .period = 1, .no_inline = true, .notices = {keep_notice, &complaint}};
    KT_CLEANUP(kt_profile_freep) struct kt_profile *profile = kt_profile_new();
    KT_CLEANUP(kt_sampler_freep) struct kt_sampler *sampler = NULL;

    if (!profile)
        return kt_fail_memory(err);
    if (kt_sampler_open(scope, &options, &sampler, err))
        return -1;

    void *fresh = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fresh == MAP_FAILED)
        return kt_fail_memory(err);
    explicit_bzero(fresh, size);
    munmap(fresh, size);
    kt_sampler_stop(sampler);
    if (kt_sampler_drain(sampler, profile, err))
        return -1;
    return *complaint.message ? kt_fail(err, "%s", complaint.message) : 0;
}

static struct finding check_symbols(const struct patient *patient)
{
    KT_AUTO_CLOSE int root = open("/proc/self/root", O_PATH | O_CLOEXEC);
    KT_AUTO_CLOSE int inside = kt_foreign_locate(root, "/", 0);
    struct kt_error err;

    if (inside < 0)
        return found(FAILED,
                     "allow openat2 in the seccomp profile; under systemd, use neither "
                     "DynamicUser nor RestrictSUIDSGID",
                     "no program's libraries can be opened: openat2: %s", strerror(errno));
    if (patient->privileged && try_on_self(patient, try_naming, "page-faults", &err))
        return found(FAILED, NULL, "%s", err.message);
    if (!kt_kernel_shows_addresses())
        return found(LIMITED, "add CAP_SYSLOG, and keep kernel.kptr_restrict below 2",
                     "/proc/kallsyms hides its addresses, so kernel frames have no names");
    if (!kt_kernel_grants(CAP_SYS_PTRACE) ||
        !(kt_kernel_grants(CAP_DAC_READ_SEARCH) || kt_kernel_grants(CAP_DAC_OVERRIDE)))
        return found(LIMITED, "add CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
                     "the files of other users' processes may be unreadable, and go unnamed");
    if (!patient->privileged)
        return needs_privilege();
    return found(OK, NULL, "the kernel's, and those of every user's processes");
}

static const struct check {
    const char *name;
    struct finding (*run)(const struct patient *patient);
} checks[] = {
    {"kernel", check_kernel},     {"btf", check_btf},           {"privileges", check_privileges},
    {"helpers", check_helpers},   {"pmu", check_pmu},           {"cgroups", check_cgroups},
    {"memory", check_memory},     {"symbols", check_symbols},   {"tracefs", check_tracefs},
    {"counting", check_counting}, {"sampling", check_sampling},
};

static void add_finding(struct kt_table *table, enum kt_table_format format, const char *name,
                        const struct finding *finding)
{
    char cure[256];

    kt_table_text(table, name);
    kt_table_text(table, verdict_names[finding->verdict]);
    kt_table_text(table, finding->detail);
    if (format != KT_TABLE_TEXT) {
        kt_table_text(table, finding->cure);
    } else if (finding->cure) {
        snprintf(cure, sizeof(cure), "cure: %s", finding->cure);
        kt_table_text(table, "");
        kt_table_text(table, "");
        kt_table_text(table, cure);
    }
}

static int examine(const struct patient *patient, enum kt_table_format format, bool *healthy,
                   struct kt_error *err)
{
    KT_CLEANUP(kt_table_free) struct kt_table table = {0};

    kt_table_column(&table, (struct kt_column){.name = "check", .heading = "CHECK"});
    kt_table_column(&table, (struct kt_column){.name = "status", .heading = "STATUS"});
    kt_table_column(&table, (struct kt_column){.name = "detail", .heading = "DETAIL"});
    if (format != KT_TABLE_TEXT)
        kt_table_column(&table, (struct kt_column){.name = "cure"});
    *healthy = true;
    for (size_t i = 0; i < KT_COUNT_OF(checks); i++) {
        const struct finding finding = checks[i].run(patient);
        *healthy &= finding.verdict != FAILED;
        add_finding(&table, format, checks[i].name, &finding);
    }
    if (kt_table_write(&table, format, true, stdout, err))
        return -1;
    return cli_flush(err);
}

static int test_self(const struct patient *patient, enum kt_table_format format, bool *healthy,
                     struct kt_error *err)
{
    if (!patient->privileged)
        return kt_fail(err, "the self-test loads BPF programs and opens perf events; run it as "
                            "root (sudo), or with CAP_BPF and CAP_PERFMON");
    return cli_self_test(patient->catalog, format, healthy, err);
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct options *options = state->input;
    struct kt_error err;

    switch (key) {
    case FORMAT:
        cli_check_option(kt_table_parse_format(value, &options->format, &err), "--format", &err);
        return 0;
    case SELF_TEST:
        options->self_test = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"format", FORMAT, "FORMAT", 0, "table (the default), csv or json", 0},
            {"self-test", SELF_TEST, NULL, 0,
             "Instead, count and sample small workloads with known answers, and say what agrees. "
             "The exit status is 1 if anything disagrees",
             0},
            {0}},
    .parser = parse_option,
    .doc = "Say what this machine supports, and how to get the rest. It measures nothing but "
           "itself. The exit status is 1 if ktally cannot measure here as this user."
           "\vExamples:\n"
           "  ktally doctor\n"
           "  ktally doctor --format json\n"
           "  ktally doctor --self-test",
};

int cli_doctor(int argc, char **argv)
{
    struct patient patient = {.privileged =
                                  kt_kernel_grants(CAP_SYS_ADMIN) ||
                                  (kt_kernel_grants(CAP_BPF) && kt_kernel_grants(CAP_PERFMON))};
    struct options options = {.format = KT_TABLE_TEXT};
    struct kt_error err;
    bool healthy = false;

    cli_parse(&parser, argc, argv, &options);
    kt_bpf_quiet();
    kt_raise_descriptor_limit();
    if (kt_event_catalog_open("/sys", &cli_notices, &patient.catalog, &err))
        return cli_fail(&err);
    const bool failed = options.self_test ? test_self(&patient, options.format, &healthy, &err)
                                          : kt_cgroup_mounts_read(&patient.cgroups, &err) ||
                                                examine(&patient, options.format, &healthy, &err);
    kt_cgroup_mounts_free(&patient.cgroups);
    kt_event_catalog_free(patient.catalog);
    return failed ? cli_fail(&err) : healthy ? 0 : CLI_EXIT_FAILURE;
}
