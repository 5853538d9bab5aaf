/* The paths and identities of files, and packets with descriptors on a SOCK_SEQPACKET socket. */
#include "collect/read/protocol.h"

#include <linux/bpf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

char *kt_record_path(const struct kt_file_record *record, size_t size, bool inner)
{
    const size_t all = size - offsetof(struct kt_file_record, names);
    const size_t first = KT_MIN(record->path_bytes, all);
    const char *names = record->names + (inner ? first : 0);
    size_t end = inner ? all - first : first;
    char *path = calloc(1, end + 1);

    /* The innermost name comes first. */
    while (path && end) {
        const size_t length = strnlen(names, end - 1);
        end -= length + 1;
        path[end] = '/';
        memcpy(path + end + 1, names, length);
        names += length + 1;
    }
    return path;
}

/* The readers' program is linked without libbpf. */
static uint64_t run_identify(int program, const void *mapping, uint32_t slot)
{
    const uint64_t arguments[] = {(uintptr_t)mapping, slot};
    union bpf_attr run;

    memset(&run, 0, sizeof(run));
    run.test.prog_fd = (uint32_t)program;
    run.test.ctx_in = (uintptr_t)arguments;
    run.test.ctx_size_in = sizeof(arguments);
    return syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)) ? 0 : run.test.retval;
}

uint64_t kt_identity_of(int fd, int program, uint32_t slot)
{
    void *mapping = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    uint64_t identity = 0;

    if (mapping == MAP_FAILED)
        return 0;
    /* The caller's other threads may be changing the tree that the program walks. */
    for (int attempt = 0; attempt < 8 && !identity; attempt++) {
        identity = run_identify(program, mapping, slot);
        identity |= run_identify(program, NULL, slot) << 32;
    }
    munmap(mapping, 1);
    return identity;
}

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(KT_PACKET_DESCRIPTORS * sizeof(int))];
};

bool kt_packet_send(int socket, struct kt_bytes head, struct kt_bytes body,
                    const int fds[KT_PACKET_DESCRIPTORS])
{
    struct iovec parts[] = {{head.data, head.size}, {body.data, body.size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = KT_COUNT_OF(parts)};
    union control control = {.bytes = {0}};
    size_t size = 0;

    for (size_t i = 0; fds && i < KT_PACKET_DESCRIPTORS && fds[i] >= 0; i++)
        size += sizeof(int);
    if (size) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), fds, size);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(size);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

ssize_t kt_packet_receive(int socket, struct kt_bytes room, int fds[KT_PACKET_DESCRIPTORS])
{
    union control control;
    struct msghdr message = {.msg_iov = &(struct iovec){room.data, room.size},
                             .msg_iovlen = 1,
                             .msg_control = fds ? &control : NULL,
                             .msg_controllen = fds ? sizeof(control) : 0};
    const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

    for (size_t i = 0; fds && i < KT_PACKET_DESCRIPTORS; i++)
        fds[i] = -1;
    if (fds && size >= 0 && CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fds, control.bytes + CMSG_LEN(0), control.header.cmsg_len - CMSG_LEN(0));
    return size;
}

void kt_packet_close(int (*fds)[KT_PACKET_DESCRIPTORS])
{
    for (size_t i = 0; i < KT_PACKET_DESCRIPTORS; i++)
        kt_close_descriptor(&(*fds)[i]);
}
