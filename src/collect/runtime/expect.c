/* Looks for runtimes' program names in a command. */
#include "collect/runtime/expect.h"

#include <ctype.h>

#include "base/infile.h"
#include "base/text.h"
#include "collect/runtime/operations.h"

/* As in "/usr/bin/python3.12" or "cd app; node x", but not in "nodes" or "perl.c". */
static bool names_program(const char *text, const char *program)
{
    for (const char *at = text; (at = strstr(at, program)); at++) {
        const char *after = at + strlen(program);
        if ((at == text || !isalnum((unsigned char)at[-1])) &&
            !isalpha((unsigned char)after[*after == '.']))
            return true;
    }
    return false;
}

static unsigned named_in(const char *text)
{
    unsigned kinds = 0;

    for (unsigned kind = KT_RUNTIME_NONE + 1; kind < KT_RUNTIME_COUNT; kind++)
        kinds |= (unsigned)names_program(text, kt_runtime_operations(kind)->program) << kind;
    return kinds;
}

static unsigned named_by_script(const char *program)
{
    const char *folder = strchr(program, '/') ? NULL : getenv("PATH");
    char start[256] = "";

    if (!folder)
        kt_read_value(start, sizeof(start), "%s", program);
    while (folder) {
        const int length = (int)strcspn(folder, ":");
        if (kt_read_value(start, sizeof(start), "%.*s/%s", length, folder, program))
            break;
        folder = folder[length] ? folder + length + 1 : NULL;
    }
    start[strcspn(start, "\n")] = '\0';
    return kt_starts_with(start, "#!") ? named_in(start) : 0;
}

unsigned kt_runtimes_expected(char *const *command)
{
    unsigned kinds = command && *command ? named_by_script(*command) : 0;

    for (; command && *command; command++)
        kinds |= named_in(*command);
    return kinds;
}
