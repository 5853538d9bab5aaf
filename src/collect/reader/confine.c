/* Takes from a parser all that it does not need, in case a file should ever take control of it. */
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "collect/reader/serve.h"

#define ARCHITECTURE (KT_ARM64 ? AUDIT_ARCH_AARCH64 : AUDIT_ARCH_X86_64)
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW_VALUE(value)                                                                         \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), RETURN(SECCOMP_RET_ALLOW)
#define ALLOW(call) ALLOW_VALUE(SYS_##call)
#define REFUSE_UNLESS(value)                                                                       \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), RETURN(SECCOMP_RET_ERRNO | EPERM)

bool kt_serve_confine(void)
{
    static struct sock_filter filter[] = {
        LOAD(arch),
        REFUSE_UNLESS(ARCHITECTURE),
        LOAD(nr),
        ALLOW(pread64),
        ALLOW(read),
        ALLOW(write),
        ALLOW(lseek),
        ALLOW(fstat),
        ALLOW(newfstatat),
        ALLOW(close),
        ALLOW(memfd_create),
        ALLOW(recvmsg),
        ALLOW(sendmsg),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(mremap),
        ALLOW(munmap),
        ALLOW(madvise),
        ALLOW(futex),
        ALLOW(getrandom),
        ALLOW(sysinfo),
        ALLOW(clock_gettime),
        ALLOW(rt_sigprocmask),
        ALLOW(rt_sigreturn),
        ALLOW(restart_syscall),
        ALLOW(exit_group),
        /* Other commands of fcntl can send signals. */
        REFUSE_UNLESS(SYS_fcntl),
        LOAD(args[1]),
        ALLOW_VALUE(F_DUPFD_CLOEXEC),
        ALLOW_VALUE(F_GETFD),
        RETURN(SECCOMP_RET_ERRNO | EPERM),
    };
    const struct sock_fprog program = {KT_COUNT_OF(filter), filter};
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};

    return !setrlimit(RLIMIT_CORE, &(struct rlimit){0}) && !syscall(SYS_capset, &header, none) &&
           !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}
