/* Puts late samples together from their records, and walks them as far as the tables allow. */
#include "collect/sample/late.h"

#include <string.h>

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
    uint64_t tenant;  /* of the file that it first waited for */
    uint32_t awaited; /* the file that it waits for */
    KT_VEC(struct record) records;
    size_t bytes;
};

struct kt_late {
    struct kt_sources *sources;
    struct kt_files *files;
    struct kt_dictionary *dictionary;
    struct kt_map arriving; /* by scratch slot */
    struct sample *waiting;
    size_t waiting_bytes;
    uint64_t finished;

    struct kt_walker walker;
    struct kt_walk paused; /* the walk as it was when it met a missing table */
    uint32_t missing;      /* that table's file; or 0 */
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

static const uint32_t *find_table(void *context, struct kt_file_entry *file)
{
    struct kt_late *late = context;
    const uint32_t *pool = kt_files_require_table(late->files, file);

    if (file->state == KT_TABLE_WANTED) {
        late->missing = file->id;
        late->paused = late->walker.walk;
    }
    return pool;
}

static void load(struct kt_walker *walker, const struct sample *sample,
                 struct kt_stack_piece pieces[MAX_PIECES])
{
    KT_VEC_EACH (record, &sample->records) {
        const struct kt_late_page *page = (const struct kt_late_page *)record->header;
        const void *body = record->header + 1;
        const size_t size = record->size - sizeof(*record->header);
        if (record->header->type == KT_RECORD_LATE_PAGE && walker->piece_count < MAX_PIECES) {
            pieces[walker->piece_count++] =
                (struct kt_stack_piece){page->address, (const uint64_t *)page->words, size / 8 - 1};
        } else if (record->header->type == KT_RECORD_LATE_MAPPINGS) {
            walker->mappings = body;
            walker->mapping_count = size / sizeof(*walker->mappings);
        } else if (record->header->type == KT_RECORD_LATE_LISTING) {
            memcpy(&walker->listing, body, size);
        } else if (record->header->type == KT_RECORD_LATE_WALK) {
            memcpy(&walker->walk, body, size);
        }
    }
}

/* The walk goes on from where it paused, since the tables behind it may be evicted meanwhile. */
static bool save_walk(struct kt_late *late, struct sample *sample)
{
    struct record *record = &sample->records.items[sample->records.count - 1];
    const size_t size =
        offsetof(struct kt_walk, stack.frames) + 8 * (size_t)late->paused.stack.depth;
    struct kt_late_header *header = realloc(record->header, sizeof(*header) + size);

    if (!header)
        return false;
    memcpy(header + 1, &late->paused, size);
    sample->bytes += sizeof(*header) + size - record->size;
    late->waiting_bytes += sizeof(*header) + size - record->size;
    *record = (struct record){sizeof(*header) + size, header};
    sample->awaited = late->missing;
    return true;
}

/* Returns false if the sample has to wait. */
static bool walk(struct kt_late *late, struct sample *sample, bool may_wait)
{
    struct kt_stack_piece pieces[MAX_PIECES];
    struct kt_walker *walker = &late->walker;

    *walker = (struct kt_walker){.pieces = pieces, .find_table = find_table, .context = late};
    load(walker, sample, pieces);
    late->missing = 0;
    kt_walker_finish(walker);
    walker->pieces = NULL;
    if (late->missing && may_wait && save_walk(late, sample))
        return false;
    walker->walk.stack.id = sample->id;
    kt_dictionary_add_late_stack(late->dictionary, &walker->walk.stack);
    late->finished++;
    return true;
}

static void remove_sample(struct kt_late *late, struct sample **link)
{
    struct sample *sample = *link;

    *link = sample->next;
    late->waiting_bytes -= sample->bytes;
    free_sample(sample);
}

void kt_late_go_on(struct kt_late *late, bool give_up)
{
    const struct kt_sources *sources = late->sources;
    struct kt_file_entry awaited = {0}; /* most samples wait for the same file as the one before */

    for (struct sample **link = &late->waiting; *link;) {
        struct sample *sample = *link;
        const bool may_wait =
            !give_up && sample->arrived_ns + sources->plan->options.late_ns > sources->now_ns;
        if (sample->awaited != awaited.id || awaited.state != KT_TABLE_WANTED) {
            awaited.id = sample->awaited;
            kt_files_require_table(late->files, &awaited);
        }
        if ((!may_wait || awaited.state != KT_TABLE_WANTED) && walk(late, sample, may_wait))
            remove_sample(late, link);
        else
            link = &sample->next;
    }
}

/* Ends the walks of the tenant that holds the most, until a quarter of the room is free. */
static void make_room(struct kt_late *late)
{
    const size_t enough = late->sources->plan->late_bytes / 4 * 3;

    while (late->waiting_bytes > enough) {
        KT_CLEANUP(kt_shares_free) struct kt_shares shares = {0};
        for (const struct sample *sample = late->waiting; sample; sample = sample->next)
            kt_shares_add(&shares, sample->tenant, sample->bytes);

        const uint64_t largest = kt_shares_largest(&shares);
        for (struct sample **link = &late->waiting; *link && late->waiting_bytes > enough;) {
            if ((*link)->tenant == largest || !shares.by_tenant.count) {
                walk(late, *link, false);
                remove_sample(late, link);
            } else {
                link = &(*link)->next;
            }
        }
    }
}

void kt_late_keep(struct kt_late *late)
{
    for (const struct sample *sample = late->waiting; sample; sample = sample->next) {
        KT_VEC_EACH (record, &sample->records) {
            if (record->header->type != KT_RECORD_LATE_MAPPINGS)
                continue;

            const struct kt_mapping *mappings = (const void *)(record->header + 1);
            for (size_t i = 0; i < (record->size - sizeof(*record->header)) / sizeof(*mappings);
                 i++) {
                struct kt_source *file = kt_files_find(late->sources, mappings[i].file.id);
                if (file)
                    kt_source_use(file, 0, 0);
            }
        }
    }
}

int kt_late_open(struct kt_sources *sources, struct kt_files *files,
                 struct kt_dictionary *dictionary, struct kt_late **late, struct kt_error *err)
{
    struct kt_late *made = calloc(1, sizeof(*made));

