/* Takes each file through its steps, and keeps its entry in the kernel's map up to date. */
#include "collect/sample/files.h"

#include <string.h>

#include "collect/sample/files_state.h"

#define IDLE_RETIRE_NS (300 * KT_NS_PER_SECOND)
#define IDLE_TABLE_NS (60 * KT_NS_PER_SECOND) /* such a table makes room, whoever's it is */
#define RETRY_NS (60 * KT_NS_PER_SECOND)      /* after a failure that may pass */
#define MAX_FINDERS 4                         /* at a time, for one file */

static const struct kt_source_kind file_kind;

static const struct file *as_file(const struct kt_source *source)
{
    return source && source->kind == &file_kind ? (const struct file *)source : NULL;
}

/* The kernel side caches mappings, with their files' entries, until this number changes. */
static void bump_version(const struct kt_files *files)
{
    __atomic_add_fetch(&files->program->control->files_version, 1, __ATOMIC_SEQ_CST);
}

static void publish(struct file *file)
{
    const struct kt_source *source = &file->source;
    const bool opened = source->failed || (kt_source_is_open(source) && !source->closing_ns);

    if (file->retired || !file->identity)
        return;
    file->entry.round += file->entry.opened && !opened;
    file->entry.opened = opened;

    struct kt_file_entry entry = file->entry;
    if (entry.state == KT_TABLE_WANTED && (source->failed || file->unreached))
        entry.state = KT_TABLE_NONE;
    bpf_map_update_elem(bpf_map__fd(file->files->program->files), &file->identity, &entry, BPF_ANY);
    bump_version(file->files);
}

static void on_change(struct kt_source *source)
{
    struct file *file = (struct file *)source;

    file->compiling &= kt_source_is_open(source);
    publish(file);
}

static void tell_failure(struct kt_source *source, const char *why)
{
    struct file *file = (struct file *)source;

    const bool has_names = !source->failed && !file->unreached;

    if (!file->told && kt_sources_may_tell(source->all))
        kt_notice(&source->all->plan->options.notices, "frames in '%s' have no %s: %s", file->path,
                  has_names ? "lines or debug file" : "names", why);
    file->told = !has_names;
}

static size_t write_request(const struct file *file, struct kt_file_request *request)
{
    memset(request, 0, sizeof(*request));
    request->stamp = file->stamp;
    request->plain = file->source.plain;
    snprintf(request->path, sizeof(request->path), "%s", file->path);
    return sizeof(*request);
}

static size_t begin_request(const struct kt_source *source, void *body)
{
    return as_file(source)->examined ? write_request(as_file(source), body) : 0;
}

static const struct kt_source_kind file_kind = {.naming = KT_NAME_FILE,
                                                .begin_request = begin_request,
                                                .changed = on_change,
                                                .tell_failure = tell_failure};

static bool submit(struct file *file, enum kt_request_kind kind,
                   void (*done)(struct kt_subject *, struct kt_job_result *))
{
    struct kt_source *source = &file->source;
    struct kt_file_request request;

    return kt_readers_submit(source->all->readers,
                             &(struct kt_job){.kind = kind,
                                              .subject = &source->subject,
                                              .body = {&request, write_request(file, &request)},
                                              .fds = {source->fds[0], kt_source_root(source)},
                                              .done = done});
}

static void take_examination(struct kt_subject *subject, struct kt_job_result *result)
{
    struct file *file = (struct file *)subject;
    struct kt_examined_file examined;

    if (result->end != KT_JOB_DONE || result->reply.size != sizeof(examined)) {
        kt_source_fail(&file->source, result->end ?: KT_JOB_FAILED,
                       result->why ?: "the process that read it gave a malformed answer");
        return;
    }
    memcpy(&examined, result->reply.data, sizeof(examined));
    file->examined = true;
    if (!examined.is_elf) {
        file->entry.state = KT_TABLE_NOT_A_FILE;
        file->source.failed = true;
        file->source.lack = KT_NAMED;
        kt_source_close(&file->source);
        return;
    }
    examined.build_id[sizeof(examined.build_id) - 1] = '\0';
    memcpy(file->stamp.build_id, examined.build_id, strspn(examined.build_id, "0123456789abcdef"));
    file->entry.runtime =
        kt_runtimes_attach(file->files->runtimes, file->entry.id, &examined.runtime, file->path);
    publish(file);
    if (file->entry.runtime.kind) {
        file->signs = kt_runtime_signs_of(&examined.runtime);
        file->staged_ns = file->files->staged_ns = kt_clock_ns(CLOCK_MONOTONIC);
    }
    kt_source_send(&file->source);
}

