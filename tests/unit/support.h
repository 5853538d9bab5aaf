/* What every cmocka program includes. */
#ifndef KT_TESTS_SUPPORT_H
#define KT_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/util.h"

/* cmocka's failures do not return, which the analyser cannot see. */
#define require(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg(__VA_ARGS__);                                                                 \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* Skips the test. With CI set, cmocka's own skip() fails it instead. */
void lacks_hardware(const char *reason);

/* Both expect a `struct kt_error err` in scope. */
#define assert_ok(call) require((call) == 0, "%s", err.message)
#define assert_fails_with(call, part)                                                              \
    do {                                                                                           \
        require((call) != 0, "%s succeeded", #call);                                               \
        require(strstr(err.message, part), "'%s' lacks '%s'", err.message, part);                  \
    } while (0)

/* A seeded generator, for property tests. */
uint64_t test_random(uint64_t *seed);

/* A path in a folder that is removed at exit. Valid for the next 16 calls. */
const char *test_path(const char *name);

/* Writes a file there, making its folders, and returns its path. */
const char *test_write(const char *name, const void *bytes, size_t size);
const char *test_write_text(const char *name, const char *text);

#endif
