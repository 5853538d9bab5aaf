/* Numbers as users type them. Each function takes the whole string or fails with a usage error. */
#ifndef KT_BASE_NUMBER_H
#define KT_BASE_NUMBER_H

#include <stdint.h>

#include "base/error.h"

/* strtod that reads a decimal point whatever the program's locale. */
double kt_strtod(const char *text, char **end);

/* A decimal or 0x number from `min` to `max`. */
int kt_parse_u64(const char *text, uint64_t min, uint64_t max, uint64_t *value,
                 struct kt_error *err);

/* A positive time such as 500ms, 1.5s, 5m, 1h or 30d. A bare number counts `bare_ns` each. */
int kt_parse_duration(const char *text, uint64_t bare_ns, uint64_t *ns, struct kt_error *err);

/* A positive size such as 4096, 64K, 16M or 2GiB, in powers of 1024. */
int kt_parse_size(const char *text, uint64_t *bytes, struct kt_error *err);

#endif
