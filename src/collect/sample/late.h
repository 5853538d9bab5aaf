/*
 * Samples that met a file with no table yet. A thread of its own compiles the tables and finishes
 * the walks, so a huge file holds up no drain. Each stack then goes to the dictionary, under the
 * id that its row already has.
 */
#ifndef KT_COLLECT_SAMPLE_LATE_H
#define KT_COLLECT_SAMPLE_LATE_H

#include "collect/sample/dictionary.h"
#include "collect/sample/files.h"

struct kt_late;

/* The arguments must outlive it. */
int kt_late_open(const struct kt_sample_plan *plan, const struct kt_sample_program *program,
                 struct kt_files *files, struct kt_dictionary *dictionary, struct kt_late **late,
                 struct kt_error *err);
void kt_late_free(struct kt_late *late);

/* Takes any KT_RECORD_LATE_*. One thread at a time. */
void kt_late_take(struct kt_late *late, const struct kt_late_header *record, size_t size);

/* Waits until every whole sample taken so far is in the dictionary. */
void kt_late_wait(struct kt_late *late);

bool kt_late_is_idle(struct kt_late *late);
uint64_t kt_late_finished(struct kt_late *late);

#endif
