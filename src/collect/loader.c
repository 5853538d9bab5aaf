#include "collect/loader.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/infile.h"
#include "base/text.h"
#include "base/util.h"
#include "host/cpus.h"

/* Touched only after a refusal. Before Linux 6.4 a log that overflows loses its end. */
#define LOG_SIZE (32 << 20)
#define LOG_TAIL_LINES 4
#define LOG_TAIL_BYTES 700
#define BATCH_BYTES (64 << 10)
#define MIN_BATCH 64 /* a batch must hold the longest chain of one bucket */

void kt_bpf_quiet(void)
{
    libbpf_set_print(NULL);
}

int kt_bpf_fail(struct kt_error *err, int errnum, const char *action)
{
    static const struct {
        int errnum;
        const char *advice;
    } cures[] = {
        {EPERM, "no privilege; run as root (sudo), or with CAP_BPF and CAP_PERFMON"},
        {ENOSYS, "this kernel has no BPF; it needs CONFIG_BPF_SYSCALL"},
        {ENOMEM, "the kernel is out of memory; raise this cgroup's memory limit"},
        {EMFILE, "too many open files; raise the limit with ulimit -n"},
    };

    for (size_t i = 0; i < KT_COUNT_OF(cures); i++)
        if (cures[i].errnum == errnum)
            return kt_fail_code(err, errnum, "cannot %s: %s", action, cures[i].advice);
    return kt_fail_errno(err, errnum, "cannot %s", action);
}

/* The log's last lines as one, without the closing statistics. */
static const char *last_words(char *log)
{
    char *statistics = strstr(log, "\nprocessed ");

    if (statistics)
        *statistics = '\0';
    log = kt_trim(log);

    char *const end = log + strlen(log), *start = end;
    for (int lines = 0; start > log && end - start < LOG_TAIL_BYTES; start--) {
        if (start[-1] != '\n')
            continue;
        if (++lines == LOG_TAIL_LINES)
            break;
        start[-1] = '|';
    }
    return start;
}

/* libbpf 1.1 does this only in a skeleton's own load function. */
static int share_variables(struct bpf_object *object, struct kt_error *err)
{
    struct bpf_map *map;

    bpf_object__for_each_map (map, object) {
        const uint32_t flags = bpf_map__map_flags(map);
        size_t size;
        void *variables = (void *)bpf_map__initial_value(map, &size);
        if (variables && (flags & BPF_F_MMAPABLE) && !(flags & BPF_F_RDONLY_PROG) &&
            mmap(variables, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, bpf_map__fd(map),
                 0) == MAP_FAILED)
            return kt_fail_errno(err, errno, "cannot map the variables of a BPF object");
    }
    return 0;
}

int kt_bpf_load(struct bpf_object *object, struct kt_error *err)
{
    KT_AUTO_FREE char *log = malloc(LOG_SIZE);
    struct bpf_program *program;

    if (!log)
        return kt_fail_memory(err);
    log[0] = '\0';
    bpf_object__for_each_program (program, object)
        bpf_program__set_log_buf(program, log, LOG_SIZE);

    const int errnum = -bpf_object__load(object);
    if (!errnum)
        return share_variables(object, err);
    if (errnum == EPERM || !log[0] || kt_starts_with(log, "processed "))
        return kt_bpf_fail(err, errnum, "load BPF programs");
    return kt_fail(err,
                   "the kernel refuses the BPF object '%s'; run 'ktally doctor' to see what it "
                   "lacks. The verifier says: %s",
                   bpf_object__name(object), last_words(log));
}

int kt_bpf_possible_cpus(struct kt_error *err)
{
    struct kt_cpu_set possible;
    int last = 0;

    if (kt_cpus_possible(&possible, err))
        return -1;
    for (int cpu = 0; cpu >= 0; cpu = kt_cpu_set_next(&possible, cpu))
        last = cpu;
    return last + 1;
}

static int visit_batches(const struct bpf_map *map, __typeof__(bpf_map_lookup_batch) *take,
                         kt_bpf_visitor *visit, void *context, struct kt_error *err)
{
    const size_t key_size = bpf_map__key_size(map), value_size = bpf_map__value_size(map);
    const uint32_t capacity = KT_MAX(BATCH_BYTES / (key_size + value_size), MIN_BATCH);
    KT_AUTO_FREE char *keys = malloc(capacity * key_size);
    KT_AUTO_FREE char *values = malloc(capacity * value_size);
    uint32_t bucket = 0;

    if (!keys || !values)
        return kt_fail_memory(err);
    for (int status = 0; !status;) {
        uint32_t count = capacity;
        status = take(bpf_map__fd(map), &bucket, &bucket, keys, values, &count, NULL);
        if (status && status != -ENOENT)
            return kt_fail_errno(err, -status, "cannot read the BPF map '%s'", bpf_map__name(map));
        for (size_t i = 0; i < count; i++)
            if (visit(context, keys + i * key_size, values + i * value_size, err))
                return -1;
    }
    return 0;
}

int kt_bpf_drain(const struct bpf_map *map, kt_bpf_visitor *visit, void *context,
                 struct kt_error *err)
{
    return visit_batches(map, bpf_map_lookup_and_delete_batch, visit, context, err);
}

int kt_bpf_read(const struct bpf_map *map, kt_bpf_visitor *visit, void *context,
                struct kt_error *err)
{
    return visit_batches(map, bpf_map_lookup_batch, visit, context, err);
}

int kt_bpf_iterate(const struct bpf_link *iterator, struct kt_error *err)
{
    KT_AUTO_CLOSE int fd = bpf_iter_create(bpf_link__fd(iterator));
    char nothing;

    if (fd < 0)
        return kt_bpf_fail(err, errno, "go through the tasks");
    while (read(fd, &nothing, 1) < 0)
        if (errno != EAGAIN && errno != EINTR)
            return kt_bpf_fail(err, errno, "go through the tasks");
    return 0;
}

uint64_t kt_bpf_map_bytes(const struct bpf_map *map)
{
    static const char field[] = "memlock:";
    char info[1024];

    if (!kt_read_value(info, sizeof(info), "/proc/self/fdinfo/%d", bpf_map__fd(map)))
        return 0;
    const char *line = strstr(info, field);
    return line ? strtoull(line + strlen(field), NULL, 10) : 0;
}

uint64_t kt_bpf_object_bytes(const struct bpf_object *object)
{
    const struct bpf_map *map;
    uint64_t total = 0;

    bpf_object__for_each_map (map, object)
        if (!kt_starts_with(bpf_map__name(map), "scope_"))
            total += kt_bpf_map_bytes(map);
    return total;
}

int kt_bpf_view_open(struct kt_bpf_view *view, const struct bpf_map *map, struct kt_error *err)
{
    const size_t size = (size_t)bpf_map__max_entries(map) * ((bpf_map__value_size(map) + 7) & ~7U);
    void *values = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

    if (values == MAP_FAILED)
        return kt_fail_errno(err, errno, "cannot map the BPF array '%s'", bpf_map__name(map));
    *view = (struct kt_bpf_view){values, size};
    return 0;
}

void kt_bpf_view_close(struct kt_bpf_view *view)
{
    if (view->values)
        munmap(view->values, view->size);
    *view = (struct kt_bpf_view){0};
}

void kt_raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit))
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}
