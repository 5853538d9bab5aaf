#include "cli/doctor/subject.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/util.h"
#include "host/cpus.h"

/* No workload needs a tenth of this, but a watchpoint that is never stepped over would spin. */
#define MOST_CPU_SECONDS 20

struct order {
    uint64_t size;
    unsigned depth; /* 0 for a rehearsal */
};

struct answer {
    struct cli_work work;
    uint64_t switches;
};

static uint64_t own_switches(void)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
}

// NOLINTNEXTLINE(misc-no-recursion): it makes a stack of a known depth.
static void descend(cli_workload *workload, uint64_t size, unsigned depth, struct cli_work *work)
{
    /* Through a pointer that it cannot see into, the compiler can neither inline nor clone. */
    __typeof__(descend) *const volatile self = descend;

    if (depth)
        self(workload, size, depth - 1, work);
    else
        *work = workload(size);
    /* This keeps the call from becoming a jump. */
    __asm__ volatile("" ::: "memory");
}

static _Noreturn void obey(int socket, cli_workload *workload)
{
    __typeof__(descend) *const volatile enter = descend;
    struct order order = {0};

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CPU, &(struct rlimit){MOST_CPU_SECONDS, MOST_CPU_SECONDS});
    while (!order.depth && recv(socket, &order, sizeof(order), 0) == sizeof(order)) {
        const uint64_t before = own_switches();
        struct answer answer = {0};
        enter(workload, order.size, order.depth, &answer.work);
        answer.switches = own_switches() - before;
        send(socket, &answer, sizeof(answer), MSG_NOSIGNAL);
    }
    _exit(0);
}

int cli_subject_start(struct cli_subject *subject, cli_workload *workload, int cpu,
                      struct kt_error *err)
{
    struct kt_cpu_set only = {0};
    int ends[2];

    *subject = (struct cli_subject){.socket = -1};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return kt_fail_errno(err, errno, "cannot make a socket for the workload");
    subject->socket = ends[0];
    KT_AUTO_CLOSE int far_end = ends[1];

    /* Where SIGCHLD is ignored, a child leaves nothing to read its CPU time from. */
    signal(SIGCHLD, SIG_DFL);
    const pid_t pid = fork();
    if (pid < 0)
        return kt_fail_errno(err, errno, "cannot start the workload");
    if (!pid) {
        close(subject->socket);
        obey(far_end, workload);
    }
    subject->pid = pid;
    kt_cpu_set_add(&only, cpu);
    if (sched_setaffinity(pid, sizeof(only.words), (const cpu_set_t *)only.words))
        return kt_fail_errno(err, errno, "cannot move the workload to CPU %d", cpu);
    return 0;
}

void cli_subject_end(struct cli_subject *subject)
{
    kt_close_descriptor(&subject->socket);
    if (subject->pid) {
        kill(subject->pid, SIGKILL);
        waitpid(subject->pid, NULL, 0);
    }
}

/* Leaves the child a zombie, whose clock can still be read. */
static siginfo_t await_exit(const struct cli_subject *subject)
{
    siginfo_t end = {0};

    waitid(P_PID, (id_t)subject->pid, &end, WEXITED | WNOWAIT);
    return end;
}

static int ask(const struct cli_subject *subject, struct order order, struct answer *answer,
               struct kt_error *err)
{
    if (send(subject->socket, &order, sizeof(order), MSG_NOSIGNAL) < 0 && errno != EPIPE)
        return kt_fail_errno(err, errno, "cannot reach the workload");
    if (recv(subject->socket, answer, sizeof(*answer), 0) != sizeof(*answer)) {
        const int cause = await_exit(subject).si_status;
        if (cause == SIGKILL)
            return kt_fail(err, "the workload was killed, or did not end within %d CPU seconds",
                           MOST_CPU_SECONDS);
        return kt_fail(err, "the workload died: %s", strsignal(cause));
    }
    return answer->work.error ? kt_fail_errno(err, answer->work.error, "the workload failed") : 0;
}

int cli_subject_rehearse(const struct cli_subject *subject, uint64_t size, struct kt_error *err)
{
    return ask(subject, (struct order){size, 0}, &(struct answer){0}, err);
}

int cli_subject_run(const struct cli_subject *subject, uint64_t size, struct cli_truth *truth,
                    struct kt_error *err)
{
    struct answer answer;
    clockid_t clock;
    const int failure = clock_getcpuclockid(subject->pid, &clock);

    if (failure)
        return kt_fail_errno(err, failure, "cannot read the workload's CPU time");

    const uint64_t began = kt_clock_ns(CLOCK_MONOTONIC), used = kt_clock_ns(clock);
    if (ask(subject, (struct order){size, CLI_SUBJECT_DEPTH}, &answer, err))
        return -1;
    await_exit(subject);
    *truth = (struct cli_truth){.work = answer.work,
                                .cpu_ns = kt_clock_ns(clock) - used,
                                .switches = answer.switches,
                                .elapsed_ns = kt_clock_ns(CLOCK_MONOTONIC) - began};
    return 0;
}