static void take_finding(struct kt_subject *subject, struct kt_job_result *result)
{
    struct file *file = (struct file *)subject;
    struct kt_source *source = &file->source;
    struct kt_found_file found;

    source->finding--;
    if (kt_source_is_open(source))
        return;
    if (result->fds[0] < 0 || result->reply.size != sizeof(found)) {
        if (source->finding)
            return;
        file->unreached = true;
        snprintf(file->why_unreached, sizeof(file->why_unreached), "%s",
                 result->why ?: "out of descriptors");
        file->entry.round += file->passed_over;
        file->passed_over = false;
        source->lack =
            result->end <= KT_JOB_FAILED ? KT_NAMELESS_UNREACHABLE : KT_NAMELESS_TOO_SLOW;
        kt_source_close(source);
        return;
    }
    memcpy(&found, result->reply.data, sizeof(found));
    file->identity = found.identity;
    kt_source_open(source, result->fds, found.pins_mount, file->pid);
    file->unreached = file->passed_over = false;
    if (file->examined) {
        publish(file);
        kt_source_send(source);
        return;
    }
    file->stamp = found.stamp;
    if (!submit(file, KT_EXAMINE, take_examination))
        kt_source_fail(source, KT_JOB_REFUSED, "out of memory");
}

static void drop_table(struct file *file)
{
    if (!file->table_words)
        return;
    file->entry.state = KT_TABLE_WANTED;
    file->table_words = 0;
    publish(file);
    kt_tables_release(&file->files->tables, file->entry.table_at);
}

static uint64_t weigh_table(const struct kt_source *source)
{
    return as_file(source) ? as_file(source)->table_words : 0;
}

static uint64_t weigh_idle_table(const struct kt_source *source)
{
    const bool idle = source->all->now_ns - source->used_ns > IDLE_TABLE_NS;

    return as_file(source) && (idle || as_file(source)->retired) ? weigh_table(source) : 0;
}

static enum kt_table_state place_table(struct file *file, const uint32_t *words, size_t count)
{
    struct kt_sources *sources = file->source.all;

    while (!kt_tables_place(&file->files->tables, words, count, &file->entry.table_at)) {
        struct kt_source *victim =
            kt_sources_victim(sources, weigh_idle_table, 0, 0)
                ?: kt_sources_victim(sources, weigh_table, file->source.subject.tenant, count);
        if (!victim) {
            kt_source_note_refusal(&file->source);
            return KT_TABLE_TOO_LARGE;
        }
        drop_table((struct file *)victim);
    }
    file->table_words = (uint32_t)count;
    return KT_TABLE_READY;
}

static void take_table(struct kt_subject *subject, struct kt_job_result *result)
{
    struct file *file = (struct file *)subject;
    struct kt_sources *sources = file->source.all;
    const struct kt_notices *notices = &sources->plan->options.notices;
    const size_t count = result->reply.size / 4;

    file->compiling = false;
    if (file->source.fds[1] >= 0 && kt_source_tries_plainly(&file->source, result->end))
        return;
    file->entry.state = KT_TABLE_NONE;
    if (result->end == KT_JOB_REFUSED)
        kt_source_note_refusal(&file->source);
    if (result->end != KT_JOB_DONE || (count && !kt_table_is_sound(result->reply.data, count))) {
        if (kt_sources_may_tell(sources))
            kt_notice(notices, "following frame pointers in '%s': %s", file->path,
                      result->why ?: "the process that read it gave a malformed table");
    } else if (count) {
        file->entry.state = count > file->files->tables.pool_words
                                ? KT_TABLE_TOO_LARGE
                                : place_table(file, result->reply.data, count);
    }
    if (file->entry.state == KT_TABLE_TOO_LARGE && kt_sources_may_tell(sources))
        kt_notice(notices, "stacks end in '%s': its unwind table needs %zuK%s", file->path,
                  count / 256 + 1, sources->plan->may_raise_tables ? "; raise --table-budget" : "");
    publish(file);
    /* Without the table, a walk could stop before the frames that the stage steps through. */
    if (file->signs.makes_code)
        file->staged_ns = file->files->staged_ns = kt_clock_ns(CLOCK_MONOTONIC);
}

