/* Names for kernel addresses: the kernel proper, its modules and BPF programs. */
#ifndef KT_SYMBOL_KERNEL_H
#define KT_SYMBOL_KERNEL_H

#include <stdint.h>

#include "base/error.h"

struct kt_kernel_symbols;

/* Reads nothing until the first lookup. `path` is "/proc/kallsyms", or a test's copy. */
struct kt_kernel_symbols *kt_kernel_symbols_new(const char *path, const struct kt_notices *notices);
void kt_kernel_symbols_free(struct kt_kernel_symbols *symbols);

/*
 * The function at `address`, or NULL. `*module` is NULL for the kernel proper. The strings stay
 * valid until the next lookup.
 */
const char *kt_kernel_symbols_name(struct kt_kernel_symbols *symbols, uint64_t address,
                                   const char **module);

#endif
