/*
 * Names for loaded BPF programs, asked of the kernel. Unlike kallsyms this gives their sizes, and
 * costs microseconds to bring up to date.
 */
#ifndef KT_SYMBOL_BPF_PROGRAMS_H
#define KT_SYMBOL_BPF_PROGRAMS_H

#include <stdint.h>

#include "base/vec.h"

struct kt_bpf_function {
    uint64_t address;
    uint32_t size;
    char *name; /* as in kallsyms: bpf_prog_TAG_NAME */
};

/* A zeroed one is empty. */
struct kt_bpf_programs {
    KT_VEC(struct kt_bpf_function) functions; /* in order of program id */
    uint32_t last_id;
};

/* False without CAP_SYS_ADMIN. An unloaded program keeps its name until its place is taken. */
bool kt_bpf_programs_update(struct kt_bpf_programs *programs);
void kt_bpf_programs_free(struct kt_bpf_programs *programs);

/* NULL if there is none. Valid until the next update. */
const char *kt_bpf_programs_name(const struct kt_bpf_programs *programs, uint64_t address);

#endif
