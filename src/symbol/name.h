/* Turning a linker's name for something into the one that people know it by. */
#ifndef KT_SYMBOL_NAME_H
#define KT_SYMBOL_NAME_H

#include <stdbool.h>

/* Longer names are cut, and one that would demangle to more stays mangled. */
#define KT_MAX_NAME 8192

/* C++ without parameters and Rust without hashes, as perf shows them. False for other names. */
bool kt_demangle(const char *name, char demangled[KT_MAX_NAME]);

/* Of two names for one address, whether the first reads better: malloc, not __libc_malloc. */
bool kt_is_plainer_name(const char *name, const char *other);

#endif
