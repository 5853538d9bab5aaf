/* Stores held rows, and walks their frames to ask for names. */
#include "collect/sample/held.h"

#include "base/lock.h"

int kt_held_add(struct kt_held_rows *held, const struct kt_held_key *key, const uint64_t *values,
                uint64_t since_ns, struct kt_error *err)
{
    uint32_t index;

    if (!kt_vec_reserve(&held->rows, held->rows.count + 1) ||
        !kt_vec_reserve(&held->values, (held->rows.count + 1) * held->width))
        return kt_fail_memory(err);

    const int added = kt_intern_add(&held->keys, key, sizeof(*key), &index);
    if (added < 0)
        return kt_fail_memory(err);
    if (added)
        held->rows.items[held->rows.count++].since_ns = since_ns;
    held->rows.items[index].ready = false;

    uint64_t *sums = held->values.items + index * held->width;
    for (size_t i = 0; i < held->width; i++)
        sums[i] = (added ? 0 : sums[i]) + values[i];
    return 0;
}

void kt_held_free(struct kt_held_rows *held)
{
    kt_intern_free(&held->keys);
    kt_vec_free(&held->rows);
    kt_vec_free(&held->values);
}

size_t kt_held_row_bytes(const struct kt_held_rows *held)
{
    return sizeof(struct kt_held_key) + sizeof(struct kt_held_row) + 8 * held->width + 48;
}

/* Those ends of a branch that are in user code pass for a stack, so that they get their names. */
static void resolve_branch(const struct kt_row_key *key, struct kt_resolved *row)
{
    const uint64_t ends[] = {key->leaf, key->user};
    struct kt_known_stack *stack = &row->halves[0];

    stack->depth = 0;
    stack->end = KT_WALK_ROOT;
    for (size_t i = 0; i < KT_COUNT_OF(ends); i++)
        if (ends[i] && KT_FRAME_TAG(ends[i]) != KT_TAG_KERNEL)
            stack->frames[stack->depth++] = ends[i];
    row->user = stack;
    row->kernel = NULL;
    row->user_leaf = row->kernel_leaf = 0;
}

bool kt_row_resolve(struct kt_dictionary *dictionary, const struct kt_row_key *key,
                    struct kt_resolved *row)
{
    const bool in_kernel = KT_FRAME_TAG(key->leaf) == KT_TAG_KERNEL;

    row->context = kt_dictionary_context(dictionary, key->context);
    if ((key->context & KT_CONTEXT_EVENT_MASK) == KT_BRANCH_EVENT) {
        resolve_branch(key, row);
        return row->context;
    }
    row->user = key->user ? kt_dictionary_stack(dictionary, key->user, &row->halves[0]) : NULL;
    row->kernel =
        key->kernel ? kt_dictionary_stack(dictionary, key->kernel, &row->halves[1]) : NULL;
    row->user_leaf = in_kernel ? 0 : key->leaf;
    row->kernel_leaf = in_kernel ? key->leaf : 0;
    return row->context && (row->user || !key->user) && (row->kernel || !key->kernel);
}

size_t kt_row_user_depth(const struct kt_resolved *row)
{
    return row->user ? row->user->depth + (row->user_leaf != 0) : 0;
}

uint64_t kt_row_user_frame(const struct kt_resolved *row, size_t index)
{
    if (!row->user_leaf)
        return row->user->frames[index];
    return index ? row->user->frames[index - 1] : row->user_leaf;
}

int kt_row_push_user(const struct kt_resolved *row, struct kt_namer *namer, uint64_t from_ns,
                     struct kt_error *err)
{
    KT_LOCK(&namer->announced->sources.lock);

    for (size_t i = kt_row_user_depth(row); i-- > 0;)
        if (kt_namer_push_user(namer, kt_row_user_frame(row, i), row->context->process, from_ns,
                               err))
            return -1;
    return 0;
}

static bool ask_data(struct kt_sources *sources, const struct kt_context *context)
{
    const bool in_file =
        context->data_kind == KT_DATA_FILE || context->data_kind == KT_DATA_AFTER_FILE;
    struct kt_source *file = in_file ? kt_files_find(sources, KT_FRAME_FILE(context->data)) : NULL;

    if (!file)
        return true;
    kt_source_use(file, context->tenant, context->pid);
    return !(uint32_t)context->data ||
           kt_source_ask(file, (struct kt_question){(uint32_t)context->data, KT_QUESTION_DATA});
}

static bool ask_stacks(struct kt_namer *namer, const struct kt_row_key *key, uint64_t from_ns,
                       struct kt_resolved *row)
{
    struct kt_announced *announced = namer->announced;
    struct kt_sources *sources = &announced->sources;
    struct kt_source *source = NULL;

    if (key->user == KT_OVER_SHARE)
        return true;
    kt_dictionary_keep(&announced->dictionary, key);

    bool ready = kt_row_resolve(&announced->dictionary, key, row);
    const struct kt_context *context = row->context;
    if (!context)
        return false;

    KT_LOCK(&sources->lock);
    ready &= ask_data(sources, context);
    for (size_t i = 0; i < kt_row_user_depth(row); i++) {
        const uint64_t frame = kt_row_user_frame(row, i);
        const bool in_file = KT_FRAME_TAG(frame) == KT_TAG_FILE;
        if (KT_FRAME_TAG(frame) == KT_TAG_RUNTIME) {
            kt_runtimes_keep(announced->runtimes, frame, sources->epoch);
            continue;
        }
        if (!in_file || !source || source->subject.id != KT_FRAME_FILE(frame)) {
            source = in_file ? kt_files_find(sources, KT_FRAME_FILE(frame))
                             : kt_jits_find(&announced->jits, context->process);
            if (source)
                kt_source_use(source, context->tenant, context->pid);
        }
        if (source && in_file && !kt_namer_knows(namer, frame))
            ready &= kt_source_ask(source, (struct kt_question){.address = (uint32_t)frame});
        else if (source && !in_file && from_ns != KT_NOT_YET)
            ready &= kt_source_ask(source, (struct kt_question){frame, from_ns});
    }
    return ready;
}

bool kt_row_ask(struct kt_namer *namer, const struct kt_held_key *key, struct kt_resolved *row)
{
    const struct kt_row_key *waker = &key->details.waker;
    const bool has_waker = !waker->context || ask_stacks(namer, waker, key->from_ns, row);

    return ask_stacks(namer, &key->row, key->from_ns, row) && has_waker;
}

size_t kt_held_ask(struct kt_held_rows *held, struct kt_namer *namer, struct kt_resolved *scratch)
{
    struct kt_sources *sources = &namer->announced->sources;
    size_t waiting = 0;

    for (size_t i = 0; i < held->rows.count; i++) {
        struct kt_held_row *row = &held->rows.items[i];
        row->ready = row->ready || kt_row_ask(namer, kt_held_key(held, i), scratch);
        waiting += !row->ready;
    }

    KT_LOCK(&sources->lock);
    kt_sources_send(sources);
    return waiting;
}
