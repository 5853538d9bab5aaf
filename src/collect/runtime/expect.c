/* Looks for runtimes' program names in a command or among mapped files. */
#include "collect/runtime/expect.h"

#include <ctype.h>
#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>

#include "base/infile.h"
#include "base/intern.h"
#include "base/text.h"
#include "collect/runtime/operations.h"
#include "host/programs.h"

struct guess {
    struct kt_expecter expecter;
    unsigned named, found; /* sets of runtimes */
};

/* As in "/usr/bin/python3.12" or "/opt/node/run", but not in "nodes" or "perl.c". */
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

/* Finds a program as the shell would, and follows its links. */
static bool find_program(const char *word, char path[PATH_MAX])
{
    char found[PATH_MAX];

    return kt_find_program(word, found) && !access(found, X_OK) && realpath(found, path);
}

static bool try_path(const struct guess *guess, const char *path)
{
    return guess->expecter.try_file(guess->expecter.context,
                                    &(struct kt_expected_file){.path = path, .pid = getpid()});
}

/* Many builds keep the runtime in a library, under the same prefix as the program. */
static bool try_libraries(const struct guess *guess, const char *prefix, const char *library)
{
    char pattern[2 * PATH_MAX], path[PATH_MAX];
    KT_CLEANUP(globfree) glob_t matches = {0};

    snprintf(pattern, sizeof(pattern), "%s/lib{,64,/*-linux-*}/%s", prefix, library);
    if (glob(pattern, GLOB_BRACE, NULL, &matches))
        return false;
    for (size_t i = 0; i < matches.gl_pathc; i++)
        if (realpath(matches.gl_pathv[i], path) && try_path(guess, path))
            return true;
    return false;
}

static void take_word(struct guess *guess, const char *word)
{
    const char *slash = strrchr(word, '/');
    char path[PATH_MAX];

    for (unsigned kind = KT_RUNTIME_NONE + 1; kind < KT_RUNTIME_COUNT; kind++) {
        const char *program = kt_runtime_operations(kind)->program;
        guess->named |= (unsigned)names_program(word, program) << kind;
        if (!(guess->found & 1U << kind) && names_program(slash ? slash + 1 : word, program) &&
            find_program(word, path) &&
            (try_path(guess, path) ||
             try_libraries(guess, dirname(dirname(path)), kt_runtime_operations(kind)->library)))
            guess->found |= 1U << kind;
    }
}

/* An argument may be a script for the shell, as in `sh -c "cd app; node x"`. */
static void take_text(struct guess *guess, const char *text)
{
    KT_AUTO_FREE char *copy = strdup(text);

    for (char *rest = copy, *word; (word = strsep(&rest, KT_SHELL_SEPARATORS));)
        take_word(guess, word);
}

unsigned kt_expect_of_command(char *const *command, struct kt_expecter expecter)
{
    struct guess guess = {.expecter = expecter};
    char path[PATH_MAX], start[256];

    if (command && *command && find_program(*command, path) &&
        kt_read_value(start, sizeof(start), "%s", path) && kt_starts_with(start, "#!")) {
        start[strcspn(start, "\n")] = '\0';
        take_text(&guess, start);
    }
    for (; command && *command; command++)
        take_text(&guess, *command);
    return guess.named;
}

static bool has_runtime_name(const char *path)
{
    const char *name = strrchr(path, '/') + 1;

    for (unsigned kind = KT_RUNTIME_NONE + 1; kind < KT_RUNTIME_COUNT; kind++) {
        const struct kt_runtime_operations *runtime = kt_runtime_operations(kind);
        const char *slash = strrchr(runtime->library, '/');
        if ((kt_starts_with(name, runtime->program) && names_program(name, runtime->program)) ||
            !fnmatch(slash ? slash + 1 : runtime->library, name, 0))
            return true;
    }
    return false;
}

void kt_expect_of_processes(const pid_t *pids, size_t count, struct kt_expecter expecter)
{
    KT_CLEANUP(kt_intern_free) struct kt_intern seen = {0};
    uint32_t ignored;

    for (size_t i = 0; i < count; i++) {
        KT_CLEANUP(kt_code_mappings_close) struct kt_code_mappings code = {.pid = pids[i]};
        while (kt_code_mappings_next(&code))
            if (has_runtime_name(code.path) &&
                kt_intern_add(&seen, code.file, strlen(code.file), &ignored) > 0)
                expecter.try_file(expecter.context, &(struct kt_expected_file){
                                                        code.path, code.pid, code.start, code.end});
    }
}
