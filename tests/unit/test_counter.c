/* The counter against the real kernel, in the cases that the command line cannot set up. */
#include <bpf/bpf.h>
#include <limits.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "collect/counter.h"
#include "count_format.h"
#include "support.h"

#define STEPS(...) ((const char *[]){"tally_steps", __VA_ARGS__, NULL})

struct run {
    struct kt_event_list events;
    struct kt_counter_options options;
    struct kt_counts counts;
};

static int set_up(void **state)
{
    *state = calloc(1, sizeof(struct run));
    return !*state;
}

static int tear_down(void **state)
{
    struct run *run = *state;

    kt_event_list_free(&run->events);
    kt_counts_free(&run->counts);
    free(run);
    return 0;
}

static struct run *prepare(void **state, const char *events, unsigned by)
{
    struct run *run = *state;
    struct kt_event_catalog *catalog;
    struct kt_error err;

    if (geteuid()) {
        require(!getenv("CI"), "BPF tests need root");
        skip();
    }
    assert_ok(kt_event_catalog_open("/sys", &run->options.notices, &catalog, &err));
    assert_ok(kt_event_list_parse(&run->events, catalog, events, &err));
    kt_event_catalog_free(catalog);
    run->options = (struct kt_counter_options){.events = &run->events, .by = by};
    kt_counts_init(&run->counts, by, run->events.events.count);
    return run;
}

/* The child takes faults while it is held back, which must not be counted. */
static pid_t fork_held(const char **steps, int *release)
{
    const char *build = getenv("KT_BUILD");
    char program[PATH_MAX], byte;
    int gate[2];

    snprintf(program, sizeof(program), "%s/workloads/tally_steps", build ? build : "build");
    require(!pipe(gate), "no pipe");
    const pid_t pid = fork();
    if (!pid) {
        close(gate[1]);
        if (read(gate[0], &byte, 1) == 1 && memset(malloc(1 << 22), byte, 1 << 22))
            execv(program, (char **)steps);
        _exit(127);
    }
    close(gate[0]);
    *release = gate[1];
    return pid;
}

/* With `restless` it drains as fast as it can, and without only at the end. */
static void count(struct run *run, const char **steps, bool restless)
{
    KT_AUTO_CLOSE int release = -1;
    const pid_t pid = fork_held(steps, &release);
    const struct kt_target target = {KT_TARGET_COMMAND, &pid, 1, NULL, 0};
    struct kt_scope *scope;
    struct kt_counter *counter;
    struct kt_error err;
    int status;

    assert_ok(kt_scope_open(&target, NULL, &scope, &err));
    assert_ok(kt_counter_open(scope, &run->options, &counter, &err));
    assert_int_equal(write(release, "1", 1), 1);
    for (bool ended = false; !ended;) {
        ended = waitpid(pid, &status, restless ? WNOHANG : 0) == pid;
        assert_ok(kt_counter_drain(counter, &run->counts, &err));
    }
    kt_counter_free(counter);
    kt_scope_free(scope);
    assert_int_equal(status, 0);
}

static const struct kt_count *counts_of(struct run *run, struct kt_count_key key)
{
    const struct kt_count_row *row = kt_counts_row(&run->counts, &key);

    require(row, "out of memory");
    return row->counts;
}

static void restless_draining_leaves_no_gap(void **state)
{
    struct run *run = prepare(state, "faults", KT_BY_COMM);

    count(run, STEPS("name", "work", "touch", "30000", "name", "end"), true);
    assert_in_range(counts_of(run, (struct kt_count_key){.comm = "work"})->value, 30000, 30010);
    assert_in_range(counts_of(run, (struct kt_count_key){.comm = "tally_steps"})->value, 10, 300);
}

static void tiny_maps_keep_their_weight(void **state)
{
    struct run *run = prepare(state, "faults", KT_BY_PID);
    uint64_t total = 0;

    run->options.max_rows = 4;
    count(run, STEPS("fork", "20", "touch", "2000"), false);
    assert_int_equal(run->counts.rows.count, 4 + 1);
    KT_VEC_EACH (row, &run->counts.rows)
        total += row->counts[0].value;
    assert_in_range(total, 20 * 2000, 20 * 2100);
    assert_true(counts_of(run, (struct kt_count_key){.kind = KT_ROW_LOST})->value >= 16 * 2000);
}

