/*
 * A child process fetches the pages that each walk asks for, since reading a tenant's memory can
 * hang for good, as on a file system that does not answer. It is a copy of a program with threads,
 * so it allocates nothing and makes only system calls.
 */
#include "collect/sample/blocked.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/lock.h"
#include "base/vec.h"
#include "collect/read/child.h"

#define RETRY_US 5000
/* A child that sleeps, this long after its last task, is given up, and that task's process too. */
#define HUNG_MS 1000
#define KILL_MS 100
#define COPY_BYTES ((size_t)KT_MAX_FOREIGN_RANGES * 2 * KT_STACK_PAGE)

/* It lies in memory that the child shares. */
struct search {
    size_t count;
    size_t current; /* the task that the child is at */
    uint64_t files_deadline_ns, deadline_ns;
    pid_t abandoned;
    struct entry {
        struct kt_blocked_task task;
        bool done;
    } entries[];
};

/* The child's copies of one process's pages. */
struct copies {
    int map_fd;
    uint64_t process;
    char *bytes;
    size_t used, count;
    struct kt_foreign_range ranges[KT_MAX_FOREIGN_RANGES];
};

static void forget_copies(struct copies *copies)
{
    while (copies->count)
        bpf_map_delete_elem(copies->map_fd, &copies->ranges[--copies->count]);
    copies->used = 0;
}

/* False if there is no room. Pages that cannot be read are noted as such. */
static bool fetch(struct copies *copies, pid_t tid, struct kt_foreign_range range)
{
    const size_t size = range.end - range.start;

    if (copies->count == KT_MAX_FOREIGN_RANGES || size >= COPY_BYTES - copies->used)
        return false;

    const struct iovec to = {copies->bytes + copies->used, size};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
    const struct iovec from = {(void *)(uintptr_t)range.start, size};
    const bool whole = process_vm_readv(tid, &to, 1, &from, 1, 0) == (ssize_t)size;
    const uint64_t copy = whole ? (uintptr_t)to.iov_base : 0;
    copies->used += whole ? size : 0;
    /* BPF reads a string until its end, which may lie past the copy, and takes no page fault. */
    copies->bytes[copies->used] = 0;
    copies->ranges[copies->count++] = range;
    return !bpf_map_update_elem(copies->map_fd, &range, &copy, BPF_ANY);
}

/* Returns a set of enum kt_unsettled; 0 if the task's stack is as good as it will get. */
static uint64_t walk(const struct kt_sample_program *program, struct copies *copies,
                     const struct kt_blocked_task *task)
{
    struct kt_sample_control *control = program->control;
    /* With no context, its address would be 0, which marks every free scratch slot. */
    const uint64_t context = 0;
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &context, .ctx_size_in = sizeof(context));

    /* Threads share the pages of their code's names, as long as there is room. */
    if (copies->process != task->process || copies->count > KT_MAX_FOREIGN_RANGES / 4)
        forget_copies(copies);
    copies->process = task->process;
    control->blocked = *task;
    do {
        control->missed.end = control->unsettled = 0;
        if (bpf_prog_test_run_opts(bpf_program__fd(program->walk_blocked), &run))
            return 0;
    } while (control->missed.end && fetch(copies, (pid_t)task->visible_tid, control->missed));
    return control->unsettled;
}

/* Writes a byte to `progress` for each task. */
static void walk_all(const struct kt_sample_program *program, struct search *search, int progress)
{
    struct copies copies = {.map_fd = bpf_map__fd(program->foreign_copies),
                            .bytes = mmap(NULL, COPY_BYTES, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)};

    /* An abandoned child's copies are not in this one's memory. */
    for (struct kt_foreign_range range; !bpf_map_get_next_key(copies.map_fd, NULL, &range);)
        bpf_map_delete_elem(copies.map_fd, &range);
    for (bool more = copies.bytes != MAP_FAILED; more; usleep(more ? RETRY_US : 0)) {
        more = false;
        for (size_t i = 0; i < search->count; i++) {
            struct entry *entry = &search->entries[i];
            if (entry->done)
                continue;
            search->current = i;

            const uint64_t awaited = walk(program, &copies, &entry->task);
            entry->done = kt_clock_ns(CLOCK_MONOTONIC) < search->files_deadline_ns
                              ? !awaited
                              : !(awaited & KT_AWAITS_TABLE);
            more |= !entry->done;
            if (write(progress, "", 1) < 0 && errno != EAGAIN)
                return;
        }
    }
}

