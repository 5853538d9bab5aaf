/* Finds where a function lies in its file, which is how the kernel is told where to put a probe. */
#ifndef KT_EVENT_UPROBE_H
#define KT_EVENT_UPROBE_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Sets each name's offset in the file, or 0 for a name that is no plain function of it. */
int kt_uprobe_find(const char *path, const char *const *names, size_t count, uint64_t *offsets,
                   struct kt_error *err);

#endif
