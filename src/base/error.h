/* Errors and notices. The library never prints: it fills a kt_error or calls a kt_notices. */
#ifndef KT_BASE_ERROR_H
#define KT_BASE_ERROR_H

#include <errno.h>
#include <stdbool.h>

#define KT_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* One line that names the thing, the cause and the cure. The caller owns it. */
struct kt_error {
    bool usage; /* the request was wrong, rather than the machine or a file */
    int code;   /* the errno value of the cause, or 0. Callers test this, and never errno */
    char message[1024];
};

/* Sets the message, and the code to `errnum`. A nonzero `errnum` appends its description. */
void kt_error_set(struct kt_error *err, bool usage, int errnum, const char *format, ...)
    KT_PRINTF(4, 5);

/* Puts "CONTEXT: " in front of the message, and keeps the code. */
void kt_error_prefix(struct kt_error *err, const char *format, ...) KT_PRINTF(2, 3);

/* Functions return 0, or -1 with the error set: `return kt_fail(err, ...);`. */
#define kt_fail(err, ...) (kt_error_set(err, false, 0, __VA_ARGS__), -1)
#define kt_fail_errno(err, errnum, ...) (kt_error_set(err, false, errnum, __VA_ARGS__), -1)
#define kt_fail_usage(err, ...) (kt_error_set(err, true, 0, __VA_ARGS__), -1)
#define kt_fail_within(err, ...) (kt_error_prefix(err, __VA_ARGS__), -1)
#define kt_fail_memory(err) kt_fail_code(err, ENOMEM, "out of memory")

/* Like kt_fail_errno, for a message that explains the cause in its own words. */
#define kt_fail_code(err, errnum, ...)                                                             \
    (kt_error_set(err, false, 0, __VA_ARGS__), (err)->code = (errnum), -1)

/* Whether the cause was a lack of memory or descriptors, so that a later try may succeed. */
static inline bool kt_error_is_shortage(const struct kt_error *err)
{
    return err->code == ENOMEM || err->code == EMFILE || err->code == ENFILE;
}

/* Receives warnings that do not stop the work. A zeroed one discards them. */
struct kt_notices {
    void (*say)(void *context, const char *message);
    void *context;
};

void kt_notice(const struct kt_notices *notices, const char *format, ...) KT_PRINTF(2, 3);

#endif
