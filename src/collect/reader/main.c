/* The start of a reader, and its side of the socket, which is its standard input. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "collect/reader/serve.h"

bool kt_serve_next(struct kt_received *received)
{
    const struct kt_bytes room = {received, offsetof(struct kt_received, size) - 1};
    const ssize_t size = kt_packet_receive(STDIN_FILENO, room, received->fds);

    if (size < (ssize_t)sizeof(received->request))
        return false;
    received->size = (size_t)size - sizeof(received->request);
    ((char *)received->body)[received->size] = '\0';
    return true;
}

void kt_serve_reply(enum kt_reply_status status, const void *body, size_t size,
                    const int fds[KT_PACKET_DESCRIPTORS])
{
    const size_t most = KT_PACKET_BYTES - sizeof(struct kt_reply);
    struct kt_reply reply = {KT_REPLY_MORE};
    const struct kt_bytes head = {&reply, sizeof(reply)};
    char *rest = (char *)body;

    for (; size > most; rest += most, size -= most)
        kt_packet_send(STDIN_FILENO, head, (struct kt_bytes){rest, most}, NULL);
    reply.status = status;
    kt_packet_send(STDIN_FILENO, head, (struct kt_bytes){rest, size}, fds);
}

void kt_serve_failure(const char *why)
{
    kt_serve_reply(KT_REPLY_FAILED, why, strlen(why), NULL);
}

/* When memory runs out, the kernel is to end a reader rather than the sampler. */
static void offer_to_die_first(void)
{
    KT_AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY);

    dprintf(fd, "1000");
}

int main(void)
{
    static struct kt_received first;
    struct kt_reader_setup setup;

    /* A sampler that ended before this line has closed the socket, which ends us as well. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Scripts and service managers signal whole groups, and the last names come after that. */
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    offer_to_die_first();
    if (!kt_serve_next(&first) || first.size != sizeof(setup))
        return 1;
    memcpy(&setup, first.body, sizeof(setup));
    if (first.request.kind == KT_BE_OPENER) {
        prctl(PR_SET_NAME, "ktally-opener");
        kt_serve_as_opener(&setup, first.fds);
    } else {
        prctl(PR_SET_NAME, "ktally-parser");
        kt_serve_as_parser(&setup, first.fds);
    }
    return 0;
}
