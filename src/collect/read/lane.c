/* The life of a lane's children, and the packets that go to and from them. */
#include "collect/read/lane.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>

/* A killed child that has not died after this long is waiting for a file system. */
#define STUCK_NS KT_NS_PER_SECOND
#define STUCK_FOR_A_TENANT 2
#define MAX_WHY_BYTES 300

int kt_lane_start(struct kt_lane *lane, struct kt_nursery *nursery, bool parses, uint64_t bytes,
                  struct kt_error *err)
{
    const struct kt_readers_options *options = nursery->options;
    int fds[] = {options->identify_program, nursery->identify_lock};

    if (lane->reader.pid)
        return 0;
    if (parses) {
        if (kt_child_start(&lane->opener, nursery->program, KT_BE_OPENER, &options->setup, NULL,
                           err))
            return -1;
        fds[0] = lane->opener.socket;
        fds[1] = -1;
    }
    if (kt_child_start(&lane->reader, nursery->program, parses ? KT_BE_PARSER : KT_BE_OPENER,
                       &options->setup, fds, err)) {
        kt_lane_stop(lane, nursery);
        return -1;
    }
    fcntl(lane->reader.socket, F_SETFL, O_NONBLOCK);
    if (parses) {
        kt_close_descriptor(&lane->opener.socket);
        kt_child_limit(&lane->reader, bytes, options->slow_bytes);
    }
    lane->since_ns = kt_clock_ns(CLOCK_MONOTONIC);
    return 0;
}

static void kill_child(struct kt_child *child, const struct kt_culprit *culprit,
                       struct kt_nursery *nursery)
{
    if (!child->pid)
        return;
    nursery->past_cpu_ns += kt_child_cpu_ns(child);
    kt_child_kill(child);

    const struct kt_killed killed = {*child, *culprit, kt_clock_ns(CLOCK_MONOTONIC)};
    if (!kt_vec_push(&nursery->killed, killed))
        close(child->pidfd);
    *child = (struct kt_child){0};
}

void kt_lane_stop(struct kt_lane *lane, struct kt_nursery *nursery)
{
    kill_child(&lane->reader, &lane->culprit, nursery);
    kill_child(&lane->opener, &lane->culprit, nursery);
    kt_vec_free(&lane->reply);
    kt_map_free(&lane->subjects, NULL);
    kt_vec_free(&lane->unwanted);
}

static uint64_t cpu_ns_of(const struct kt_lane *lane)
{
    return kt_child_cpu_ns(&lane->reader) + kt_child_cpu_ns(&lane->opener);
}

bool kt_lane_is_starved(const struct kt_lane *lane, uint64_t ns)
{
    return cpu_ns_of(lane) - lane->cpu_ns < ns / 2 &&
           (kt_child_is_runnable(&lane->reader) || kt_child_is_runnable(&lane->opener));
}

bool kt_lane_ignores_job(const struct kt_lane *lane)
{
    int unread_bytes;

    return !ioctl(lane->reader.socket, SIOCOUTQ, &unread_bytes) && unread_bytes;
}

bool kt_lane_send(struct kt_lane *lane, struct kt_job *job)
{
    struct kt_request request = {job->kind, lane->culprit.subject};
    const struct kt_bytes head = {&request, sizeof(request)};

    lane->cpu_ns = cpu_ns_of(lane);
    lane->excused_ns = 0;
    if ((job->kind == KT_NAME_FILE || job->kind == KT_NAME_JIT) &&
        !kt_map_put(&lane->subjects, request.subject, lane))
        return false;
    if (!kt_packet_send(lane->reader.socket, head, job->body, job->fds))
        return false;
    if (job->kind != KT_CLOSE)
        return true;
    kt_packet_close(&job->fds);
    return kt_packet_send(lane->reader.socket, head, (struct kt_bytes){0}, NULL);
}

static bool end(struct kt_job_result *result, enum kt_job_end how, const char *why)
{
    result->end = how;
    result->why = why;
    return true;
}

bool kt_lane_receive(struct kt_lane *lane, size_t most, struct kt_job_result *result, bool *spent)
{
    struct kt_reply header = {KT_REPLY_MORE};

    *result = (struct kt_job_result){.fds = {-1, -1}};
    *spent = true;
    while (header.status == KT_REPLY_MORE) {
        if (lane->reply.count > most)
            return end(result, KT_JOB_TOO_LARGE, "its tables are larger than there is room for");
        if (!kt_vec_reserve(&lane->reply, lane->reply.count + KT_PACKET_BYTES + 1))
            return end(result, KT_JOB_REFUSED, "out of memory");

        /* A descriptor from a parser could be one that cannot be closed. */
        char *room = lane->reply.items + lane->reply.count;
        const ssize_t size =
            kt_packet_receive(lane->reader.socket, (struct kt_bytes){room, KT_PACKET_BYTES},
                              lane->opener.pid ? NULL : result->fds);
        if (size < 0 && errno == EAGAIN)
            return false;
        if (size < (ssize_t)sizeof(header))
            return end(result, KT_JOB_FAILED, "the process that was reading it crashed");
        memcpy(&header, room, sizeof(header));
        if (header.status == KT_REPLY_MORE && size != KT_PACKET_BYTES)
            return end(result, KT_JOB_FAILED, "the process that was reading it went astray");
        memmove(room, room + sizeof(header), (size_t)size - sizeof(header));
        lane->reply.count += (size_t)size - sizeof(header);
    }
    if (header.status == KT_REPLY_SHORT_OF_MEMORY)
        return end(result, KT_JOB_TOO_LARGE, "reading it takes more memory than is allowed");
    *spent = false;
    if (header.status != KT_REPLY_DONE) {
        lane->reply.items[KT_MIN(lane->reply.count, MAX_WHY_BYTES)] = '\0';
        return end(result, KT_JOB_FAILED, lane->reply.items);
    }
    result->reply = (struct kt_bytes){lane->reply.items, lane->reply.count};
    return true;
}

void kt_nursery_reap(struct kt_nursery *nursery, uint64_t until_ns)
{
    for (size_t i = nursery->killed.count; i-- > 0;) {
        const uint64_t now = kt_clock_ns(CLOCK_MONOTONIC);
        const int wait_ms = until_ns > now ? (int)((until_ns - now) / KT_NS_PER_MS) : 0;
        if (kt_child_reap(&nursery->killed.items[i].child, wait_ms))
            nursery->killed.items[i] = nursery->killed.items[--nursery->killed.count];
    }
}

bool kt_nursery_is_stuck_on(const struct kt_nursery *nursery, const struct kt_culprit *culprit,
                            uint64_t now)
{
    size_t count = 0;

    KT_VEC_EACH (killed, &nursery->killed) {
        if (killed->killed_ns + STUCK_NS > now || killed->culprit.tenant != culprit->tenant)
            continue;
        if ((culprit->device && killed->culprit.device == culprit->device) ||
            ++count == (nursery->options->strict ? 1 : 4) * STUCK_FOR_A_TENANT)
            return true;
    }
    return false;
}
