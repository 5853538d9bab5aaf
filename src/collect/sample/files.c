#include "collect/sample/files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/lock.h"
#include "base/map.h"
#include "collect/sample/locate.h"

/* An open file keeps a deleted one's space, and a stopped container's mounts. */
#define IDLE_CLOSE_NS (300 * KT_NS_PER_SECOND)
#define DELETED_CLOSE_NS (20 * KT_NS_PER_SECOND)
#define IDLE_TRIM_NS (60 * KT_NS_PER_SECOND)
/* Rows in the kernel, and rows that wait for a table, may still refer to a retired file. */
#define DRAINS_AFTER_RETIRING 3
#define MAX_NOTICES 8
#define UNKNOWN_PATH "[unknown]"

struct file {
    struct kt_file_entry entry;
    uint64_t identity;
    char *path;
    struct kt_elf elf; /* not open if the file is out of reach, malformed or no ELF file */
    int root_fd;
    struct kt_module *module;
    uint64_t used_ns;
    uint64_t checked_drain;
    uint64_t needed_drain; /* the last at which something still referred to it */
    bool retired;          /* from the kernel's map */
    /* Like `module`, these are the draining thread's alone. */
    bool nameless, trimmed, reported;
};

struct kt_files {
    const struct kt_sample_plan *plan;
    const struct kt_sample_program *program;
    struct kt_runtimes *runtimes;
    pthread_mutex_t lock;
    struct kt_map by_id;
    size_t retired_count;
    uint64_t drain;  /* counted from 1 */
    uint64_t now_ns; /* as of the last drain */
    unsigned notices_given;
};

static void free_file(void *value)
{
    struct file *file = value;

    kt_module_free(file->module);
    kt_elf_close(&file->elf);
    kt_close_descriptor(&file->root_fd);
    free(file->path);
    free(file);
}

static void bump_version(const struct kt_files *files)
{
    __atomic_add_fetch(&files->program->control->files_version, 1, __ATOMIC_SEQ_CST);
}

static void publish(const struct kt_files *files, const struct file *file)
{
    if (file->retired)
        return;
    bpf_map_update_elem(bpf_map__fd(files->program->files), &file->identity, &file->entry, BPF_ANY);
    bump_version(files);
}

/* Takes `path`. */
static struct file *add_file(struct kt_files *files, uint32_t id, uint64_t identity, char *path)
{
    struct file *file = path ? malloc(sizeof(*file)) : NULL;

    if (!file || !kt_map_put(&files->by_id, id, file)) {
        free(file);
        free(path);
        return NULL;
    }
    *file = (struct file){.entry = {.id = id, .state = KT_TABLE_NONE},
                          .identity = identity,
                          .path = path,
                          .root_fd = -1,
                          .used_ns = kt_clock_ns(CLOCK_MONOTONIC)};
    return file;
}

/* Opens `elf` if it can, and says how walks are to treat the file. */
static enum kt_table_state examine(const struct kt_files *files, int fd, struct kt_elf *elf)
{
    struct kt_error ignored;
    char magic[SELFMAG];