const uint32_t *kt_files_require_table(struct kt_files *files, struct kt_file_entry *entry)
{
    struct file *file = kt_map_get(&files->by_id, entry->id);

    if (file) {
        kt_source_use(&file->source, 0, 0);
        *entry = file->entry;
    }
    if (!file || (entry->state == KT_TABLE_WANTED && !kt_source_can_answer(&file->source)))
        entry->state = KT_TABLE_NONE;
    else if (entry->state == KT_TABLE_WANTED && file->examined && !file->compiling &&
             kt_source_is_open(&file->source))
        file->compiling = submit(file, KT_COMPILE, take_table);
    return files->program->pool.words;
}

/* It stays open for now, since the rows that refer to it may have yet to ask for their names. */
static void retire(struct file *file)
{
    bpf_map_delete_elem(bpf_map__fd(file->files->program->files), &file->identity);
    if (file->entry.runtime.kind)
        kt_runtimes_detach(file->files->runtimes, file->entry.id);
    bump_version(file->files);
    file->retired = true;
    file->source.epoch = file->source.all->epoch;
    file->files->retired_count++;
}

static uint64_t weigh_slot(const struct kt_source *source)
{
    return as_file(source) && !as_file(source)->retired && source->subject.id != KT_VDSO_FILE;
}

static struct file *add_file(struct kt_files *files, const struct kt_file_record *record,
                             char *path)
{
    const struct kt_sample_plan *plan = files->sources->plan;
    const struct kt_subject subject = {
        .id = record->id, .tenant = record->tenant, .device = record->device};
    KT_AUTO_FREE struct file *file = path ? calloc(1, sizeof(*file)) : NULL;

    /* The kernel side adds entries before we hear of them, so it is left room to do so. */
    if (files->by_id.count - files->retired_count >= plan->max_files / 4 * 3) {
        struct kt_source *victim = kt_sources_victim(files->sources, weigh_slot, 0, 0);
        if (victim)
            retire((struct file *)victim);
    }
    if (!file || !kt_map_put(&files->by_id, record->id, file) ||
        !kt_sources_add(files->sources, &file->source, &file_kind, subject)) {
        kt_map_remove(&files->by_id, record->id);
        free(path);
        return NULL;
    }
    file->files = files;
    file->entry = (struct kt_file_entry){
        .id = record->id,
        .state = plan->settings.unwind_mode == KT_UNWIND_TABLES ? KT_TABLE_WANTED : KT_TABLE_NONE};
    file->identity = record->identity;
    file->path = path;
    return KT_TAKE(file);
}

void kt_files_take(struct kt_files *files, const struct kt_file_record *record, size_t size)
{
    struct file *file =
        kt_map_get(&files->by_id, record->id)
            ?: add_file(files, record,
                        record->id == KT_VDSO_FILE ? strdup("[vdso]")
                                                   : kt_record_path(record, size, false));

    if (!file)
        return;

    struct kt_source *source = &file->source;
    kt_source_use(source, record->tenant, record->pid);
    if (source->failed || kt_source_is_open(source))
        return;
    /* The way to a file through one tenant's process may hang, so another's is tried beside it. */
    if (source->finding == MAX_FINDERS ||
        (source->finding > 1 && record->tenant == file->finder_tenant)) {
        file->passed_over = true;
        return;
    }
    file->pid = record->pid;
    file->finder_tenant = record->tenant;
    source->finding +=
        kt_readers_submit(source->all->readers, &(struct kt_job){.kind = KT_FIND_FILE,
                                                                 .subject = &source->subject,
                                                                 .tenant = record->tenant,
                                                                 .body = {(void *)record, size},
                                                                 .fds = {-1, -1},
                                                                 .done = take_finding});
}