/* Counts a child that takes faults in a cgroup of its own, with rests for most of the time. */
static void count_in_turns(struct run *run, const char *pages)
{
    char folder[PATH_MAX];
    struct kt_scope *scope;
    struct kt_counter *counter;
    struct kt_error err;
    KT_AUTO_CLOSE int release = -1;
    int status;

    snprintf(folder, sizeof(folder), "/sys/fs/cgroup/%sktally-test-XXXXXX",
             access("/sys/fs/cgroup/unified", F_OK) ? "" : "unified/");
    require(mkdtemp(folder), "cannot make a cgroup");
    const pid_t pid = fork_held(STEPS("join", folder, "touch", pages), &release);
    const struct kt_target target = {KT_TARGET_CGROUPS, NULL, 0, (const char *[]){folder}, 1};
    assert_ok(kt_scope_open(&target, NULL, &scope, &err));
    run->options.rare_drains = true;
    assert_ok(kt_counter_open(scope, &run->options, &counter, &err));
    assert_int_equal(write(release, "1", 1), 1);
    for (bool resting = true; waitpid(pid, &status, WNOHANG) != pid; resting = !resting) {
        assert_ok(kt_counter_rest(counter, resting, &err));
        usleep(resting ? 20000 : 4000);
    }
    assert_ok(kt_counter_drain(counter, &run->counts, &err));
    kt_counter_free(counter);
    kt_scope_free(scope);
    rmdir(folder);
    assert_int_equal(status, 0);
    assert_int_equal(run->counts.rows.count, 1);
}

/* The margin is wide, since the machine's speed varies. Unscaled, it would be about a sixth. */
static void assert_scaled(const struct kt_count *count, uint64_t truth)
{
    assert_true(count->value < truth && count->running_ns < count->enabled_ns);
    assert_in_range(kt_count_scaled(count), truth / 2, truth * 2);
}

static void an_estimated_event_is_scaled_by_the_census(void **state)
{
    struct run *run = prepare(state, "faults,cs", KT_BY_CGROUP);

    run->options.estimated = (const bool[]){true, true};
    count_in_turns(run, "600000");

    const struct kt_count_row *row = run->counts.rows.items;
    assert_scaled(&row->counts[0], 600000);
    assert_int_equal(row->counts[0].enabled_ns, row->cpu_ns);
    assert_int_equal(row->counts[1].running_ns, row->cpu_ns);
}

static void an_exact_event_takes_no_rest(void **state)
{
    struct run *run = prepare(state, "faults,faults", KT_BY_CGROUP);

    run->options.estimated = (const bool[]){true, false};
    count_in_turns(run, "600000");

    const struct kt_count *counts = run->counts.rows.items->counts;
    assert_scaled(&counts[0], 600000);
    assert_in_range(counts[1].value, 600000, 600020);
    assert_int_equal(counts[1].running_ns, counts[1].enabled_ns);
}

static void confine(struct kt_event *event, int cpu)
{
    struct kt_cpu_set *cpus = calloc(1, sizeof(*cpus));

    require(cpus, "out of memory");
    kt_cpu_set_add(cpus, cpu);
    event->instances.items[0].cpus = cpus;
}

/* A software event confined to one CPU stands in for an event of one core type. */
static void an_event_of_one_core_type_is_not_scaled_by_time_on_the_other(void **state)
{
    struct run *run = prepare(state, "faults,faults,task-clock", KT_BY_COMM);

    if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
        lacks_hardware("needs two CPUs");
    confine(&run->events.events.items[0], 1);
    count(run,
          STEPS("cpu", "0", "name", "work", "touch", "3000", "cpu", "1", "touch", "1000", "name",
                "end"),
          false);

    const struct kt_count *counts = counts_of(run, (struct kt_count_key){.comm = "work"});
    assert_in_range(kt_count_scaled(&counts[0]), 1000, 1010);
    assert_in_range(kt_count_scaled(&counts[1]), 4000, 4010);
    assert_true(counts[0].enabled_ns < counts[1].enabled_ns);
    assert_int_equal(counts[1].enabled_ns, counts[2].value);
}

/* One CPU's clock stands in for a box of the socket. */
static void an_uncore_event_has_its_own_row(void **state)
{
    struct run *run = prepare(state, "cpu-clock,faults", KT_BY_CGROUP);

    run->events.events.items[0].kind = KT_EVENT_UNCORE;
    confine(&run->events.events.items[0], 0);
    count(run, STEPS("sleep", "100"), false);
    assert_int_equal(run->counts.rows.count, 2);
    KT_VEC_EACH (row, &run->counts.rows) {
        const bool uncore = row->key.kind == KT_ROW_UNCORE;
        assert_int_equal(row->counts[0].state, uncore ? KT_COUNT_COUNTED : KT_COUNT_NOT_COUNTED);
        assert_int_equal(row->counts[1].state, uncore ? KT_COUNT_NOT_COUNTED : KT_COUNT_COUNTED);
        assert_true(!uncore || (!row->key.cgroup && row->counts[0].value >= 99 * KT_NS_PER_MS));
    }
}

static void a_group_survives_a_leader_that_the_machine_lacks(void **state)
{
    struct run *run = prepare(state, "{cs,task-clock,faults}", 0);

    run->events.events.items[0].instances.items[0].attr.config = 0xffff;
    count(run, STEPS("touch", "1000"), false);

    const struct kt_count *counts = counts_of(run, (struct kt_count_key){0});
    assert_int_equal(counts[0].state, KT_COUNT_NOT_SUPPORTED);
    assert_true(counts[1].value > 0);
    assert_in_range(counts[2].value, 1000, 1300);
}

