#include "collect/sample/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/text.h"
#include "collect/sample/heap_command.h"
#include "host/programs.h"

struct pids {
    KT_VEC(pid_t) all;
};

/* One process, while its files are gone through. */
struct search {
    struct kt_heap_probes *probes;
    pid_t pid;
};

static int probe_file(void *context, const char *name, struct kt_error *err)
{
    const struct search *search = context;
    struct kt_heap_probes *probes = search->probes;
    KT_CLEANUP(kt_allocator_free) struct kt_allocator allocator = {0};
    KT_AUTO_CLOSE int file = open(name, O_PATH | O_CLOEXEC);
    struct stat status;
    char path[32];
    uint32_t id;

    if (file < 0 || fstat(file, &status) || !S_ISREG(status.st_mode))
        return 0;

    const bool is_alone = probes->events.following == KT_HEAP_ALONE;
    const uint64_t key[] = {is_alone ? (uint64_t)search->pid : 0, status.st_dev, status.st_ino};
    const int is_new = kt_intern_add(&probes->seen, key, sizeof(key), &id);
    if (is_new <= 0)
        return is_new ? kt_fail_memory(err) : 0;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    if (kt_allocator_read(&allocator, path, err))
        return -1;
    probes->allocator_count += allocator.sites.count > 0;
    return kt_heap_events_add(&probes->events, file, &allocator, search->pid, err);
}

/* map_files leads to the very file, also in a container, and after it has been deleted. */
static int probe_mapped(struct kt_heap_probes *probes, pid_t pid, struct kt_error *err)
{
    struct search search = {probes, pid};
    KT_CLEANUP(kt_code_mappings_close) struct kt_code_mappings code = {.pid = pid};
    char path[96];

    while (kt_code_mappings_next(&code)) {
        snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, code.start,
                 code.end);
        if (probe_file(&search, path, err))
            return -1;
    }
    return 0;
}

static bool has_pid(const struct pids *pids, pid_t pid)
{
    KT_VEC_EACH (each, &pids->all)
        if (*each == pid)
            return true;
    return false;
}

/* The processes that can have probes. A command is not measured yet before it has begun. */
static int list_processes(const struct kt_heap_probes *probes,
                          const struct kt_sampler_options *options, bool is_first,
                          struct pids *pids, struct kt_error *err)
{
    const bool is_alone = probes->events.following == KT_HEAP_ALONE;

    pids->all.count = 0;
    for (size_t i = 0; (is_first || is_alone) && i < options->heap_pid_count; i++)
        if (!kt_vec_push(&pids->all, options->heap_pids[i]))
            return kt_fail_memory(err);
    if (is_alone)
        return 0;

    KT_AUTO_CLOSE int list = bpf_iter_create(bpf_link__fd(probes->events.program->list_measured));
    pid_t found[256];
    for (ssize_t size; (size = read(list, found, sizeof(found)));) {
        if (size < 0 && errno != EAGAIN && errno != EINTR)
            return kt_bpf_fail(err, errno, "list the measured processes");
        for (ssize_t i = 0; i < size / (ssize_t)sizeof(*found); i++)
            if (found[i] && !(is_first && has_pid(pids, found[i])) &&
                !kt_vec_push(&pids->all, found[i]))
                return kt_fail_memory(err);
    }
    return 0;
}

static int join(struct kt_heap_probes *probes, pid_t pid, struct kt_error *err)
{
    struct kt_heap_process *process = NULL;
    const bool joined = true;

    KT_VEC_EACH (each, &probes->processes)
        if (each->pid == pid)
            process = each;
    if (!process) {
        if (!kt_vec_push(&probes->processes, (struct kt_heap_process){.pid = pid}))
            return kt_fail_memory(err);
        process = &probes->processes.items[probes->processes.count - 1];
    }
    if (kt_heap_events_join(&probes->events, process, err))
        return -1;
    /* If the map is full, what the process starts is counted as unfollowed. */
    bpf_map_update_elem(bpf_map__fd(probes->events.program->heap_joined), &pid, &joined, BPF_ANY);
    return 0;
}