int kt_files_open(struct kt_sources *sources, struct kt_sample_program *program,
                  struct kt_runtimes *runtimes, struct kt_files **files, struct kt_error *err)
{
    const struct kt_file_record vdso = {.id = KT_VDSO_FILE, .identity = KT_VDSO_FILE};
    struct kt_files *made = malloc(sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    *made =
        (struct kt_files){.sources = sources,
                          .program = program,
                          .runtimes = runtimes,
                          .tables = {program, .pool_words = sources->plan->settings.pool_words}};
    *files = made;
    kt_files_take(made, &vdso, offsetof(struct kt_file_record, names));

    struct file *file = kt_map_get(&made->by_id, KT_VDSO_FILE);
    if (!file)
        return kt_fail_memory(err);
    publish(file);
    return 0;
}

static void free_file(void *value)
{
    struct file *file = value;

    file->retired = true;
    drop_table(file);
    if (file->entry.runtime.kind)
        kt_runtimes_detach(file->files->runtimes, file->entry.id);
    kt_sources_remove(&file->source);
    free(file->path);
    free(file);
}

void kt_files_free(struct kt_files *files)
{
    if (!files)
        return;
    kt_map_free(&files->by_id, free_file);
    kt_tables_free(&files->tables);
    free(files);
}

struct kt_source *kt_files_find(const struct kt_sources *sources, uint32_t id)
{
    return kt_map_get(&sources->by_id, id);
}

const char *kt_file_path(const struct kt_source *source)
{
    return source ? as_file(source)->path : "[unknown]";
}

const char *kt_file_build_id(const struct kt_source *source)
{
    return source ? as_file(source)->stamp.build_id : "";
}

void kt_file_tell_if_unreached(struct kt_source *source)
{
    if (source && as_file(source)->unreached)
        tell_failure(source, as_file(source)->why_unreached);
}

struct strays {
    const struct kt_files *files;
    KT_VEC(uint64_t) identities;
};

static int note_stray(void *context, const void *identity, const void *value, struct kt_error *err)
{
    struct strays *strays = context;
    struct kt_file_entry entry;

    memcpy(&entry, value, sizeof(entry));
    if (entry.id > strays->files->last_id || kt_map_get(&strays->files->by_id, entry.id))
        return 0;
    return kt_vec_push(&strays->identities, *(const uint64_t *)identity) ? 0 : kt_fail_memory(err);
}

/*
 * An entry whose announcement found the ring full would keep its slot for ever. Ids are given out
 * in order, so the map is searched only if we have heard of fewer than the last drain saw given.
 */
static void remove_strays(struct kt_files *files)
{
    struct strays strays = {.files = files};
    struct kt_error ignored;
    bool all_known = true;

    for (uint64_t id = files->checked_id + 1; all_known && id <= files->last_id; id++)
        all_known = kt_map_get(&files->by_id, id);
    if (!all_known)
        kt_bpf_read(files->program->files, note_stray, &strays, &ignored);
    KT_VEC_EACH (identity, &strays.identities)
        bpf_map_delete_elem(bpf_map__fd(files->program->files), identity);
    kt_vec_free(&strays.identities);
    files->checked_id = files->last_id;
    files->last_id = __atomic_load_n(&files->program->control->last_file_id, __ATOMIC_SEQ_CST);
}

void kt_files_tidy(struct kt_files *files)
{
    const uint64_t now = files->sources->now_ns;
    size_t cursor = 0;

    for (const struct kt_map_slot *slot; (slot = kt_map_next(&files->by_id, &cursor));) {
        struct file *file = slot->value;
        const struct kt_source *source = &file->source;
        if (weigh_slot(source) && (now - source->used_ns > IDLE_RETIRE_NS ||
                                   (source->refused_ns && now - source->refused_ns > RETRY_NS)))
            retire(file);
    }
    remove_strays(files);
    /* A cached mapping is never announced, and the ring may have been full when it was cached. */
    bump_version(files);
}

size_t kt_files_retired(const struct kt_files *files)
{
    return files->retired_count;
}

struct sweep {
    struct kt_files *files;
    uint64_t epoch;
};

static bool free_if_old(uint64_t id, void *value, void *context)
{
    const struct sweep *sweep = context;
    struct file *file = value;

    (void)id;
    if (!file->retired || file->source.epoch >= sweep->epoch)
        return false;
    sweep->files->retired_count--;
    free_file(file);
    return true;
}

void kt_files_sweep(struct kt_files *files, uint64_t epoch)
{
    struct sweep sweep = {.files = files, .epoch = epoch};

    kt_map_sweep(&files->by_id, free_if_old, &sweep);
}
