/*
 * Tells whether an ELF file holds a runtime, and where that keeps things. This half reads tenants'
 * files, so it needs no privilege and no BPF, and answers in plain bytes.
 */
#ifndef KT_COLLECT_RUNTIME_DETECT_H
#define KT_COLLECT_RUNTIME_DETECT_H

#include "runtime_format.h"
#include "symbol/elf_file.h"

/* Zeroed for a file with no runtime. */
struct kt_runtime_finding {
    struct kt_runtime runtime; /* zeroed unless its frames can be shown */
    struct kt_runtime_layout layout;
    char problem[200]; /* for a runtime whose frames cannot: what it is, and the cure */
};

void kt_runtime_detect(const struct kt_elf *elf, struct kt_runtime_finding *finding);

/* The rest is for each runtime's own detector. */

/* Fills the finding, all but layout.segments, or else its problem, or leaves it alone. */
typedef void kt_runtime_detector(const struct kt_elf *elf, struct kt_runtime_finding *finding);

kt_runtime_detector kt_python_detect;
kt_runtime_detector kt_php_detect;
kt_runtime_detector kt_perl_detect;
kt_runtime_detector kt_ruby_detect;
kt_runtime_detector kt_v8_detect;
kt_runtime_detector kt_hotspot_detect;

/* The address is a link-time one, or for a thread-local variable an offset. */
struct kt_wanted_symbol {
    const char *name;
    bool found;
    uint64_t address, size;
};

/* Looks the names up among the file's dynamic symbols, and those not found in its full table. */
void kt_runtime_find_symbols(const struct kt_elf *elf, struct kt_wanted_symbol *wanted,
                             size_t count);

/* Where a function's code is in the file; empty if it was not found. */
struct kt_range kt_runtime_code_range(const struct kt_elf *elf,
                                      const struct kt_wanted_symbol *function);

/* For bpf/runtime/tls.h, from a 64-bit file. Its model is KT_TLS_NONE if there is no way. */
struct kt_tls_place kt_runtime_find_tls(const struct kt_elf *elf);

/* Says why the frames cannot be shown, as in "it is Python 2.7, and ...". */
void kt_runtime_refuse(struct kt_runtime_finding *finding, const char *format, ...) KT_PRINTF(2, 3);

#endif
