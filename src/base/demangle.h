/* Turns a linker's name for a function or variable into the one that people know it by. */
#ifndef KT_BASE_DEMANGLE_H
#define KT_BASE_DEMANGLE_H

#include <stdbool.h>

/* Longer names are cut, and one that would demangle to more stays mangled. */
#define KT_MAX_NAME 8192

/* C++ without parameters and Rust without hashes, as perf shows them. False for other names. */
bool kt_demangle(const char *name, char demangled[KT_MAX_NAME]);

/*
 * What tells C++ overloads apart: the parameters and qualifiers, such as "(int) const". It points
 * into `buffer`, and is NULL for a name that is not that of a C++ function.
 */
const char *kt_demangle_parameters(const char *name, char buffer[KT_MAX_NAME]);

#endif
