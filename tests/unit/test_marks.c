/* Marks against the real kernel, with a counter so small that time goes to the [lost] row. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "fleet/marks.h"
#include "fleet/totals.h"
#include "support.h"

#define WORK_NS (30 * KT_NS_PER_MS)
#define TOLERANCE_NS (KT_NS_PER_MS / 2)
#define MAX_WORKERS 4
#define TAG 1

static const char *const children[] = {"a", "b", "c"};

struct target {
    char folder[64];
    int fd;
    pid_t workers[MAX_WORKERS];
    size_t worker_count;
};

/* The parts of an agent that keep marks. */
struct run {
    struct kt_counter *counter;
    struct kt_counts counts;
    struct kt_marks marks;
    struct kt_gap gap;
};

static void make_target(struct target *target)
{
    if (geteuid()) {
        require(!getenv("CI"), "BPF tests need root");
        skip();
    }
    snprintf(target->folder, sizeof(target->folder), "/sys/fs/cgroup/%sktally-test-XXXXXX",
             access("/sys/fs/cgroup/unified", F_OK) ? "" : "unified/");
    require(mkdtemp(target->folder), "cannot make a cgroup");
    target->fd = open(target->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < KT_COUNT_OF(children); i++)
        require(!mkdirat(target->fd, children[i], 0755), "cannot make a cgroup");
}

static int set_up(void **state)
{
    *state = calloc(1, sizeof(struct target));
    return !*state;
}

static int tear_down(void **state)
{
    KT_AUTO_FREE struct target *target = *state;

    if (!*target->folder)
        return 0;
    for (size_t i = 0; i < target->worker_count; i++) {
        kill(target->workers[i], SIGKILL);
        waitpid(target->workers[i], NULL, 0);
    }
    for (size_t i = 0; i < KT_COUNT_OF(children); i++)
        unlinkat(target->fd, children[i], AT_REMOVEDIR);
    close(target->fd);
    return rmdir(target->folder);
}

/* The worker stops rather than exits, so that all of its time is known on return. */
static void work(struct target *target, const char *child)
{
    char path[PATH_MAX];
    int status;

    snprintf(path, sizeof(path), "%s/cgroup.procs", child);
    const pid_t pid = fork();
    require(pid >= 0, "cannot fork");
    if (!pid) {
        if (write(openat(target->fd, path, O_WRONLY), "0", 1) != 1)
            _exit(1);
        const uint64_t until_ns = kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) + WORK_NS;
        while (kt_clock_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns)
            continue;
        raise(SIGSTOP);
        _exit(0);
    }
    target->workers[target->worker_count++] = pid;
    require(waitpid(pid, &status, WUNTRACED) == pid && WIFSTOPPED(status), "the worker failed");
}

static void begin(struct run *run, const struct target *target)
{
    const char *const cgroup = target->folder;
    const struct kt_counter_options options = {.by = KT_BY_CGROUP, .max_rows = 1};
    struct kt_error err;

    *run = (struct run){.marks.folder = test_path(".")};
    kt_counts_init(&run->counts, KT_BY_CGROUP, 0);
    kt_counts_init(&run->gap.counts, KT_BY_CGROUP, 0);
    assert_ok(kt_scope_open(&(struct kt_target){KT_TARGET_CGROUPS, NULL, 0, &cgroup, 1}, NULL,
                            &run->marks.scope, &err));
    assert_ok(kt_counter_open(run->marks.scope, &options, &run->counter, &err));
    assert_ok(kt_marks_begin(&run->marks, TAG, run->counter, &run->counts, &run->gap, &err));
}

static void end(struct run *run)
{
    kt_counter_free(run->counter);
    kt_scope_free(run->marks.scope);
    kt_marks_free(&run->marks);
    kt_counts_free(&run->counts);
    kt_counts_free(&run->gap.counts);
}

static uint64_t sum_ns(const struct kt_counts *counts, enum kt_row_kind kind)
{
    uint64_t ns = 0;

    KT_VEC_EACH (row, &counts->rows)
        ns += row->key.kind == kind ? row->cpu_ns : 0;
    return ns;
}

struct billed {
    uint64_t named_ns, lost_ns;
};

static struct billed end_interval(struct run *run)
{
    struct kt_error err;

    assert_ok(kt_counter_drain(run->counter, &run->counts, &err));
    const struct billed billed = {sum_ns(&run->counts, KT_ROW_TASKS),
                                  sum_ns(&run->counts, KT_ROW_LOST)};
    assert_ok(kt_marks_advance(&run->marks, &run->counts, 0, &err));
    kt_counts_free(&run->counts);
    assert_ok(kt_marks_catch_up(&run->marks, run->counter, &run->counts, &err));
    assert_ok(kt_marks_write(&run->marks, TAG, &err));
    kt_marks_commit(&run->marks);
    return billed;
}

static void a_restart_does_not_bill_lost_time_again(void **state)
{
    struct target *target = *state;
    struct run run;
    uint64_t total_ns = 0;

    make_target(target);
    begin(&run, target);
    for (size_t i = 0; i < KT_COUNT_OF(children); i++)
        work(target, children[i]);
    const struct billed billed = end_interval(&run);
    end(&run);
    assert_true(billed.lost_ns >= WORK_NS);

    work(target, "b");
    begin(&run, target);
    const uint64_t gap_ns = sum_ns(&run.gap.counts, KT_ROW_TASKS);
    KT_VEC_EACH (row, &run.gap.counts.rows)
        assert_true(row->cpu_ns < TOLERANCE_NS || !strcmp(strrchr(row->key.cgroup, '/'), "/b"));
    end(&run);
    assert_true(kt_total_read(target->fd, &total_ns));
    assert_in_range(billed.named_ns + billed.lost_ns + gap_ns, total_ns - TOLERANCE_NS,
                    total_ns + TOLERANCE_NS);
}

/* Reading the totals takes further drains, which would show in the next interval's table. */
static void a_usual_interval_reads_no_totals(void **state)
{
    struct target *target = *state;
    struct run run;

    make_target(target);
    begin(&run, target);
    work(target, "a");
    const struct billed billed = end_interval(&run);
    const uint64_t drained_ns = run.counts.elapsed_ns;
    end(&run);
    assert_true(billed.named_ns >= WORK_NS - TOLERANCE_NS);
    assert_int_equal(billed.lost_ns, 0);
    assert_int_equal(drained_ns, 0);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_restart_does_not_bill_lost_time_again),
        TEST(a_usual_interval_reads_no_totals),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
