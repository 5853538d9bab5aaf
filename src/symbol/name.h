/* Choosing among a linker's names for one thing. */
#ifndef KT_SYMBOL_NAME_H
#define KT_SYMBOL_NAME_H

#include <stdbool.h>

#include "base/demangle.h"

/* Of two names for one address, whether the first reads better: malloc, not __libc_malloc. */
bool kt_is_plainer_name(const char *name, const char *other);

#endif
