#include "collect/sample/files.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/lock.h"
#include "base/map.h"
#include "collect/sample/locate.h"

/* An open file keeps a deleted one's space, and a stopped container's mounts. */
#define IDLE_CLOSE_NS (300 * KT_NS_PER_SECOND)
#define IDLE_TRIM_NS (60 * KT_NS_PER_SECOND)
/* Rows in the kernel, and rows that wait for a table, may still refer to a retired file. */
#define DRAINS_AFTER_RETIRING 3
#define MAX_NOTICES 8
#define UNKNOWN_PATH "[unknown]"

struct file {
    struct kt_file_entry entry;
    uint64_t identity;
    char *path;
    int fd, root_fd;
    struct stat when_opened;
    struct kt_module *module;
    uint64_t used_ns;
    uint64_t checked_drain, retired_drain;
    bool nameless; /* no module can be had */
    bool trimmed, pinned, reported;
};

struct kt_files {
    const struct kt_sample_plan *plan;
    const struct kt_sample_program *program;
    struct kt_runtimes *runtimes;
    pthread_mutex_t lock;
    struct kt_map by_id;
    uint64_t drain;  /* counted from 1 */
    uint64_t now_ns; /* as of the last drain */
    unsigned notices_given;
};

static void free_file(void *value)
{
    struct file *file = value;

    if (file->module)
        kt_module_free(file->module);
    kt_close_descriptor(&file->fd);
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
    if (file->retired_drain)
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
                          .fd = -1,
                          .root_fd = -1,
                          .used_ns = kt_clock_ns(CLOCK_MONOTONIC)};
    return file;
}

static enum kt_table_state first_state(const struct kt_files *files, int fd)
{
    char magic[SELFMAG];

    if (pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
        return KT_TABLE_NOT_A_FILE;
    return files->plan->settings.unwind_mode == KT_UNWIND_TABLES ? KT_TABLE_WANTED : KT_TABLE_NONE;
}

static void adopt(const struct kt_files *files, struct file *file, int fd)
{
    file->fd = fd;
    file->entry.opened = true;
    file->entry.state = first_state(files, fd);
    fstat(fd, &file->when_opened);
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
    adopt(made, vdso, kt_locate_vdso());
    vdso->pinned = true;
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
    KT_AUTO_CLOSE int root_fd = fd < 0 ? -1 : kt_locate_root(record);
    KT_AUTO_FREE char *path = kt_located_path(record, size);
    const struct kt_runtime runtime =
        fd >= 0 && path ? kt_runtimes_detect(files->runtimes, fd, path) : (struct kt_runtime){0};

    KT_LOCK(&files->lock);
    struct file *file = kt_map_get(&files->by_id, record->id);
    if (file && fd < 0)
        return;
    if (!file)
        file = add_file(files, record->id, record->identity, KT_TAKE(path));
    if (!file)
        return;
    if (fd >= 0)
        adopt(files, file, kt_take_descriptor(&fd));
    file->root_fd = kt_take_descriptor(&root_fd);
    file->entry.runtime = runtime;
    publish(files, file);
}

/* A file that is written in place no longer holds the bytes that were sampled. */
static bool is_unchanged(const struct file *file)
{
    const struct stat *before = &file->when_opened;
    struct stat now;

    return !fstat(file->fd, &now) && now.st_size == before->st_size &&
           now.st_mtim.tv_sec == before->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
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
    if (entry->state == KT_TABLE_WANTED && is_unchanged(file))
        *source = (struct kt_file_source){fcntl(file->fd, F_DUPFD_CLOEXEC, 0), strdup(file->path)};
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

    return file && !file->retired_drain ? file->used_ns : 0;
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

    file->nameless = file->entry.state == KT_TABLE_NOT_A_FILE;
    if (!file->nameless && kt_module_open(file->fd, file->path, &options, &file->module, &err)) {
        file->nameless = true;
        report_nameless(files, file, err.message);
    }
    kt_close_descriptor(&file->root_fd);
}

const char *kt_files_path(struct kt_files *files, uint32_t id)
{
    KT_LOCK(&files->lock);
    const struct file *file = kt_map_get(&files->by_id, id);

    return file ? file->path : UNKNOWN_PATH;
}

struct kt_file_names kt_files_names(struct kt_files *files, uint32_t id)
{
    KT_LOCK(&files->lock);
    struct file *file = kt_map_get(&files->by_id, id);

    if (!file)
        return (struct kt_file_names){.path = UNKNOWN_PATH};
    if (file->fd < 0) {
        report_nameless(files, file, "the file could not be reached, or was gone with its process");
    } else if (!file->nameless && file->checked_drain != files->drain) {
        file->checked_drain = files->drain;
        file->nameless = !is_unchanged(file);
        if (file->nameless)
            report_nameless(files, file, "the file was overwritten");
        else if (!file->module)
            open_module(files, file);
    }
    file->trimmed = false;
    return (struct kt_file_names){file->path, file->nameless ? NULL : file->module};
}

void kt_files_touch(struct kt_files *files, uint32_t id, bool pinned)
{
    KT_LOCK(&files->lock);
    struct file *file = kt_map_get(&files->by_id, id);

    if (!file)
        return;
    file->used_ns = KT_MAX(file->used_ns, files->now_ns);
    file->pinned |= pinned;
}

struct tidying {
    struct kt_files *files;
    uint64_t retire_before_ns;
};

static bool tidy_file(uint64_t id, void *value, void *context)
{
    const struct tidying *tidying = context;
    const struct kt_files *files = tidying->files;
    struct file *file = value;

    (void)id;
    if (file->module && !file->trimmed && file->used_ns + IDLE_TRIM_NS < files->now_ns) {
        kt_module_trim(file->module);
        file->trimmed = true;
    }
    if (!file->retired_drain && file->identity != KT_VDSO_FILE &&
        file->used_ns < tidying->retire_before_ns) {
        /* If it is sampled again, it gets a new id. */
        bpf_map_delete_elem(bpf_map__fd(files->program->files), &file->identity);
        bump_version(files);
        file->retired_drain = files->drain;
    }
    /* A wait can last for ever, and its stack is named only at its end. */
    if (!file->retired_drain || file->retired_drain + DRAINS_AFTER_RETIRING > files->drain ||
        file->pinned || files->plan->options.off_cpu)
        return false;
    free_file(file);
    return true;
}

void kt_files_tidy(struct kt_files *files)
{
    KT_LOCK(&files->lock);
    const uint64_t previous_ns = files->now_ns;
    const bool crowded = files->by_id.count > files->plan->max_files / 2;

    files->now_ns = kt_clock_ns(CLOCK_MONOTONIC);

    const uint64_t idle_since = files->now_ns - KT_MIN(files->now_ns, IDLE_CLOSE_NS);
    struct tidying tidying = {files, crowded ? previous_ns : KT_MIN(previous_ns, idle_since)};
    kt_map_sweep(&files->by_id, tidy_file, &tidying);
    files->drain++;
}
