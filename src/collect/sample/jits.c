/* Finds each JIT's /tmp while its process lives, and passes on what is wrong with its perf map. */
#include "collect/sample/jits.h"

/* Keeps the ids of these sources apart from those of files. */
#define JIT_ID_BIT (1ULL << 63)

struct jit {
    struct kt_source source;
    struct kt_jits *jits;
    struct kt_found_jit found;
    uint32_t pid;
    bool replaced; /* by another program in the same process */
    bool was_open, told;
};

static void tell(struct jit *jit, const char *separator, const char *problem)
{
    if (!jit->told && kt_sources_may_tell(jit->source.all))
        kt_notice(&jit->source.all->plan->options.notices,
                  "JIT frames of process %u may lack names: its /tmp/perf-%u.map%s%s", jit->pid,
                  jit->found.owner.inner_pid, separator, problem);
    jit->told = true;
}

static void tell_failure(struct kt_source *source, const char *why)
{
    tell((struct jit *)source, ": ", why);
}

static size_t begin_request(const struct kt_source *source, void *body)
{
    memcpy(body, &((const struct jit *)source)->found, sizeof(struct kt_found_jit));
    return sizeof(struct kt_found_jit);
}

static void take_status(struct kt_source *source, struct kt_cursor *reply)
{
    struct jit *jit = (struct jit *)source;
    const uint8_t *bytes = kt_cursor_take(reply, sizeof(struct kt_jit_status));
    struct kt_jit_status status;

    if (!bytes)
        return;
    memcpy(&status, bytes, sizeof(status));
    status.problem[sizeof(status.problem) - 1] = '\0';
    if (*status.problem)
        tell(jit, " ", status.problem);
    if (status.has_map)
        jit->jits->active_ns = source->all->now_ns;
}

static const struct kt_source_kind jit_kind = {.naming = KT_NAME_JIT,
                                               .begin_request = begin_request,
                                               .take_status = take_status,
                                               .tell_failure = tell_failure,
                                               .is_one_process = true};

static void take_finding(struct kt_subject *subject, struct kt_job_result *result)
{
    struct jit *jit = (struct jit *)subject;

    jit->source.finding--;
    if (result->fds[0] < 0 || result->reply.size != sizeof(jit->found)) {
        kt_source_close(&jit->source);
        return;
    }
    memcpy(&jit->found, result->reply.data, sizeof(jit->found));
    /* Rows may still wait from before it was closed, and what was written since is not settled. */
    if (jit->was_open)
        jit->found.settled_bytes = 0;
    jit->was_open = true;
    kt_source_open(&jit->source, result->fds, true, jit->replaced ? 0 : jit->pid);
    jit->source.kept_open = jit->source.all->plan->options.one_profile;
    if (jit->found.settled_bytes)
        jit->jits->active_ns = jit->source.all->now_ns;
    kt_source_send(&jit->source);
}

/* A process that has called exec is another one, so the one before it has ended. */
static void end_earlier(struct kt_jits *jits, uint32_t pid)
{
    size_t cursor = 0;

    for (const struct kt_map_slot *slot; (slot = kt_map_next(&jits->by_process, &cursor));) {
        struct jit *jit = slot->value;
        if (jit->pid == pid) {
            jit->replaced = true;
            kt_source_drop_holder(&jit->source);
        }
    }
}

static struct jit *add_jit(struct kt_jits *jits, const struct kt_jit_record *record)
{
    const struct kt_subject subject = {.id = record->process | JIT_ID_BIT,
                                       .tenant = record->tenant};
    KT_AUTO_FREE struct jit *jit = calloc(1, sizeof(*jit));

    end_earlier(jits, record->pid);
    if (!jit || !kt_map_put(&jits->by_process, record->process, jit) ||
        !kt_sources_add(jits->sources, &jit->source, &jit_kind, subject)) {
        kt_map_remove(&jits->by_process, record->process);
        return NULL;
    }
    jit->jits = jits;
    jit->pid = record->pid;
    return KT_TAKE(jit);
}

void kt_jits_take(struct kt_jits *jits, const struct kt_jit_record *record)
{
    struct jit *jit = kt_map_get(&jits->by_process, record->process);

    if (!jit && record->pid)
        jit = add_jit(jits, record);
    if (!jit)
        return;

    struct kt_source *source = &jit->source;
    kt_source_use(source, 0, 0);
    if (source->refused_ns)
        source->failed = false;
    source->refused_ns = 0;
    if (source->failed || kt_source_can_answer(source))
        return;
    source->finding = kt_readers_submit(jits->sources->readers,
                                        &(struct kt_job){.kind = KT_FIND_JIT,
                                                         .subject = &source->subject,
                                                         .body = {(void *)record, sizeof(*record)},
                                                         .fds = {-1, -1},
                                                         .done = take_finding});
}

struct kt_source *kt_jits_find(const struct kt_jits *jits, uint64_t process)
{
    return kt_map_get(&jits->by_process, process);
}

bool kt_jits_let_go(struct kt_jits *jits, bool all)
{
    size_t cursor = 0;
    bool any = false;

    for (const struct kt_map_slot *slot; (slot = kt_map_next(&jits->by_process, &cursor));) {
        struct kt_source *source = slot->value;
        if (source->kept_open &&
            (all || !kt_source_is_open(source) || kt_source_is_orphan(source))) {
            source->kept_open = false;
            kt_source_use(source, 0, 0);
            any = true;
        }
    }
    return any;
}

static void free_jit(void *value)
{
    kt_sources_remove(value);
    free(value);
}

static bool free_if_old(uint64_t process, void *value, void *context)
{
    const struct kt_source *source = value;

    (void)process;
    if (source->epoch >= *(const uint64_t *)context)
        return false;
    free_jit(value);
    return true;
}

void kt_jits_sweep(struct kt_jits *jits, uint64_t epoch)
{
    kt_map_sweep(&jits->by_process, free_if_old, &epoch);
}

void kt_jits_free(struct kt_jits *jits)
{
    kt_map_free(&jits->by_process, free_jit);
}
