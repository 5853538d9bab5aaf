/*
 * The files .reserve.0 and .reserve.1 take turns, so that a write that is cut short spoils only the
 * newer. Each has a header, then each parcel's header and bytes, in this machine's byte order.
 */
#include "fleet/store/reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/hash.h"
#include "fleet/store/catalog.h"

#define FILE_COUNT 2
#define FORMAT 0x317672736572746bULL /* "ktresrv1" */
#define MAX_BYTES (4 << 20)
#define PARTS_OF_STORE 32
#define PARTS_OF_FREE_SPACE 8

struct header {
    uint64_t checksum; /* of all that follows */
    uint64_t format;
    uint64_t size; /* with this header */
    uint64_t edition, sequence, tag, unstored_samples;
};

struct parcel_header {
    struct kt_span span;
    uint64_t size;
};

static uint64_t checksum_of(const struct header *header)
{
    return kt_hash((const char *)header + sizeof(header->checksum),
                   header->size - sizeof(header->checksum));
}

static const char *file_path(char path[PATH_MAX], const struct kt_reserve *reserve,
                             uint64_t edition)
{
    snprintf(path, PATH_MAX, "%s/.reserve.%d", reserve->folder, (int)(edition % FILE_COUNT));
    return path;
}

int kt_open_in_place(const char *path)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0640);
    struct stat status;
    int flags;

    /* btrfs puts each write in new blocks, unless it is told otherwise while a file is empty. */
    if (fd >= 0 && !fstat(fd, &status) && !status.st_size && !ioctl(fd, FS_IOC_GETFLAGS, &flags))
        ioctl(fd, FS_IOC_SETFLAGS, &(int){flags | FS_NOCOW_FL});
    return fd;
}

uint64_t kt_reserve_share(uint64_t store_bytes)
{
    return KT_MIN(store_bytes / PARTS_OF_STORE, MAX_BYTES);
}

/* Whole blocks, and at least one. */
static uint64_t file_bytes_of(uint64_t bytes)
{
    return KT_MAX(bytes / FILE_COUNT / KT_STORE_BLOCK_BYTES, 1) * KT_STORE_BLOCK_BYTES;
}

/* Returns the room that the file has then. */
static uint64_t grow_file(const char *path, uint64_t bytes)
{
    KT_AUTO_CLOSE int fd = kt_open_in_place(path);
    struct stat status;

    if (fd < 0 || fstat(fd, &status))
        return 0;
    /* A copy of the store may have holes where the original had blocks. */
    bytes = KT_MAX(bytes, (uint64_t)status.st_size);
    return posix_fallocate(fd, 0, (off_t)bytes) ? (uint64_t)status.st_size : bytes;
}

void kt_reserve_grow(struct kt_reserve *reserve)
{
    struct statvfs disk;
    char path[PATH_MAX];

    if (reserve->file_bytes >= file_bytes_of(reserve->max_bytes) || statvfs(reserve->folder, &disk))
        return;

    const uint64_t spare = (uint64_t)disk.f_bavail * disk.f_frsize / PARTS_OF_FREE_SPACE;
    const uint64_t wanted = file_bytes_of(KT_MIN(reserve->max_bytes, spare));
    if (wanted <= reserve->file_bytes)
        return;
    uint64_t least = MAX_BYTES;
    for (uint64_t i = 0; i < FILE_COUNT; i++) {
        const uint64_t room = grow_file(file_path(path, reserve, i), wanted);
        least = KT_MIN(least, room);
    }
    reserve->file_bytes = KT_MAX(reserve->file_bytes, least);
}

/* Gives a file's contents if they are whole, and otherwise NULL. */
static int read_file(const char *path, struct header **whole, struct kt_error *err)
{
    KT_AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    struct header first;

    *whole = NULL;
    if (fd < 0)
        return errno == ENOENT ? 0 : kt_fail_errno(err, errno, "cannot read '%s'", path);
    if (pread(fd, &first, sizeof(first), 0) != sizeof(first) || first.format != FORMAT ||
        first.size < sizeof(first) || first.size > MAX_BYTES)
        return 0;

    KT_AUTO_FREE struct header *header = malloc(first.size);
    if (!header)
        return kt_fail_memory(err);
    if (pread(fd, header, first.size, 0) == (ssize_t)first.size && header->size == first.size &&
        header->checksum == checksum_of(header))
        *whole = KT_TAKE(header);
    return 0;
}

