/*
 * One pass over a store, for a period. It gathers what it finds damaged or missing, so that a pass
 * which has to start again has said nothing yet.
 */
#ifndef KT_FLEET_HISTORY_READING_H
#define KT_FLEET_HISTORY_READING_H

#include "fleet/store/catalog.h"
#include "profile/merge.h"

/* Set the first two fields, which it borrows, and zero the rest. */
struct kt_reading {
    const char *folder;
    const struct kt_filter *filter;
    struct kt_catalog catalog;
    KT_VEC(char *) remarks;
    size_t unsaid; /* further remarks, for which there was no room */
    size_t files_read, files_lost;
};

/* Lists the store. A folder that no agent has written to is an error. */
int kt_reading_start(struct kt_reading *reading, struct kt_error *err);
void kt_reading_free(struct kt_reading *reading);

/* Passes the remarks on. It fails if the period has files and none of them could be read. */
int kt_reading_finish(const struct kt_reading *reading, const struct kt_notices *notices,
                      struct kt_error *err);

/* Whether something that ended within these seconds may belong to the period. */
bool kt_reading_may_want(const struct kt_reading *reading, time_t earliest, time_t latest);

/* An interval belongs to the moment when it ended, so that adjoining periods add up. */
bool kt_reading_wants(const struct kt_reading *reading, uint64_t end_unix_ns);

void kt_reading_remark(struct kt_reading *reading, const char *format, ...) KT_PRINTF(2, 3);

/* Remarks on a file that could not be read and returns 0, unless the fault is not the file's. */
int kt_reading_skip(struct kt_reading *reading, const struct kt_error *cause);

/* Remarks on the sequence numbers between two entries, if there are any and they may be wanted. */
void kt_reading_check_gap(struct kt_reading *reading, const struct kt_entry *before,
                          const struct kt_entry *after);

#endif
