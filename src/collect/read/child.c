/*
 * A reader is a program of its own, rather than a fork, so that it shares no memory with a large
 * program that uses the library. It is run from a memfd, so that there is nothing to install.
 */
#include "collect/read/child.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/embed.h"
#include "base/infile.h"
#include "base/text.h"

#define MEMFD_EXECUTABLE 0x10U /* MFD_EXEC, from Linux 6.3 on */

#ifndef KT_READER_PROGRAM
#define KT_READER_PROGRAM "build/reader/ktally-reader"
#endif

KT_EMBED(kt_reader_program, KT_READER_PROGRAM);

/* Capabilities that came from the file of our program would be lost in exec. */
static void pass_capabilities_on(void)
{
    static const int wanted[] = {CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, CAP_SYS_PTRACE,
                                 CAP_SYS_ADMIN, CAP_CHECKPOINT_RESTORE};
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{0}};

    if (syscall(SYS_capget, &header, sets))
        return;
    for (size_t i = 0; i < KT_COUNT_OF(sets); i++)
        sets[i].inheritable |= sets[i].permitted;
    syscall(SYS_capset, &header, sets);
    for (size_t i = 0; i < KT_COUNT_OF(wanted); i++)
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, wanted[i], 0, 0);
}

int kt_child_program(struct kt_error *err)
{
    const size_t size = (uintptr_t)kt_reader_program_end - (uintptr_t)kt_reader_program;
    const unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
    KT_AUTO_CLOSE int fd = memfd_create("ktally-reader", flags | MEMFD_EXECUTABLE);

    if (fd < 0 && errno == EINVAL)
        fd = memfd_create("ktally-reader", flags);
    if (fd < 0 && errno == EACCES)
        return kt_fail_code(err, EACCES,
                            "cannot start the processes that read programs' files: this machine "
                            "runs no program from memory; set vm.memfd_noexec to 1");
    if (fd < 0 || write(fd, kt_reader_program, size) != (ssize_t)size ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW))
        return kt_fail_errno(err, errno, "cannot prepare the processes that read programs' files");
    pass_capabilities_on();

    /* The child replaces the first three descriptors before it runs the program. */
    const int program = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 2);
    return program < 0 ? kt_fail_errno(err, errno, "cannot keep a descriptor") : program;
}

/* The agent's own variables hold its back ends' passwords. NULL when memory runs out. */
static char **environment_without_secrets(void)
{
    size_t count = 0, kept = 0;

    while (environ && environ[count])
        count++;

    char **copy = calloc(count + 1, sizeof(*copy));
    for (size_t i = 0; copy && i < count; i++)
        if (!kt_starts_with(environ[i], "KTALLY_"))
            copy[kept++] = environ[i];
    return copy;
}

/* The child gets the socket and nothing else of ours, not even the terminal's signals. */
static int spawn(int program, int socket, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    KT_AUTO_FREE char **environment = environment_without_secrets();
    sigset_t none;

    if (!environment)
        return ENOMEM;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    posix_spawn_file_actions_init(&actions);

    const int failure =
        posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO)
            ?: posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0)
            ?: posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO)
            ?: posix_spawn_file_actions_adddup2(&actions, program, 3)
            ?: posix_spawn_file_actions_addclosefrom_np(&actions, 4)
            ?: posix_spawn(pid, "/proc/self/fd/3", &actions, &attributes,
                           (char *[]){(char[]){"ktally-reader"}, NULL}, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

int kt_child_start(struct kt_child *child, int program, enum kt_request_kind kind,
                   const struct kt_reader_setup *setup, const int fds[KT_PACKET_DESCRIPTORS],
                   struct kt_error *err)
{
    KT_CLEANUP(kt_packet_close) int ends[] = {-1, -1};
    struct kt_request request = {.kind = kind};
    pid_t pid = 0;

    int failure = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ||
                          !kt_packet_send(ends[0], (struct kt_bytes){&request, sizeof(request)},
                                          (struct kt_bytes){(void *)setup, sizeof(*setup)}, fds)
                      ? errno
                      : spawn(program, ends[1], &pid);
    const int pidfd = failure ? -1 : pidfd_open(pid, 0);
    if (pidfd < 0 && !failure) {
        failure = errno;
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
    if (failure)
        return kt_fail_errno(err, failure, "cannot start a process to read programs' files");
    *child = (struct kt_child){pid, pidfd, kt_take_descriptor(&ends[0]), kind == KT_BE_PARSER};
    return 0;
}

void kt_child_limit(const struct kt_child *child, uint64_t bytes, uint64_t most)
{
    /* The only files that a parser writes are in memory. */
    prlimit(child->pid, RLIMIT_FSIZE, &(struct rlimit){bytes / 4, most / 4}, NULL);
    prlimit(child->pid, RLIMIT_DATA, &(struct rlimit){bytes, most}, NULL);
}

uint64_t kt_child_cpu_ns(const struct kt_child *child)
{
    struct timespec used = {0};
    clockid_t clock;

    if (child->pid && !clock_getcpuclockid(child->pid, &clock))
        clock_gettime(clock, &used);
    return (uint64_t)used.tv_sec * KT_NS_PER_SECOND + (uint64_t)used.tv_nsec;
}

uint64_t kt_child_bytes(const struct kt_child *child)
{
    char pages[128], *rest = pages;

    if (!child->pid || !kt_read_value(pages, sizeof(pages), "/proc/%d/statm", child->pid))
        return 0;
    strtoull(rest, &rest, 10);

    const uint64_t resident = strtoull(rest, &rest, 10), shared = strtoull(rest, &rest, 10);
    return (resident - KT_MIN(resident, shared)) * (uint64_t)getpagesize();
}

bool kt_child_is_runnable(const struct kt_child *child)
{
    char status[1024];

    return child->pid && kt_read_value(status, sizeof(status), "/proc/%d/stat", child->pid) &&
           strstr(status, ") R ");
}

void kt_child_kill(struct kt_child *child)
{
    pidfd_send_signal(child->pidfd, SIGKILL, NULL, 0);
    /* That waits for a lock, which an opener may hold while it hangs in a tenant's file system. */
    if (child->is_parser)
        syscall(SYS_process_mrelease, child->pidfd, 0);
    kt_close_descriptor(&child->socket);
}

bool kt_child_reap(struct kt_child *child, int wait_ms)
{
    siginfo_t ignored;

    if (poll(&(struct pollfd){.fd = child->pidfd, .events = POLLIN}, 1, wait_ms) <= 0)
        return false;
    waitid(P_PIDFD, (id_t)child->pidfd, &ignored, WEXITED | WNOHANG);
    close(child->pidfd);
    *child = (struct kt_child){0};
    return true;
}
