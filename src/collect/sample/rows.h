/*
 * Takes the sums out of the kernel. Where a plan's rows may not last from one drain to the next,
 * the kernel side rings a bell as they fill, and a thread sets them aside until that drain. It
 * shares no lock with naming, so it is never kept waiting.
 */
#ifndef KT_COLLECT_SAMPLE_ROWS_H
#define KT_COLLECT_SAMPLE_ROWS_H

#include <pthread.h>

#include "collect/listener.h"
#include "collect/sample/program.h"

/* Each row is a key and its values, without the words that the settings leave out. */
typedef KT_VEC(uint64_t) kt_packed_rows;

/* A zeroed one may be closed. */
struct kt_rows {
    struct kt_sample_program *program;
    struct kt_listener *bell;
    pthread_mutex_t lock; /* for flipping the gate, and the rest */
    uint64_t epoch;
    kt_packed_rows aside;
};

/* The program must outlive them. */
int kt_rows_open(struct kt_rows *rows, struct kt_sample_program *program, struct kt_error *err);
void kt_rows_close(struct kt_rows *rows);

/* Takes all rows so far, which the caller frees. Later samples belong to `epoch`. */
int kt_rows_take(struct kt_rows *rows, uint64_t epoch, kt_packed_rows *taken, struct kt_error *err);

/* The visitor gets a whole struct kt_row_key. A key can come more than once. */
int kt_rows_visit(const struct kt_rows *rows, const kt_packed_rows *taken, kt_bpf_visitor *visit,
                  void *context, struct kt_error *err);

#endif
