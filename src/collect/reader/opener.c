/* The reader that keeps the capabilities: it finds and opens files, and parses none of them. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "collect/reader/locate.h"
#include "collect/reader/serve.h"
#include "symbol/debug_file.h"
#include "symbol/foreign_file.h"

struct opener {
    struct kt_reader_setup setup;
    struct kt_identifier identifier;
    uint64_t root_mounts[2]; /* ours and that of process 1, which nobody unmounts */
};

static uint64_t mount_of(int folder, const char *path)
{
    struct statx status;

    return statx(folder, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status)
               ? 0
               : status.stx_mnt_id;
}

static bool pins_mount(const struct opener *opener, int fd)
{
    const uint64_t mount = mount_of(fd, "");

    return !mount || (mount != opener->root_mounts[0] && mount != opener->root_mounts[1]);
}

static void reply_with(int fd, const void *body, size_t size)
{
    if (fd < 0) {
        kt_serve_failure(strerror(errno));
        return;
    }
    kt_serve_reply(KT_REPLY_DONE, body, size, (const int[]){fd, -1});
    close(fd);
}

static void find_file(const struct opener *opener, const struct kt_received *received)
{
    const struct kt_file_record *record = (const void *)received->body;
    KT_AUTO_CLOSE int fd = record->identity == KT_VDSO_FILE
                               ? kt_locate_vdso()
                               : kt_locate_file(&opener->identifier, record, received->size);
    KT_CLEANUP(kt_packet_close) int fds[] = {kt_foreign_path_of(fd), -1};
    struct kt_found_file found;
    struct stat status;

    if (fds[0] < 0 || fstat(fd, &status)) {
        kt_serve_failure("the file could not be reached, or was gone with its process");
        return;
    }
    memset(&found, 0, sizeof(found));
    found.identity = record->identity ?: kt_locate_identity(&opener->identifier, fd);
    found.stamp.size = (uint64_t)status.st_size;
    found.stamp.modified = status.st_mtim;
    if (record->identity != KT_VDSO_FILE) {
        fds[1] = kt_locate_root(record);
        found.pins_mount = pins_mount(opener, fd) || (fds[1] >= 0 && pins_mount(opener, fds[1]));
    }
    kt_serve_reply(KT_REPLY_DONE, &found, sizeof(found), fds);
}

static void find_jit(const struct kt_jit_record *record)
{
    struct kt_found_jit found = {0};
    const int folder = kt_perf_map_locate((pid_t)record->pid, &found.owner);
    const char *ignored;
    KT_AUTO_CLOSE int fd = folder < 0 ? -1 : kt_perf_map_open(folder, &found.owner, &ignored);
    struct stat status;

    if (fd >= 0 && !fstat(fd, &status))
        found.settled_bytes = (uint64_t)status.st_size;
    reply_with(folder, &found, sizeof(found));
}

/* The parser chooses the name, so it is given nothing but ELF files. */
static void open_debug_file(const struct opener *opener, const struct kt_received *received)
{
    const char *body = (const char *)received->body;
    const enum kt_debug_place place = (unsigned char)body[0];
    int fd = received->size && (place != KT_DEBUG_SERVER || opener->setup.debuginfod)
                 ? kt_debug_file_open(received->fds[0], place, body + 1)
                 : -1;
    char magic[SELFMAG];

    if (pread(fd, magic, SELFMAG, 0) != SELFMAG || memcmp(magic, ELFMAG, SELFMAG) != 0)
        kt_close_descriptor(&fd);
    reply_with(fd, NULL, 0);
}

static void open_perf_map(const struct kt_received *received)
{
    struct kt_perf_map_owner owner;
    const char *problem;

    memcpy(&owner, received->body, sizeof(owner));

    const int fd = kt_perf_map_open(received->fds[0], &owner, &problem);
    if (fd < 0)
        kt_serve_failure(problem);
    else
        reply_with(fd, &owner, sizeof(owner));
}

/* The last to close a file may have to wait for its file system, and that must be us. */
static void close_last(struct kt_received *received)
{
    struct kt_request all_clear;

    kt_packet_receive(STDIN_FILENO, (struct kt_bytes){&all_clear, sizeof(all_clear)}, NULL);
    kt_packet_close(&received->fds);
    kt_serve_reply(KT_REPLY_DONE, NULL, 0, NULL);
}

void kt_serve_as_opener(const struct kt_reader_setup *setup, const int fds[KT_PACKET_DESCRIPTORS])
{
    const struct opener opener = {*setup,
                                  {fds[0], fds[1], setup->identify_slot},
                                  {mount_of(AT_FDCWD, "/"), mount_of(AT_FDCWD, "/proc/1/root")}};
    const bool serves_sampler = fds[0] >= 0;
    static struct kt_received received;

    for (; kt_serve_next(&received); kt_packet_close(&received.fds)) {
        const uint64_t kind = received.request.kind;
        if (kind == KT_FIND_FILE && serves_sampler)
            find_file(&opener, &received);
        else if (kind == KT_FIND_JIT && serves_sampler)
            find_jit((const void *)received.body);
        else if (kind == KT_CLOSE)
            close_last(&received);
        else if (kind == KT_OPEN_FILE)
            reply_with(kt_foreign_reopen(received.fds[0]), NULL, 0);
        else if (kind == KT_OPEN_DEBUG_FILE)
            open_debug_file(&opener, &received);
        else if (kind == KT_OPEN_PERF_MAP)
            open_perf_map(&received);
        else
            return;
    }
}
