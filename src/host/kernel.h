/* Facts about the running kernel, and about what it lets this process do. */
#ifndef KT_HOST_KERNEL_H
#define KT_HOST_KERNEL_H

#include <linux/bpf.h>
#include <stdbool.h>
#include <sys/utsname.h>

#include "base/error.h"

struct kt_kernel_version {
    unsigned major, minor, patch;
};

/* The upstream stable version, which Debian keeps in `version` rather than in `release`. */
struct kt_kernel_version kt_kernel_version_of(const struct utsname *names);
struct kt_kernel_version kt_kernel_version(void);

/*
 * False where bpf_probe_read_user in a perf interrupt can freeze the machine. It is the one fact
 * taken from the version, because a probe would be the freeze.
 */
bool kt_kernel_user_reads_are_safe(void);
bool kt_kernel_version_reads_safely(struct kt_kernel_version version);

/* Whether this process holds a capability, such as CAP_BPF. */
bool kt_kernel_grants(int capability);

/*
 * Whether kernel.perf_event_paranoid is above 2. Debian's and Ubuntu's kernels then ignore
 * CAP_PERFMON, and open perf events only for a process with CAP_SYS_ADMIN.
 */
bool kt_kernel_wants_admin(void);

/*
 * Gives up CAP_SYS_ADMIN for good, unless the kernel wants it. Each thread has capabilities of its
 * own, so call this before starting any.
 */
int kt_kernel_shed_admin(struct kt_error *err);

/* Whether /proc/kallsyms shows this process real addresses. */
bool kt_kernel_shows_addresses(void);

/* Asks the verifier: 1 if such programs may call the helper, 0 if not, -1 if it cannot be asked. */
int kt_kernel_has_helper(enum bpf_prog_type type, enum bpf_func_id helper);

#endif
