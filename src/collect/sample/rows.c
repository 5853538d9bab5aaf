/* Flips the gate, and empties the old generation straight from the memory that BPF shares. */
#include "collect/sample/rows.h"

#include <string.h>

#include "base/lock.h"

/* Past this, naming has fallen too far behind, and the kernel side counts what finds no row. */
#define MOST_BYTES_ASIDE (256U << 20)

static size_t packed_words(const struct kt_rows *rows)
{
    return rows->program->settings.key_words + rows->program->settings.value_words;
}

/* The caller holds the lock. Without memory, the rows stay in the kernel. */
static bool set_aside(struct kt_rows *rows)
{
    struct kt_sample_program *program = rows->program;
    const struct kt_sample_settings *settings = &program->settings;
    const size_t words = packed_words(rows);

    if (!kt_vec_reserve(&rows->aside, rows->aside.count + settings->row_slots * words))
        return false;
    program->control->epochs[program->gate.generation ^ 1] = rows->epoch;
    __atomic_add_fetch(&program->control->flips, 1, __ATOMIC_RELAXED);

    const unsigned generation = kt_gate_flip(&program->gate);
    uint64_t *row = (uint64_t *)program->rows.values +
                    (size_t)generation * settings->row_slots * settings->row_words;
    for (uint32_t left = settings->row_slots; left; left--, row += settings->row_words) {
        if (!row[0])
            continue;
        memcpy(rows->aside.items + rows->aside.count, row + 1, 8 * words);
        rows->aside.count += words;
        memset(row, 0, 8 * (1 + words));
    }
    __atomic_store_n(&program->control->row_counts[generation], 0, __ATOMIC_SEQ_CST);
    return true;
}

static int answer_bell(void *context, void *record, size_t size)
{
    struct kt_rows *rows = context;
    const struct kt_sample_program *program = rows->program;
    KT_LOCK(&rows->lock);
    const __u64 *count = &program->control->row_counts[program->gate.generation];

    (void)record, (void)size;
    if (__atomic_load_n(count, __ATOMIC_RELAXED) >= program->settings.bell_rows &&
        8 * rows->aside.count < MOST_BYTES_ASIDE)
        set_aside(rows);
    return 0;
}

int kt_rows_open(struct kt_rows *rows, struct kt_sample_program *program, struct kt_error *err)
{
    rows->program = program;
    return program->settings.bell_rows
               ? kt_listener_open(program->bell, answer_bell, rows, &rows->bell, err)
               : 0;
}

void kt_rows_close(struct kt_rows *rows)
{
    kt_listener_free(KT_TAKE(rows->bell));
    kt_vec_free(&rows->aside);
}

int kt_rows_take(struct kt_rows *rows, uint64_t epoch, kt_packed_rows *taken, struct kt_error *err)
{
    KT_LOCK(&rows->lock);

    rows->epoch = epoch;
    if (!set_aside(rows))
        return kt_fail_memory(err);
    *taken = rows->aside;
    rows->aside = (kt_packed_rows){0};
    return 0;
}

int kt_rows_visit(const struct kt_rows *rows, const kt_packed_rows *taken, kt_bpf_visitor *visit,
                  void *context, struct kt_error *err)
{
    const size_t key_words = rows->program->settings.key_words;
    struct kt_whole_key key = {0};

    for (size_t at = 0; at < taken->count; at += packed_words(rows)) {
        memcpy(&key, taken->items + at, 8 * key_words);
        if (visit(context, &key, taken->items + at + key_words, err))
            return -1;
    }
    return 0;
}
