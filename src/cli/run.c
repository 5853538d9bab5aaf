#include "cli/run.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/util.h"
#include "cli/cli.h"
#include "collect/loader.h"

#define NEVER UINT64_MAX
#define EXIT_NOT_RUN 127

/* The slots of cli_run.watched; a -p process has one each from WATCH_PIDS on. */
enum {
    WATCH_SIGNALS,
    WATCH_COMMAND,
    WATCH_INPUT,
    WATCH_PIDS
};

/* What ktally changes for itself, and the command must get back. */
struct inheritance {
    sigset_t mask;
    struct rlimit descriptors;
    sighandler_t on_child;
};

struct cli_run {
    struct kt_scope *scope;
    const char *command_name;
    pid_t child;
    int gate; /* a byte lets the child go, and it answers only if exec fails */
    uint64_t duration_ns, started_ns, next_tick_ns;
    bool over, signalled;
    bool terminated;
    size_t pids_alive;
    size_t watch_count;
    struct pollfd watched[];
};

/* A later run of the same process finds the first one's changes, so only that one notes them. */
static const struct inheritance *inheritance(void)
{
    static struct inheritance original;
    static bool known;
    struct sigaction on_child;

    if (!known) {
        sigprocmask(SIG_BLOCK, NULL, &original.mask);
        getrlimit(RLIMIT_NOFILE, &original.descriptors);
        sigaction(SIGCHLD, NULL, &on_child);
        original.on_child = on_child.sa_handler;
    }
    known = true;
    return &original;
}

static int take_over(struct cli_run *run, struct kt_error *err)
{
    struct sigaction on_hangup;
    sigset_t ending;

    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    /* Under nohup a hang-up is ignored, but it would be queued once it was blocked. */
    if (!sigaction(SIGHUP, NULL, &on_hangup) && on_hangup.sa_handler != SIG_IGN)
        sigaddset(&ending, SIGHUP);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    /* While SIGCHLD is ignored, the kernel throws exit statuses away. */
    signal(SIGCHLD, SIG_DFL);
    kt_raise_descriptor_limit();

    run->watched[WATCH_SIGNALS].fd = signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK);
    if (run->watched[WATCH_SIGNALS].fd < 0)
        return kt_fail_errno(err, errno, "cannot watch for signals");
    return 0;
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) > 0;
}

static int watch_process(struct pollfd *slot, pid_t pid, struct kt_error *err)
{
    slot->fd = pidfd_open(pid, 0);
    if (slot->fd >= 0 ? is_readable(slot->fd) : errno == ESRCH)
        return kt_fail(err, "no process %d is running; check the id with ps", pid);
    if (slot->fd < 0 && (errno == EINVAL || errno == ENOENT))
        return kt_fail(err, "%d is a thread; give its process, the Tgid in /proc/%d/status", pid,
                       pid);
    return slot->fd < 0 ? kt_fail_errno(err, errno, "cannot watch process %d", pid) : 0;
}

static _Noreturn void become_command(char **command, int gate, const struct inheritance *original)
{
    char go;

    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
        setrlimit(RLIMIT_NOFILE, &original->descriptors);
        signal(SIGCHLD, original->on_child);
        sigprocmask(SIG_SETMASK, &original->mask, NULL);
        execvp(command[0], command);
        const int cause = errno;
        send(gate, &cause, sizeof(cause), MSG_NOSIGNAL);
    }
    _exit(EXIT_NOT_RUN);
}

static int hold_command(struct cli_run *run, char **command, const struct inheritance *original,
                        struct kt_error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return kt_fail_errno(err, errno, "cannot start '%s'", command[0]);
    KT_AUTO_CLOSE int child_end = ends[1];
    run->gate = ends[0];
    run->command_name = command[0];
    run->child = fork();
    if (run->child < 0)
        return kt_fail_errno(err, errno, "cannot start '%s'", command[0]);
    if (!run->child) {
        close(run->gate);
        become_command(command, child_end, original);
    }
    return watch_process(&run->watched[WATCH_COMMAND], run->child, err);
}

