#include "collect/sample/late.h"

#include <string.h>

#include "base/lock.h"
#include "collect/sample/tables.h"
#include "unwind/walker.h"

#define MAX_PIECES 64

struct record {
    size_t size;
    struct kt_late_header *header;
};

struct sample {
    struct sample *next;
    uint64_t id;
    uint64_t arrived_ns;
    KT_VEC(struct record) records;
    size_t bytes;
};

struct kt_late {
    struct kt_dictionary *dictionary;
    struct kt_tables tables;
    struct kt_map arriving; /* by scratch slot */
    pthread_t thread;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    struct sample *first, *last;
    size_t queued_bytes;
    uint64_t finished;
    bool closing;
};

static void free_sample(void *value)
{
    struct sample *sample = value;

    if (!sample)
        return;
    KT_VEC_EACH (record, &sample->records)
        free(record->header);
    kt_vec_free(&sample->records);
    free(sample);
}

static void finish(struct kt_late *late, const struct sample *sample)
{
    struct kt_stack_piece pieces[MAX_PIECES];
    struct kt_walker walker = {
        .pieces = pieces, .find_table = kt_tables_require, .context = &late->tables};

    KT_VEC_EACH (record, &sample->records) {
        const struct kt_late_page *page = (const struct kt_late_page *)record->header;
        const void *body = record->header + 1;
        const size_t size = record->size - sizeof(*record->header);
        if (record->header->type == KT_RECORD_LATE_PAGE && walker.piece_count < MAX_PIECES) {
            pieces[walker.piece_count++] =
                (struct kt_stack_piece){page->address, (const uint64_t *)page->words, size / 8 - 1};
        } else if (record->header->type == KT_RECORD_LATE_MAPPINGS) {
            walker.mappings = body;
            walker.mapping_count = size / sizeof(*walker.mappings);
        } else if (record->header->type == KT_RECORD_LATE_LISTING) {
            memcpy(&walker.listing, body, size);
        } else if (record->header->type == KT_RECORD_LATE_WALK) {
            memcpy(&walker.walk, body, size);
        }
    }
    /* Tables that keep evicting each other would otherwise let the queue grow without end. */
    late->tables.hurried =
        kt_clock_ns(CLOCK_MONOTONIC) - sample->arrived_ns > late->tables.plan->options.late_ns;
    kt_walker_finish(&walker);
    walker.walk.stack.id = sample->id;
    kt_dictionary_add_late_stack(late->dictionary, &walker.walk.stack);
}

/* Takes `done` off the queue, and waits for the next sample. NULL when it is time to end. */
static struct sample *next_sample(struct kt_late *late, struct sample *done)
{
    KT_LOCK(&late->lock);

    if (done) {
        late->first = done->next;
        late->queued_bytes -= done->bytes;
        late->finished++;
        free_sample(done);
        pthread_cond_broadcast(&late->changed);
    }
    while (!late->first && !late->closing)
        pthread_cond_wait(&late->changed, &late->lock);
    return late->closing ? NULL : late->first;
}

static void *run(void *argument)
{
    struct kt_late *late = argument;

    for (struct sample *sample = NULL; (sample = next_sample(late, sample));)
        finish(late, sample);
    return NULL;
}

int kt_late_open(const struct kt_sample_plan *plan, const struct kt_sample_program *program,
                 struct kt_files *files, struct kt_dictionary *dictionary, struct kt_late **late,
                 struct kt_error *err)
{
    KT_AUTO_FREE struct kt_late *made = calloc(1, sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    made->dictionary = dictionary;
    made->tables = (struct kt_tables){.plan = plan, .program = program, .files = files};

    const int failure = kt_thread_start(&made->thread, run, made);
    if (failure)
        return kt_fail_errno(err, failure, "cannot start a thread");
    *late = KT_TAKE(made);
    return 0;
}

void kt_late_free(struct kt_late *late)
{
    if (!late)
        return;
    pthread_mutex_lock(&late->lock);
    late->closing = true;
    pthread_cond_broadcast(&late->changed);
    pthread_mutex_unlock(&late->lock);
    pthread_join(late->thread, NULL);
    for (struct sample *next; late->first; late->first = next) {
        next = late->first->next;
        free_sample(late->first);
    }
    kt_map_free(&late->arriving, free_sample);
    kt_tables_free(&late->tables);
    free(late);
}

static struct sample *arriving_sample(struct kt_late *late, const struct kt_late_header *header)
{
    struct sample *sample = kt_map_get(&late->arriving, header->slot);

    if (sample && sample->id == header->id)
        return sample;
    /* The ring had no room for the end of the one before. */
    free_sample(kt_map_remove(&late->arriving, header->slot));
    sample = calloc(1, sizeof(*sample));
    if (!sample || !kt_map_put(&late->arriving, header->slot, sample)) {
        free(sample);
        return NULL;
    }
    sample->id = header->id;
    sample->arrived_ns = kt_clock_ns(CLOCK_MONOTONIC);
    return sample;
}

void kt_late_take(struct kt_late *late, const struct kt_late_header *record, size_t size)
{
    struct sample *sample = arriving_sample(late, record);
    KT_LOCK(&late->lock);

    /* Past the budget the stack's bytes go, and the walk ends with the frames that it has. */
    if (!sample ||
        (record->type == KT_RECORD_LATE_PAGE && late->queued_bytes > late->tables.plan->late_bytes))
        return;

    const struct record copy = {size, malloc(size)};
    if (!copy.header || !kt_vec_push(&sample->records, copy)) {
        free(copy.header);
        return;
    }
    memcpy(copy.header, record, size);
    sample->bytes += size;
    if (record->type != KT_RECORD_LATE_WALK)
        return;
    kt_map_remove(&late->arriving, record->slot);
    *(late->first ? &late->last->next : &late->first) = sample;
    late->last = sample;
    late->queued_bytes += sample->bytes;
    pthread_cond_broadcast(&late->changed);
}

void kt_late_wait(struct kt_late *late)
{
    KT_LOCK(&late->lock);

    while (late->first)
        pthread_cond_wait(&late->changed, &late->lock);
}

bool kt_late_is_idle(struct kt_late *late)
{
    KT_LOCK(&late->lock);

    return !late->first;
}

uint64_t kt_late_finished(struct kt_late *late)
{
    KT_LOCK(&late->lock);

    return late->finished;
}
