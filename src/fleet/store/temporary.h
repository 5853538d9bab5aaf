/* The folder of a store that only queues for back ends, and goes with its agent. */
#ifndef KT_FLEET_STORE_TEMPORARY_H
#define KT_FLEET_STORE_TEMPORARY_H

#include <stdbool.h>
#include <stddef.h>

/* Makes one under $TMPDIR, and removes those that killed agents left. Sets errno on failure. */
bool kt_temporary_store_make(char *folder, size_t size);
void kt_temporary_store_remove(const char *folder);

#endif
