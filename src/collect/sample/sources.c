/* The holders of sources, their questions, and the choice of what gives way. */
#include "collect/sample/sources.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#define IDLE_CLOSE_NS (300 * KT_NS_PER_SECOND)
#define DELETED_CLOSE_NS (20 * KT_NS_PER_SECOND) /* an open file keeps a deleted one's space */
#define ORPHAN_CLOSE_NS (400 * KT_NS_PER_MS)
#define MAX_NOTICES 8

struct kt_holder {
    uint32_t pid;
    int pidfd; /* -1 once it has ended */
    size_t sources;
};

#define EACH_SOURCE(source, sources)                                                               \
    for (size_t cursor = 0, more = 1; more; more = 0)                                              \
        for (struct kt_source * (source); ((source) = next_source(sources, &cursor));)

static struct kt_source *next_source(const struct kt_sources *sources, size_t *cursor)
{
    const struct kt_map_slot *slot = kt_map_next(&sources->by_id, cursor);

    return slot ? slot->value : NULL;
}

int kt_sources_init(struct kt_sources *sources, const struct kt_sample_plan *plan,
                    const struct kt_budget *budget, struct kt_error *err)
{
    *sources = (struct kt_sources){
        .plan = plan, .budget = budget, .holders_fd = epoll_create1(EPOLL_CLOEXEC)};
    kt_sources_stamp(sources);
    return sources->holders_fd < 0 ? kt_fail_errno(err, errno, "cannot watch processes") : 0;
}

void kt_sources_free(struct kt_sources *sources)
{
    kt_map_free(&sources->by_id, NULL);
    kt_map_free(&sources->holders, NULL);
    if (sources->plan)
        kt_close_descriptor(&sources->holders_fd);
}

void kt_sources_stamp(struct kt_sources *sources)
{
    sources->now_ns = kt_clock_ns(CLOCK_MONOTONIC);
}

bool kt_sources_may_tell(struct kt_sources *sources)
{
    return sources->notices_given < MAX_NOTICES && ++sources->notices_given;
}

/* NULL if the process has ended. */
static struct kt_holder *hold(struct kt_sources *sources, uint32_t pid)
{
    struct kt_holder *holder = kt_map_get(&sources->holders, pid);

    if (!holder) {
        KT_AUTO_CLOSE int pidfd = pid ? pidfd_open((pid_t)pid, 0) : -1;
        KT_AUTO_FREE struct kt_holder *made = pidfd < 0 ? NULL : malloc(sizeof(*made));
        struct epoll_event event = {.events = EPOLLIN, .data.ptr = made};
        if (!made || epoll_ctl(sources->holders_fd, EPOLL_CTL_ADD, pidfd, &event) ||
            !kt_map_put(&sources->holders, pid, made))
            return NULL;
        *made = (struct kt_holder){pid, kt_take_descriptor(&pidfd), 0};
        holder = KT_TAKE(made);
    }
    holder->sources++;
    return holder;
}

static void stop_watching(struct kt_sources *sources, struct kt_holder *holder)
{
    if (holder->pidfd < 0)
        return;
    /* A fork of the program that uses us may have a copy of the descriptor. */
    epoll_ctl(sources->holders_fd, EPOLL_CTL_DEL, holder->pidfd, NULL);
    kt_close_descriptor(&holder->pidfd);
    kt_map_remove(&sources->holders, holder->pid);
}

void kt_source_drop_holder(struct kt_source *source)
{
    struct kt_holder *holder = KT_TAKE(source->holder);

    if (holder && !--holder->sources) {
        stop_watching(source->all, holder);
        free(holder);
    }
}

void kt_sources_check_holders(struct kt_sources *sources)
{
    struct epoll_event events[64];

    for (int count; (count = epoll_wait(sources->holders_fd, events, KT_COUNT_OF(events), 0)) > 0;)
        for (int i = 0; i < count; i++)
            stop_watching(sources, events[i].data.ptr);
}

bool kt_source_is_orphan(const struct kt_source *source)
{
    return kt_source_is_open(source) && source->pins_mount &&
           (!source->holder || source->holder->pidfd < 0);
}

bool kt_sources_add(struct kt_sources *sources, struct kt_source *source,
                    const struct kt_source_kind *kind, struct kt_subject subject)
{
    *source = (struct kt_source){.subject = subject,
                                 .all = sources,
                                 .kind = kind,
                                 .fds = {-1, -1},
                                 .lack = KT_NAMELESS_UNREACHABLE};
    kt_source_use(source, 0, 0);
    return kt_map_put(&sources->by_id, subject.id, source);
}

static void tell_change(struct kt_source *source)
{
    if (source->kind->changed)
        source->kind->changed(source);
}

static void drop_answers(struct kt_source *source)
{
    source->all->answer_bytes -= source->answers.bytes;
    kt_answers_free(&source->answers);
}

