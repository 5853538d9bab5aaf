/* Calls libiberty's demanglers, with a limit on the length of what they write. */
#include "base/demangle.h"

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* where Fedora keeps it */
#endif
#include <setjmp.h>
#include <string.h>

#include "base/text.h"

#define WITH_PARAMETERS (DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP)

struct output {
    char *text;
    size_t length;
    jmp_buf full;
    volatile int ticks;
};

/* A signal's handler has no other way to find the demangler that it has interrupted. */
static _Thread_local struct output *volatile at_work;

void kt_demangle_tick(void)
{
    struct output *output = at_work;

    if (output && ++output->ticks > 1)
        longjmp(output->full, 1);
}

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
                int options, struct output *output)
{
    output->length = 0;
    if (setjmp(output->full)) {
        at_work = NULL;
        return false;
    }
    at_work = output;

    const bool done = demangler(name, options, append, output);
    at_work = NULL;
    return done && output->length;
}

bool kt_demangle_ends(const char *name)
{
    char buffer[KT_MAX_NAME];
    struct output output = {.text = buffer};

    run(cplus_demangle_v3_callback, name, WITH_PARAMETERS, &output);
    return output.ticks < 2;
}

bool kt_demangle(const char *name, char demangled[KT_MAX_NAME])
{
    struct output output = {.text = demangled};

    *demangled = '\0';
    /* Rust first, since its older scheme is also valid C++. */
    return (kt_starts_with(name, "_Z") || kt_starts_with(name, "_R")) &&
           (run(rust_demangle_callback, name, DMGL_NO_OPTS, &output) ||
            run(cplus_demangle_v3_callback, name, DMGL_NO_OPTS, &output));
}

const char *kt_demangle_parameters(const char *name, char buffer[KT_MAX_NAME])
{
    struct output output = {.text = buffer};

    if (!kt_starts_with(name, "_Z") || run(rust_demangle_callback, name, DMGL_NO_OPTS, &output) ||
        !run(cplus_demangle_v3_callback, name, WITH_PARAMETERS, &output))
        return NULL;

    /* The compiler's copies of a function end in " [clone .cold]" and the like. */
    char *clone = strstr(buffer, " [clone ");
    if (clone)
        *clone = '\0';
    /* Names and types hold brackets of their own, so match the last one. */
    size_t depth = 0;
    for (const char *at = buffer + strlen(buffer); at-- > buffer;) {
        depth += *at == ')';
        if (*at == '(' && depth && !--depth)
            return at;
    }
    return NULL;
}
