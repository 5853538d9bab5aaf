#include "collect/sample/heap_command.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/text.h"
#include "base/util.h"
#include "base/vec.h"
#include "host/programs.h"

#define PRELOAD "LD_PRELOAD="
/* A wrapper is short, and the programs that a longer script runs are found as they run. */
#define MAX_SCRIPT_BYTES 16384
#define MAX_SCRIPTS 8

struct texts {
    KT_VEC(char *) all;
    size_t script_count;
};

static void texts_free(struct texts *texts)
{
    KT_VEC_EACH (text, &texts->all)
        free(*text);
    kt_vec_free(&texts->all);
}

static int texts_add(struct texts *texts, const char *text, struct kt_error *err)
{
    char *copy = strdup(text);

    if (copy && kt_vec_push(&texts->all, copy))
        return 0;
    free(copy);
    return kt_fail_memory(err);
}

/* Each word of `text` that is a path may name a library. */
static int visit_paths(char *text, const struct kt_path_visitor *visitor, struct kt_error *err)
{
    for (char *word; (word = strsep(&text, " \t\n:"));)
        if (strchr(word, '/') && visitor->visit(visitor->context, word, err))
            return -1;
    return 0;
}

static int visit_printed(const char *script, const char *argument,
                         const struct kt_path_visitor *visitor, struct kt_error *err)
{
    static char shell[] = "sh", option[] = "-c";
    char *const arguments[] = {shell, option, (char *)script, (char *)argument, NULL};
    posix_spawn_file_actions_t actions;
    KT_AUTO_FREE char *text = NULL;
    size_t size = 0;
    int ends[2];
    pid_t child;

    if (pipe2(ends, O_CLOEXEC))
        return kt_fail_errno(err, errno, "cannot look for allocators");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);

    const int failure = posix_spawnp(&child, shell, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    KT_AUTO_FCLOSE FILE *output = fdopen(ends[0], "r");
    /* With no shell, allocators are found once they have been loaded. */
    if (failure)
        return failure == ENOENT ? 0 : kt_fail_errno(err, failure, "cannot run sh");

    const bool has_text = output && getdelim(&text, &size, '\0', output) > 0;
    waitpid(child, NULL, 0);
    return has_text ? visit_paths(text, visitor, err) : 0;
}

int kt_visit_files_of_command(char *const *command, const struct kt_path_visitor *visitor,
                              struct kt_error *err)
{
    for (char *const *word = command; *word; word++) {
        KT_AUTO_FREE char *list =
            strdup(kt_starts_with(*word, PRELOAD) ? *word + strlen(PRELOAD) : "");
        if (list ? visit_paths(list, visitor, err) : kt_fail_memory(err))
            return -1;
    }
    return visit_printed("path=$(command -v \"$0\"); echo \"$path\"; ldd \"$path\" 2>&1",
                         command[0], visitor, err);
}

static int add_if_script(struct texts *texts, const char *path, struct kt_error *err)
{
    KT_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char text[MAX_SCRIPT_BYTES + 1] = "";

    if (fd < 0 || read(fd, text, MAX_SCRIPT_BYTES) < 0 || !kt_starts_with(text, "#!"))
        return 0;
    texts->script_count++;
    return texts_add(texts, text, err);
}

int kt_visit_files_of_children(char *const *command, const struct kt_path_visitor *visitor,
                               struct kt_error *err)
{
    KT_CLEANUP(texts_free) struct texts texts = {0};
    char path[PATH_MAX];

    for (char *const *word = command; word && *word; word++)
        if (texts_add(&texts, *word, err))
            return -1;
    for (size_t i = 0; i < texts.all.count; i++) {
        char *rest = texts.all.items[i];
        for (const char *word; (word = strsep(&rest, KT_SHELL_SEPARATORS));)
            if (*word && kt_find_program(word, path) &&
                (visitor->visit(visitor->context, path, err) ||
                 (texts.script_count < MAX_SCRIPTS && add_if_script(&texts, path, err))))
                return -1;
    }
    return visit_printed("exec 2>&-; echo /lib/ld-musl-*; /sbin/ldconfig -p | grep malloc", "sh",
                         visitor, err);
}
