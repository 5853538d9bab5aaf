/*
 * Samples that met a file with no table yet. Each waits, without holding up any other, until a
 * parser has compiled the table, and its walk then goes on from a copy of the stack. The finished
 * stack goes to the dictionary, under the id that its row already has. The caller holds the
 * sources' lock.
 */
#ifndef KT_COLLECT_SAMPLE_LATE_H
#define KT_COLLECT_SAMPLE_LATE_H

#include "collect/sample/dictionary.h"
#include "collect/sample/files.h"

struct kt_late;

/* The arguments must outlive it. */
int kt_late_open(struct kt_sources *sources, struct kt_files *files,
                 struct kt_dictionary *dictionary, struct kt_late **late, struct kt_error *err);
void kt_late_free(struct kt_late *late);

/* Takes any KT_RECORD_LATE_*. */
void kt_late_take(struct kt_late *late, const struct kt_late_header *record, size_t size);

/*
 * Goes on with the walks whose tables have come. Those that have waited too long, and with
 * `give_up` all, end with the frames that they have.
 */
void kt_late_go_on(struct kt_late *late, bool give_up);

/* Says that the waiting samples still refer to their files. */
void kt_late_keep(struct kt_late *late);

bool kt_late_is_idle(const struct kt_late *late);
uint64_t kt_late_finished(const struct kt_late *late);

#endif
