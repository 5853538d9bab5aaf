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

/*
 * A name can keep the demangler busy for ever without any output. A program that calls this from a
 * periodic signal's handler gives up a name that it finds being demangled at two calls in a row.
 */
void kt_demangle_tick(void);

/* In such a program: whether kt_demangle_parameters comes to an end on this name. */
bool kt_demangle_ends(const char *name);

#endif
