#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct kt_error *err, const char *text)
{
    const size_t used = strlen(err->message);
    const int room = (int)(sizeof(err->message) - used) - 3;

    if (room > 0)
        snprintf(err->message + used, sizeof(err->message) - used, ": %.*s", room, text);
}

void kt_error_set(struct kt_error *err, bool usage, int errnum, const char *format, ...)
{
    char reason[128];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
    err->usage = usage;
    err->code = errnum;
    if (errnum)
        append(err, strerror_r(errnum, reason, sizeof(reason)));
}

void kt_error_prefix(struct kt_error *err, const char *format, ...)
{
    const struct kt_error cause = *err;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->message, sizeof(err->message), format, arguments);
    va_end(arguments);
    append(err, cause.message);
}

void kt_notice(const struct kt_notices *notices, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    if (!notices || !notices->say)
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    notices->say(notices->context, message);
}