/* This process's descriptor of the BPF map with that name. */
static int own_map(const char *name)
{
    for (int fd = 0; fd < 1024; fd++) {
        struct bpf_map_info info = {0};
        uint32_t size = sizeof(info);
        if (!bpf_obj_get_info_by_fd(fd, &info, &size) && !strcmp(info.name, name))
            return fd;
    }
    fail_msg("no map is named %s", name);
    return -1;
}

static void take_faults(size_t pages)
{
    const size_t page = (size_t)getpagesize();
    volatile char *memory =
        mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    require(memory != MAP_FAILED, "out of memory");
    madvise((void *)memory, pages * page, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < pages; i++)
        memory[i * page] = 1;
    munmap((void *)memory, pages * page);
}

/*
 * Counts this thread under three names. The read that ends the first fails, since its counter is
 * out of the map just then. To be able to put it back, the test brings a counter of its own.
 */
static void count_past_a_failed_read(struct run *run, enum count_mode mode)
{
    const struct perf_event_attr faults = {
        .type = PERF_TYPE_SOFTWARE, .size = sizeof(faults), .config = PERF_COUNT_SW_PAGE_FAULTS};
    const pid_t pid = getpid();
    const struct kt_target target = {KT_TARGET_PIDS, &pid, 1, NULL, 0};
    const int cpu = sched_getcpu(); /* with one event, also the index of its slot */
    KT_AUTO_CLOSE int event = (int)syscall(SYS_perf_event_open, &faults, -1, cpu, -1, 0);
    cpu_set_t allowed, one = {0};
    struct kt_scope *scope;
    struct kt_counter *counter;
    struct kt_error err;

    CPU_SET(cpu, &one);
    assert_ok(kt_scope_open(&target, NULL, &scope, &err));
    assert_ok(kt_counter_open(scope, &run->options, &counter, &err));
    require(!sched_getaffinity(0, sizeof(allowed), &allowed) &&
                !sched_setaffinity(0, sizeof(one), &one),
            "cannot stay on one CPU");
    const int counters = own_map("counters");
    assert_int_equal(bpf_map_update_elem(counters, &cpu, &event, BPF_ANY), 0);
    assert_int_equal(bpf_map_update_elem(own_map("baselines"), &cpu,
                                         &(struct count_baseline){.mode = mode}, BPF_ANY),
                     0);

    prctl(PR_SET_NAME, "unread");
    assert_int_equal(bpf_map_delete_elem(counters, &cpu), 0);
    take_faults(5000);
    prctl(PR_SET_NAME, "next");
    assert_int_equal(bpf_map_update_elem(counters, &cpu, &event, BPF_ANY), 0);
    prctl(PR_SET_NAME, "later");
    take_faults(1000);
    prctl(PR_SET_NAME, "test_counter");

    sched_setaffinity(0, sizeof(allowed), &allowed);
    assert_ok(kt_counter_drain(counter, &run->counts, &err));
    kt_counter_free(counter);
    kt_scope_free(scope);
}

static void check_failed_read(void **state, enum count_mode mode)
{
    struct run *run = prepare(state, "faults", KT_BY_COMM);

    count_past_a_failed_read(run, mode);
    const struct kt_count *unread = counts_of(run, (struct kt_count_key){.comm = "unread"}),
                          *next = counts_of(run, (struct kt_count_key){.comm = "next"}),
                          *later = counts_of(run, (struct kt_count_key){.comm = "later"});
    assert_true(run->counts.failed_reads > 0);
    assert_in_range(next->value, 0, 100);
    assert_true(unread->running_ns < unread->enabled_ns && next->running_ns < next->enabled_ns);
    assert_in_range(later->value, 1000, 1300); /* the sanitizer's own memory takes faults too */
    assert_int_equal(later->running_ns, later->enabled_ns);
}

static void a_failed_read_charges_no_other_row(void **state)
{
    check_failed_read(state, COUNT_UNTIMED);
}

static void a_failed_read_with_timing_charges_no_other_row(void **state)
{
    check_failed_read(state, COUNT_TIMED);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(restless_draining_leaves_no_gap),
        TEST(tiny_maps_keep_their_weight),
        TEST(an_estimated_event_is_scaled_by_the_census),
        TEST(an_exact_event_takes_no_rest),
        TEST(an_event_of_one_core_type_is_not_scaled_by_time_on_the_other),
        TEST(an_uncore_event_has_its_own_row),
        TEST(a_group_survives_a_leader_that_the_machine_lacks),
        TEST(a_failed_read_charges_no_other_row),
        TEST(a_failed_read_with_timing_charges_no_other_row),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