/*
 * Forgets the processes that have ended. Their descendants may live on what they inherited, so the
 * events are closed only if all of those have just got their own.
 */
static void forget_ended(struct kt_heap_probes *probes, const struct pids *pids, size_t kept,
                         bool all_have_joined)
{
    const int joined = bpf_map__fd(probes->events.program->heap_joined);

    for (size_t i = probes->processes.count; i--;) {
        struct kt_heap_process *process = &probes->processes.items[i];
        if (process->pid && has_pid(pids, process->pid))
            continue;
        bpf_map_delete_elem(joined, &process->pid);
        process->pid = 0;
        if (all_have_joined && i >= kept) {
            kt_heap_process_close(process);
            *process = probes->processes.items[--probes->processes.count];
        }
    }
}

/* A command has not begun, and is still a copy of this program, with its libc. */
static int probe_expected(struct kt_heap_probes *probes, const struct kt_sampler_options *options,
                          struct kt_error *err)
{
    struct search search = {probes, options->heap_pids[0]};
    const struct kt_path_visitor visitor = {probe_file, &search};
    char *const *command = options->heap_of_command ? options->command : NULL;

    if (command && kt_visit_files_of_command(command, &visitor, err))
        return -1;
    if (!probes->allocator_count)
        return kt_fail(err, "--heap finds no malloc in the process; a stripped static program, or "
                            "one in Go, needs --memory");
    if (probes->events.following != KT_HEAP_ALONE)
        return kt_visit_files_of_children(command, &visitor, err);
    kt_notice(&options->notices, "tracefs cannot be mounted, so --heap follows no child process");
    return 0;
}

static void pids_free(struct pids *pids)
{
    kt_vec_free(&pids->all);
}

int kt_heap_probes_update(struct kt_heap_probes *probes, const struct kt_sample_plan *plan,
                          const struct kt_sample_program *program, struct kt_error *err)
{
    const struct kt_sampler_options *options = &plan->options;
    const bool is_first = !probes->events.program;
    const size_t known = probes->allocator_count;
    KT_CLEANUP(pids_free) struct pids pids = {0};

    if (!options->heap_pid_count)
        return 0;
    if (is_first)
        kt_heap_events_open(&probes->events, program);
    if (list_processes(probes, options, is_first, &pids, err))
        return -1;
    KT_VEC_EACH (pid, &pids.all)
        if (probe_mapped(probes, *pid, err))
            return -1;
    if (is_first && probe_expected(probes, options, err))
        return -1;

    const bool has_grown = probes->allocator_count > known;
    const bool all_join = has_grown || probes->events.following == KT_HEAP_CHILDREN;
    if (kt_heap_events_seal(&probes->events, err))
        return -1;
    /* The second round finds the children that were born just before their parent got the events.
     */
    for (int round = 0; round < all_join + has_grown; round++) {
        if (list_processes(probes, options, is_first, &pids, err))
            return -1;
        KT_VEC_EACH (pid, &pids.all)
            if (join(probes, *pid, err))
                return -1;
    }
    /* The first drain comes before a command has begun. */
    if (pids.all.count)
        forget_ended(probes, &pids, options->heap_pid_count, all_join);
    program->control->heap_following = probes->events.following;
    if (!is_first && has_grown) {
        __atomic_add_fetch(&program->control->drops[KT_DROP_HEAP_UNFOLLOWED],
                           probes->allocator_count - known, __ATOMIC_RELAXED);
        kt_notice(&options->notices,
                  "another allocator has been loaded, and is followed from now on");
    }
    return 0;
}

void kt_heap_probes_free(struct kt_heap_probes *probes)
{
    KT_VEC_EACH (process, &probes->processes)
        kt_heap_process_close(process);
    kt_vec_free(&probes->processes);
    kt_heap_events_close(&probes->events);
    kt_intern_free(&probes->seen);
}