void kt_source_close(struct kt_source *source)
{
    struct kt_sources *sources = source->all;

    kt_readers_forget(sources->readers, &source->subject);
    kt_answers_withdraw(&source->answers);
    kt_source_drop_holder(source);
    sources->open_count -= kt_source_is_open(source);
    if (source->pins_mount)
        kt_readers_close(sources->readers, &source->subject, source->fds);
    kt_packet_close(&source->fds);
    source->finding = 0;
    source->naming = false;
    source->closing_ns = 0;
    tell_change(source);
}

void kt_sources_remove(struct kt_source *source)
{
    kt_source_close(source);
    drop_answers(source);
    kt_map_remove(&source->all->by_id, source->subject.id);
}

struct kt_source *kt_sources_victim(struct kt_sources *sources,
                                    uint64_t (*weigh)(const struct kt_source *source),
                                    uint64_t tenant, uint64_t extra)
{
    KT_CLEANUP(kt_shares_free) struct kt_shares shares = {0};
    struct kt_source *victim = NULL;

    kt_shares_add(&shares, tenant, extra);
    EACH_SOURCE(source, sources)
    kt_shares_add(&shares, source->subject.tenant, weigh(source));
    sources->gave_way = kt_shares_largest(&shares);
    EACH_SOURCE(source, sources)
    if (source->subject.tenant == sources->gave_way && weigh(source) &&
        (!victim || source->used_ns < victim->used_ns))
        victim = source;
    return victim;
}

static uint64_t weigh_descriptors(const struct kt_source *source)
{
    return kt_source_is_open(source) && source->subject.id != KT_VDSO_FILE;
}

void kt_source_open(struct kt_source *source, int fds[KT_PACKET_DESCRIPTORS], bool pins_mount,
                    uint32_t pid)
{
    struct kt_sources *sources = source->all;

    if (sources->open_count >= sources->budget->open_sources) {
        struct kt_source *victim = kt_sources_victim(sources, weigh_descriptors, 0, 0);
        if (victim) {
            victim->lack = KT_NAMELESS_OVER_BUDGET;
            kt_source_close(victim);
        }
    }
    for (size_t i = 0; i < KT_PACKET_DESCRIPTORS; i++)
        source->fds[i] = kt_take_descriptor(&fds[i]);
    sources->open_count++;
    sources->opened_since_review = true;
    source->pins_mount = pins_mount;
    source->holder = pins_mount ? hold(sources, pid) : NULL;
}

void kt_source_use(struct kt_source *source, uint64_t tenant, uint32_t pid)
{
    struct kt_sources *sources = source->all;
    struct kt_subject *subject = &source->subject;

    source->epoch = sources->epoch;
    source->round = sources->round;
    source->used_ns = sources->now_ns;
    /* A file that several tenants use must not share the fate of the one that causes trouble. */
    if (tenant && tenant != subject->tenant && !kt_readers_mistrust(sources->readers, tenant) &&
        (subject->tenant == sources->gave_way ||
         kt_readers_mistrust(sources->readers, subject->tenant)))
        subject->tenant = tenant;
    if (source->refused_ns && tenant && tenant != source->refused_tenant)
        source->refused_ns = 1; /* so long ago that it is tried again at once */
    if (pid && !source->kind->is_one_process && kt_source_is_orphan(source) &&
        pid != source->tried_pid) {
        kt_source_drop_holder(source);
        source->holder = hold(sources, pid);
        source->tried_pid = pid;
    }
    if (source->closing_ns) {
        source->closing_ns = 0;
        tell_change(source);
    }
}

void kt_source_note_refusal(struct kt_source *source)
{
    source->refused_ns = source->all->now_ns;
    source->refused_tenant = source->subject.tenant;
}

bool kt_source_tries_plainly(struct kt_source *source, enum kt_job_end end)
{
    const bool reads_dwarf = !source->kind->is_one_process && !source->all->plan->options.no_inline;

    if (source->plain || end == KT_JOB_DONE || end == KT_JOB_REFUSED ||
        (source->fds[1] < 0 && !reads_dwarf))
        return false;
    source->plain = true;
    return true;
}

void kt_source_fail(struct kt_source *source, enum kt_job_end end, const char *why)
{
    source->failed = true;
    source->lack = end == KT_JOB_FAILED      ? KT_NAMELESS_UNREADABLE
                   : end == KT_JOB_TOO_LARGE ? KT_NAMELESS_OVER_BUDGET
                                             : KT_NAMELESS_TOO_SLOW;
    if (end == KT_JOB_REFUSED)
        kt_source_note_refusal(source);
    source->kind->tell_failure(source, why);
    kt_source_close(source);
}

static uint64_t weigh_answers(const struct kt_source *source)
{
    return source->answers.bytes;
}

/* The rows that wait for the victim's answers go without them. */
static void keep_answers_within_budget(struct kt_sources *sources)
{
    while (sources->answer_bytes > sources->budget->names) {
        struct kt_source *victim = kt_sources_victim(sources, weigh_answers, 0, 0);
        if (!victim)
            return;
        victim->lack = KT_NAMELESS_OVER_BUDGET;
        victim->silent_round = sources->round + 1;
        victim->stale_reply = victim->naming;
        drop_answers(victim);
    }
}

