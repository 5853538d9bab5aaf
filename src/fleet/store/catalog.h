/*
 * What a store folder holds, as far as the names of its files tell.
 *
 * An interval has a sequence number, a usage file and a profile. A roll-up is one file with the
 * summed usage of a run of intervals that ended in the same hour, or the same day, in UTC. The
 * levels overlap: an hour's roll-up is written long before its intervals are removed.
 */
#ifndef KT_FLEET_CATALOG_H
#define KT_FLEET_CATALOG_H

#include <limits.h>

#include "base/error.h"
#include "base/util.h"
#include "base/vec.h"

/* With this name it is listed before the intervals, so that a listing runs from old to new. */
#define KT_ROLLUP_FOLDER "0000000000-rollups"

#define KT_STORE_NAME_SIZE 128
#define KT_STORE_BLOCK_BYTES 4096

/* In the order of writing. */
enum kt_part {
    KT_PART_USAGE,
    KT_PART_PROFILE,
    KT_PART_COUNT,
};

enum kt_level {
    KT_LEVEL_INTERVAL,
    KT_LEVEL_HOUR,
    KT_LEVEL_DAY,
    KT_LEVEL_COUNT,
};

struct kt_interval {
    uint64_t sequence;
    time_t end;                     /* the second in which it ended */
    time_t end_at_boot;             /* the same on CLOCK_BOOTTIME, which no one can step */
    uint32_t blocks[KT_PART_COUNT]; /* 0 for a file that is not there */
};

/* The usage file of a run of intervals: a roll-up, or one interval's own. */
struct kt_entry {
    enum kt_level level;
    uint64_t first, last;    /* sequence numbers */
    time_t earliest, latest; /* the bounds of the seconds in which those intervals ended */
    time_t end_at_boot;
    uint32_t blocks;
};

/* Each list is in order of sequence. Only an open store has true sizes, and times at boot. */
struct kt_catalog {
    KT_VEC(struct kt_interval) intervals;
    KT_VEC(struct kt_entry) rollups[KT_LEVEL_COUNT]; /* the first list stays empty */
    bool rollups_overlap; /* those of one agent never do; the lists then lack some */
};

/* Fills a zeroed catalog, which the caller frees even on failure. It takes no lock. */
int kt_catalog_scan(const char *folder, struct kt_catalog *catalog, struct kt_error *err);
void kt_catalog_free(struct kt_catalog *catalog);

size_t kt_catalog_count(const struct kt_catalog *catalog, enum kt_level level);
struct kt_entry kt_catalog_entry(const struct kt_catalog *catalog, enum kt_level level,
                                 size_t index);

/* The index of a level's first entry that reaches past `sequence`, or the level's count. */
size_t kt_catalog_after(const struct kt_catalog *catalog, enum kt_level level, uint64_t sequence);

/* Whether `name` is a roll-up's, and if so which. */
bool kt_rollup_parse_name(const char *name, struct kt_entry *entry);

/* Each fills its first argument and returns it. A name is relative to the store's folder. */
const char *kt_interval_name(char name[KT_STORE_NAME_SIZE], const struct kt_interval *interval,
                             enum kt_part part);
const char *kt_interval_path(char path[PATH_MAX], const char *folder,
                             const struct kt_interval *interval, enum kt_part part);
const char *kt_entry_path(char path[PATH_MAX], const char *folder, const struct kt_entry *entry);

/* Even an empty file counts as one block, so that 0 always means that there is no file. */
static inline uint32_t kt_store_blocks(uint64_t bytes)
{
    return (uint32_t)KT_MAX((bytes + KT_STORE_BLOCK_BYTES - 1) / KT_STORE_BLOCK_BYTES, 1);
}

static inline uint64_t kt_interval_bytes(const struct kt_interval *interval)
{
    return ((uint64_t)interval->blocks[KT_PART_USAGE] + interval->blocks[KT_PART_PROFILE]) *
           KT_STORE_BLOCK_BYTES;
}

#endif