static int open_scope(struct cli_run *run, const struct cli_target *target, struct kt_error *err)
{
    struct kt_target chosen = {.kind = KT_TARGET_COMMAND, .pids = &run->child, .pid_count = 1};

    if (target->machine)
        chosen = (struct kt_target){.kind = KT_TARGET_MACHINE};
    else if (target->pids.count)
        chosen = (struct kt_target){KT_TARGET_PIDS, .pids = target->pids.items,
                                    .pid_count = target->pids.count};
    else if (target->cgroups.count)
        chosen = (struct kt_target){KT_TARGET_CGROUPS, .cgroups = target->cgroups.items,
                                    .cgroup_count = target->cgroups.count};
    return kt_scope_open(&chosen, &cli_notices, &run->scope, err);
}

static int prepare(struct cli_run *run, const struct cli_target *target, struct kt_error *err)
{
    const struct inheritance *original = inheritance();

    if (take_over(run, err))
        return -1;
    for (size_t i = 0; i < target->pids.count; i++) {
        if (watch_process(&run->watched[WATCH_PIDS + i], target->pids.items[i], err))
            return -1;
    }
    if (target->command && hold_command(run, target->command, original, err))
        return -1;
    cli_target_say_left_out(target);
    return open_scope(run, target, err);
}

int cli_run_open(const struct cli_target *target, struct cli_run **run, struct kt_error *err)
{
    const size_t watch_count = WATCH_PIDS + target->pids.count;

    if (!cli_target_given(target))
        return kt_fail_usage(err, "no target; give -- COMMAND, -p PID, -G CGROUP, or -a for the "
                                  "whole machine");
    if (target->machine + !!target->pids.count + !!target->cgroups.count > 1)
        return kt_fail_usage(err, "-a, -p and -G each name a target; give only one of them");

    struct cli_run *made = malloc(sizeof(*made) + watch_count * sizeof(*made->watched));
    if (!made)
        return kt_fail_memory(err);
    *made = (struct cli_run){
        .gate = -1,
        .duration_ns = target->duration_ns ? target->duration_ns : NEVER,
        .pids_alive = target->pids.count,
        .watch_count = watch_count,
    };
    for (size_t i = 0; i < watch_count; i++)
        made->watched[i] = (struct pollfd){.fd = -1, .events = POLLIN};
    if (prepare(made, target, err)) {
        cli_run_close(made);
        return -1;
    }
    *run = made;
    return 0;
}

const char *cli_target_usual_output(const struct cli_target *target, bool for_people)
{
    return target->command && for_people ? "/dev/stderr" : "-";
}

struct kt_scope *cli_run_scope(const struct cli_run *run)
{
    return run->scope;
}

pid_t cli_run_child(const struct cli_run *run)
{
    return run->child;
}

