/* Opening files whose paths, and whose folders, a profiled program controls. */
#ifndef KT_SYMBOL_FOREIGN_FILE_H
#define KT_SYMBOL_FOREIGN_FILE_H

#include <stdint.h>

/*
 * An O_PATH descriptor, or -1. Links stay inside `root_fd`; -1 means our own root. `resolve` adds
 * RESOLVE_ flags of openat2.
 */
int kt_foreign_locate(int root_fd, const char *path, uint64_t resolve);

/* Opens an O_PATH descriptor for reading, if it is a regular file: never a device or a FIFO. */
int kt_foreign_reopen(int located);

/* The other way round: an O_PATH descriptor for an open file, or -1. */
int kt_foreign_path_of(int fd);

/* Locates and reopens. */
int kt_foreign_open(int root_fd, const char *path, uint64_t resolve);

#endif