static int unpack(const struct header *header, struct kt_backlog *backlog, struct kt_error *err)
{
    const char *at = (const char *)(header + 1), *const end = (const char *)header + header->size;
    struct parcel_header next;

    backlog->sequence = header->sequence;
    backlog->tag = header->tag;
    backlog->unstored_samples = header->unstored_samples;
    for (; (size_t)(end - at) > sizeof(next); at += next.size) {
        memcpy(&next, at, sizeof(next));
        at += sizeof(next);
        if (!next.size || next.size > (size_t)(end - at))
            break;
        KT_AUTO_FREE char *bytes = malloc(next.size);
        if (!bytes || !kt_vec_reserve(&backlog->parcels, backlog->parcels.count + 1))
            return kt_fail_memory(err);
        memcpy(bytes, at, next.size);
        backlog->parcels.items[backlog->parcels.count++] =
            (struct kt_parcel){next.span, {KT_TAKE(bytes), next.size}};
    }
    return 0;
}

int kt_reserve_read(struct kt_reserve *reserve, struct kt_backlog *backlog, struct kt_error *err)
{
    KT_AUTO_FREE struct header *even = NULL, *odd = NULL;
    char path[PATH_MAX];

    if (read_file(file_path(path, reserve, 0), &even, err) ||
        read_file(file_path(path, reserve, 1), &odd, err))
        return -1;

    const struct header *newest = !even || (odd && odd->edition > even->edition) ? odd : even;
    if (!newest)
        return 0;
    reserve->edition = newest->edition;
    return unpack(newest, backlog, err);
}

/* Of the backlog and one more parcel, without that parcel's usage. */
static size_t size_before_last(const struct kt_backlog *backlog)
{
    size_t size = sizeof(struct header) + sizeof(struct parcel_header);

    KT_VEC_EACH (parcel, &backlog->parcels)
        size += sizeof(struct parcel_header) + parcel->usage.size;
    return size;
}

size_t kt_reserve_room(const struct kt_reserve *reserve, const struct kt_backlog *backlog)
{
    return reserve->file_bytes - KT_MIN(reserve->file_bytes, size_before_last(backlog));
}

static char *put_parcel(char *at, const struct kt_parcel *parcel)
{
    const struct parcel_header header = {parcel->span, parcel->usage.size};

    return mempcpy(mempcpy(at, &header, sizeof(header)), parcel->usage.data, parcel->usage.size);
}

static int write_file(const char *path, const void *bytes, size_t size, struct kt_error *err)
{
    KT_AUTO_CLOSE int fd = kt_open_in_place(path);
    const ssize_t written = fd < 0 ? -1 : write(fd, bytes, size);

    if (written != (ssize_t)size)
        return kt_fail_errno(err, written < 0 ? errno : ENOSPC, "cannot write '%s'", path);
    return fdatasync(fd) ? kt_fail_errno(err, errno, "cannot write '%s'", path) : 0;
}

/* Makes a file hold nothing. Its blocks stay. */
static void spoil(const struct kt_reserve *reserve, uint64_t edition)
{
    struct kt_error ignored;
    char path[PATH_MAX];

    write_file(file_path(path, reserve, edition), &(struct header){0}, sizeof(struct header),
               &ignored);
}

int kt_reserve_write(struct kt_reserve *reserve, const struct kt_backlog *backlog,
                     const struct kt_parcel *last, struct kt_error *err)
{
    const size_t size = size_before_last(backlog) + last->usage.size;
    KT_AUTO_FREE struct header *header = malloc(size);
    char path[PATH_MAX];

    if (!header)
        return kt_fail_memory(err);
    *header = (struct header){.format = FORMAT,
                              .size = size,
                              .edition = reserve->edition + 1,
                              .sequence = backlog->sequence,
                              .tag = backlog->tag,
                              .unstored_samples = backlog->unstored_samples};
    char *at = (char *)(header + 1);
    KT_VEC_EACH (parcel, &backlog->parcels)
        at = put_parcel(at, parcel);
    put_parcel(at, last);
    header->checksum = checksum_of(header);
    if (write_file(file_path(path, reserve, header->edition), header, size, err)) {
        /* If only the sync failed, the next agent would still read it. */
        spoil(reserve, header->edition);
        return -1;
    }
    reserve->edition++;
    return 0;
}

/* The older goes first, so that it is never taken for the newest. */
void kt_reserve_clear(struct kt_reserve *reserve)
{
    if (!reserve->edition)
        return;

    /* A power cut must not undo the naming of the new files once their only other copy is gone. */
    KT_AUTO_CLOSE int folder = open(reserve->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        fsync(folder);
    spoil(reserve, reserve->edition + 1);
    spoil(reserve, reserve->edition);
    reserve->edition = 0;
}

void kt_backlog_shift(struct kt_backlog *backlog)
{
    struct kt_parcel *parcels = backlog->parcels.items;

    kt_bytes_free(&parcels->usage);
    memmove(parcels, parcels + 1, --backlog->parcels.count * sizeof(*parcels));
}

void kt_backlog_free(struct kt_backlog *backlog)
{
    KT_VEC_EACH (parcel, &backlog->parcels)
        kt_bytes_free(&parcel->usage);
    kt_vec_free(&backlog->parcels);
    *backlog = (struct kt_backlog){0};
}
