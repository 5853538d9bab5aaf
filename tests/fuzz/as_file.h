/* For targets that read a descriptor. */
#ifndef KT_TESTS_FUZZ_AS_FILE_H
#define KT_TESTS_FUZZ_AS_FILE_H

#include <sys/mman.h>

#include "base/util.h"

static inline int as_file(const uint8_t *bytes, size_t size)
{
    const int fd = memfd_create("input", 0);

    if (fd < 0 || write(fd, bytes, size) != (ssize_t)size)
        abort();
    return fd;
}

#endif
