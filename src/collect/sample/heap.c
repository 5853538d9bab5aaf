/* Any file that defines malloc is taken for an allocator: libc, musl, jemalloc, tcmalloc or a
 * program. */
#include "collect/sample/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/text.h"
#include "event/uprobe.h"

#define PRELOAD "LD_PRELOAD="
/* The first so many mark a file as an allocator. */
#define MALLOC_NAMES 2

static const struct {
    const char *name;
    enum kt_heap_call call;
} functions[] = {
    {"malloc", KT_HEAP_MALLOC},
    {"je_malloc", KT_HEAP_MALLOC},
    {"valloc", KT_HEAP_MALLOC},
    {"pvalloc", KT_HEAP_MALLOC},
    {"mallocx", KT_HEAP_MALLOC},
    {"calloc", KT_HEAP_CALLOC},
    {"je_calloc", KT_HEAP_CALLOC},
    {"realloc", KT_HEAP_REALLOC},
    {"je_realloc", KT_HEAP_REALLOC},
    {"rallocx", KT_HEAP_REALLOC},
    {"memalign", KT_HEAP_MEMALIGN},
    {"aligned_alloc", KT_HEAP_MEMALIGN},
    {"posix_memalign", KT_HEAP_POSIX_MEMALIGN},
    {"free", KT_HEAP_FREE},
    {"je_free", KT_HEAP_FREE},
    {"dallocx", KT_HEAP_FREE},
    {"sdallocx", KT_HEAP_FREE},
    {"je_sdallocx", KT_HEAP_FREE},
    /* jemalloc and tcmalloc have C++'s new and delete of their own, which do not call malloc. */
    {"_Znwm", KT_HEAP_MALLOC},
    {"_Znam", KT_HEAP_MALLOC},
    {"_ZnwmRKSt9nothrow_t", KT_HEAP_MALLOC},
    {"_ZnamRKSt9nothrow_t", KT_HEAP_MALLOC},
    {"_ZnwmSt11align_val_t", KT_HEAP_MALLOC},
    {"_ZnamSt11align_val_t", KT_HEAP_MALLOC},
    {"_ZdlPv", KT_HEAP_FREE},
    {"_ZdaPv", KT_HEAP_FREE},
    {"_ZdlPvm", KT_HEAP_FREE},
    {"_ZdaPvm", KT_HEAP_FREE},
    {"_ZdlPvSt11align_val_t", KT_HEAP_FREE},
    {"_ZdaPvSt11align_val_t", KT_HEAP_FREE},
    {"_ZdlPvmSt11align_val_t", KT_HEAP_FREE},
    {"_ZdaPvmSt11align_val_t", KT_HEAP_FREE},
};

/* One process, while its files are gone through. */
struct search {
    struct kt_heap_probes *probes;
    const struct kt_sample_program *program;
    pid_t pid;
    struct kt_error *err;
};

static int attach(const struct search *search, const char *path, uint64_t offset,
                  enum kt_heap_call call, bool at_return)
{
    const struct kt_sample_program *program = search->program;
    LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = call, .retprobe = at_return);

    if (!kt_vec_reserve(&search->probes->links, search->probes->links.count + 1))
        return kt_fail_memory(search->err);

    struct bpf_link *link =
        bpf_program__attach_uprobe_opts(at_return ? program->on_heap_return : program->on_heap_call,
                                        search->pid, path, offset, &options);
    if (!link)
        return errno == ESRCH ? 0 : kt_bpf_fail(search->err, errno, "probe an allocator");
    search->probes->links.items[search->probes->links.count++] = link;
    return 0;
}

static bool is_alias(const uint64_t *offsets, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (offsets[i] == offsets[index])
            return true;
    return false;
}

/* What frees is probed first, so that no block that is seen to come can go unseen. */
static int probe_file(const struct search *search, const char *path)
{
    const char *names[KT_COUNT_OF(functions)];
    uint64_t offsets[KT_COUNT_OF(functions)];
    struct kt_error not_a_program;
    struct stat status;
    uint32_t id;

    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return 0;

    const uint64_t key[] = {(uint64_t)search->pid, status.st_dev, status.st_ino};
    const int is_new = kt_intern_add(&search->probes->seen, key, sizeof(key), &id);
    if (is_new < 0)
        return kt_fail_memory(search->err);
    for (size_t i = 0; i < KT_COUNT_OF(functions); i++)
        names[i] = functions[i].name;
    if (!is_new || kt_uprobe_find(path, names, KT_COUNT_OF(names), offsets, &not_a_program) ||
        !memcmp(offsets, (const uint64_t[MALLOC_NAMES]){0}, MALLOC_NAMES * sizeof(*offsets)))
        return 0;
    for (int pass = 0; pass < 3; pass++) {
        for (size_t i = 0; i < KT_COUNT_OF(functions); i++) {
            const enum kt_heap_call call = functions[i].call;
            const int due = call == KT_HEAP_FREE ? 0 : call == KT_HEAP_REALLOC ? 1 : 2;
            if (offsets[i] && due == pass && !is_alias(offsets, i) &&
                ((due && attach(search, path, offsets[i], call, true)) ||
                 attach(search, path, offsets[i], call, false)))
                return -1;
        }
    }
    return 0;
}

