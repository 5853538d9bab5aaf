#include "symbol/name.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#include "base/text.h"

struct output {
    char *text;
    size_t length;
    jmp_buf full;
};

/* A short name can stand for an exponentially long one, and only a jump stops the demangler. */
static void append(const char *piece, size_t length, void *context)
{
    struct output *output = context;

    if (length >= KT_MAX_NAME - output->length)
        longjmp(output->full, 1);
    memcpy(output->text + output->length, piece, length);
    output->length += length;
    output->text[output->length] = '\0';
}

static bool run(int (*demangler)(const char *, int, demangle_callbackref, void *), const char *name,
                struct output *output)
{
    output->length = 0;
    if (setjmp(output->full))
        return false;
    return demangler(name, DMGL_NO_OPTS, append, output) && output->length;
}

bool kt_demangle(const char *name, char demangled[KT_MAX_NAME])
{
    struct output output = {.text = demangled};

    *demangled = '\0';
    /* Rust first, since its older scheme is also valid C++. */
    return (kt_starts_with(name, "_Z") || kt_starts_with(name, "_R")) &&
           (run(rust_demangle_callback, name, &output) ||
            run(cplus_demangle_v3_callback, name, &output));
}

bool kt_is_plainer_name(const char *name, const char *other)
{
    const size_t underscores = strspn(name, "_"), other_underscores = strspn(other, "_");
    const size_t length = strlen(name), other_length = strlen(other);

    if (underscores != other_underscores)
        return underscores < other_underscores;
    return length != other_length ? length < other_length : strcmp(name, other) < 0;
}