bool kt_source_ask(struct kt_source *source, struct kt_question question)
{
    struct kt_sources *sources = source->all;
    const bool may_ask = kt_source_can_answer(source) && source->silent_round <= sources->round;
    const size_t before = source->answers.bytes;
    const bool here = kt_answers_have(&source->answers, question, may_ask);

    sources->answer_bytes += source->answers.bytes - before;
    keep_answers_within_budget(sources);
    return here || !may_ask;
}

enum kt_nameless kt_source_answer(const struct kt_source *source, struct kt_question question,
                                  struct kt_code_names *names)
{
    if (source && kt_answers_get(&source->answers, question, names))
        return KT_NAMED;
    names->count = 0;
    names->function_offset = question.address;
    if (!source)
        return KT_NAMELESS_UNREACHABLE;
    /* A walk that was ended for want of time has frames about which nobody has asked. */
    return source->answers.open.count ||
                   (source->lack == KT_NAMELESS_UNREACHABLE && kt_source_can_answer(source))
               ? KT_NAMELESS_TOO_SLOW
               : source->lack;
}

static void take_answers(struct kt_subject *subject, struct kt_job_result *result)
{
    struct kt_source *source = (struct kt_source *)subject;
    struct kt_sources *sources = source->all;
    struct kt_cursor reply = {.bytes = result->reply.data, .size = result->reply.size};
    const size_t before = source->answers.bytes;

    source->naming = false;
    if (result->end != KT_JOB_DONE) {
        if (!kt_source_tries_plainly(source, result->end)) {
            kt_source_fail(source, result->end, result->why);
            return;
        }
        if (result->end != KT_JOB_FAILED)
            source->kind->tell_failure(source, result->why);
        kt_source_send(source);
        return;
    }
    if (source->kind->take_status)
        source->kind->take_status(source, &reply);

    const bool good = source->stale_reply || kt_answers_take(&source->answers, &reply);
    source->stale_reply = false;
    sources->answer_bytes += source->answers.bytes - before;
    if (!good)
        kt_source_fail(source, KT_JOB_FAILED, "the process that read it gave a malformed answer");
    keep_answers_within_budget(sources);
    kt_source_send(source);
}

void kt_source_send(struct kt_source *source)
{
    const size_t count = KT_MIN(source->answers.open.count, KT_MAX_QUESTIONS);
    uint64_t body[KT_PACKET_BYTES / 8];

    if (!count || source->naming || !kt_source_is_open(source))
        return;

    const size_t start = source->kind->begin_request(source, body);
    if (!start)
        return;
    memcpy((char *)body + start, source->answers.open.items, count * sizeof(struct kt_question));
    source->stale_reply = false;
    source->naming = kt_readers_submit(
        source->all->readers,
        &(struct kt_job){.kind = source->kind->naming,
                         .subject = &source->subject,
                         .body = {body, start + count * sizeof(struct kt_question)},
                         .fds = {source->fds[0], kt_source_root(source)},
                         .done = take_answers});
}

void kt_sources_send(struct kt_sources *sources)
{
    EACH_SOURCE(source, sources)
    kt_source_send(source);
}

bool kt_sources_want_review(const struct kt_sources *sources)
{
    if (sources->open_count > sources->budget->open_sources / 2 && sources->opened_since_review)
        return true;
    EACH_SOURCE(source, sources)
    if (kt_source_is_orphan(source) && !source->kept_open)
        return true;
    return false;
}

static bool is_unwanted(const struct kt_source *source)
{
    const uint64_t idle_ns = source->all->now_ns - source->used_ns;
    struct stat status;

    if (!weigh_descriptors(source) || source->kept_open)
        return false;
    if (kt_source_is_orphan(source))
        return idle_ns > ORPHAN_CLOSE_NS;
    if (source->kind->is_one_process)
        return false;
    /* A file that pins no mount lies on the root file system, which can be asked without fear. */
    return idle_ns > IDLE_CLOSE_NS || (idle_ns > DELETED_CLOSE_NS && !source->pins_mount &&
                                       !fstat(source->fds[0], &status) && !status.st_nlink);
}

/*
 * Closing takes two reviews. After the first, the kernel side announces the file again if it is
 * sampled, so by the second no sample can be left that has neither asked nor announced.
 */
void kt_sources_review(struct kt_sources *sources)
{
    sources->opened_since_review = false;
    EACH_SOURCE(source, sources)
    {
        if (source->closing_ns && !source->subject.jobs) {
            kt_source_close(source);
        } else if (!source->closing_ns && is_unwanted(source)) {
            source->closing_ns = sources->now_ns;
            tell_change(source);
        }
    }
}

void kt_sources_drop_answers(struct kt_sources *sources, bool of_files)
{
    EACH_SOURCE(source, sources)
    if (source->round != sources->round && !source->answers.open.count &&
        (of_files || source->kind->is_one_process))
        drop_answers(source);
}
