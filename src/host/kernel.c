#include "host/kernel.h"

#include <bpf/bpf.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/infile.h"
#include "base/text.h"
#include "base/util.h"

static struct kt_kernel_version parse_version(const char *text)
{
    unsigned parts[3] = {0};

    for (size_t i = 0; i < KT_COUNT_OF(parts); i++) {
        char *end;
        parts[i] = (unsigned)strtoul(text, &end, 10);
        if (*end != '.')
            break;
        text = end + 1;
    }
    return (struct kt_kernel_version){parts[0], parts[1], parts[2]};
}

struct kt_kernel_version kt_kernel_version_of(const struct utsname *names)
{
    const struct kt_kernel_version release = parse_version(names->release);
    const char *debian = strstr(names->version, "Debian ");

    if (!debian)
        return release;
    const struct kt_kernel_version stable = parse_version(debian + strlen("Debian "));
    return stable.major == release.major && stable.minor == release.minor ? stable : release;
}

struct kt_kernel_version kt_kernel_version(void)
{
    struct utsname names = {0};

    uname(&names);
    return kt_kernel_version_of(&names);
}

bool kt_kernel_version_reads_safely(struct kt_kernel_version version)
{
    /* Hardened user copies took a lock that the interrupted code could hold. */
    if (version.major != 6)
        return version.major > 6;
    return version.minor > 3 || (version.minor == 3 && version.patch >= 10) ||
           (version.minor == 1 && version.patch >= 36);
}

bool kt_kernel_user_reads_are_safe(void)
{
    return kt_kernel_version_reads_safely(kt_kernel_version());
}

bool kt_kernel_grants(int capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return !syscall(SYS_capget, &header, sets) &&
           (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

bool kt_kernel_wants_admin(void)
{
    char paranoid[16] = "";

    kt_read_value(paranoid, sizeof(paranoid), "/proc/sys/kernel/perf_event_paranoid");
    return strtol(paranoid, NULL, 10) > 2;
}

int kt_kernel_shed_admin(struct kt_error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    struct __user_cap_data_struct *set = &sets[CAP_TO_INDEX(CAP_SYS_ADMIN)];
    const uint32_t others = ~(uint32_t)CAP_TO_MASK(CAP_SYS_ADMIN);

    if (kt_kernel_wants_admin())
        return 0;
    /* Without no_new_privs, root would get the capability back by running any program. */
    if (syscall(SYS_capget, &header, sets) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        return kt_fail_errno(err, errno, "cannot give up CAP_SYS_ADMIN");
    set->effective &= others;
    set->permitted &= others;
    set->inheritable &= others;
    if (syscall(SYS_capset, &header, sets))
        return kt_fail_errno(err, errno, "cannot give up CAP_SYS_ADMIN");
    return 0;
}

bool kt_kernel_shows_addresses(void)
{
    KT_AUTO_FCLOSE FILE *symbols = fopen("/proc/kallsyms", "re");
    char line[1024];

    /* Per-CPU variables come first, and the first of them really is at 0. */
    while (symbols && fgets(line, sizeof(line), symbols)) {
        if (strstr(line, " T "))
            return strtoull(line, NULL, 16) != 0;
    }
    return false;
}

/* libbpf 1.1 has such a probe, but takes the words that newer kernels refuse with for a yes. */
int kt_kernel_has_helper(enum bpf_prog_type type, enum bpf_func_id helper)
{
    const struct bpf_insn call[] = {{.code = BPF_JMP | BPF_CALL, .imm = (int)helper},
                                    {.code = BPF_JMP | BPF_EXIT}};
    char log[4096] = "";
    struct bpf_prog_load_opts options = {
        .sz = sizeof(options), .log_buf = log, .log_size = sizeof(log)};
    KT_AUTO_CLOSE int fd = bpf_prog_load(type, NULL, "GPL", call, KT_COUNT_OF(call), &options);

    if (fd < 0 && !*log)
        return -1;
    /* A helper that is allowed may still be refused here, for its missing arguments. */
    return !strstr(log, "invalid func") && !strstr(log, "unknown func") &&
           !strstr(log, "cannot use helper");
}
