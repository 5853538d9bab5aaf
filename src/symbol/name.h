/* Choosing among a linker's names for one thing. */
#ifndef KT_SYMBOL_NAME_H
#define KT_SYMBOL_NAME_H

#include <stdbool.h>

#include "base/demangle.h"

/*
 * A name can keep the demangler busy for ever without any output. A program that calls this from a
 * periodic signal's handler gives up a name that it finds being demangled at two calls in a row.
 */
void kt_demangle_tick(void);

/* Of two names for one address, whether the first reads better: malloc, not __libc_malloc. */
bool kt_is_plainer_name(const char *name, const char *other);

#endif
