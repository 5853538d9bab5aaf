/*
 * Names for kernel addresses: the kernel proper, its modules and BPF programs. The kernel is asked
 * about each address, which takes microseconds, where /proc/kallsyms takes a tenth of a second.
 */
#ifndef KT_COLLECT_SAMPLE_KERNEL_NAMES_H
#define KT_COLLECT_SAMPLE_KERNEL_NAMES_H

#include <stdint.h>

#include "base/error.h"
#include "sample_format.h"

/* Writes what the kernel's format %ps gives for an address. False if it cannot be asked. */
typedef bool kt_kernel_printer(const void *context, uint64_t address,
                               char text[KT_KERNEL_NAME_BYTES]);

/* Set the first three, and zero the rest. */
struct kt_kernel_names {
    kt_kernel_printer *print;
    const void *context;
    const struct kt_notices *notices;
    bool permission_checked, hidden;
    char text[KT_KERNEL_NAME_BYTES];
};

/*
 * The function at `address`, or NULL. `*module` is NULL for the kernel proper. The strings stay
 * valid until the next call.
 */
const char *kt_kernel_name(struct kt_kernel_names *names, uint64_t address, const char **module);

#endif
