/*
 * Opens the very file that a process has mapped. A path is only a lead: a file is accepted when
 * BPF gives it the identity of the mapped one.
 */
#ifndef KT_COLLECT_READER_LOCATE_H
#define KT_COLLECT_READER_LOCATE_H

#include "collect/read/protocol.h"

/* The sampler's BPF program `identify`. Openers share its scratch space, and so take turns. */
struct kt_identifier {
    int program, lock;
    uint32_t slot;
};

/* That of an open file, or 0. */
uint64_t kt_locate_identity(const struct kt_identifier *identifier, int fd);

/*
 * Returns a descriptor, or -1 if the file is out of reach. A record without an identity stands for
 * whatever file its process has at that address, or else at that path.
 */
int kt_locate_file(const struct kt_identifier *identifier, const struct kt_file_record *record,
                   size_t size);

/* The process's root folder, or -1 if that is ours or out of reach. */
int kt_locate_root(const struct kt_file_record *record);

/* A copy of the vDSO, which is the same in every 64-bit process; or -1. */
int kt_locate_vdso(void);

#endif