    if (pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
        return KT_TABLE_NOT_A_FILE;
    if (kt_elf_open(elf, fd, &ignored) || files->plan->settings.unwind_mode != KT_UNWIND_TABLES)
        return KT_TABLE_NONE;
    return KT_TABLE_WANTED;
}

int kt_files_open(const struct kt_sample_plan *plan, const struct kt_sample_program *program,
                  struct kt_runtimes *runtimes, struct kt_files **files, struct kt_error *err)
{
    struct kt_files *made = malloc(sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    *made = (struct kt_files){.plan = plan,
                              .program = program,
                              .runtimes = runtimes,
                              .drain = 1,
                              .now_ns = kt_clock_ns(CLOCK_MONOTONIC)};

    struct file *vdso = add_file(made, KT_VDSO_FILE, KT_VDSO_FILE, strdup("[vdso]"));
    if (!vdso) {
        kt_files_free(made);
        return kt_fail_memory(err);
    }

    KT_AUTO_CLOSE int fd = kt_locate_vdso();
    vdso->entry.state = examine(made, fd, &vdso->elf);
    vdso->entry.opened = true;
    publish(made, vdso);
    *files = made;
    return 0;
}

void kt_files_free(struct kt_files *files)
{
    if (files)
        kt_map_free(&files->by_id, free_file);
    free(files);
}

static bool is_open(struct kt_files *files, uint32_t id)
{
    KT_LOCK(&files->lock);
    const struct file *file = kt_map_get(&files->by_id, id);

    return file && file->entry.opened;
}

void kt_files_take(struct kt_files *files, const struct kt_file_record *record, size_t size)
{
    if (is_open(files, record->id))
        return;

    KT_AUTO_CLOSE int fd = kt_locate_file(files->program, record, size);
    KT_CLEANUP(kt_elf_close) struct kt_elf elf = {0};
    struct kt_file_entry entry = {.id = record->id,
                                  .state = fd < 0 ? KT_TABLE_NONE : examine(files, fd, &elf),
                                  .opened = fd >= 0};
    KT_AUTO_CLOSE int root_fd = kt_elf_is_open(&elf) ? kt_locate_root(record) : -1;
    KT_AUTO_FREE char *path = kt_located_path(record, size);
    if (kt_elf_is_open(&elf) && path) {
        struct kt_runtime_finding finding;
        kt_runtime_detect(&elf, &finding);
        entry.runtime = kt_runtimes_attach(files->runtimes, record->id, &finding, path);
    }

    KT_LOCK(&files->lock);
    struct file *file = kt_map_get(&files->by_id, record->id);
    if (file && fd < 0)
        return;
    if (!file)
        file = add_file(files, record->id, record->identity, KT_TAKE(path));
    if (!file)
        return;
    file->entry = entry;
    file->elf = elf;
    elf = (struct kt_elf){0};
    file->root_fd = kt_take_descriptor(&root_fd);
    publish(files, file);
}

void kt_file_source_free(struct kt_file_source *source)
{
    kt_close_descriptor(&source->fd);
    kt_free_pointer(&source->path);
}

void kt_files_refresh(struct kt_files *files, struct kt_file_entry *entry,
                      struct kt_file_source *source)
{
    KT_LOCK(&files->lock);
    struct file *file = kt_map_get(&files->by_id, entry->id);

    *source = (struct kt_file_source){.fd = -1};
    if (!file) {
        entry->state = KT_TABLE_NONE;
        return;
    }
    file->used_ns = kt_clock_ns(CLOCK_MONOTONIC);
    *entry = file->entry;
    if (entry->state == KT_TABLE_WANTED && !kt_elf_is_overwritten(&file->elf))
        *source =
            (struct kt_file_source){fcntl(file->elf.fd, F_DUPFD_CLOEXEC, 0), strdup(file->path)};
}

void kt_files_publish(struct kt_files *files, uint32_t id, enum kt_table_state state,
                      uint32_t table_at)
{
    KT_LOCK(&files->lock);
    struct file *file = kt_map_get(&files->by_id, id);

    if (!file)
        return;
    file->entry.state = state;
    file->entry.table_at = table_at;
    publish(files, file);
}

uint64_t kt_files_last_used(struct kt_files *files, uint32_t id)
{
    KT_LOCK(&files->lock);
    const struct file *file = kt_map_get(&files->by_id, id);

    return file && !file->retired ? file->used_ns : 0;
}

static void report_nameless(struct kt_files *files, struct file *file, const char *why)
{
    if (file->reported)
        return;
    file->reported = true;
    if (files->notices_given++ < MAX_NOTICES)
        kt_notice(&files->plan->options.notices, "frames in '%s' have no names: %s", file->path,
                  why);
}

static void open_module(struct kt_files *files, struct file *file)
{
    const struct kt_sampler_options *sampling = &files->plan->options;
    const struct kt_module_options options = {.root_fd = file->root_fd,
                                              .debug_info = !sampling->no_inline,
                                              .debuginfod = sampling->debuginfod};
    struct kt_error err;

    if (kt_module_open(file->elf.fd, file->path, &options, &file->module, &err)) {
        file->nameless = true;
        report_nameless(files, file, err.message);
    }
    kt_close_descriptor(&file->root_fd);
}

/* Only the draining thread frees a file, so it may use one without the lock. */
static struct file *find(struct kt_files *files, uint32_t id)
{
    KT_LOCK(&files->lock);