int cli_run_start(struct cli_run *run, struct kt_error *err)
{
    KT_AUTO_CLOSE int gate = kt_take_descriptor(&run->gate);
    int cause = 0;

    run->started_ns = kt_clock_ns(CLOCK_MONOTONIC);
    if (gate < 0)
        return 0;
    if (send(gate, "", 1, MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(recv(gate, &cause, sizeof(cause), 0)) < 0)
        cause = errno;
    return cause ? kt_fail_errno(err, cause, "cannot run '%s'", run->command_name) : 0;
}

uint64_t cli_run_elapsed_ns(const struct cli_run *run)
{
    return kt_clock_ns(CLOCK_MONOTONIC) - run->started_ns;
}

static bool take_signals(struct cli_run *run)
{
    struct signalfd_siginfo pending[3] = {{0}};
    const bool any = read(run->watched[WATCH_SIGNALS].fd, pending, sizeof(pending)) > 0;

    for (size_t i = 0; i < KT_COUNT_OF(pending); i++)
        run->terminated |= pending[i].ssi_signo == SIGTERM;
    return any;
}

bool cli_run_was_terminated(const struct cli_run *run)
{
    return run->terminated;
}

static bool has_ended(struct cli_run *run)
{
    for (size_t i = WATCH_PIDS; i < run->watch_count; i++) {
        if (run->watched[i].revents) {
            kt_close_descriptor(&run->watched[i].fd);
            if (!--run->pids_alive)
                return true;
        }
    }
    run->signalled = run->watched[WATCH_SIGNALS].revents && take_signals(run);
    return run->signalled || run->watched[WATCH_COMMAND].revents;
}

bool cli_run_is_signalled(const struct cli_run *run)
{
    return run->signalled || is_readable(run->watched[WATCH_SIGNALS].fd);
}

enum cli_wake cli_run_poll(struct cli_run *run, uint64_t tick_ns, int fd)
{
    uint64_t now = cli_run_elapsed_ns(run);

    if (!run->next_tick_ns)
        run->next_tick_ns = tick_ns ? (now / tick_ns + 1) * tick_ns : NEVER;
    run->watched[WATCH_INPUT].fd = fd;
    while (!run->over) {
        const uint64_t until = KT_MIN(run->next_tick_ns, run->duration_ns);
        const uint64_t left = until > now ? until - now : 0;
        const struct timespec timeout = {(time_t)(left / KT_NS_PER_SECOND),
                                         (long)(left % KT_NS_PER_SECOND)};
        const int ready = ppoll(run->watched, run->watch_count, &timeout, NULL);

        now = cli_run_elapsed_ns(run);
        run->over = now >= run->duration_ns || (ready > 0 && has_ended(run));
        if (!run->over && now >= run->next_tick_ns) {
            run->next_tick_ns = 0;
            return CLI_WAKE_TICK;
        }
        if (!run->over && fd >= 0 && (ready < 0 || run->watched[WATCH_INPUT].revents))
            return CLI_WAKE_INPUT;
    }
    return CLI_WAKE_OVER;
}

bool cli_run_wait(struct cli_run *run, uint64_t tick_ns)
{
    return cli_run_poll(run, tick_ns, -1) == CLI_WAKE_TICK;
}

/* Asks the command to end. False if a signal came before it did. */
static bool end_command(struct cli_run *run)
{
    const int patience_ms = 2000;
    struct pollfd *both = run->watched;

    kill(run->child, SIGTERM);
    if (!TEMP_FAILURE_RETRY(poll(both, WATCH_COMMAND + 1, patience_ms))) {
        cli_say("waiting for '%s' (process %d) to end; interrupt ktally to leave it running",
                run->command_name, run->child);
        TEMP_FAILURE_RETRY(poll(both, WATCH_COMMAND + 1, -1));
    }
    return both[WATCH_COMMAND].revents;
}

static int reap_command(struct cli_run *run)
{
    const bool held = run->gate >= 0;
    const bool running = !held && !is_readable(run->watched[WATCH_COMMAND].fd);
    int status = 0;

    kt_close_descriptor(&run->gate);
    if (running && !end_command(run))
        return 0;
    TEMP_FAILURE_RETRY(waitpid(run->child, &status, 0));
    if (!WIFSIGNALED(status))
        return held ? 0 : WEXITSTATUS(status);
    return running && WTERMSIG(status) == SIGTERM ? 0 : 128 + WTERMSIG(status);
}

int cli_run_close(struct cli_run *run)
{
    if (!run)
        return 0;
    if (run->scope)
        kt_scope_free(run->scope);

    const int status = run->child > 0 ? reap_command(run) : 0;
    kt_close_descriptor(&run->gate);
    for (size_t i = 0; i < run->watch_count; i++) {
        if (i != WATCH_INPUT)
            kt_close_descriptor(&run->watched[i].fd);
    }
    free(run);
    return status;
}
