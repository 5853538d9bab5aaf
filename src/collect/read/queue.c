/* Chooses each lane's next job, from the tenant that has had the least time. */
#include "collect/read/queue.h"

#include <string.h>

#define MEMORY_NS (60 * KT_NS_PER_SECOND)

struct account {
    uint64_t used_ns;
    struct {
        uint64_t counts_until, penalty_until;
    } offences[KT_OFFENCES];
};

struct kt_queued_job *kt_queued_job_new(const struct kt_job *job, struct kt_culprit culprit)
{
    struct kt_queued_job *queued = malloc(sizeof(*queued) + job->body.size);

    if (!queued)
        return NULL;
    *queued = (struct kt_queued_job){.job = *job, .culprit = culprit};
    queued->job.body.data = queued->body;
    if (job->body.size)
        memcpy(queued->body, job->body.data, job->body.size);
    return queued;
}

void kt_queued_job_free(struct kt_queued_job *queued)
{
    if (queued && queued->job.kind == KT_CLOSE)
        kt_packet_close(&queued->job.fds);
    free(queued);
}

const struct kt_culprit *kt_queued_job_culprit(struct kt_queued_job *queued)
{
    const struct kt_subject *subject = queued->job.subject;

    if (subject)
        queued->culprit = (struct kt_culprit){subject->id, queued->job.tenant ?: subject->tenant,
                                              subject->device};
    return &queued->culprit;
}

void kt_queue_add(struct kt_queue *queue, struct kt_queued_job *queued)
{
    queued->next = NULL;
    *(queue->first ? queue->end : &queue->first) = queued;
    queue->end = &queued->next;
}

struct kt_queued_job *kt_queue_remove(struct kt_queue *queue, struct kt_queued_job **link)
{
    struct kt_queued_job *queued = *link;

    *link = queued->next;
    if (!*link)
        queue->end = link;
    return queued;
}

/* NULL when memory runs out. */
static struct account *open_account(struct kt_queue *queue, uint64_t tenant)
{
    struct account *account = kt_map_get(&queue->accounts, tenant) ?: calloc(1, sizeof(*account));

    if (account && !kt_map_put(&queue->accounts, tenant, account))
        kt_free_pointer(&account);
    return account;
}

void kt_queue_charge(struct kt_queue *queue, uint64_t tenant, uint64_t used_ns)
{
    struct account *account = open_account(queue, tenant);

    if (account)
        account->used_ns += used_ns;
}

void kt_queue_blame(struct kt_queue *queue, uint64_t tenant, enum kt_offence offence)
{
    struct account *account = open_account(queue, tenant);

    if (!account)
        return;
    if (account->offences[offence].counts_until > queue->now_ns)
        account->offences[offence].penalty_until = queue->now_ns + MEMORY_NS;
    account->offences[offence].counts_until = queue->now_ns + MEMORY_NS;
}

bool kt_queue_penalises(const struct kt_queue *queue, uint64_t tenant, enum kt_offence offence)
{
    const struct account *account = kt_map_get(&queue->accounts, tenant);

    return account && account->offences[offence].penalty_until > queue->now_ns;
}

static bool age_account(uint64_t tenant, void *value, void *context)
{
    const struct kt_queue *queue = context;
    struct account *account = value;

    (void)tenant;
    account->used_ns /= 4;
    if (account->used_ns > KT_NS_PER_MS ||
        account->offences[KT_STALLED].counts_until > queue->now_ns ||
        account->offences[KT_OVERRAN].counts_until > queue->now_ns)
        return false;
    free(account);
    return true;
}

void kt_queue_age(struct kt_queue *queue)
{
    queue->now_ns = kt_clock_ns(CLOCK_MONOTONIC);
    if (queue->now_ns - queue->aged_ns > MEMORY_NS / 4) {
        kt_map_sweep(&queue->accounts, age_account, queue);
        queue->aged_ns = queue->now_ns;
    }
}

static bool is_for_lane(const struct kt_queue *queue, struct kt_queued_job *queued,
                        enum kt_reader_kind kind, enum kt_lane_speed speed)
{
    const struct kt_job *job = &queued->job;

    if ((job->kind < KT_EXAMINE ? KT_OPENERS : KT_PARSERS) != kind)
        return false;

    /* A subject that is slow to parse is not for that reason slow to find. */
    const bool slow = queued->retried ||
                      (kind == KT_PARSERS && job->subject && job->subject->slow) ||
                      kt_queue_penalises(queue, kt_queued_job_culprit(queued)->tenant, KT_STALLED);
    return slow == (speed == KT_SLOW);
}

struct kt_queued_job **kt_queue_choose(struct kt_queue *queue, enum kt_reader_kind kind,
                                       enum kt_lane_speed speed, const struct kt_culprit *except)
{
    struct kt_queued_job **best = NULL;
    uint64_t least = UINT64_MAX;

    for (struct kt_queued_job **link = &queue->first; *link; link = &(*link)->next) {
        const struct kt_culprit *culprit = kt_queued_job_culprit(*link);
        if (!is_for_lane(queue, *link, kind, speed) ||
            (except && except->subject == culprit->subject && except->tenant == culprit->tenant))
            continue;

        /* Within a tenant, learning what a file is comes first: a short script depends on it. */
        const struct account *account = kt_map_get(&queue->accounts, culprit->tenant);
        const uint64_t rank =
            (account ? 2 * account->used_ns : 0) + ((*link)->job.kind != KT_EXAMINE);
        if (rank < least) {
            best = link;
            least = rank;
        }
    }
    return best;
}

void kt_queue_free(struct kt_queue *queue)
{
    while (queue->first)
        kt_queued_job_free(kt_queue_remove(queue, &queue->first));
    kt_map_free(&queue->accounts, free);
}