/* map_files leads to the very file, also in a container, and after it has been deleted. */
static int probe_mapped(const struct search *search)
{
    KT_AUTO_FREE char *line = NULL;
    char path[96], *rest;
    size_t size = 0;

    snprintf(path, sizeof(path), "/proc/%d/maps", search->pid);
    KT_AUTO_FCLOSE FILE *maps = fopen(path, "re");
    while (maps && getline(&line, &size, maps) > 0) {
        const unsigned long start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
        snprintf(path, sizeof(path), "/proc/%d/map_files/%lx-%lx", search->pid, start, end);
        if (kt_starts_with(rest, " r-x") && strchr(rest, '/') && probe_file(search, path))
            return -1;
    }
    return 0;
}

/* Each word of `text` that is a path may name a library. */
static int probe_words(const struct search *search, char *text)
{
    for (char *word; (word = strsep(&text, " \t\n:"));)
        if (strchr(word, '/') && probe_file(search, word))
            return -1;
    return 0;
}

/* The shell finds the program, and ldd the libraries that it will load. */
static int probe_linked(const struct search *search, const char *program)
{
    static char shell[] = "sh", option[] = "-c",
                script[] = "path=$(command -v \"$0\"); echo \"$path\"; ldd \"$path\" 2>&1";
    char *const arguments[] = {shell, option, script, (char *)program, NULL};
    posix_spawn_file_actions_t actions;
    KT_AUTO_FREE char *text = NULL;
    size_t size = 0;
    int ends[2];
    pid_t child;

    if (pipe2(ends, O_CLOEXEC))
        return kt_fail_errno(search->err, errno, "cannot run ldd");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);

    const int failure = posix_spawnp(&child, shell, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    KT_AUTO_FCLOSE FILE *output = fdopen(ends[0], "r");
    if (failure)
        return kt_fail_errno(search->err, failure, "cannot run ldd");

    const bool has_text = output && getdelim(&text, &size, '\0', output) > 0;
    waitpid(child, NULL, 0);
    return has_text ? probe_words(search, text) : 0;
}

/* The command has not begun, and is still a copy of this program, with its libc. */
static int probe_command(const struct search *search, char *const *command)
{
    for (char *const *word = command; *word; word++) {
        KT_AUTO_FREE char *list =
            strdup(kt_starts_with(*word, PRELOAD) ? *word + strlen(PRELOAD) : "");
        if (list ? probe_words(search, list) : kt_fail_memory(search->err))
            return -1;
    }
    return probe_linked(search, command[0]);
}

int kt_heap_probes_update(struct kt_heap_probes *probes, const struct kt_sample_plan *plan,
                          const struct kt_sample_program *program, struct kt_error *err)
{
    const struct kt_sampler_options *options = &plan->options;
    const bool is_first = !kt_intern_count(&probes->seen);
    const size_t links = probes->links.count;

    for (size_t i = 0; i < options->heap_pid_count; i++) {
        const struct search search = {probes, program, options->heap_pids[i], err};
        if (probe_mapped(&search) ||
            (is_first && options->heap_of_command && probe_command(&search, options->command)))
            return -1;
    }
    if (is_first && options->heap_pid_count && !probes->links.count)
        return kt_fail(err, "--heap finds no malloc in the process; a stripped static program, or "
                            "one in Go, needs --memory");
    if (!is_first && probes->links.count > links)
        kt_notice(&options->notices,
                  "another allocator has been loaded, and is followed from now on");
    return 0;
}

void kt_heap_probes_free(struct kt_heap_probes *probes)
{
    KT_VEC_EACH (link, &probes->links)
        bpf_link__destroy(*link);
    kt_vec_free(&probes->links);
    kt_intern_free(&probes->seen);
}