    return kt_map_get(&files->by_id, id);
}

const char *kt_files_path(struct kt_files *files, uint32_t id)
{
    const struct file *file = find(files, id);

    return file ? file->path : UNKNOWN_PATH;
}

static bool can_be_named(struct kt_files *files, struct file *file)
{
    KT_LOCK(&files->lock);

    if (!file->entry.opened) {
        report_nameless(files, file, "the file could not be reached, or was gone with its process");
        return false;
    }
    if (file->nameless || file->checked_drain == files->drain)
        return !file->nameless;
    file->checked_drain = files->drain;
    file->nameless = !kt_elf_is_open(&file->elf) || kt_elf_is_overwritten(&file->elf);
    if (file->nameless && file->entry.state != KT_TABLE_NOT_A_FILE)
        report_nameless(files, file,
                        file->elf.overwritten ? "the file was overwritten"
                                              : "its ELF headers cannot be read");
    return !file->nameless;
}

struct kt_file_names kt_files_names(struct kt_files *files, uint32_t id)
{
    struct file *file = find(files, id);

    if (!file || !can_be_named(files, file))
        return (struct kt_file_names){.path = file ? file->path : UNKNOWN_PATH};
    /* The search for a debug file may read a gigabyte, and new files cannot wait for that. */
    if (!file->module)
        open_module(files, file);
    file->trimmed = false;
    return (struct kt_file_names){file->path, file->module};
}

void kt_files_touch(struct kt_files *files, uint32_t id)
{
    KT_LOCK(&files->lock);
    struct file *file = kt_map_get(&files->by_id, id);

    if (file)
        file->used_ns = KT_MAX(file->used_ns, files->now_ns);
}

void kt_files_keep(struct kt_files *files, uint32_t id, bool to_the_end)
{
    struct file *file = find(files, id);

    if (file)
        file->needed_drain = to_the_end ? UINT64_MAX : KT_MAX(file->needed_drain, files->drain);
}

struct tidying {
    struct kt_files *files;
    uint64_t previous_ns; /* of the tidying before */
    uint64_t retire_before_ns;
};

/* A build makes, runs and deletes programs by the thousand, and none of them will run again. */
static bool is_idle_and_deleted(const struct tidying *tidying, const struct file *file)
{
    struct stat status;

    return file->elf.size && file->used_ns + DELETED_CLOSE_NS < tidying->previous_ns &&
           !fstat(file->elf.fd, &status) && !status.st_nlink;
}

static bool tidy_file(uint64_t id, void *value, void *context)
{
    const struct tidying *tidying = context;
    struct kt_files *files = tidying->files;
    struct file *file = value;

    (void)id;
    if (file->module && !file->trimmed && file->used_ns + IDLE_TRIM_NS < files->now_ns) {
        kt_module_trim(file->module);
        file->trimmed = true;
    }
    if (!file->retired && file->identity != KT_VDSO_FILE &&
        (file->used_ns < tidying->retire_before_ns || is_idle_and_deleted(tidying, file))) {
        /* If it is sampled again, it gets a new id. */
        bpf_map_delete_elem(bpf_map__fd(files->program->files), &file->identity);
        file->retired = true;
        file->needed_drain = KT_MAX(file->needed_drain, files->drain);
        files->retired_count++;
    }
    if (!file->retired || file->needed_drain >= files->drain ||
        files->drain - file->needed_drain < DRAINS_AFTER_RETIRING)
        return false;
    files->retired_count--;
    if (file->entry.runtime.kind)
        kt_runtimes_detach(files->runtimes, file->entry.id);
    free_file(file);
    return true;
}

void kt_files_tidy(struct kt_files *files)
{
    KT_LOCK(&files->lock);
    const uint64_t previous_ns = files->now_ns;
    const bool crowded = files->by_id.count - files->retired_count > files->plan->max_files / 2;

    files->now_ns = kt_clock_ns(CLOCK_MONOTONIC);

    const uint64_t idle_since = files->now_ns - KT_MIN(files->now_ns, IDLE_CLOSE_NS);
    struct tidying tidying = {files, previous_ns,
                              crowded ? previous_ns : KT_MIN(previous_ns, idle_since)};
    kt_map_sweep(&files->by_id, tidy_file, &tidying);
    /* Also if none was retired: a cached mapping is never announced, and the ring may have been
     * full. */
    bump_version(files);
    files->drain++;
}