    if (!made)
        return kt_fail_memory(err);
    made->sources = sources;
    made->files = files;
    made->dictionary = dictionary;
    *late = made;
    return 0;
}

void kt_late_free(struct kt_late *late)
{
    if (!late)
        return;
    while (late->waiting)
        remove_sample(late, &late->waiting);
    kt_map_free(&late->arriving, free_sample);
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
    sample->arrived_ns = late->sources->now_ns;
    return sample;
}

void kt_late_take(struct kt_late *late, const struct kt_late_header *record, size_t size)
{
    struct sample *sample = arriving_sample(late, record);
    const struct record copy = {size, sample ? malloc(size) : NULL};

    if (!copy.header || !kt_vec_push(&sample->records, copy)) {
        free(copy.header);
        return;
    }
    memcpy(copy.header, record, size);
    sample->bytes += size;
    if (record->type != KT_RECORD_LATE_WALK)
        return;
    kt_map_remove(&late->arriving, record->slot);
    if (walk(late, sample, true)) {
        free_sample(sample);
        return;
    }
    sample->tenant = kt_files_find(late->sources, sample->awaited)->subject.tenant;
    sample->next = late->waiting;
    late->waiting = sample;
    late->waiting_bytes += sample->bytes;
    if (late->waiting_bytes > late->sources->plan->late_bytes)
        make_room(late);
}

bool kt_late_is_idle(const struct kt_late *late)
{
    return !late->waiting;
}

uint64_t kt_late_finished(const struct kt_late *late)
{
    return late->finished;
}
