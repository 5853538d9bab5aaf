#include "collect/sample/memory_rows.h"

static int add_bytes(struct kt_profile *profile, const char *name, struct kt_event_columns *columns,
                     struct kt_error *err)
{
    return kt_profile_add_event(profile, name, "bytes", true, 0, columns, err);
}

int kt_memory_rows_begin(struct kt_tally *tally, struct kt_error *err)
{
    const struct kt_sampler_options *options = &tally->plan->options;
    struct kt_profile *profile = tally->namer.profile;
    struct kt_memory_columns *pages = &tally->memory[0], *heap = &tally->memory[1];

    if (options->heap_pid_count && (add_bytes(profile, "heap", &heap->held, err) ||
                                    add_bytes(profile, "allocated", &heap->gained, err)))
        return -1;
    if (!options->memory)
        return 0;
    if (add_bytes(profile, "resident", &pages->held, err) ||
        add_bytes(profile, "touched", &pages->gained, err))
        return -1;
    pages->held_at_exit = pages->held;
    if (options->one_profile)
        return 0;
    kt_profile_set_sum(profile, pages->held.total, NULL, 0);
    kt_profile_set_sum(profile, pages->held.samples, NULL, 0);
    return add_bytes(profile, "oom", &pages->held_at_exit, err);
}

/*
 * A figure's error follows from its samples. A large block is known exactly, so it counts for as
 * many as small blocks of that total would have had.
 */
static int add_amount(struct kt_tally *tally, uint32_t event, struct kt_event_columns columns,
                      const uint64_t *values, enum kt_memory_value which, struct kt_span when,
                      struct kt_error *err)
{
    const uint64_t samples = event == KT_HEAP_EVENT
                                 ? values[which] / tally->plan->settings.heap_period
                                 : values[which - 1];
    const struct kt_value amounts[] = {{columns.samples, (double)samples},
                                       {columns.total, (double)values[which]}};

    return values[which] ? kt_tally_add(tally, amounts, KT_COUNT_OF(amounts), when, err) : 0;
}

/*
 * Every page comes from the kernel's allocator, which would be the one function with any memory of
 * its own. So a stack ends at the program's code, unless it has none.
 */
static void drop_kernel_frames(struct kt_namer *namer)
{
    size_t depth = namer->stack.count;

    while (depth &&
           kt_profile_frame(namer->profile, namer->stack.items[depth - 1])->kind == KT_FRAME_KERNEL)
        depth--;
    if (depth)
        namer->stack.count = depth;
}

int kt_memory_rows_add(struct kt_tally *tally, uint32_t event, const struct kt_held_key *key,
                       const uint64_t *values, struct kt_span when, struct kt_error *err)
{
    const struct kt_memory_columns *columns = &tally->memory[event - KT_PAGES_EVENT];
    struct kt_namer *namer = &tally->namer;
    const struct kt_span timeless = {0};

    if (event == KT_PAGES_EVENT && key->row.context) {
        const bool is_cache = kt_clues_show_page_cache(&tally->clues, namer->profile,
                                                       namer->stack.items, namer->stack.count);
        kt_labeller_add(&tally->labeller, "memory",
                        is_cache            ? "cache"
                        : key->details.huge ? "huge"
                                            : "anon");
        drop_kernel_frames(namer);
    }
    return add_amount(tally, event, columns->gained, values, KT_MEMORY_GAINED, when, err) ||
                   add_amount(tally, event, columns->held, values, KT_MEMORY_HELD, timeless, err) ||
                   add_amount(tally, event, columns->held_at_exit, values, KT_MEMORY_HELD_AT_EXIT,
                              timeless, err)
               ? -1
               : 0;
}
