/* The functions that runtimes' stages have announced, by kind and id. It is not thread-safe. */
#ifndef KT_COLLECT_RUNTIME_FUNCTIONS_H
#define KT_COLLECT_RUNTIME_FUNCTIONS_H

#include "base/cursor.h"
#include "base/map.h"
#include "collect/sample/budget.h"
#include "runtime_format.h"

/* A kt_function_record whose texts have been turned into UTF-8. A NUL follows each part. */
struct kt_runtime_function {
    uint64_t epoch;
    uint64_t tenant; /* that announced it first */
    uint32_t numbers[KT_FUNCTION_NUMBERS];
    uint32_t starts[KT_FUNCTION_PARTS + 1];
    char bytes[];
};

static inline const char *kt_function_text(const struct kt_runtime_function *function,
                                           unsigned part)
{
    return function->bytes + function->starts[part];
}

static inline struct kt_cursor kt_function_table(const struct kt_runtime_function *function,
                                                 unsigned part)
{
    return (struct kt_cursor){.bytes = (const uint8_t *)kt_function_text(function, part),
                              .size = function->starts[part + 1] - function->starts[part] - 1};
}

/* A zeroed one is empty. */
struct kt_runtime_functions {
    struct kt_map by_key;
    struct kt_shares bytes;
    uint64_t limit; /* of those bytes, or 0 for none */
};

void kt_runtime_functions_free(struct kt_runtime_functions *functions);

/* Takes a kt_function_record. If its tenant has no room, its frames will show as unknown. */
void kt_runtime_functions_add(struct kt_runtime_functions *functions, const void *record,
                              size_t size);

/* NULL if there is none. It lasts until it is swept. */
struct kt_runtime_function *kt_runtime_functions_find(const struct kt_runtime_functions *functions,
                                                      unsigned kind, uint64_t id);

/* Forgets those whose epoch is before this one. */
void kt_runtime_functions_sweep(struct kt_runtime_functions *functions, uint64_t epoch);

#endif