/* A child that hangs must not hold anything open, such as the pipe that our output goes to. */
static void close_all_but(const int kept[3])
{
    const int last = KT_MAX(kept[0], KT_MAX(kept[1], kept[2]));

    for (int fd = 0; fd < last; fd++)
        if (fd != kept[0] && fd != kept[1] && fd != kept[2])
            close(fd);
    close_range((unsigned)last + 1, ~0U, 0);
}

/* The time until the next look at the child; 0 to give up. A signal cuts only a long search short.
 */
static int next_look_ms(const struct search *search)
{
    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);
    const uint64_t left_ms = (KT_MAX(search->deadline_ns, now) - now) / KT_NS_PER_MS;

    return left_ms <= HUNG_MS ? (int)left_ms : kt_is_told_to_end() ? 0 : HUNG_MS;
}

/* Sets `hung` if the child had to be abandoned, at search->current. */
static int run_child(const struct kt_sample_program *program, struct search *search, bool *hung,
                     struct kt_error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
        return kt_fail_errno(err, errno, "cannot read the stacks of blocked tasks");

    KT_AUTO_CLOSE int reader = ends[0];
    const pid_t child = _Fork();
    if (!child) {
        close_all_but((const int[]){ends[1], bpf_map__fd(program->foreign_copies),
                                    bpf_program__fd(program->walk_blocked)});
        walk_all(program, search, ends[1]);
        _exit(0);
    }
    const int failure = errno;
    close(ends[1]);
    if (child < 0)
        return kt_fail_errno(err, failure, "cannot read the stacks of blocked tasks");

    char bytes[4096];
    do
        *hung = (!poll(&(struct pollfd){.fd = reader, .events = POLLIN}, 1, next_look_ms(search)) &&
                 !kt_child_is_runnable(&(struct kt_child){.pid = child})) ||
                !next_look_ms(search);
    while (!*hung && read(reader, bytes, sizeof(bytes)));
    if (*hung)
        kill(child, SIGKILL);
    /* Its end closes the pipe, unless even SIGKILL cannot end it. */
    if (!*hung || poll(&(struct pollfd){.fd = reader}, 1, KILL_MS) > 0)
        waitpid(child, NULL, 0);
    else
        search->abandoned = child;
    return 0;
}

static int walk_listed(const struct kt_sample_program *program, struct search *search,
                       struct kt_error *err)
{
    for (bool hung = true; hung && next_look_ms(search);) {
        if (run_child(program, search, &hung, err))
            return -1;
        for (size_t i = 0; hung && i < search->count; i++)
            if (search->entries[i].task.process == search->entries[search->current].task.process)
                search->entries[i].done = true;
    }
    return 0;
}

int kt_blocked_find(const struct kt_sample_program *program, struct kt_blocked_patience patience,
                    pid_t *abandoned, struct kt_error *err)
{
    KT_AUTO_VEC KT_VEC(struct kt_blocked_task) tasks = {0};
    KT_AUTO_CLOSE int list = bpf_iter_create(bpf_link__fd(program->find_blocked));

    if (list < 0)
        return kt_bpf_fail(err, errno, "find the blocked tasks");
    for (;;) {
        struct kt_blocked_task task;
        const ssize_t size = read(list, &task, sizeof(task));
        if (!size)
            break;
        if (size < 0 && errno != EAGAIN && errno != EINTR)
            return kt_bpf_fail(err, errno, "find the blocked tasks");
        if (size > 0 && task.visible_tid && !kt_vec_push(&tasks, task))
            return kt_fail_memory(err);
    }
    if (!tasks.count)
        return 0;

    const size_t size = sizeof(struct search) + tasks.count * sizeof(struct entry);
    struct search *search =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (search == MAP_FAILED)
        return kt_fail_memory(err);
    KT_VEC_EACH (task, &tasks)
        search->entries[search->count++].task = *task;

    const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);
    search->files_deadline_ns = now + patience.for_files_ns;
    search->deadline_ns = now + patience.in_all_ns;

    const int status = walk_listed(program, search, err);
    *abandoned = search->abandoned;
    munmap(search, size);
    return status;
}
